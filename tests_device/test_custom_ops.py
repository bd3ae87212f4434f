"""Users' own operators, on a board."""

import sys
import textwrap

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL, QUICK
from tests_device.helpers.programs import load, value
from tests_host.helpers.graphs import chain, constant, operator, random_values, tensor
from tests_host.helpers.layers import side_by_side
from tests_host.helpers.stateful import DOUBLE, DOUBLE_VIPER, custom, doubling, like
from viperlite_tools import api
from viperlite_tools.errors import BoardError

on_local = pytest.mark.boards(*LOCAL)

# Adds the input of the run before, scaled, and ends every third run early.
ECHO = """
    import numpy as np, struct
    from viperlite_tools.custom_ops import Custom, Layer

    SQUARES = [0] * 4
    for n in range(4):
        SQUARES[n] = n * n

    def prepare(layer: Layer):
        x = layer.inputs[0]
        layer.set_output_shape(0, x.shape)
        layer.set_output_shape(1, (1,))
        layer.options["gain"] = np.int32(layer.options["gain"] + 1)
        layer.request_scratch(x.nbytes + 1)
        layer.request_state(np.arange(x.size + 1, dtype=np.int32))

    def before(layer, index):
        return struct.unpack_from("<i", layer.state, 4 * index)[0]

    def echo(layer: Layer):
        (x, weights), (y, count) = layer.inputs, layer.outputs
        assert len(layer.scratch) == len(x.data) + 1 and layer.options["note"] == "it's ü\\n"
        layer.scratch[1:] = x.data
        for index in range(x.size):
            y[index] = x[index] + before(layer, index) * weights[index] * layer.options["gain"]
        layer.state[:-4] = layer.scratch[1:]
        layer.state[-4] += 1
        count[0] = SQUARES[layer.state[-4] % 4]
        return layer.state[-4] % 3 != 0

    def reference(layer, x, weights):
        state = np.frombuffer(layer.state, np.int32)
        y = x + state[:-1] * weights * layer.options["gain"]
        state[:-1] = x
        state[-1] += 1
        return (y, (state[-1] % 4) ** 2) if state[-1] % 3 else False

    OPERATORS = {"Echo": Custom(prepare=prepare, kernel=echo, reference=reference)}

    if __name__ == "__main__":
        print(np.array(SQUARES))
"""


@pytest.fixture
def write(tmp_path):
    def write(text):
        path = tmp_path / "my ops.py"
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize("path", [DOUBLE, DOUBLE_VIPER], ids=["python", "viper"])
def test_double(board, path):
    rng = np.random.default_rng(0)
    graph = side_by_side(doubling(dtype, (12,)).operators[0] for dtype in ("float32", "int32"))
    floats = random_values(rng, 12, "float32")
    floats[:6] = 0, -0.0, 3e38, -3e38, np.inf, np.nan
    if path is DOUBLE_VIPER:  # a Pico's own arithmetic takes these for zero
        floats[6:8] = 1e-45, -1e-38
    inputs = floats, random_values(rng, 12, "int32")
    model = board.load(graph, ops=path)
    _, outputs = model.session.remote.invoke([x.tobytes() for x in inputs])
    with np.errstate(over="ignore"):
        for x, y in zip(inputs, outputs, strict=True):
            np.testing.assert_array_equal(np.frombuffer(y, x.dtype), x + x)
    model.assert_matches_tflm(rows=1)


@pytest.mark.boards(*LOCAL, "emulated-esp32")
@pytest.mark.parametrize("stream", [False, True])
def test_options_shapes_scratch_state_and_an_early_end(board, write, stream):
    x, layers = tensor((3,), "int32"), []
    for gain in (1, 4):
        outputs = [tensor((), "int32"), tensor((), "int32")]
        layers.append(
            custom("Echo", [x, constant([gain, 2, -3])], outputs, gain=gain, note="it's ü\n")
        )
        x = outputs[0]
    model = board.load(chain(*layers), ops=write(ECHO), stream=stream)
    assert [y.shape for y in model.graph.outputs] == [(3,), (1,)]
    rows = np.random.default_rng(1).integers(-99, 99, (10, 3))
    model.assert_matches_tflm(rows)
    assert [each.ready for each in model.run(rows[:4])] == [True, True, False, False]


