import ast
import zlib
from pathlib import Path

import numpy as np
import pytest

import viperlite
from tests_host.helpers import layers
from tests_host.helpers.graphs import chain, constant, operator, tensor
from viperlite_tools.codegen import kernel_source
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.device import boards
from viperlite_tools.errors import ModelError

PICO = Target("armv6m")


def mixed_layers():
    rng = np.random.default_rng(0)
    makers = (layers.conv, layers.depthwise, layers.fully_connected) * 3
    return layers.side_by_side(make(rng) for make in makers)


@pytest.mark.parametrize(
    ("kind", "fix"),
    [("FlexErf", "SELECT_TF_OPS"), ("Mine", "--ops")],
)
def test_the_fix_for_a_custom_operator_depends_on_its_origin(kind, fix):
    op = operator(kind, [tensor((4,), "float32")], tensor((4,), "float32"), custom_options=b"")
    with pytest.raises(ModelError, match=fix):
        compile_graph(chain(op), PICO)


def test_every_problem_is_listed_with_its_layer():
    x, weights = tensor((1, 4), scale=1), constant(np.ones((4, 4), np.int8), scale=1)

    def dense(weights, **options):
        return operator("FULLY_CONNECTED", [x, weights], tensor((1, 4), scale=1), **options)

    graph = layers.side_by_side(
        [
            operator("SIN", [x], tensor((1, 4), scale=1)),
            dense(weights),
            dense(tensor((4, 4), scale=1, name="learnt")),
            dense(weights, weights_format="SHUFFLED4x16INT8"),
            dense(weights, fused_activation_function="TANH"),
            dense(constant(np.ones((4, 4), np.int8), scale=1, zero_point=3)),
            dense(constant(np.ones((4, 5), np.int8), scale=1)),
            operator("SIN", [x], tensor((1, 4), scale=1)),
            operator("SOFTMAX", [tensor((1, 4), "uint8", scale=1)], tensor((1, 4), scale=1)),
        ]
    )
    with pytest.raises(ModelError) as caught:
        compile_graph(graph, PICO)
    for expected in [
        "(7 problems)",
        "layers 0, 7, SIN: this operator is not supported",
        "layer 2, FULLY_CONNECTED: 'learnt' is computed at run time",
        "layer 3, FULLY_CONNECTED: its option weights_format is SHUFFLED4x16INT8",
        "layer 4, FULLY_CONNECTED: its fused activation is TANH",
        "layer 5, FULLY_CONNECTED: the weights have a zero point",
        "layer 6, FULLY_CONNECTED: weights int8[4,5] take",
        "layer 8, SOFTMAX: its types are uint8 -> int8",
    ]:
        assert expected in str(caught.value)


@pytest.mark.parametrize(
    ("arch", "machine", "chip"),
    [
        ("xtensawin", "Generic ESP32 module with ESP32", "xtensa-mac16"),
        ("xtensawin", "TinyPICO with ESP32-PICO-D4", "xtensa-mac16"),
        ("xtensawin", "Generic ESP32S3 module with ESP32S3", "xtensa-pie"),
        ("xtensawin", "FeatherS3 with ESP32-S3", "xtensa-pie"),
        ("xtensawin", "Generic ESP32S2 module with ESP32S2", "xtensa"),
        ("xtensawin", "LOLIN_S2_MINI with ESP32-S2FN4R2", "xtensa"),
        ("xtensawin", "An ESP32 board with a new chip", "xtensa"),
        ("rv32imc", "Generic ESP32P4 module with ESP32-P4", "rv32"),
        ("armv7em", "NUCLEO-L152RE with STM32L152RE", "thumb2"),
        ("armv7emdp", "Teensy 4.1 with MIMXRT1062DVJ6A", "thumb2-dsp"),
        ("x64", "linux", "viper"),
    ],
)
def test_instructions_are_chosen_by_the_chip(arch, machine, chip):
    assert Target(arch, machine=machine).chip.name == chip
    assert Target(arch, "viper", machine).chip.name == "viper"


def test_each_described_board_gets_all_that_its_chip_has():
    chips = {name: Target.of(boards.load(name)).chip.name for name in boards.names()}
    assert (chips["esp32"], chips["esp32s3"]) == ("xtensa-mac16", "xtensa-pie")
    assert (chips["pico_w"], chips["pico2"], chips["esp32c3"]) == ("thumb1", "thumb2-dsp", "rv32")


def test_a_kernel_can_be_read_as_instructions_or_as_viper():
    assert "ldrb" in kernel_source("lookup", (), PICO)
    assert "@micropython.viper" in kernel_source("lookup", (), Target("armv6m", "viper"))


def test_files_are_reproducible_and_named_by_their_content():
    files = compile_graph(mixed_layers(), PICO).files("m")
    assert files == compile_graph(mixed_layers(), PICO).files("m")
    first, *code, last = files
    assert (first, last) == ("__init__.mpy", "models/m.vlt")
    assert all(name.endswith(f"_{zlib.crc32(files[name]):08x}.mpy") for name in code)


def test_float_conversions_at_the_edges_take_no_arena():
    real, steps = tensor((1, 1000), "float32"), tensor((1, 1000), scale=1)
    same, result = tensor((1000,), scale=1), tensor((1000,), "float32")
    graph = chain(
        operator("QUANTIZE", [real], steps),
        operator("RESHAPE", [steps], same, new_shape=(1000,)),
        operator("DEQUANTIZE", [same], result),
    )
    compiled = compile_graph(graph, PICO)
    assert compiled.arena_bytes == 1000
    assert [layer.fused for layer in compiled.layers] == [True, False, True]


def firmware_nodes():
    for path in Path(viperlite.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            yield path, node


def test_the_firmware_never_imports_the_host():
    imports = [n for _, n in firmware_nodes() if isinstance(n, ast.Import | ast.ImportFrom)]
    assert imports
    assert not [node for node in imports if "viperlite_tools" in ast.unparse(node)]


def test_kernels_avoid_the_operators_that_viper_miscompiles():
    functions = [
        (path, node)
        for path, node in firmware_nodes()
        if isinstance(node, ast.FunctionDef)
        and {"viper", "inline"} & set(map(ast.unparse, node.decorator_list))
    ]
    assert functions
    assert not [
        f"{path.name}:{node.lineno}"
        for path, function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.UnaryOp)
        and isinstance(node.op, ast.Invert | ast.USub)
        and not isinstance(node.operand, ast.Constant)
        and not ast.unparse(node.operand).isupper()
    ]
