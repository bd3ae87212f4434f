"""The software floats, element by element: the very bits where IEEE 754 defines them."""

import itertools

import numpy as np
import pytest

from tests_host.helpers.float_layers import floats
from tests_host.helpers.graphs import chain, constant, operator, random_values, tensor
from tests_host.helpers.layers import side_by_side
from viperlite_tools.oracle import Oracle

FLOAT = np.finfo(np.float32)
EDGES = [0, FLOAT.smallest_subnormal, 1e-40, FLOAT.tiny, 1, 1 + FLOAT.eps, FLOAT.max, np.inf]
SPECIALS = np.array([*EDGES, *np.negative(EDGES), np.nan], np.float32)

not_on_the_pico = pytest.mark.boards(without=["emulated-pico"])  # its uploads are slow


def count_for(board):
    return {"armv6m": 30, "x64": 3000}.get(board.info.arch, 400)  # emulators are slow


def any_floats(rng, count):
    """Every exponent is as likely as any other."""
    return random_values(rng, count, "int32").view(np.float32)


def run(board, graph, inputs):
    """The board's outputs. This goes round the readers of user input, which refuse NaN."""
    _, outputs = board.load(graph).session.remote.invoke([x.tobytes() for x in inputs])
    return [np.frombuffer(data, y.dtype) for data, y in zip(outputs, graph.outputs, strict=True)]


def assert_equals_tflm(board, graph, inputs, rtol=0.0):
    with Oracle(graph) as oracle:
        expected = oracle.run(inputs).tensors
    writers = {op.output: op for op in graph.operators}
    for y, actual in zip(graph.outputs, run(board, graph, inputs), strict=True):
        wanted, kind = expected[y].ravel(), writers[y].kind
        atol = rtol and float(FLOAT.smallest_subnormal)
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(actual, wanted, rtol, atol, err_msg=kind)
        if y.dtype == "float32" and not rtol:
            assert (np.signbit(actual) == np.signbit(wanted))[~np.isnan(wanted)].all(), kind


