"""Layers that run together in bands of rows, and the loops that a table makes of their steps."""

import itertools

import numpy as np
import pytest

from tests_device.helpers.boards import own_board
from tests_device.helpers.programs import load, value
from tests_host.helpers import elementwise, float_layers, layers, movements, other_types
from tests_host.helpers.graphs import random_inputs
from tests_host.helpers.random_cnns import least_arena, random_cnn
from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.oracle import Oracle
from viperlite_tools.plan.rows import row_wise
from viperlite_tools.plan.stages import Lowerer
from viperlite_tools.table.places import Stage


@pytest.mark.boards("emulated-esp32", "attached")  # which faults on an unaligned access
@pytest.mark.parametrize("seed", [1, 2, 3, 5, 13, 15, 28])
def test_random_networks_match_at_limits_down_to_the_least(board, seed):
    graph = random_cnn(np.random.default_rng(seed), "float32" if seed % 4 == 3 else "int8")
    target = Target.of(board.info)
    least, most = least_arena(graph, target), compile_graph(graph, target).arena_bytes
    for limit, stream in (least, True), ((2 * least + most) // 3, None):
        model = board.load(graph, max_arena=limit, stream=stream)
        assert model.compiled.sweeps or limit > least  # less scratch may be enough
        assert model.compiled.arena_bytes <= limit
        model.assert_matches_tflm(rows=1)


FAMILIES = {
    "int8": [layers.conv, layers.depthwise, layers.fully_connected, layers.pool, layers.softmax],
    "elementwise": [*elementwise.MAKERS, movements.pad, movements.concatenation],
    "float32": float_layers.MAKERS,
    "int16": other_types.INT16,
    "uint8": other_types.BEYOND_TFLM,
}


@pytest.mark.boards("emulated-esp32", "attached")
@pytest.mark.parametrize("family", FAMILIES)
def test_every_layer_that_has_rows_matches_a_row_at_a_time(board, family, monkeypatch):
    def row_by_row(lowerer):
        cuts = enumerate(lowerer.layers)
        return tuple(Stage(range(n, n + 1), int(cut is not None), (0,)) for n, cut in cuts)

    monkeypatch.setattr(Lowerer, "layer_by_layer", row_by_row)
    rng = np.random.default_rng(0)
    found = (filter(row_wise, (make(rng) for _ in range(30))) for make in FAMILIES[family])
    graph = layers.side_by_side(op for each in found for op in itertools.islice(each, 2))
    model = board.load(graph)
    assert len(model.compiled.stops) > 2 * len(graph.operators) > 8
    model.assert_matches_tflm(layers.extreme_inputs(rng, graph), raw=True)


@pytest.fixture
def in_bands(board):
    """A network at its least arena, a row of input, and what TFLite Micro makes of it."""
    rng = np.random.default_rng(13)
    graph = random_cnn(rng)
    graph = api.open_model(graph, max_arena=least_arena(graph, Target.of(board.info)))
    [row] = random_inputs(rng, graph)
    with Oracle(graph) as oracle:
        return graph, row, oracle.run([row]).tensors


@pytest.mark.boards(without=["emulated-pico"])  # test_two_cores.py has it
def test_a_program_can_step_trace_and_abandon_a_run_and_nothing_is_allocated(board, in_bands):
    graph, row, expected = in_bands
    load(board, graph, "stream=True")
    assert value(board, "m._steps.repeat is not None")
    board.exec(f"""
def fill(): m.input(0)[:] = {row.tobytes()!r}
def steps(count):
    while count and m.step(): count -= 1
def show(index, name, inputs, outputs):
    if outputs[0]: seen[index] = seen.get(index, b"") + bytes(outputs[0])
seen, results = {{}}, []
for run, argument in (m.invoke, None), (steps, -1), (m.invoke, None):
    fill(); locked(run, argument); results.append((m.ready, bytes(m.output(0))))
    if run is steps: steps(90)
fill(); m.invoke(trace=show)
""")
    assert value(board, "results") == [(True, expected[graph.outputs[0]].tobytes())] * 3
    dropped = compile_graph(graph, Target.of(board.info)).dropped_channels()
    assert value(board, "seen") == {
        x.index: np.delete(expected[x.output], dropped.get(x.index, []), -1).tobytes()
        for x in graph.operators
    }


@pytest.mark.boards("emulated-esp32c3", "attached")
def test_a_dump_has_every_layer_whole_and_bench_times_each(board, in_bands):
    graph, row, expected = in_bands
    model = board.load(graph)
    [result] = model.run(row[None], raw=True, dump=True)
    expected[graph.inputs[0]] = row
    for layer in result.layers:
        tensors = layer.operator.inputs + layer.operator.outputs
        for x, found in zip(tensors, layer.inputs + layer.outputs, strict=True):
            np.testing.assert_array_equal(found, expected.get(x, x.data))
    assert len(result.layers) == len(graph.operators)
    timing = model.bench()
    assert all(layer.time > layer.macs for layer in timing.layers if layer.macs)


def test_a_model_too_large_for_an_esp32_runs_there_with_no_option(shared):
    graph = api.open_model(shared / "models/more/mobilenetv2_035_160.tflite")
    with own_board("emulated-esp32") as board, api.Session(board, graph) as session:
        assert session.compiled.sweeps
        assert api.verify(session, rows=1).passed
