"""A bad cable: a serial port of its own in front of a board's, with faults in between."""

import os
import random
import select
import threading
import time
from contextlib import contextmanager

import serial

from tests_device.helpers.boards import emulator
from viperlite_tools import device
from viperlite_tools.device.emulated import open_pty

LOG_LINE = b"I (31337) wifi: #V station 7c:df:a1 left, reason 8 >>> \r\n"
UART_BYTES_PER_SECOND = 115200 / 10
UART_RING_BYTES = 260


class Relay:
    """Its settings may change while it runs.

    `damage` is the chance that a byte, going either way, is dropped, corrupted or repeated.
    `logging` is the chance that a log line lands somewhere inside a burst from the board.
    `uart` imitates an ESP32: 115200 baud, and a ring that overflows unless the board has answered.
    `tamper(data)` may rewrite each burst from the host, and `tamper_answer` each from the board.
    `silent` swallows everything.
    """

    def __init__(self, board_port, *, damage=0.0, logging=0.0, uart=False, seed=0):
        self.damage, self.logging, self.uart = damage, logging, uart
        self.tamper = self.tamper_answer = None
        self.silent = False
        self.damaged = self.logged = self.overflowed = self.sent = 0
        self._random = random.Random(seed)
        self._unanswered = 0
        self._board = serial.serial_for_url(board_port, timeout=0)
        self._host, self._held_open = open_pty()
        os.set_blocking(self._host, False)
        self.port = os.ttyname(self._held_open)
        self._running = True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unplug()
        self._thread.join()

    def unplug(self):
        self._running = False

    def type_at_board(self, keys):
        self._board.write(keys)

    def _run(self):
        try:
            while self._running:
                readable, _, _ = select.select([self._host, self._board], [], [], 0.02)
                if self._board in readable:
                    self._to_host(self._board.read(4096))
                if self._host in readable:
                    self._to_board(os.read(self._host, 4096))
        finally:
            os.close(self._host)
            os.close(self._held_open)
            self._board.close()

    def _to_board(self, data):
        self.sent += len(data)
        if self.tamper:
            data = self.tamper(data)
        if self.uart:
            room = max(UART_RING_BYTES - self._unanswered, 0)
            self._unanswered += len(data)
            self.overflowed += len(data[room:])
            data = data[:room]
        if not self.silent and self._running:
            self._board.write(self._carry(data))

    def _to_host(self, data):
        self._unanswered = 0
        if self.tamper_answer:
            data = self.tamper_answer(data)
        if self._random.random() < self.logging:
            at = self._random.randrange(len(data) + 1)
            data = data[:at] + LOG_LINE + data[at:]
            self.logged += 1
        data = b"" if self.silent else self._carry(data)
        while data and self._running:
            if select.select([], [self._host], [], 0.02)[1]:
                data = data[os.write(self._host, data) :]

    def _carry(self, data):
        if self.uart:
            time.sleep(len(data) / UART_BYTES_PER_SECOND)
        if not self.damage:
            return data
        carried = bytearray()
        for byte in data:
            if self._random.random() < self.damage:
                self.damaged += 1
                corrupted = byte ^ self._random.randrange(1, 256)
                carried += bytes(self._random.choice([[], [corrupted], [byte, byte]]))
            else:
                carried.append(byte)
        return carried


@contextmanager
def through_relay(**faults):
    with (
        emulator() as started,
        Relay(started.port, **faults) as relay,
        device.connect(relay.port) as board,
    ):
        yield relay, board
