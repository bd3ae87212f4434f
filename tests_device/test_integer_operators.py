"""Integer operators other than the core layers, and operators that move data, against TFLM."""

import zlib

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL
from tests_host.helpers import elementwise, movements
from tests_host.helpers.elementwise import frozen, quantized
from tests_host.helpers.graphs import chain, constant, operator, random_values, single, tensor
from tests_host.helpers.layers import extreme_inputs, side_by_side
from tests_host.helpers.movements import like
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.table.program import BLOCK_BYTES

MAKERS = [*elementwise.MAKERS, *movements.MAKERS]


def check(board, rng, graph, rows=4, **options):
    model = board.load(graph, **options)
    model.assert_matches_tflm(extreme_inputs(rng, graph, rows), raw=True)
    return model


def outputs(board, graph, *inputs):
    rows = {f"input_{number}": np.array([values]) for number, values in enumerate(inputs)}
    return board.load(graph).run(rows, raw=True)[0].outputs


@pytest.mark.boards(without=["emulated-pico"])
@pytest.mark.parametrize("make", MAKERS)
def test_random_operators(board, make):
    rng = np.random.default_rng(zlib.crc32(board.info.arch.encode()))  # other cases on each board
    count = 30 if make is elementwise.add else 12
    check(board, rng, side_by_side(make(rng) for _ in range(count)))


@pytest.mark.boards("emulated-pico")
@pytest.mark.parametrize("makers", [elementwise.MAKERS, movements.MAKERS], ids=["sums", "moves"])
def test_fewer_random_operators_on_the_slow_emulator(board, makers):
    rng = np.random.default_rng(0)
    check(board, rng, side_by_side(make(rng) for make in makers for _ in range(2)))


@pytest.mark.boards(without=["emulated-pico"])
@pytest.mark.parametrize("kind", ["ADD", "SUB"])
@pytest.mark.parametrize(
    ("scales", "name"), [((0.031, 0.047, 0.059), "linear"), ((0.063, 0.047, 0.09), "add")]
)
def test_every_pair_of_bytes(board, kind, scales, name):
    """Round scales put many sums beside a half, where no line follows TFLM's roundings."""
    a, b, y = (tensor((1, 8192), "int8", scale, -7) for scale in scales)
    graph = side_by_side([operator(kind, [a, b], y)])
    assert any(x.startswith(name) for x in compile_graph(graph, Target("rv32imc")).code)
    first, second = np.indices((256, 256)).astype(np.int8).reshape(2, 8, 1, 8192)
    rows = {"input_0": first, "input_1": second}
    board.load(graph).assert_matches_tflm(rows, raw=True)


@pytest.mark.boards("emulated-esp32", "emulated-pico2")
def test_no_operator_allocates(board):
    rng = np.random.default_rng(1)
    name = board.flash(side_by_side(make(rng) for make in MAKERS for _ in range(2)))
    board.exec(f"import micropython, viperlite; m = viperlite.load({name!r})")
    board.exec("m.memory[0][:] = b'\\x9d' * len(m.memory[0]); ready = None")
    board.exec("micropython.heap_lock(); ready = m.invoke(); micropython.heap_unlock()")
    assert board.exec("print(ready)") == "True\n"


@pytest.mark.boards("emulated-pico2", *LOCAL)
def test_large_operands_take_several_steps_and_small_blocks(board):
    rng = np.random.default_rng(2)
    shape = (2, 3, 70, 101)
    x, scaled, total = (quantized(rng, shape, scale=scale) for scale in (0.1, 0.2, 0.3))
    factors = frozen(rng, quantized(rng, (3, 70, 101), scale=0.01))
    terms = frozen(rng, quantized(rng, shape, scale=0.1))
    extra = frozen(rng, like(total, (2, 3, 70, 30)))
    joined, turned = like(total, (2, 3, 70, 131)), like(total, (131, 70, 3, 2))
    resized, mean = like(total, (131, 40, 7, 2)), quantized(rng, (131, 7), scale=0.05)
    graph = chain(
        operator("MUL", [x, factors], scaled),
        operator("SUB", [terms, scaled], total),
        operator("CONCATENATION", [total, extra], joined, axis=3),
        operator("TRANSPOSE", [joined, constant([3, 2, 1, 0])], turned),
        operator("RESIZE_NEAREST_NEIGHBOR", [turned, constant([40, 7])], resized),
        operator("MEAN", [resized, constant([1, 3])], mean),
    )
    model = board.load(graph, stream=True)
    assert model.compiled.block_bytes <= BLOCK_BYTES
    model.assert_matches_tflm(rows=1)


