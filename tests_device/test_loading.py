"""Loading in a full heap, and the optional code that such a heap goes without."""

from dataclasses import replace

import numpy as np
import pytest

from tests_device.helpers.boards import QUICK, dense, own_board, reshape
from tests_device.helpers.kernel_models import floats, with_weights
from tests_device.helpers.programs import load, value
from tests_host.helpers.graphs import chain
from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.device import boards
from viperlite_tools.errors import BoardError
from viperlite_tools.graph.fixed_point import dequantize, quantize
from viperlite_tools.oracle import Oracle

real_boards = pytest.mark.boards(QUICK, "emulated-esp32", "emulated-pico2", "attached")


def wide_and_heavy():
    return chain(*dense(200, 200).operators, *reshape(60_000).operators)


def test_a_model_that_only_just_misses_goes_without_its_optional_code():
    graph, target = wide_and_heavy(), Target.of(boards.load("pico"))
    usual = compile_graph(graph, target, boards.load("pico"))
    tight = compile_graph(graph, target, boards.load("pico", usual.heap_bytes - 1000))
    assert not usual.target.is_lean
    assert tight.heap_bytes <= usual.heap_bytes - 1000


@real_boards
@pytest.mark.parametrize("make", [with_weights, floats])
def test_lean_code_gives_tflms_results(board, make, tmp_path, monkeypatch):
    usual = Target.of
    monkeypatch.setattr(Target, "of", lambda *given: replace(usual(*given), is_lean=True))
    graph, inputs = make(np.random.default_rng(0), tmp_path)
    with api.Session(board.device, graph) as session:
        assert session.compiled.target.is_lean
        assert api.verify(session, inputs, raw=True).passed


def many_inputs():
    layers = [dense(seed=seed).operators[0] for seed in range(12)]
    return chain(*layers, *reshape(60_000).operators)


@pytest.mark.parametrize(
    ("kind", "make", "options", "spare"),
    [
        (QUICK, wide_and_heavy, {"heap": 200_000}, 2000),
        ("emulated-pico2", many_inputs, {}, 0),
        ("emulated-pico", lambda: reshape(60_000), {}, 0),
    ],
)
def test_a_model_loads_in_the_heap_that_inspect_names(kind, make, options, spare):
    with own_board(kind, **options) as board:
        compiled = compile_graph(make(), Target.of(board.info))
        board.install("m", compiled)
        board.exec(
            f"import gc; gc.collect(); b = bytes(gc.mem_free() - {compiled.heap_bytes + spare})"
        )
        board.exec("import viperlite; viperlite.load('m').invoke()")


@real_boards
def test_the_direct_way_takes_only_what_it_knows(board):
    graph = dense()
    (x,), (y,) = graph.inputs, graph.outputs
    row = [0.5, -1.0, 2.0, 0.0, 3.0, -2.25, 1.0, 7.0]
    with Oracle(graph) as oracle:
        expected = dequantize(oracle.run([quantize(np.array([row]), x)]).tensors[y], y).ravel()
    load(board, graph)
    board.exec(f"row = {row}\nclass Mine(list): pass")
    assert value(board, "len(m._extensions)") == 1
    mixed = "[int(x) if x % 1 == 0 else x for x in row]"
    for given in ("row", mixed, "tuple(row)", "Mine(row)", "array('f', row)", "array('d', row)"):
        assert value(board, f"(m.predict({given}), m.saturated)") == (pytest.approx(expected), 1)
    for given, problem in {
        "row[1:]": "list of 8 values, not 7",
        "row, row": "takes one list",
        "3": "flat list",
        "row[1:] + [None]": "flat list",
        "row[1:] + ['1']": "flat list",
        "row[1:] + [float('nan')]": "not a number",
        "[1000.0] * 8": "scale them",
    }.items():
        with pytest.raises(BoardError, match=f"ValueError: .*{problem}"):
            board.exec(f"m.predict({given})")
    with pytest.raises(BoardError, match="is closed"):
        board.exec("m.close(); m.predict(row)")


@real_boards
def test_a_program_may_name_its_arguments(board):
    load(board, dense(), axes="x,y", layout="samples")
    board.exec("m = viperlite.load(name=m.name, stream=False); m.input(index=0)")
    assert value(board, "m.feed(samples=[(0.5, 1.0)] * 4, wait=True)")
