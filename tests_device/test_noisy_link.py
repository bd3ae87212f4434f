"""Bytes that are lost, changed or repeated between the host and the board change no result."""

import random

import numpy as np
import pytest
import serial

from tests_device.helpers.boards import (
    LOCAL,
    compiled_for,
    emulator,
    reshape,
)
from tests_device.helpers.counting import counting, slow_down
from tests_device.helpers.relay import Relay, through_relay
from viperlite import frame
from viperlite_tools import device
from viperlite_tools.compiler.reading import read_model
from viperlite_tools.device import replies

NABU_ROWS = 10_000


def once(spoil):
    """For `Relay.tamper`: the first burst is spoiled, and the others pass."""
    spoilers = iter([spoil])
    return lambda burst: next(spoilers, bytes)(burst)


def test_noise_from_the_first_byte_and_log_lines():
    with through_relay(damage=0.001, logging=0.02) as (relay, board), counting(board) as counter:
        relay.damage = 0.004
        counter.count(300)
        assert counter.remote.link.retries > 50
        assert relay.logged > 10
        relay.damage = 0.001


@pytest.mark.parametrize(
    ("question", "sent", "received"),
    [
        (b"_g.mem_free()", b"\x04", b"\x04\x04"),
        (b"_m[0:", b"\x04", b"\x04\x04"),
        (b"_import_mpy=None", b"\x04", b"\x04\x04"),
        (b"_m[0:", b":_q}", b":_m}"),
    ],
)
def test_noise_that_undoes_the_work_of_connecting(question, sent, received):
    def spoil(burst):
        if question not in burst:
            return burst
        assert sent in burst
        relay.tamper = None
        return burst.replace(sent, received)

    with emulator() as started, Relay(started.port) as relay:
        relay.tamper = spoil
        with device.connect(relay.port) as board, counting(board) as counter:
            counter.count()
        assert relay.tamper is None


def test_long_tensors_cross_a_noisy_link():
    data = np.random.default_rng(0).bytes(20_000)
    with through_relay() as (relay, board), board.run(compiled_for(board, reshape(20_000))) as run:
        relay.damage = 0.002
        assert run.invoke([data]) == (True, [data])
        assert relay.damaged > 50
        relay.damage = 0


@pytest.mark.boards(*LOCAL)
def test_a_long_request_that_loses_whole_blocks(viperlite_port, tmp_path):
    data = np.random.default_rng(0).bytes(8000)
    with (
        device.local.start("local-micropython", tmp_path) as started,
        Relay(started.port) as relay,
        device.connect(relay.port) as board,
        board.run(compiled_for(board, reshape(len(data)))) as run,
    ):
        run.invoke([data])
        relay.tamper = once(lambda burst: burst[:100])
        assert run.invoke([data]) == (True, [data])
        assert run.link.retries


def test_data_is_not_taken_for_a_request_when_the_marker_is_lost():
    data = bytes(byte ^ frame.FLIP for byte in b"#Qq announces 16 blocks")
    graph = reshape(len(data))
    with through_relay() as (relay, board), board.run(compiled_for(board, graph)) as run:
        relay.tamper = once(lambda burst: burst[1:])
        assert run.invoke([data]) == (True, [data])
        assert run.link.retries


def test_okay_nabu_over_a_noisy_link_equals_the_clean_run(shared):
    graph = read_model(next((shared / "models").rglob("okay_nabu.tflite")))
    rng = np.random.default_rng(0)
    with through_relay() as (relay, board), board.run(compiled_for(board, graph)) as run:
        rows = [[rng.bytes(graph.inputs[0].nbytes)] for _ in range(NABU_ROWS)]

        def results():
            # Its score is nearly always 0 on noise, so layers are compared too.
            return [
                run.invoke(row) if index % 250 else run.trace(row, with_inputs=False)
                for index, row in enumerate(rows, 1)
            ]

        clean = results()
        run.reset()
        relay.damage = 0.001
        assert results() == clean
        assert run.link.retries > NABU_ROWS / 10
        relay.damage = 0


