"""That a model fits means that the program around it does."""

import re
from contextlib import suppress

import pytest

from tests_device.helpers.boards import compiled_for, dense, own_board, reshape
from tests_device.helpers.programs import value
from tests_host.helpers.graphs import chain, operator, tensor
from viperlite.table import DRIVER_RESERVE
from viperlite_tools import api
from viperlite_tools.device import boards
from viperlite_tools.errors import BoardError, ModelError, UsageError

LARGEST_GAP = "max(x[2] for x in __import__('esp32').idf_heap_info(4))"


def pooling(side):
    """A picture model whose arena is about its input."""
    x, y = (tensor((1, n, n, 1), scale=1 / 255, zero_point=-128) for n in (side, 2))
    window = dict.fromkeys(["filter_height", "filter_width", "stride_h", "stride_w"], side // 2)
    return chain(operator("MAX_POOL_2D", [x], y, padding="VALID", **window))


def test_a_frame_is_counted():
    [plain] = api.inspect(pooling(256), "pico").boards
    [framed] = api.inspect(pooling(256), "pico", camera="320x240:rgb565").boards
    assert plain.fits
    assert "153,600 for a frame of --camera" in framed.problem


@pytest.mark.parametrize("side", [32, 180, 240])
@pytest.mark.parametrize("kind", ["esp32", "esp32c3"])
def test_the_largest_frame_that_inspect_allows_can_be_had_before_or_after_load(kind, side):
    def fits(height):
        return api.inspect(pooling(side), kind, camera=f"400x{height}:gray").boards[0].fits

    with own_board(f"emulated-{kind}") as board:
        for height in filter(fits, range(300, 0, -10)):
            with suppress(ModelError):  # `flash` goes by the board, which has a little less heap
                api.flash(board, pooling(side), "m", check=False, camera=f"400x{height}:gray")
                break
        load, frame = "m = viperlite.load('m')", f"frame = bytearray({400 * height})"
        for first, second in (load, frame), (frame, load):
            board.exec(f"import viperlite; {first}; {second}; m.feed(frame)")
            board.soft_reset()


def test_the_reserve_keeps_weights_in_flash_and_is_refused_where_it_cannot_be_had():
    graph = dense(200, 400)
    fits = [api.inspect(graph, "pico", reserve=n).boards[0] for n in (None, 130_000, 220_000)]
    assert [(x.fits, x.weights_in_ram) for x in fits] == [(1, 1), (1, 0), (0, 0)]
    with own_board(heap=233_000) as board:
        with pytest.raises(ModelError, match="220,000 for --reserve"):
            api.flash(board, graph, "m", reserve=220_000)
        api.flash(board, graph, "m", check=False, reserve=130_000)
        board.exec("import viperlite; m = viperlite.load('m'); mine = bytearray(130_000)")


def test_the_drivers_block_holds_for_a_second_model():
    with own_board("emulated-esp32") as board:
        board.install("large", compiled_for(board, reshape(68_000)))
        board.install("small", compiled_for(board, reshape(12_000)))
        board.exec("import viperlite; mine = [bytearray(1000) for _ in range(20)]")
        board.exec("large, small = viperlite.load('large'), viperlite.load('small')")
        assert value(board, LARGEST_GAP) >= DRIVER_RESERVE


def test_the_c3s_heap_is_in_pieces():
    description = boards.load("esp32c3")
    with own_board("emulated-esp32c3") as board:
        assert description.heap_bytes == 177_104 == pytest.approx(board.info.free_heap, abs=3000)
        assert max(board.info.system_blocks) == 114_688
        with pytest.raises(BoardError, match="MemoryError"):
            board.exec("bytearray(114_688)")
        board.exec(f"bytearray({description.largest_buffer})")


def test_a_larger_flash_can_be_stated(tmp_path):
    graph = dense(3000, 1000)
    with pytest.raises(ModelError, match=r"of flash.*--flash-size"):
        api.compile_to_folder(graph, "esp32s3_psram", tmp_path)
    assert api.compile_to_folder(graph, "esp32s3_psram", tmp_path, flash_size=8 << 20)
    assert not api.inspect(graph, "esp32s3_psram", flash_size=4 << 20).boards[0].fits
    with pytest.raises(UsageError, match="4194304 for 4 MiB"):
        api.inspect(graph, "esp32s3_psram", flash_size=4)


def test_a_memory_error_gives_the_largest_free_block():
    with own_board(heap=200_000) as board:
        board.install("m", compiled_for(board, reshape(80_000)))
        board.exec("import viperlite; held = [bytearray(n) for n in (50_000, 9000) * 3]")
        board.exec("held[0] = held[2] = held[4] = None")
        with pytest.raises(BoardError, match="MemoryError") as raised:
            board.exec("viperlite.load('m')")
    found = re.search(r"(\d+) are free, the largest block being about (\d+)", str(raised.value))
    assert 48_000 < int(found[2]) < 80_000 < int(found[1])
