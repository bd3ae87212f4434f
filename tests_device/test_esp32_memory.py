"""An ESP32's heap, its machine code and its drivers share two blocks of RAM."""

import ast

import numpy as np
import pytest

from tests_device.helpers.boards import compiled_for, dense, own_board, reshape
from tests_device.helpers.programs import value
from tests_host.helpers import elementwise
from tests_host.helpers.audio_blocks import Case
from tests_host.helpers.gestures import EXAMPLE
from tests_host.helpers.graphs import chain
from viperlite.table import DRIVER_RESERVE
from viperlite_tools import api
from viperlite_tools.api.inspection import fit_on
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.device import boards
from viperlite_tools.errors import BoardError

ESP32 = boards.load("esp32")
SMALL, LARGE = ESP32.system_blocks
LOAD = "import viperlite; m = viperlite.load('m')"


@pytest.fixture
def esp32():
    with own_board("emulated-esp32") as board:
        yield board


def gaps(board):
    """The largest free piece of each block."""
    code = "import esp32, gc; gc.collect(); print([x[2] for x in esp32.idf_heap_info(4)])"
    return ast.literal_eval(board.exec(code))


def run(board, graph):
    """Leaves the model loaded, and gives what `inspect` says of it."""
    compiled = compiled_for(board, graph)
    board.install("m", compiled)
    board.exec(f"{LOAD}; m.invoke()")
    return fit_on(ESP32, compiled)


def test_the_heap_doubles_and_then_takes_the_rest_and_code_finds_no_room(esp32):
    assert gaps(esp32) == [SMALL, LARGE]
    esp32.exec("held = [bytearray(1000) for _ in range(60)]")
    assert gaps(esp32) == [SMALL, pytest.approx(LARGE - 56 * 1024, abs=100)]
    esp32.exec("held += [bytearray(1000) for _ in range(60)]")
    assert gaps(esp32) == [SMALL, 0]
    esp32.exec("held += [bytearray(1000) for _ in range(42)]")
    assert gaps(esp32) == [0, 0]
    with pytest.raises(BoardError, match="MemoryError"):
        esp32.exec("@micropython.viper\ndef f(): pass")
    esp32.soft_reset()
    assert gaps(esp32) == [SMALL, LARGE]


def test_a_heap_of_a_given_size_is_flat():
    with own_board("emulated-esp32", heap=160_000) as board:
        assert board.exec("print(len(bytearray(140_000)))") == "140000\n"
        assert gaps(board) == []


def test_the_gesture_export_runs_without_growing_the_heap(esp32):
    assert run(esp32, api.open_model(EXAMPLE / "export")).weights_in_ram
    assert gaps(esp32)[1] == LARGE


@pytest.mark.parametrize(
    "name",
    [
        "microwakeword/okay_nabu.json",
        "mlperf/kws_ref_model.tflite",
        "arm/dnn_s_quantized.tflite",
        "tflm/person_detect.tflite",
    ],
)
def test_public_models_leave_the_drivers_a_block(esp32, shared, name):
    fit = run(esp32, api.open_model(shared / "models" / name))
    assert fit.fits
    assert fit.weights_in_ram == (value(esp32, "m.streamed_bytes") == 0)
    esp32.exec("microphone_buffer = bytearray(16_000)")
    assert max(gaps(esp32)) >= DRIVER_RESERVE


@pytest.mark.parametrize(("outputs", "in_ram"), [(150, True), (400, False)])
def test_weights_stay_in_flash_sooner_than_take_the_drivers_block(esp32, outputs, in_ram):
    assert run(esp32, dense(200, outputs)).weights_in_ram == in_ram
    assert (value(esp32, "m.streamed_bytes") == 0) == in_ram
    assert max(gaps(esp32)) >= DRIVER_RESERVE
    esp32.soft_reset()
    esp32.exec("import viperlite; m = viperlite.load('m', stream=False)")
    assert (max(gaps(esp32)) >= DRIVER_RESERVE) == in_ram


def test_the_heap_grows_a_little_more_where_that_holds_all_weights(esp32):
    assert run(esp32, dense(200, 320)).weights_in_ram
    assert value(esp32, "m.streamed_bytes") == 0
    left = gaps(esp32)[1]
    assert DRIVER_RESERVE < left < LARGE - 58 * 1024  # more than a doubling has gone
    esp32.exec("microphone_buffer = bytearray(16_000)")
    assert gaps(esp32)[1] == left


def test_an_arena_and_a_window_of_sound_leave_the_drivers_their_block(esp32, tmp_path):
    export = Case("mfcc", 4, 650, {}, 16000).export().write(tmp_path)
    assert run(esp32, api.open_model(export)).weights_in_ram
    assert value(esp32, "m.streamed_bytes") == 0
    esp32.exec("microphone_buffer = bytearray(16_000)")
    assert max(gaps(esp32)) >= DRIVER_RESERVE


@pytest.mark.parametrize("much_code", [False, True])
def test_the_largest_arena_that_inspect_allows_loads_and_a_larger_one_does_not(esp32, much_code):
    """Much code overflows the small block, and has to get its room before the arena does."""

    def compiled_with(size):
        rng = np.random.default_rng(0)
        layers = [make(rng) for make in elementwise.MAKERS] if much_code else []
        graph = chain(*layers, *reshape(size).operators)
        return compile_graph(graph, Target.of(esp32.info, "viper"))

    size = next(n for n in range(110_000, 0, -1000) if fit_on(ESP32, compiled_with(n)).fits)
    assert (compiled_with(size).machine_code_bytes > SMALL) == much_code
    esp32.install("m", compiled_with(size))
    esp32.exec(f"{LOAD}; m.invoke()")

    esp32.soft_reset()
    esp32.write_file("lib/viperlite/models/m.vlt", compiled_with(size + 5000).table)
    with pytest.raises(BoardError, match=r"MemoryError: model 'm' needs .* in one piece"):
        esp32.exec(LOAD)


def test_loading_again_and_again_takes_no_more_executable_memory(esp32):
    run(esp32, api.open_model(EXAMPLE / "export"))
    esp32.exec("m.close()")
    before = gaps(esp32)
    assert before[0] < SMALL - 5000
    esp32.exec("for _ in range(30):\n with viperlite.load('m') as m: m.invoke()")
    assert gaps(esp32) == before
