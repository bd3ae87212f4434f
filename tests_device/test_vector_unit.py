"""The ESP32-S3's vector kernels against TFLM, and what happens if its vector unit is faulty."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from tests_device.helpers.boards import answer_of, dense, own_board
from tests_device.helpers.programs import load, value
from tests_host.helpers import layers
from tests_host.helpers.graphs import constant, operator, tensor
from tests_host.helpers.layers import activation, extreme_inputs, pick, side_by_side, weighted
from tests_host.helpers.random_cnns import least_arena, random_cnn
from viperlite_tools import api, cli, compiler, device
from viperlite_tools.codegen import Module, build_kernel, mpy
from viperlite_tools.codegen.isa.xtensa_pie.forms import PIE
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.device import boards
from viperlite_tools.device.emulated import ESP32S3
from viperlite_tools.errors import BoardError, UsageError
from viperlite_tools.oracle import Oracle
from viperlite_tools.plan.rows import row_wise
from viperlite_tools.plan.stages import Lowerer
from viperlite_tools.table.places import Stage

on_the_s3 = pytest.mark.boards(ESP32S3, "attached")
S3 = Target("xtensawin", machine="Generic ESP32S3 module with ESP32S3")
CHANNELS = (3, 8, 12, 16, 18, 24, 32, 48)


def conv(rng):
    size, taps, output, options = layers.window(rng)
    batches, depth, count = pick(rng, 1, 1, 2), pick(rng, *CHANNELS), pick(rng, *CHANNELS)
    x = activation(rng, (batches, *size, depth))
    return weighted(rng, "CONV_2D", x, (count, *taps, depth), (batches, *output, count), **options)


def narrow_conv(rng):
    """Short filters on enough pixels that folding them pays."""
    taps, depth = pick(rng, (1, 8), (1, 16), (1, 12), (1, 24), (3, 1), (3, 3))
    size, count = (1, *rng.integers(19, 23, 2)), pick(rng, 8, 16, 32)
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    x = activation(rng, (*size, depth))
    return weighted(rng, "CONV_2D", x, (count, taps, taps, depth), (*size, count), **options)


def depthwise(rng):
    size, taps, output, options = layers.window(rng)
    batches, count = pick(rng, 1, 2), pick(rng, *CHANNELS)
    x, shapes = activation(rng, (batches, *size, count)), [(1, *taps), (batches, *output)]
    shapes = ((*shape, count) for shape in shapes)
    return weighted(rng, "DEPTHWISE_CONV_2D", x, *shapes, depth_multiplier=1, **options)


def pool(kind, rng, x, taps, output, options):
    y = tensor((2, *output, x.shape[3]), scale=x.scale, zero_point=x.zero_point)
    options |= {"filter_height": int(taps[0]), "filter_width": int(taps[1])}
    clamp = pick(rng, *layers.ACTIVATIONS)
    return operator(kind, [x], y, fused_activation_function=clamp, **options)


def max_pool(rng):
    size, *window = layers.window(rng, dilate=False)
    return pool("MAX_POOL_2D", rng, activation(rng, (2, *size, pick(rng, *CHANNELS))), *window)


def average_pool(rng):
    taps, stride = np.array(pick(rng, (2, 2), (3, 3), (1, 4), (25, 6))), pick(rng, 1, 2, 3)
    x = activation(rng, (2, *taps + 3, pick(rng, 12, 16, 24, 48)))
    options = {"padding": "VALID", "stride_h": stride, "stride_w": stride}
    return pool("AVERAGE_POOL_2D", rng, x, taps, [3 // stride + 1] * 2, options)


def mean(rng):
    """Or a sum: of one chunk or several, and over any of the axes."""
    shape = (
        pick(rng, 1, 2),
        *pick(rng, (3, 3), (7, 7), (8, 16), (25, 5), (19, 23)),
        pick(rng, 16, 24, 72),
    )
    x, axes = activation(rng, shape), pick(rng, (1, 2), (1, 2), (1,), (2,), (0, 2))
    kind, kept = (
        pick(rng, "MEAN", "MEAN", "SUM"),
        [1 if n in axes else m for n, m in enumerate(shape)],
    )
    scale = x.scale * pick(rng, 1, rng.uniform(0.1, 2)) * (8 if kind == "SUM" else 1)
    y = tensor(
        kept, scale=scale, zero_point=pick(rng, -128, x.zero_point, rng.integers(-128, 128))
    )
    return operator(kind, [x, constant(np.int32(axes))], y, keep_dims=True)


def operands(rng):
    """Perhaps one is a constant, or is repeated; and the last vector may not be whole."""
    shape = (1, *rng.integers(7, 12, 2), pick(rng, *CHANNELS))
    a = activation(rng, shape)
    b = activation(
        rng, pick(rng, shape, shape, shape[3:], (1, 1, *shape[2:]), (1,), (*shape[:3], 1))
    )
    if b.size > 1 and rng.random() < 0.3:
        b.data = rng.integers(-128, 128, b.shape, np.int8)
    return pick(rng, [a, b], [b, a]), shape


def add(rng):
    (inputs, shape), clamp = operands(rng), pick(rng, *layers.ACTIVATIONS)
    y = activation(rng, shape)
    return operator(pick(rng, "ADD", "SUB"), inputs, y, fused_activation_function=clamp)


def multiply(rng):
    ((a, b), shape), clamp = operands(rng), pick(rng, *layers.ACTIVATIONS)
    scale = a.scale * b.scale * pick(rng, 256, *2 ** rng.uniform(0, 10, 3))
    y = tensor(shape, scale=scale, zero_point=pick(rng, -128, 127, *rng.integers(-128, 128, 2)))
    return operator("MUL", [a, b], y, fused_activation_function=clamp)


def hard_swish(rng):
    shape = (1, *rng.integers(17, 24, 2), pick(rng, 18, 24, 27))
    x, y = (
        tensor(shape, scale=rng.uniform(0.02, 0.2), zero_point=rng.integers(-128, 128))
        for _ in "xy"
    )
    return operator("HARD_SWISH", [x], y)


def concatenation(rng):
    depths, size = pick(rng, (16, 48), (8, 24, 16), (64, 8), (16, 12)), rng.integers(8, 12, 2)
    *inputs, y = (tensor((1, *size, depth), scale=1) for depth in (*depths, sum(depths)))
    return operator("CONCATENATION", inputs, y, axis=3)


def resize(rng):
    size, depth = rng.integers(4, 7, 2), pick(rng, 3, 16, 24, 48)
    larger = size * rng.integers(1, 4, 2)
    x, y = (tensor((2, *each, depth), scale=1) for each in (size, larger))
    options = {"align_corners": False, "half_pixel_centers": pick(rng, False, True)}
    return operator("RESIZE_NEAREST_NEIGHBOR", [x, constant(np.int32(larger))], y, **options)


def pad(rng):
    margins = np.int32(
        [[0, 0], rng.integers(0, 3, 2), rng.integers(0, 3, 2), [0, pick(rng, 0, 8)]]
    )
    x = activation(rng, (1, 7, 9, pick(rng, 16, 24)))
    y = tensor(x.shape + margins.sum(1), scale=x.scale, zero_point=x.zero_point)
    return operator("PAD", [x, constant(margins)], y)


MAKERS = {conv: "conv", narrow_conv: "conv", depthwise: "strips", max_pool: "strips", add: "pairs"}
MORE_MAKERS = {average_pool: "sums", mean: "sums", multiply: "pairs", hard_swish: "lookup"}
MORE_MAKERS |= {concatenation: "copy", resize: "copy", pad: "copy"}


def kernels_of(model):
    return [name.rpartition("_")[0] for name in model.compiled.code]


@on_the_s3
@pytest.mark.parametrize(
    ("make", "seed"), [*product(MAKERS, range(3)), *product(MORE_MAKERS, [1])]
)
def test_random_layers(board, make, seed):
    rng = np.random.default_rng(seed)
    graph = side_by_side(make(rng) for _ in range(6))
    model = board.load(graph, stream=bool(seed % 2))
    assert f"vector_{(MAKERS | MORE_MAKERS)[make]}" in kernels_of(model)
    model.assert_matches_tflm(extreme_inputs(rng, graph), raw=True)


@on_the_s3
@pytest.mark.parametrize("zero_points", [(-128, -128, -128), (127, 5, -9), (0, 0, 0)])
def test_every_product(board, zero_points):
    a, b, y = (
        tensor((128, 256), scale=scale, zero_point=zero_point)
        for scale, zero_point in zip((0.043, 1 / 256, 0.031), zero_points, strict=True)
    )
    graph, values = side_by_side([operator("MUL", [a, b], y)]), np.arange(-128, 128, dtype=np.int8)
    model = board.load(graph)
    assert "vector_pairs" in kernels_of(model)
    model.assert_matches_tflm(
        [x.reshape(2, 128, 256) for x in np.meshgrid(values, values)], raw=True
    )


@on_the_s3
@pytest.mark.parametrize(("makers", "count"), [(MAKERS, 3), (MORE_MAKERS, 1)])
def test_a_row_at_a_time(board, monkeypatch, makers, count):
    def row_by_row(lowerer):
        return tuple(Stage(range(n, n + 1), 1, (2048,)) for n in range(len(lowerer.layers)))

    monkeypatch.setattr(Lowerer, "layer_by_layer", row_by_row)
    rng = np.random.default_rng(3)
    found = (list(filter(row_wise, (make(rng) for _ in range(20)))) for make in makers)
    graph = side_by_side(op for each in found for op in each[:count])
    board.load(graph).assert_matches_tflm(extreme_inputs(rng, graph), raw=True)


@on_the_s3
@pytest.mark.parametrize("seed", [1, 2, 13])
def test_random_networks_at_several_limits(board, seed):
    graph = random_cnn(np.random.default_rng(seed))
    target = Target.of(board.info, "xtensa-pie")
    least, most = least_arena(graph, target), compile_graph(graph, target).arena_bytes
    for limit, stream in (least, True), ((least + most) // 2, None), (most, None):
        model = board.load(graph, kernels="xtensa-pie", max_arena=limit, stream=stream)
        model.assert_matches_tflm(rows=1)


@on_the_s3
def test_a_callers_arena_may_start_on_any_word(board):
    graph, row = dense(48, 20), np.arange(48, dtype=np.int8)[None]
    with Oracle(graph) as oracle:
        wanted = oracle.run([row]).tensors[graph.outputs[0]].tobytes()
    nbytes = compile_graph(graph, Target.of(board.info)).arena_bytes
    load(board, graph)
    for start in (0, 4, 8, 12):
        board.exec(
            f"import viperlite; m.close(); room = bytearray({start + nbytes})\n"
            f"m = viperlite.load(m.name, arena=memoryview(room)[{start}:])\n"
            f"m.input(0)[:] = {row.tobytes()!r}; m.invoke()"
        )
        assert value(board, "bytes(m.output(0))") == wanted


def test_a_model_that_fits_only_with_mac16_gets_that():
    graph = dense(4, 2)
    least = compile_graph(graph, Target(S3.arch, "xtensa-mac16", S3.machine)).arena_bytes
    assert compile_graph(graph, S3).arena_bytes > least
    assert compile_graph(api.open_model(graph, max_arena=least), S3).arena_bytes == least


def test_so_does_one_that_only_just_fits_the_flash():
    graph, roomy = dense(20, 4000), boards.load("esp32s3")
    plain = compile_graph(graph, Target.of(roomy, "xtensa-mac16"))
    tight = replace(roomy, filesystem_bytes=sum(map(len, plain.files("m").values())))
    chosen = [compile_graph(graph, S3, each).target.chip.name for each in (roomy, tight)]
    assert chosen == ["xtensa-pie", "xtensa-mac16"]


def test_a_back_end_is_only_for_its_own_chips():
    with pytest.raises(UsageError, match="takes fastest, xtensa-mac16, xtensa, viper"):
        compile_graph(dense(), Target("xtensawin", "xtensa-pie", "with ESP32"))


@pytest.mark.parametrize("name", [form.text.split()[0][3:].upper() for form in PIE])
def test_load_refuses_and_names_a_faulty_instruction(name):
    with own_board(ESP32S3, fault=name) as board:
        api.flash(board, dense(), "m", check=False)
        with pytest.raises(BoardError, match=r"ValueError.*--kernels xtensa-mac16") as refusal:
            answer_of(board, "m")
    suspects = set(re.findall(r"EE\.([\w.]+)", str(refusal.value)))
    assert name in suspects
    assert len(suspects) <= 3  # some can only be tried together


def test_doctor_names_a_faulty_instruction_once(capsys, monkeypatch):
    models = api.diagnosis.SAMPLE_MODELS
    monkeypatch.setattr(api.diagnosis, "SAMPLE_MODELS", dict([*models.items()][:1]))
    assert cli.main(["doctor", "--port", f"{ESP32S3}:fault=VMAX.S8"]) == 1
    said = capsys.readouterr().out
    assert re.search(r"FAILED +vector instructions[^$]*EE.VMAX.S8", said)
    assert (said.count("Traceback"), said.count('same fault as in "vector instructions"')) == (
        1,
        2,
    )


def test_flash_falls_back_from_a_faulty_instruction():
    with own_board(ESP32S3) as board:
        assert "slower" not in api.flash(board, dense(), "m").check
        wanted = answer_of(board, "m")
    with own_board(ESP32S3, fault="SRS.ACCX") as board:
        with pytest.raises(BoardError, match="Flash it with --kernels xtensa-mac16"):
            api.flash(board, dense(), "m", kernels="xtensa-pie")
        said = api.flash(board, dense(), "m").check
        assert re.search(r"(?s)outputs match.*slower xtensa-mac16.*SRS.ACCX.*doctor", said)
        assert answer_of(board, "m") == wanted


def replace_the_convolution(monkeypatch, code):
    def build(name, parameters, target):
        if name != "vector.conv":
            return build_kernel(name, parameters, target)
        return Module.of("vector_conv", mpy.wrap(code, target.arch))

    monkeypatch.setattr(compiler.building, "build_kernel", build)


def test_flash_falls_back_if_its_test_run_differs(monkeypatch):
    replace_the_convolution(monkeypatch, bytes.fromhex("364100 0c12 1df0"))  # it only returns
    with own_board(ESP32S3) as board:
        said = api.flash(board, dense(), "m").check
    assert re.search(r"(?s)outputs match.*slower xtensa-mac16.*FULLY_CONNECTED", said)


def test_flash_falls_back_if_the_board_stops(monkeypatch, tmp_path):
    replace_the_convolution(monkeypatch, bytes(8))  # an illegal instruction
    with device.connect(f"{ESP32S3}:flash={tmp_path / 'flash'}") as board:
        assert "slower xtensa-mac16" in api.flash(board, dense(), "m").check
    with own_board(ESP32S3, flash=tmp_path / "flash") as board:
        assert len(answer_of(board, "m")) == 4