@on_local
def test_between_builtin_layers_and_in_place_of_one(board, write):
    path = write("""
        from viperlite_tools.custom_ops import Custom
        def negate(layer):
            for index, value in enumerate(layer.inputs[0]):
                layer.outputs[0][index] = value ** 2 * (-1 if layer.name == "Minus" else 1)
        OPERATORS = {
            "Minus": Custom(kernel=negate, reference=lambda layer, x: -x * x),
            "SQUARE": Custom(kernel=negate),
        }
    """)
    x = tensor((5,), "float32")
    first = operator("ADD", [x, x], like(x))
    second = custom("Minus", first.outputs, like(x))
    third = operator("SQUARE", second.outputs, like(x))
    report = board.load(chain(first, second, third), ops=path).assert_matches_tflm(rows=2)
    assert len(report.checked) == 3


@on_local
def test_verify_does_not_pass_a_wrong_kernel_or_one_with_no_reference(board, write):
    source = DOUBLE.read_text()
    wrong = write(source.replace("x[index] + x[index]", "x[index]"))
    report = api.verify(board.load(doubling(), ops=wrong).session, rows=1)
    assert not report.passed
    assert "layer 0, Double" in report.problem
    unreferenced = write(source.replace(", reference=reference", ""))
    report = api.verify(board.load(doubling(), ops=unreferenced).session, rows=1)
    assert not report.passed
    assert "could not check layer 0, Double" in str(report)


@on_local
def test_a_kernel_that_fails_names_its_line(board, write):
    source = DOUBLE.read_text().replace("y[index] =", "y[index + 1] =")
    line = source[: source.index("y[index + 1]")].count("\n") + 1
    model = board.load(doubling(), ops=write(source))
    with pytest.raises(BoardError, match=rf'(?s)my_ops\w*.m?py", line {line}.*: index 6'):
        model.run(np.zeros((1, 6)))


@pytest.mark.boards(*LOCAL, "emulated-esp32")
def test_a_kernel_passed_to_load(board, write):
    board.flash(doubling("int32", (1,)), "flashed", ops=DOUBLE)
    path = write("""
        from viperlite_tools.custom_ops import AT_LOAD, Custom
        OPERATORS = {"FakeOp": Custom(kernel=AT_LOAD)}
    """)
    board.flash(doubling("int32", (1,), "FakeOp"), "fake", ops=path)
    printed = board.exec(
        "from viperlite import load\n"
        "def seven(layer): layer.outputs[0][0] = 7\n"
        "models = load('flashed', ops={'Double': seven}), load('flashed'), "
        "load('fake', ops={'FakeOp': seven})\n"
        "print([m.predict([1]) for m in models])"
    )
    assert printed == "[[7], [2], [7]]\n"
    with pytest.raises(BoardError, match="ValueError: the custom operator 'FakeOp' has no kernel"):
        board.exec("load('fake')")
    with pytest.raises(BoardError, match=r"ValueError: .* has no custom operator 'double'"):
        board.exec("load('flashed', ops={'double': seven})")


@pytest.mark.boards("emulated-pico2")
def test_assembler_runs_on_an_arm_board(board, write):
    path = write("""
        import micropython
        from viperlite_tools.custom_ops import Custom
        @micropython.asm_thumb
        def double_word(r0, r1):
            ldr(r2, [r0, 0])
            add(r2, r2, r2)
            str(r2, [r1, 0])
        def double(layer):
            double_word(layer.inputs[0].data, layer.outputs[0].data)
        OPERATORS = {"Double": Custom(kernel=double, reference=lambda layer, x: x + x)}
    """)
    board.load(doubling("int32", (1,)), ops=path).assert_matches_tflm(rows=2)


@pytest.mark.boards(QUICK)
def test_a_folder_that_the_file_puts_on_the_path_stays_there(board, write, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])  # the host runs the file too
    source = """
        import sys
        from viperlite_tools.custom_ops import Custom

        RESULT = sys.path.insert(0, "/drivers")

        def kernel(layer):
            return RESULT

        OPERATORS = {"Double": Custom(kernel=kernel)}
    """
    load(board, doubling("int32", (4,)), ops=write(source))
    assert value(board, "__import__('sys').path[0]") == "/drivers"
