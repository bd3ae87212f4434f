"""Models of which the board computes only some channels, against TFLM on the user's own graph."""

from binascii import crc32
from dataclasses import replace

import numpy as np
import pytest

from tests_device.helpers.programs import load, value
from tests_host.helpers.graphs import chain, operator, random_inputs, tensor
from tests_host.helpers.layers import extreme_inputs
from tests_host.helpers.onnx_models import written
from tests_host.helpers.pruned_networks import (
    conv,
    depthwise,
    head,
    pruned_network,
    residual,
    two_layers,
)
from tests_host.helpers.random_cnns import least_arena
from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.data.results import dump_lines
from viperlite_tools.graph.channels import Narrowed, as_runs
from viperlite_tools.kinds import Trait, has
from viperlite_tools.oracle import Oracle
from viperlite_tools.passes import channels

pytestmark = pytest.mark.boards("emulated-esp32c3", "attached")


@pytest.mark.parametrize("seed", range(6))
def test_random_networks(board, seed):
    rng = np.random.default_rng(seed)
    graph = pruned_network(rng)
    report = board.load(graph).assert_matches_tflm(extreme_inputs(rng, graph), raw=True)
    assert report.dropped
    assert not any(has(op, Trait.WEIGHTED) for op in report.fused)
    assert all(as_runs(x).split(",")[0] in str(report) for x in report.dropped.values())


def test_an_onnx_file_is_still_held_to_onnx_runtime(board, tmp_path):
    rng = np.random.default_rng(0)
    first, second = (rng.integers(-127, 128, shape, np.int8) for shape in ((6, 8), (8, 3)))
    first[:, :2] = second[4:6] = 0
    body = """
        xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
        ad = DequantizeLinear(a, t, z)  h = MatMul(xd, ad)
        hq = QuantizeLinear(h, s, z)  hd = DequantizeLinear(hq, s, z)
        bd = DequantizeLinear(b, t, z)  g = MatMul(hd, bd)
        gq = QuantizeLinear(g, s, z)  y = DequantizeLinear(gq, s, z)"""
    constants = {"a": first, "b": second, "s": 0.05, "t": 0.003, "z": np.int8(0)}
    path = written(tmp_path, "float[1,6] x", body, **constants)
    report = board.load(path).assert_matches_tflm()
    assert report.matches_original
    assert list(report.dropped.values()) == [[0, 1, 4, 5]]


def test_dropped_channels_cross_an_operator_that_tflm_lacks(board):
    """The oracle starts again there from the board's values, which lack those channels."""
    first, second = two_layers(9, weight=0).operators
    second.inputs[0] = replace(first.output, name="curved")
    graph = chain(first, operator("GELU", first.outputs, second.inputs[0]), second)
    second.inputs[1].data[..., 4:] = 0
    assert board.load(graph).assert_matches_tflm().dropped == {0: [4, 5, 6, 7], 1: [4, 5, 6, 7]}


def test_verify_finds_a_wrong_value_in_a_channel_that_stays(board, monkeypatch, tmp_path):
    graph = pruned_network(np.random.default_rng(0))
    api.save_golden(graph, tmp_path / "golden.npz", rows=2)
    board.load(graph).assert_matches_golden(tmp_path / "golden.npz")
    right = channels._cut_filters

    def wrong(op, filters):
        right(op, filters)
        if isinstance(op.output, Narrowed):
            op.inputs[-1].data += 5000

    monkeypatch.setattr(channels, "_cut_filters", wrong)
    report = api.verify(board.load(graph).session, against=tmp_path / "golden.npz")
    assert report.difference.layer.index in report.dropped


def test_a_dump_and_a_trace_show_the_channels_that_stay_in_a_depth_first_plan(board):
    rng = np.random.default_rng(0)
    operators = conv(rng, tensor((1, 24, 24, 3), scale=0.03), 24)
    for make in depthwise, residual, lambda rng, x: conv(rng, x, 4), head:
        operators += make(rng, operators[-1].output)
    graph = chain(*operators)
    graph = api.open_model(graph, max_arena=least_arena(graph, Target.of(board.info)))
    [row] = random_inputs(rng, graph)
    with Oracle(graph) as oracle:
        expected = oracle.run([row]).tensors
    model = board.load(graph)
    dropped = model.compiled.dropped_channels()
    assert any(dropped.keys() & set(sweep.layers[:-1]) for sweep in model.compiled.sweeps)

    [result] = model.run(row[None], raw=True, dump=True)
    kept = {}
    for layer in result.layers:
        op, [found] = layer.operator, layer.outputs
        kept[op.index] = np.delete(expected[op.output], dropped.get(op.index, []), -1).tobytes()
        assert found.shape == op.output.shape
        assert np.ma.compressed(found).tobytes() == kept[op.index]
    text = "\n".join(dump_lines(result))
    assert all(f"without channels {as_runs(x)})" in text for x in dropped.values())
    assert " -- " in text

    model.close()
    load(board, graph)
    board.exec(f"""
from binascii import crc32
def show(index, name, inputs, outputs):
    seen[index] = crc32(outputs[0], seen.get(index, 0))
seen = {{}}
m.input(0)[:] = {row.tobytes()!r}
m.invoke(trace=show)
""")
    assert value(board, "seen") == {index: crc32(data) for index, data in kept.items()}
