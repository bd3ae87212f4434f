"""Cycles and milliseconds: the models of the pipelines and of flash, and what is made of them."""

import struct
from itertools import pairwise

import numpy as np
import pytest

from tests_device.helpers.boards import dense, own_board
from tests_host.helpers.graphs import chain, constant, operator, tensor
from viperlite import frame
from viperlite_tools import api
from viperlite_tools.codegen import mpy
from viperlite_tools.errors import UsageError
from viperlite_tools.testing.fixtures import ModelUnderTest


def xtensa_loop(body):
    """Machine code for run(turns), around a body that may read from a5."""
    return f"364100 3805 303121 7683{len(bytes.fromhex(body)) - 1:02x} {body} 0c62 1df0"


# Each has the instructions and cycles of one turn, worked out from docs/performance.md.
LOOPS = {
    "LX6: load, use": ("esp32", xtensa_loop("4805 4a64"), 2, 4),
    "LX6: trapped MULSH, use": ("esp32", xtensa_loop("3043b2 4a64"), 2, 3),
    "LX6: four products of MAC16": ("esp32", xtensa_loop("04050b 446508 44550b 043508"), 4, 6),
    "LX6: load, MADD.S, add, load": ("esp32", xtensa_loop("230500 00124a 4a64 030500"), 4, 6),
    "LX7: load, use, count, branch": (
        "esp32s2",
        "364100 3805 303121 4805 4a64 0b33 5663ff 0c62 1df0",
        4,
        7,
    ),
    "C3: load, use, count, branch": ("esp32c3", "9842 0587 9c42 be97 7d17 6dff 1945 8280", 4, 7),
    "M33: load, use, count, branch": ("pico2", "1868 4010 1968 4918 0138 fbd1 0620 7047", 4, 6),
}
COUNT = """
import _counters, time, turns
def count(n):
    time.ticks_cpu(); time.ticks_cpu(); turns.run(n); time.ticks_cpu()
    return _counters.last_interval().hex()
print(*[count(n) for n in (1, 20, 40)][1:])  # the first fills the cache of names
"""


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_takes_the_cycles_of_its_core(name):
    chip, code, instructions, cycles = LOOPS[name]
    with own_board(f"emulated-{chip}") as board:
        board.write_file("turns.mpy", mpy.wrap(bytes.fromhex(code), board.info.arch))
        short, long = (
            struct.unpack(frame.COUNTS, bytes.fromhex(x)) for x in board.exec(COUNT).split()
        )
    assert (np.subtract(long, short) / 20).tolist() == [instructions, cycles, 0, 0]


READ_FLASH = """
import time
@micropython.viper
def read(words: int):
    flash = ptr32(0x10100000)
    for i in range(words):
        x = flash[i]
for words in (2048, 16384):
    read(words)
    start = time.ticks_us()
    read(words)
    print(125 * time.ticks_diff(time.ticks_us(), start) / words)
"""


def test_a_pico_waits_for_each_word_that_its_cache_does_not_hold():
    with own_board("emulated-pico") as board:
        cached, missed = map(float, board.exec(READ_FLASH).split())
    assert missed - cached == pytest.approx(50, abs=5)


def bench(board, model, **options):
    with api.Session(board, model, **options) as session:
        return api.bench(session)


def test_bench_and_inspect_give_time_at_the_stock_clock_or_another():
    model = dense(64, 64)
    with own_board("emulated-pico2") as board:
        stock, fast = bench(board, model), bench(board, model, clock="300")
        streamed = bench(board, model, stream=True)
    assert (stock.unit, stock.modelled, stock.flash_calls) == ("instructions", True, 0)
    assert stock.total < stock.cycles < 2 * stock.total
    assert streamed.flash_calls > 0
    estimates = api.inspect(model, "pico2"), api.inspect(model, "pico2", clock=300)
    for slow, quick in ((stock, fast), estimates, [each.boards[0] for each in estimates]):
        assert slow.milliseconds == pytest.approx(slow.cycles / 150_000)
        assert quick.milliseconds == pytest.approx(slow.milliseconds / 2, rel=0.05)
    assert estimates[0].cycles == pytest.approx(stock.cycles, rel=0.3)


def test_a_board_that_is_timed_in_microseconds_is_asked_for_its_clock(tmp_path):
    with api.connect(f"local:{tmp_path}") as board:
        plain = bench(board, dense())
        assert (plain.cycles, plain.modelled) == (None, False)
        assert plain.milliseconds == plain.total / 1000
        with pytest.raises(UsageError, match="does not tell its clock"):
            bench(board, dense(), clock=240)
        board.write_file("machine.py", b"def freq(): return 168_000_000, 42_000_000")
        own, scaled = bench(board, dense()), bench(board, dense(), clock=84)
    assert (own.megahertz, own.modelled, scaled.modelled) == (168, False, True)
    assert own.cycles == round(own.total * 168)
    assert scaled.milliseconds == pytest.approx(2 * scaled.total / 1000, rel=1e-3)


@pytest.mark.parametrize("clock", ["0", "-5", "nan", "fast", 240_000_000])
def test_a_clock_is_in_megahertz(clock):
    with pytest.raises(UsageError, match=r"--clock is .* megahertz"):
        api.open_model(dense(), clock=clock)


@pytest.mark.parametrize("stream", [False, True])
def test_the_layers_of_a_small_float_model_add_up_to_its_total(stream):
    model = chain(*float_layers(256, 40, 4, 2))
    with own_board("emulated-pico2") as board:
        report = bench(board, model, stream=stream)
    assert sum(layer.time for layer in report.layers) == pytest.approx(report.total)
    assert sum(layer.cycles for layer in report.layers) == pytest.approx(report.cycles, abs=3)
    first, second, third = (layer.time for layer in report.layers)
    assert first > second > third > 0


def float_layers(*widths):
    rng, tensors = np.random.default_rng(0), [tensor((1, n), "float32") for n in widths]
    for x, y in pairwise(tensors):
        weights = constant(rng.normal(size=(y.size, x.size)), "float32")
        yield operator("FULLY_CONNECTED", [x, weights, None], y)


def test_each_budget_that_is_given_is_kept():
    with own_board("emulated-pico2") as board, api.Session(board, dense()) as session:
        model = ModelUnderTest(session, lambda *_: None)
        took = model.bench()
        ms, instructions = 1.1 * took.milliseconds, int(1.1 * took.total)
        model.assert_within(ms=ms, instructions=instructions)
        with pytest.raises(AssertionError, match=r"ms \(modelled\); the budget"):
            model.assert_within(ms=ms / 2, instructions=instructions)
        with pytest.raises(AssertionError, match="instructions; the budget"):
            model.assert_within(ms=ms, instructions=instructions // 2)
