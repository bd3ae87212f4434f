"""Depthwise layers along one axis, against TFLM."""

import numpy as np

from tests_host.helpers.graphs import chain
from tests_host.helpers.layers import activation, extreme_inputs, saturated_depthwise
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
