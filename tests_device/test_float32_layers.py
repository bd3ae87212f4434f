"""float32 layers and networks against TFLM."""

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL
from tests_host.helpers import float_layers
from tests_host.helpers.float_layers import FAMILIES, floats, normal, weighted
from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.layers import side_by_side
from viperlite_tools.oracle import Oracle

SAME = {"padding": "SAME", "stride_w": 1, "stride_h": 1}

# Cases that are about the numbers or the host's part need one board for each kind of kernel.
with_and_without_an_fpu = pytest.mark.boards(
    *LOCAL, "emulated-esp32", "emulated-esp32c3", "emulated-pico2", "attached"
)


def check(board, graph, *inputs, **options):
    """Each input has a row for each invocation."""
    named = {f"input_{n}": np.float32(rows) for n, rows in enumerate(inputs)}
    model = board.load(graph, **options)
    model.assert_matches_tflm(named, raw=True)
    return model


def random_rows(rng, graph, scales):
    return [[rng.standard_normal(x.shape) * scale for scale in scales] for x in graph.inputs]


def dense(x, weights, bias=None, **options):
    inputs = [
        x,
        constant(np.float32(weights)),
        None if bias is None else constant(np.float32(bias)),
    ]
    return operator("FULLY_CONNECTED", inputs, floats(1, len(weights)), **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_random_layers(board, family):
    slow, rng = board.info.arch == "armv6m", np.random.default_rng(0)
    graph = side_by_side(make(rng) for make in FAMILIES[family] * (2 if slow else 8))
    check(board, graph, *random_rows(rng, graph, [1, 5] if slow else [1, 5, 1e-3, 0]))


@pytest.mark.boards(*LOCAL)
@pytest.mark.parametrize("make", float_layers.MAKERS)
def test_many_more_random_layers(board, make):
    rng = np.random.default_rng(1)
    graph = side_by_side(make(rng) for _ in range(30))
    check(board, graph, *random_rows(rng, graph, [1, 5, 1e-3, 1]))


@with_and_without_an_fpu
@pytest.mark.parametrize("make", [float_layers.svdf, float_layers.lstm])
def test_reset_clears_the_state(board, make):
    rng = np.random.default_rng(5)
    graph = chain(make(rng))
    [rows] = random_rows(rng, graph, [1] * 30)
    check(board, graph, rows).assert_matches_tflm(np.float32(rows[:2]), raw=True)


@with_and_without_an_fpu
@pytest.mark.parametrize("decades", [6, 18, 30])
def test_features_of_very_different_sizes(board, decades):
    rng = np.random.default_rng(decades)
    sizes = 10.0 ** rng.permutation(np.linspace(-decades, decades, 24))
    weights = rng.standard_normal((8, 24)) / sizes
    hidden = dense(
        floats(1, 24), weights, rng.standard_normal(8), fused_activation_function="RELU"
    )
    logits = dense(hidden.output, rng.standard_normal((4, 8)), rng.standard_normal(4))
    graph = chain(hidden, logits, operator("SOFTMAX", [logits.output], floats(1, 4), beta=1.0))
    check(board, graph, rng.standard_normal((6, 1, 24)) * sizes)


@with_and_without_an_fpu
@pytest.mark.parametrize(
    ("count", "depth"), [(3, 3), (3, 40), (3, 700), (3, 2500), (5, 3), (4, 40), (6, 500)]
)
def test_sums_that_cancel(board, count, depth):
    """A sensor's offset, which the bias or the other weights take away again."""
    rng = np.random.default_rng(depth)
    weights = rng.standard_normal((count, depth))
    balanced = weights - weights.mean(1, keepdims=True)
    offsets = 10 ** np.linspace(0, 7, 15)
    x = floats(1, depth)
    graph = side_by_side([dense(x, balanced), dense(x, weights, -1000 * weights.sum(1))])
    check(
        board, graph, rng.standard_normal((16, 1, depth)) + np.append(offsets, 1000)[:, None, None]
    )


@with_and_without_an_fpu
def test_small_outputs_keep_their_digits_beside_large_ones(board):
    """The first layer keeps features apart, and the second brings them to one size."""
    rng = np.random.default_rng(14)
    sizes = 10.0 ** rng.permutation(np.linspace(-5, 5, 9))
    apart = dense(floats(1, 9), np.diag(rng.uniform(1, 2, 9)), sizes * rng.integers(0, 2, 9))
    graph = chain(apart, dense(apart.output, rng.standard_normal((4, 9)) / sizes))
    check(board, graph, rng.standard_normal((6, 1, 9)) * sizes)


@with_and_without_an_fpu
@pytest.mark.parametrize("decades", [17, 25])
def test_faint_weights_meet_large_inputs(board, decades):
    """Neither their filter nor their channel is faint, and a rectifier hides the large outputs."""
    rng = np.random.default_rng(decades)
    weights, sizes = -rng.uniform(1, 2, (6, 4)), 10.0 ** np.array([decades, decades, 0, 0])
    weights[:3] /= -sizes
    layer = dense(floats(1, 4), weights, fused_activation_function="RELU")
    check(board, chain(layer), rng.uniform(1, 2, (4, 1, 4)) * sizes)


@with_and_without_an_fpu
def test_sums_that_have_no_term(board):
    """Those of a sparse layer are known to be just the bias."""
    rng, x = np.random.default_rng(15), floats(1, 40)
    pruned = rng.standard_normal((70, 40)) * (rng.random((70, 40)) < 0.2)
    faint = 10.0 ** rng.uniform(-9, 0, 70)
    graph = side_by_side([dense(x, np.eye(40)), dense(x, pruned * faint[:, None], faint**2)])
    rows = np.vstack([np.eye(40)[::13] * 1e3, np.zeros(40), rng.standard_normal(40)])
    check(board, graph, rows[:, None])


@with_and_without_an_fpu
@pytest.mark.parametrize("taps", [2, 14, 62])
def test_depthwise_sums_that_are_full_or_cancel(board, taps):
    rng, shape = np.random.default_rng(taps), (1, 1, taps + 700 // taps, 3)
    wavy = rng.standard_normal(taps)
    weights = np.float32([np.full(taps, 1.9999), wavy - wavy.mean(), 10 ** (4 * wavy)]).T
    inputs = [floats(*shape), constant(weights[None, None]), constant([3.9999, 0, 1e-3])]
    layer = operator("DEPTHWISE_CONV_2D", inputs, floats(*shape), depth_multiplier=1, **SAME)
    noise = rng.standard_normal(shape)
    rows = [np.full(shape, -1.9999), np.full(shape, 1.9999), noise + 1e5, noise * 1e-38, noise]
    check(board, chain(layer), rows)


@with_and_without_an_fpu
def test_long_sums(board):
    rng = np.random.default_rng(6)
    x = floats(1, 9000)
    graph = side_by_side(
        [dense(x, rng.random((2, 9000))), dense(x, rng.standard_normal((9, 9000)))]
    )
    # One large term comes first, so that all the others lose digits.
    lopsided = np.append(3000, rng.random(8999))
    check(board, graph, [[rng.random(9000)], [rng.standard_normal(9000)], [lopsided]], stream=True)


@with_and_without_an_fpu
def test_layers_in_several_tiles_and_steps(board):
    rng = np.random.default_rng(7)
    image, wide = (1, 2, 2, 700), (1, 1, 2, 900)
    graph = side_by_side(
        [
            weighted(rng, "FULLY_CONNECTED", floats(2, 300), (20, 300), (2, 20)),
            weighted(rng, "CONV_2D", floats(1, 2, 2, 300), (9, 3, 3, 300), (1, 2, 2, 9), **SAME),
            weighted(rng, "CONV_2D", floats(1, 20, 20, 2), (4, 5, 5, 2), (1, 20, 20, 4), **SAME),
            weighted(
                rng,
                "DEPTHWISE_CONV_2D",
                floats(*image),
                (1, 1, 3, 700),
                image,
                depth_multiplier=1,
                **SAME,
            ),
            weighted(
                rng,
                "DEPTHWISE_CONV_2D",
                floats(1, 1, 2, 2),
                (1, 1, 5, 900),
                wide,
                depth_multiplier=450,
                **SAME,
            ),
            operator("SOFTMAX", [floats(2, 2200)], floats(2, 2200), beta=1.0),
        ]
    )
    check(board, graph, *random_rows(rng, graph, [1, 2]), stream=True)


@with_and_without_an_fpu
def test_outputs_that_overwrite_their_inputs(board):
    rng = np.random.default_rng(8)
    x, operators = floats(2, 9, 8, 3), []
    for kind, count, stride in [
        ("CONV_2D", 8, 1),
        ("DEPTHWISE_CONV_2D", 16, 2),
        ("CONV_2D", 5, 1),
    ]:
        batches, height, width, depth = x.shape
        options = SAME | {"stride_w": stride, "stride_h": stride}
        if kind == "DEPTHWISE_CONV_2D":
            options["depth_multiplier"] = count // depth
        weights = normal(rng, *((count, 3, 3, depth) if kind == "CONV_2D" else (1, 3, 3, count)))
        y = floats(batches, -(-height // stride), -(-width // stride), count)
        operators.append(operator(kind, [x, weights, normal(rng, count)], y, **options))
        x = y
    graph = chain(*operators)
    model = check(board, graph, *random_rows(rng, graph, [1]))
    assert model.compiled.arena_bytes < operators[1].inputs[0].nbytes + operators[1].output.nbytes


@with_and_without_an_fpu
def test_activations_of_tiny_and_very_negative_tensors(board):
    rng, x = np.random.default_rng(9), floats(1, 20)
    graph = side_by_side(operator(kind, [x], floats(1, 20)) for kind in ["LOGISTIC", "TANH"])
    sizes = [1e-30, 1e-6, 1e-3, -8.99, -9.001, -30, -80]
    check(board, graph, [size * (1 + rng.random((1, 20)) / 1000) for size in sizes])


@with_and_without_an_fpu
def test_a_quantised_layer_among_floats_overwrites_them(board):
    rng, x = np.random.default_rng(10), floats(1, 301)
    before, stored, after = floats(1, 301), tensor((1, 301), scale=0.02), floats(1, 301)
    graph = chain(
        operator("RELU6", [x], before),
        operator("QUANTIZE", [before], stored),
        operator("DEQUANTIZE", [stored], after),
        operator("NEG", [after], floats(1, 301)),
    )
    model = check(board, graph, *random_rows(rng, graph, [1]))
    assert model.compiled.arena_bytes < 2 * x.nbytes


@pytest.mark.boards("emulated-pico")  # a chip with a high multiply keeps half a unit more
def test_machine_code_gives_the_bits_that_viper_gives(board):
    rng = np.random.default_rng(11)
    makers = [float_layers.conv, float_layers.depthwise, float_layers.fully_connected] * 4
    graph = side_by_side(make(rng) for make in makers)
    rows = [
        [
            np.float32(rng.standard_normal(x.shape) * 10 ** rng.uniform(-n, n, x.shape)).tobytes()
            for x in graph.inputs
        ]
        for n in (0, 1, 5, 30)
    ]

    def outputs(kernels):
        remote = board.load(graph, kernels=kernels).session.remote
        return [remote.invoke(row) for row in rows]

    assert outputs("fastest") == outputs("viper")


@pytest.mark.boards("emulated-esp32", "emulated-pico2")
def test_an_fpu_gives_tflms_bits(board):
    """The last three have filters that take several steps: by rows, by taps and by channels."""
    rng = np.random.default_rng(13)
    makers = [float_layers.conv, float_layers.depthwise, float_layers.fully_connected] * 5
    layers = [make(rng) for make in makers]
    same = {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    for depth in (90, 300, 700):
        x = floats(1, 3, 2, depth)
        layers.append(
            float_layers.weighted(rng, "CONV_2D", x, (5, 3, 3, depth), (1, 3, 2, 5), **same)
        )
    graph = side_by_side(layers)
    row = [np.float32(rng.standard_normal(x.shape) + 100) for x in graph.inputs]
    with Oracle(graph) as oracle:
        expected = oracle.run(row).tensors
    _, outputs = board.load(graph).session.remote.invoke([x.tobytes() for x in row])
    assert outputs == [expected[y].tobytes() for y in graph.outputs]


@pytest.mark.boards("emulated-esp32c3", "emulated-pico2")
def test_nothing_is_allocated(board):
    rng = np.random.default_rng(12)
    name = board.flash(side_by_side(make(rng) for make in float_layers.MAKERS), "floats")
    board.exec(f"import micropython, viperlite; m = viperlite.load({name!r}); invoke = m.invoke")
    board.exec("for n in range(len(m.memory[0])): m.memory[0][n] = 0xC0 + n % 3")
    board.exec("ready = 0; micropython.heap_lock(); ready = invoke(); micropython.heap_unlock()")
    assert board.exec("print(ready)").strip() == "True"
