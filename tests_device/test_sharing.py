"""`feed(data, wait=False)`: the results of `feed`, with the processor shared."""

import numpy as np
import pytest

from tests_device.helpers.programs import documented, floats, load, value
from tests_host.helpers.audio import bursts, write_manifest
from tests_host.helpers.graphs import chain, tensor
from tests_host.helpers.impulses import image_export
from tests_host.helpers.layers import weighted
from tests_host.helpers.networks import conv_net, echo
from tests_host.helpers.stateful import EXAMPLES, lstm

UNIT = {"scale": 1 / 255, "zero_point": -128}

FEEDERS = """
def stepped(data):
    is_due = m.feed(data, wait=False)
    for index in range(len(data)):
        data[index] = 0
    while is_due and m.step():
        pass
    return is_due and m.ready

def results(feed, chunks):
    m.reset()
    return [locked(feed, chunk[:]) and bytes(m.output()) for chunk in chunks]

def cancelled_first(chunks, steps):
    m.reset()
    for chunk in chunks[:-1]:
        if m.feed(chunk, wait=False):
            for _ in range(steps):
                if not m.step():
                    break
    return locked(stepped, chunks[-1][:]) and bytes(m.output())

def with_spare_steps(chunks):
    m.reset()
    for chunk in chunks:
        m.feed(chunk, wait=False)
        while m.step() or m.step():  # as when two tasks wait for one run
            pass
    return bytes(m.output())
"""


def pictures(rng, size):
    return f"[bytearray(x) for x in {[rng.bytes(size) for _ in range(3)]}]"


def samples(rng, *sizes):
    return f"[{', '.join(floats(rng.uniform(-9, 9, size)) for size in sizes)}]"


def sound(pcm, *ends):
    return f"[bytearray(x) for x in {[each.tobytes() for each in np.split(pcm, ends)]}]"


def camera(rng, _):
    options = {"camera": "16x12:gray"}
    return echo((1, 8, 8, 1), **UNIT), options, pictures(rng, 16 * 12)


def export(rng, folder):
    files = image_export(echo((1, 4, 4, 3), **UNIT), 4, 4, "RGB", tuple(map(str, range(48))))
    return files.write(folder), {}, pictures(rng, 48)


def window(rng, _):
    return conv_net(), {"axes": "x,y,z"}, samples(rng, 45, 3, 6, 60, 12)


def sequence(rng, _):
    network = chain(lstm(rng, depth=3, units=4, times=4, batches=1, time_major=False))
    return network, {"axes": "x,y,z"}, samples(rng, 9, 3, 30, 3)


def stream(rng, _):
    return EXAMPLES / "streaming/level.tflite", {"axes": "level"}, samples(rng, 3, 7, 1, 2, 9)


def plain_sound(rng, _):
    pcm = rng.integers(-30000, 30000, 200, np.int16)
    return conv_net(), {"sound": 8000}, sound(pcm, 40, 50, 51, 150)


def wake_word(_, folder):
    pcm = bursts((0.1, 0.2), seconds=0.3)
    return write_manifest(folder), {}, sound(pcm, 100, 1000, 1500)


@pytest.mark.boards("emulated-esp32c3", "attached")
@pytest.mark.parametrize(
    "kind", [camera, export, window, sequence, stream, plain_sound, wake_word]
)
def test_steps_give_what_feed_does_even_after_a_cancelled_run(board, tmp_path, kind):
    model, options, chunks = kind(np.random.default_rng(0), tmp_path)
    load(board, model, **options)
    board.exec(f"{FEEDERS}\nchunks = {chunks}")
    expected = value(board, "results(m.feed, chunks)")
    assert expected[-1]
    assert value(board, "results(stepped, chunks)") == expected
    assert value(board, "[cancelled_first(chunks, n) for n in (0, 1, 3)]") == [expected[-1]] * 3
    assert value(board, "with_spare_steps(chunks)") == expected[-1]
    assert value(board, "(m.reset(), m.step(), m.ready)") == (None, False, False)
    if kind is not wake_word:  # whose first run ends early
        assert value(board, "m.input() and (m.step() or m.ready)")


def picture_network():
    rng, x, layers = np.random.default_rng(0), tensor((1, 96, 96, 1), **UNIT), []
    for side, count in (48, 16), (24, 32), (12, 32), (6, 32):
        window = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
        shapes = (count, 3, 3, x.shape[-1]), (1, side, side, count)
        layers.append(weighted(rng, "CONV_2D", x, *shapes, **window))
        x = layers[-1].output
    return chain(*layers)


@pytest.mark.boards("emulated-pico")
def test_the_documented_task_keeps_another_on_time(board):
    """The emulated Pico's clock counts its cycles, so the host's load does not matter."""
    load(board, picture_network(), camera="320x240:gray")
    board.exec("import asyncio, time\n" + documented("repl.md", "feed_politely"))
    board.exec(
        """
frame = bytearray(320 * 240)
delays = []
async def tick():
    while True:
        start = time.ticks_ms()
        await asyncio.sleep_ms(10)
        delays.append(time.ticks_diff(time.ticks_ms(), start) - 10)
async def main():
    asyncio.create_task(tick())
    cancelled = asyncio.create_task(feed_politely(m, frame))
    await asyncio.sleep_ms(40)
    was_running = cancelled.cancel()
    is_new = await feed_politely(m, frame)
    await asyncio.sleep_ms(20)
    return was_running, is_new
"""
    )
    assert value(board, "asyncio.run(main())") == (True, True)
    assert value(board, "max(delays)") <= 60 < value(board, "sum(delays)")
    assert value(board, "bytes(m.output()) == (m.feed(frame) and bytes(m.output()))")