@pytest.mark.boards(without=["emulated-pico"])
def test_outputs_that_overwrite_their_inputs(board):
    rng = np.random.default_rng(3)
    x, other = quantized(rng, (4, 56), scale=0.1), quantized(rng, (2, 56), scale=0.1)
    top, bottom = like(x, (2, 56)), like(x, (2, 56))  # on an S3, views start on multiples of 16
    total, square, again = (quantized(rng, (2, 56), scale=scale) for scale in (0.2, 9, 9))
    wide, narrow = tensor((2, 56), "int16", 0.05), quantized(rng, (2, 56), scale=7)
    graph = chain(
        operator("SPLIT", [constant(0), x], [top, bottom], num_splits=2),
        operator("ADD", [top, other], total),  # must leave `bottom`, which shares top's buffer
        operator("MUL", [total, total], square),
        operator("SUB", [square, bottom], again),
        operator("QUANTIZE", [again], wide),
        operator("QUANTIZE", [wide], narrow),
    )
    places = check(board, rng, graph).compiled.places
    assert places[bottom].offset == places[x].offset + top.nbytes
    assert places[square] == places[total]


@pytest.mark.boards(*LOCAL)
def test_slices_with_masks_that_tflm_lacks(board):
    x, y = tensor((2, 3, 4), "int32"), tensor((1, 2, 3, 2), "int32")
    bounds = [constant(each) for each in ([0, 0, 1], [0, 0, 2], [1, 1, 1])]
    graph = single("STRIDED_SLICE", [x, *bounds], y, new_axis_mask=1, ellipsis_mask=2, offset=True)
    values = np.arange(24, dtype=np.int32).reshape(x.shape)
    assert np.ravel(outputs(board, graph, values)).tolist() == values[..., 1:3].ravel().tolist()


@pytest.mark.boards(*LOCAL, "emulated-esp32")
def test_positions_as_int64_which_tflm_lacks(board):
    x, y = tensor((5, 9), scale=1), tensor((5,), "int64")
    values = random_values(np.random.default_rng(4), x.shape)
    graph = single("ARG_MAX", [x, constant(1, "int64")], y, output_type="INT64")
    assert np.ravel(outputs(board, graph, values)).tolist() == values.argmax(1).tolist()


@pytest.mark.boards(without=["emulated-pico"])
def test_divisions_that_would_crash_c(board):
    lowest = -(2**31)
    cases = [(7, 0, 0), (lowest, 0, 0), (lowest, -1, lowest), (lowest, lowest, 1), (5, lowest, 0)]
    dividends, divisors, quotients = np.array(cases, np.int32).T
    a, b, y = (tensor((len(cases),), "int32") for _ in range(3))
    results = outputs(board, single("DIV", [a, b], y), dividends, divisors)
    assert np.ravel(results).tolist() == quotients.tolist()


@pytest.mark.boards("emulated-esp32", "emulated-pico2")
def test_an_unrolled_loop_stores_its_weights_once(board):
    rng = np.random.default_rng(5)
    weights = constant(random_values(rng, (150, 150)), scale=0.002)
    state, operators = quantized(rng, (1, 150), scale=1 / 128), []
    for _ in range(12):
        total = quantized(rng, state.shape, scale=rng.uniform(0.02, 0.05))
        operators.append(operator("FULLY_CONNECTED", [state, weights], total))
        state = tensor(state.shape, scale=1 / 128)
        operators.append(operator("TANH", [total], state))
    model = check(board, rng, chain(*operators), stream=True)
    assert model.compiled.weight_bytes < 3 * weights.nbytes
