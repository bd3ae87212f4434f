"""A large embedding that is not in RAM is read a few rows at a time."""

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL, compiled_for, own_board
from tests_device.helpers.kernel_models import embedding, embeddings
from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.layers import activation, side_by_side, weighted
from viperlite_tools.codegen.target import Target
from viperlite_tools.device import boards
from viperlite_tools.errors import BoardError
from viperlite_tools.plan.stages import Lowerer
from viperlite_tools.plan.weights import worth_keeping


@pytest.mark.boards(*LOCAL, "emulated-esp32")
def test_rows_are_read_between_layers_that_stream(board):
    rng = np.random.default_rng(0)
    graph, inputs = embeddings(rng, None)
    first, last = (
        weighted(rng, "FULLY_CONNECTED", activation(rng, (1, 9)), (5, 9), (1, 5)) for _ in range(2)
    )
    edges = [0, 4098, 4098, 1459, 1460, 1], [330, 0, 141, 142, 142, 329]
    rows = [rng.integers(-128, 128, (3, 1, 9), np.int8)]
    rows += [
        np.vstack([x, edge]).astype(x.dtype)
        for x, edge in zip(inputs.values(), edges, strict=True)
    ]
    model = board.load(side_by_side([first, *graph.operators, last]), stream=True)
    named = {f"input_{n}": values for n, values in enumerate([*rows, rows[0]])}
    model.assert_matches_tflm(named, raw=True)


def test_a_table_that_is_partly_in_ram_and_then_removed():
    graph = chain(embedding(np.random.default_rng(1), "float32", (3000, 16)))
    table = graph.operators[0].inputs[0].values
    with own_board("emulated-esp32c3") as board:
        board.install("m", compiled_for(board, graph))
        board.exec("import micropython, os, viperlite; m = viperlite.load('m')")

        def run(*indices):
            return board.exec(
                f"m.input(0)[:] = {np.int32(indices).tobytes()!r}; micropython.heap_lock()\n"
                "try: m.invoke()\nfinally: micropython.heap_unlock()\n"
                "print(bytes(m.output(0)).hex(), m.streamed_bytes)"
            ).split()

        indices = [2999, 0, 1500, 160, 2000, 2000]
        assert run(*indices) == [table[indices].tobytes().hex(), "0"]
        with pytest.raises(BoardError, match=r"element 2 .* outside 0 to 2999"):
            board.exec("m.predict([0, 1, 3000, 3, 4, 5])")
        board.exec(
            "os.remove('/lib/viperlite/models/m.vlt')\n"
            "try:\n"
            "    with open('log', 'wb') as log:\n"
            "        while log.write(b'x' * 4096) == 4096: pass\n"
            "except OSError: pass"
        )
        with pytest.raises(BoardError, match="replaced or removed"):
            board.exec(f"m.predict({indices})")


@pytest.mark.boards(*LOCAL)
@pytest.mark.parametrize("readers", [4, 12])
def test_a_table_that_many_layers_read(board, readers):
    """Their steps are alike, so they share records."""
    rng = np.random.default_rng(2)
    layers = [embedding(rng, "float32", (2000, 16)) for _ in range(readers)]
    for layer in layers:
        layer.inputs[0] = layers[0].inputs[0]
    rows = {f"input_{n}": rng.integers(2000, size=(2, 6), dtype=np.int32) for n in range(readers)}
    board.load(side_by_side(layers), stream=True).assert_matches_tflm(rows, raw=True)


def test_ram_goes_to_tiny_constants_first_and_to_an_embedding_last():
    rng = np.random.default_rng(3)
    layers = [
        embedding(rng, "float32", (2000, 16)),
        operator("ADD", [tensor((30,), "float32"), constant([1.0])], tensor((30,), "float32")),
        weighted(rng, "FULLY_CONNECTED", activation(rng, (1, 500)), (20, 500), (1, 20)),
    ]
    lowerer = Lowerer(side_by_side(layers), Target.of(boards.load("esp32")))
    program = lowerer.lower(lowerer.layer_by_layer())
    layer_of = {step.constants: step.layer for step in program.steps}
    order = [layer_of[block] for block in worth_keeping(program)]
    assert (order[0], order[-1]) == (1, 0)