def test_basic_operations_round_correctly(board):
    rng, count = np.random.default_rng(0), count_for(board)
    wild = any_floats(rng, (2, count))
    # Neighbours cancel, and short significands give ties.
    nearby = (wild[0].view(np.int32) + rng.integers(-3, 4, count, np.int32)).view(np.float32)
    short = np.ldexp(rng.integers(-(2**13), 2**13, (2, count)), rng.integers(-14, 14, (2, count)))
    pairs = np.array(list(itertools.product(SPECIALS, repeat=2))[:: 1 if count > 100 else 7]).T
    inputs = np.hstack([pairs, wild, [wild[0], nearby], short.astype(np.float32)])
    kinds = ["ADD", "SUB", "MUL", "DIV", "MINIMUM", "MAXIMUM"]
    for part in np.array_split(inputs, -(-inputs.shape[1] // 2500), axis=1):
        a, b = (floats(part.shape[1]) for _ in range(2))
        graph = side_by_side(operator(kind, [a, b], floats(*a.shape)) for kind in kinds)
        assert_equals_tflm(board, graph, list(part))


@pytest.mark.parametrize("activation", ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"])
def test_one_result_beyond_its_bound_is_limited_wherever_it_lies(board, activation):
    rows = np.full((4, 6, 4, 5), 0.125, np.float32)
    for place in range(4):
        rows[place, :, place, -place] = 3e38, -3e38, 4, -0.75, np.nan, -0.0
    rows = rows.reshape(-1, 5)
    a, b = floats(*rows.shape), floats(5)
    graph = side_by_side(
        operator(kind, [a, b], floats(*a.shape), fused_activation_function=activation)
        for kind in ("ADD", "SUB", "MUL")
    )
    assert_equals_tflm(board, graph, [rows, np.full(5, 2, np.float32)])


def test_functions_are_accurate_for_each_element(board):
    rng, count = np.random.default_rng(1), count_for(board) // 2
    signs = rng.choice([-1, 1], (2, count))
    moderate = signs[0] * 2 ** rng.uniform(-12, 7, count)
    near_one = 1 + signs[1] * 2 ** rng.uniform(-24, -1, count)
    values = np.hstack([SPECIALS, any_floats(rng, count), np.float32([*moderate, *near_one])])
    x = floats(len(values))
    kinds = ["EXP", "LOG", "LOGISTIC", "TANH", "HARD_SWISH", "RSQRT", "RELU6"]
    graph = side_by_side(operator(kind, [x], floats(*x.shape)) for kind in kinds)
    assert_equals_tflm(board, graph, [values], rtol=1.5e-6)
    assert_equals_tflm(board, chain(operator("SQRT", [x], floats(*x.shape))), [values])


def test_conversions_give_the_exact_bytes(board):
    rng, count = np.random.default_rng(2), count_for(board) // 2
    operators, inputs = [], []
    for dtype, zero_point in [("int8", -128), ("int8", 5), ("int16", 0)]:
        scale, reach = np.float32(2 ** rng.uniform(-20, 10)), np.iinfo(dtype).max * 5
        halves = (rng.integers(-reach, reach, count) / 2 * scale).astype(np.float32)
        inputs.append(np.nextafter(halves, halves * rng.integers(0, 3, count).astype(np.float32)))
        # The negations keep these layers from the model's edges, where they would be fused away.
        x, before, after, y = (floats(count) for _ in range(4))
        stored = tensor((count,), dtype, scale, zero_point)
        operators += [
            operator("NEG", [x], before),
            operator("QUANTIZE", [before], stored),
            operator("DEQUANTIZE", [stored], after),
            operator("NEG", [after], y),
        ]
    outputs = [op.output for op in operators[1::2]]
    assert_equals_tflm(board, chain(*operators, outputs=outputs), inputs)


@not_on_the_pico
def test_casts(board):
    rng, count = np.random.default_rng(3), 60
    operators, inputs = [], []
    for dtype in ["int8", "int16", "int32", "uint32"]:
        limits = np.iinfo(dtype)
        values = random_values(rng, count, dtype) >> rng.integers(0, 6, count).astype(dtype)
        values[:3] = limits.min, limits.max, 0
        operators.append(operator("CAST", [tensor((count,), dtype)], floats(count)))
        operators.append(operator("CAST", [floats(count)], tensor((count,), dtype)))
        inputs += [values, (values * 0.99).astype(np.float32)]
    assert_equals_tflm(board, side_by_side(operators), inputs)


@not_on_the_pico
def test_unsigned_bytes_and_saturation(board):
    """TFLM has no such QUANTIZE or CAST, and leaves a quotient beyond int32 undefined."""
    values = np.array([-np.inf, -1e30, -2.25, -0.25, 0.75, 100, 1e30, np.inf], np.float32)
    stored, y = tensor((8,), "uint8", scale=0.5, zero_point=10), floats(8)
    x = floats(8)
    graph = chain(
        operator("MUL", [floats(8), constant(1.0)], x),
        operator("QUANTIZE", [x], stored),
        operator("CAST", [stored], y),
    )
    assert run(board, graph, [values])[0].tolist() == [0, 0, 5, 9, 12, 210, 255, 255]


@not_on_the_pico
@pytest.mark.parametrize("scale", [1, 1e-30, 1e30])
@pytest.mark.parametrize("count", [3, 4])
def test_weights_meet_infinities_and_subnormals(board, scale, count):
    rng = np.random.default_rng(4)
    values = random_values(rng, (len(SPECIALS), 3), "float32") * np.float32(1e-38)
    values[:, 1] = SPECIALS
    rows = [[1, 0, 2], [-3, 0.5, 1], [0.25, -2, 7], [0, 0, 0]][:count]
    weights = constant(np.float32(rows) * np.float32(scale))
    graph = chain(
        operator("FULLY_CONNECTED", [floats(*values.shape), weights], floats(len(values), count))
    )
    assert_equals_tflm(board, graph, [values], rtol=1e-6)


@not_on_the_pico
def test_depthwise_and_sparse_weights_meet_infinities_and_subnormals(board):
    values = np.tile(np.float32([SPECIALS, np.roll(SPECIALS, 3) / 4]).T, (30, 1, 1))
    x, window = floats(1, *values.shape), {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    taps, eye = constant(np.float32([[[[0.5, 0], [0, -0.25]]]])), constant(np.eye(4, 2, dtype="f"))
    depthwise = operator("DEPTHWISE_CONV_2D", [x, taps], floats(*x.shape), **window)
    depthwise.options["depth_multiplier"] = 1
    dense = operator("FULLY_CONNECTED", [x, eye], floats(values.size // 2, 4))
    assert_equals_tflm(board, side_by_side([depthwise, dense]), [values], rtol=1e-6)


@not_on_the_pico
def test_a_small_pool_of_every_kind_of_float(board):
    kinds = [np.nan, -np.nan, np.inf, -np.inf, 0, 1e-40, -1e-40, 2, -2, -3]
    cells = np.float32(list(itertools.product(kinds, repeat=3))).T[None, None].copy()
    window = {"filter_height": 1, "filter_width": 3, "stride_h": 1, "stride_w": 1}
    x, y = floats(*cells.shape), floats(1, 1, 1, cells.shape[-1])
    pool = operator("MAX_POOL_2D", [x], y, padding="VALID", **window)
    assert_equals_tflm(board, chain(pool), [cells])


@not_on_the_pico
@pytest.mark.parametrize("count", [1, 4])
def test_nan_stays_out_of_the_gaps_of_a_transposed_convolution(board, count):
    values = np.float32([1, np.nan, np.inf, -2, 3, 4]).reshape(1, 2, 3, 1)
    y, weights = floats(1, 6, 6, count), np.full((count, 2, 1, 1), 0.5, "f")
    inputs = [
        constant(y.shape),
        constant(weights),
        floats(*values.shape),
        constant([0.25] * count),
    ]
    layer = operator("TRANSPOSE_CONV", inputs, y, padding="SAME", stride_h=3, stride_w=2)
    assert_equals_tflm(board, chain(layer), [values], rtol=1e-6)