def test_nothing_overflows_an_esp32s_ring_even_while_a_layer_is_slow():
    with through_relay(uart=True) as (relay, board), counting(board) as counter:
        counter.count(3)
        slow_down(board, 1.5)
        counter.count()
    assert relay.overflowed == 0
    assert relay.sent > 10_000


def test_the_relay_does_overflow_for_a_host_that_does_not_wait():
    with emulator() as started, Relay(started.port, uart=True) as relay:
        with serial.Serial(relay.port, timeout=5) as terminal:
            terminal.write(b"#" * 1000)
            terminal.read_until(b"#" * 260)
        assert relay.overflowed > 0


def is_request(data):
    return data.startswith(frame.LINE_MARKER)


def test_mutated_requests_change_nothing():
    rng = random.Random(1)
    earlier = []

    def mutate(data):
        if not is_request(data) or rng.random() < 0.5:
            return data
        earlier.append(data)
        at = rng.randrange(len(data))
        junk = bytes(rng.choices(range(5, 256), k=rng.randrange(1, 40)))
        return rng.choice(
            [
                data[:at],
                data[at:],
                data * 2,
                rng.choice(earlier) + data,
                data[:at] + junk + data[at:],
                data[:at] + junk + data[at + len(junk) :],
                data[:at] + b"\n#" + data[at:],
                data[:at] + b"\xc1\n",
                b"#\n#V\n" + data,
                b"",
            ]
        )

    with through_relay() as (relay, board), counting(board) as counter:
        relay.tamper = mutate
        counter.count(60)
        relay.tamper = None
    assert len(earlier) > 50


def test_mutated_replies_are_never_taken_and_hide_no_others():
    rng = random.Random(2)

    def reply(sequence, part):
        return part.join(frame.wrap_reply(frame.DONE, sequence, len(part), 0, part))

    for _ in range(3000):
        parts = [rng.randbytes(rng.randrange(60)) for _ in range(2)]
        bad = bytearray(reply(1, parts[0])[:-1])
        at = rng.randrange(1, len(bad) - 1)
        bad[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
        stream, reader, found = bad + reply(2, parts[1]), replies.ReplyReader(), []
        while stream:
            size = rng.randrange(1, 40)
            found += reader.feed(bytes(stream[:size]))
            del stream[:size]
        assert found[-1].sequence == 2
        assert all(each.part == parts[each.sequence - 1] for each in found)


def test_a_byte_that_noise_turns_into_ctrl_c_costs_no_state():
    with through_relay() as (relay, board), counting(board) as counter:
        for at in (0, 1, 9, 19):
            relay.tamper = once(lambda data, at=at: data[:at] + b"\x03" + data[at + 1 :])
            counter.count(2)
        slow_down(board, 0.8)
        relay.tamper = lambda data: b"\x03" if frame.POLL in data else data
        counter.count(2)
        relay.tamper = None


def header(status, length=0):
    return frame.wrap_reply(status, 0, length, 0, bytes(length))[0]


@pytest.mark.parametrize(
    ("noise", "damaged_header"),
    [(b"\x03\x01", b""), (b"\x03", header(frame.STOPPED, 50_000))],
    ids=["in the raw REPL, which has no echo", "with its echo inside a frame that never ends"],
)
def test_a_server_that_stopped_unheard_is_found(noise, damaged_header):
    with through_relay() as (relay, board), counting(board) as counter:
        counter.count()
        relay.tamper = once(lambda _: noise)
        relay.tamper_answer = lambda data: data.replace(header(frame.STOPPED), damaged_header)
        counter.count()
        relay.tamper_answer = None
        assert counter.remote.link.retries


def test_a_server_that_started_unheard_is_not_put_at_risk_of_a_soft_reset():
    def lose_one_start(data):
        if header(frame.STARTED) in data:
            relay.tamper_answer = None
            relay.tamper = lambda data: data.replace(b"\x04", b"\x04\x04")
        return data.replace(header(frame.STARTED), b"")

    with through_relay() as (relay, board), counting(board) as counter:
        counter.remote.link.pause()
        relay.tamper_answer = lose_one_start
        counter.count()
        assert relay.tamper
        relay.tamper = None
