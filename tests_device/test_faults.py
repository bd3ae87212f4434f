"""A board or a host that waits, is slow, is reset, falls silent or dies in mid-run."""

import os
import signal
import subprocess
import sys
import time

import pytest
import serial

from tests_device.helpers.boards import (
    LOCAL,
    compiled_for,
    dense,
    emulator,
    files_on,
    mpremote,
    own_board,
)
from tests_device.helpers.counting import Counter, counting, slow_down
from tests_device.helpers.relay import through_relay
from viperlite import frame
from viperlite_tools import device
from viperlite_tools.device import link, remote
from viperlite_tools.errors import BoardError


@pytest.fixture
def impatient(monkeypatch):
    for module in (link, remote):
        monkeypatch.setattr(module, "PATIENCE", 1.0)


@pytest.mark.boards(*LOCAL, "emulated-esp32", "emulated-pico", "attached")
def test_a_run_keeps_its_state_while_the_host_waits_for_rows(board):
    with counting(board.device) as counter:
        counter.count()
        board.exec("_serve.__globals__['IDLE_MS'] = 50")
        for pause in (0.3, 0.04, 0.045, 0.05, 0.055, 0.06):
            counter.count()
            time.sleep(pause)
        counter.remote.reset()
        Counter(counter.remote).count()


def test_a_board_that_is_reset_in_mid_run():
    with through_relay() as (relay, board):
        with counting(board) as counter:
            counter.count()
            relay.type_at_board(b"\x03")
            time.sleep(0.1)
            relay.type_at_board(b"\x04")
            with pytest.raises(BoardError, match=r"was reset in the middle.*\n.*WDT.*rename"):
                counter.count()
        with counting(board) as counter:
            counter.count()


def test_a_reset_that_the_server_cannot_announce():
    with through_relay() as (relay, board), counting(board) as counter:
        relay.silent = True
        for key in (b"\x03", b"\x04"):
            relay.type_at_board(key)
            time.sleep(0.2)
        relay.silent = False
        with pytest.raises(BoardError, match="was reset in the middle"):
            counter.count()


def test_a_board_that_is_unplugged_in_mid_run():
    with through_relay() as (relay, board), counting(board) as counter:
        relay.unplug()
        with pytest.raises(BoardError, match="unplugged"):
            counter.count()


def test_a_crash_is_reported_in_the_emulators_words():
    with emulator():
        pass
    with device.connect("emulated-esp32") as board, pytest.raises(BoardError, match="signal"):
        board.exec("@micropython.viper\ndef crash(): ptr8(8)[0] = 1\ncrash()")


def test_a_port_that_falls_silent_in_mid_run(impatient):
    started = time.monotonic()
    with through_relay() as (relay, board):
        with counting(board) as counter:
            relay.silent = True
            with pytest.raises(BoardError, match="no intact answer"):
                counter.count()
        relay.silent = False
        with counting(board) as counter:
            counter.count()
    assert time.monotonic() - started < 20


def test_a_layer_gets_time_by_its_size(impatient, monkeypatch):
    with own_board() as board, board.run(compiled_for(board, dense(100, 100))) as run:
        monkeypatch.setattr(remote, "_SLOWEST_EMULATOR", 5000)
        slow_down(board, 2)
        assert run.invoke([bytes(100)])[0]


def test_a_users_own_layer_may_be_slow_and_can_be_interrupted(impatient):
    with through_relay() as (relay, board):
        compiled = compiled_for(board, dense())
        compiled.layers[0].operator.lowering = "the user's"
        with board.run(compiled) as run:
            slow_down(board, 2)
            assert run.invoke([bytes(8)])[0]
            relay.tamper = lambda data: b"\x03" if frame.POLL in data else data
            with pytest.raises(BoardError, match="cut short"):
                run.invoke([bytes(8)])
            relay.tamper = None


HOST = """
import sys
from tests_device.helpers.counting import counting
from viperlite_tools import device
with device.connect(sys.argv[1]) as board, counting(board) as counter:
    print("running", flush=True)
    counter.count(10**9)
"""


def stop_a_host(port, how, root):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", HOST, port], cwd=root, **pipes) as host:
        assert host.stdout.readline() == b"running\n"
        time.sleep(0.05)
        host.send_signal(how)
        try:
            host.wait(timeout=20)
        finally:
            host.kill()


def test_ctrl_c_on_the_host_leaves_a_clean_board(pytestconfig):
    with emulator() as started:
        stop_a_host(started.port, signal.SIGINT, pytestconfig.rootpath)
        with device.connect(started.port) as board:
            assert files_on(board) == {}


SUSPENDED_HOST = """
import os, signal, sys
from tests_device.helpers.counting import counting
from viperlite_tools import device
from viperlite_tools.device import console, link
write = console.Console.write
def write_and_suspend(self, data):
    console.Console.write = write
    write(self, data)
    os.kill(os.getpid(), signal.SIGSTOP)
with device.connect(sys.argv[1]) as board, counting(board) as counter:
    link.PATIENCE, console.Console.write = 2.0, write_and_suspend
    counter.count(3)
"""


def test_a_host_that_was_suspended_does_not_blame_the_board(pytestconfig):
    with emulator() as started:
        command = [sys.executable, "-c", SUSPENDED_HOST, started.port]
        with subprocess.Popen(command, cwd=pytestconfig.rootpath) as host:
            assert os.WIFSTOPPED(os.waitpid(host.pid, os.WUNTRACED)[1])
            time.sleep(2.5)
            host.send_signal(signal.SIGCONT)
        assert host.returncode == 0


def test_a_killed_host_leaves_a_repl(pytestconfig):
    with emulator() as started:
        stop_a_host(started.port, signal.SIGKILL, pytestconfig.rootpath)
        assert mpremote(started.port, "exec", "print(6 * 7)").strip() == "42"
        stop_a_host(started.port, signal.SIGKILL, pytestconfig.rootpath)
        with serial.Serial(started.port, timeout=10) as terminal:
            terminal.read_until(b">>> ")
            terminal.write(b"6*7\r")
            assert terminal.read_until(b"42\r\n").endswith(b"42\r\n")
