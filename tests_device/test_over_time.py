"""Depthwise layers along one axis, and small pools, against TFLM."""

import itertools

import numpy as np

from tests_host.helpers.float_layers import floats
from tests_host.helpers.graphs import chain, operator
from tests_host.helpers.layers import activation, extreme_inputs, saturated_depthwise, side_by_side
from viperlite_tools.lower.weighted.over_time import OverTime

# The input's length and channels, the taps, the stride, the dilation and the padding.
SHAPES = [
    (41, 6, 9, 1, 1, "SAME"),
    (40, 5, 8, 1, 1, "VALID"),
    (57, 7, 9, 2, 1, "SAME"),
    (64, 6, 9, 3, 1, "SAME"),
    (43, 6, 3, 1, 4, "SAME"),
    (330, 18, 3, 1, 3, "SAME"),
    (300, 33, 2, 1, 1, "SAME"),
    (45, 3, 39, 1, 1, "SAME"),
]


def test_windows_of_many_shapes(board, monkeypatch):
    """Each is followed by another, so that one overwrites its input."""
    monkeypatch.setattr(OverTime, "cost", lambda *_: -1e9)
    rng, layers = np.random.default_rng(0), []
    for number, (length, depth, taps, stride, dilation, padding) in enumerate(SHAPES):
        way = slice(None, None, (-1) ** number)
        x = activation(rng, (1 + number % 3 // 2, *(1, length)[way], depth))
        for _ in range(2 if stride == 1 else 1):
            layers.append(saturated_depthwise(rng, x, (1, taps)[way], (1, stride)[way], padding))
            layers[-1].options |= {"dilation_h_factor": dilation, "dilation_w_factor": dilation}
            x = layers[-1].output
    read = {op.inputs[0] for op in layers}
    graph = chain(*layers, outputs=[op.output for op in layers if op.output not in read])
    model = board.load(graph)
    assert any(name.startswith("over_time") for name in model.compiled.code)
    model.assert_matches_tflm(extreme_inputs(rng, graph, rows=3), raw=True)


def test_a_small_pool_of_every_kind_of_float(board):
    kinds = [np.nan, -np.nan, np.inf, -np.inf, 0, 1e-40, -1e-40, 2, -2, -3]
    cells = np.float32(list(itertools.product(kinds, repeat=3))).T.reshape(1, 1, 1, 3, -1)
    window = {"filter_height": 1, "filter_width": 3, "stride_h": 1, "stride_w": 1}
    x, y = floats(*cells.shape[1:]), floats(1, 1, 1, cells.shape[-1])
    graph = side_by_side([operator("MAX_POOL_2D", [x], y, padding="VALID", **window)])
    board.load(graph).assert_matches_tflm(cells, raw=True)
