"""The host's end of the framed protocol: one request at a time, each carried out exactly once."""

import itertools
import struct
import time
from dataclasses import dataclass

from viperlite import frame
from viperlite_tools.device.console import PATIENCE, SMALLEST_WINDOW, Console, board_raised
from viperlite_tools.device.replies import Reply, ReplyReader
from viperlite_tools.errors import BoardError

# The newline ends a request that has lost its own. If a REPL is listening in place of the server,
# it must echo the poll in one piece: Ctrl-B leaves the raw REPL, which has no echo, and Ctrl-E
# takes the cursor to the end of the line.
_POLL = b"\n\x02\x05" + frame.POLL + b"%c\n"
_POLL_BYTES = len(_POLL % 0)
_POLL_TAGS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_POLL_RESERVE = 5 * _POLL_BYTES  # of the window, kept free for polls behind a request
_POLLS_BEFORE_FILLER = 3
_SMALLEST_FRAME = 64
_LONGEST_PART = 4096
_SHORTEST_WAIT = 0.03
_FIRST_WAIT = 0.5
_LONGEST_LOOK_AWAY = 1.0


@dataclass
class _Request:
    command: int
    sequence: int
    argument: bytes
    data: bytes = b""  # as much of it as fits goes after the argument
    start: int = 0  # of the part of the result that is wanted


class _Patience:
    """Seconds of waiting. Those in which the host stood still, as after Ctrl-Z, do not count."""

    def __init__(self, seconds: float) -> None:
        self.seconds = self._left = seconds
        self._looked_at = time.monotonic()

    def is_spent(self) -> bool:
        now = time.monotonic()
        self._left -= min(now - self._looked_at, _LONGEST_LOOK_AWAY)
        self._looked_at = now
        return self._left < 0


class Link:
    """Needs the server in the board's RAM: see server.py."""

    def __init__(self, console: Console) -> None:
        self.name = console.name
        self.retries = 0
        self.is_settled = True  # False while a request is under way, and if it was abandoned
        self._console = console
        self._reader = ReplyReader()
        self._serving = False
        self._sequence = 0
        self._poll_tags = itertools.cycle(_POLL_TAGS)
        self._frame_bytes = float(_LONGEST_PART)  # shrinks on a noisy link, and grows back
        self._durations: dict[int, float] = {}  # how long each command took last
        self._resume()

    def call(self, command: int, argument: bytes = b"", patience: float | None = None) -> bytes:
        """The command's result. `patience` is the seconds that it may take without a word."""
        return self._result(self._next(command, argument), patience or PATIENCE)

    def send(self, command: int, argument: bytes, data: memoryview) -> int:
        """Give a command as much of `data` as one frame holds, and return how much that was."""
        request = self._next(command, argument, bytes(data[:_LONGEST_PART]))
        return struct.unpack("<H", self._result(request, PATIENCE))[0]

    def pause(self) -> None:
        """Hand the port back to the REPL. The next call carries on from the same state."""
        if self._serving:
            self._serving = False
            self._console.write(frame.pack_request(frame.STOP, 0, 0, 0, b""))
            self._wait_for(frame.STOPPED, _FIRST_WAIT)

    def _next(self, command: int, argument: bytes, data: bytes = b"") -> _Request:
        self._sequence += 1
        return _Request(command, self._sequence, argument, data)

    def _result(self, request: _Request, patience: float) -> bytes:
        result = bytearray()
        self.is_settled = False
        while True:
            reply = self._exchange(request, _Patience(patience))
            result += reply.part
            if len(result) >= reply.total:
                break
            # The same sequence number asks for more of the result, and runs nothing again.
            request = _Request(request.command, request.sequence, b"", start=len(result))
            patience = PATIENCE
        self.is_settled = True
        if reply.status == frame.FAILED:
            raise board_raised(self.name, result)
        return bytes(result)

    def _exchange(self, request: _Request, patience: _Patience) -> Reply:
        while True:
            while self._serving and self._console.has_input():  # it may have stopped meanwhile
                self._receive()
                self._check(patience)
            if not self._serving:
                self._resume()
            if reply := self._attempt(request, patience):
                self._frame_bytes = min(self._frame_bytes * 1.05, _LONGEST_PART)
                return reply
            self.retries += 1
            self._frame_bytes = max(self._frame_bytes * 0.7, _SMALLEST_FRAME)

    def _attempt(self, request: _Request, patience: _Patience) -> Reply | None:
        """Send the request once. None means that the line is empty again, with no answer.

        After a silence the host sends a short poll, since a second copy of the request could
        overflow a busy board's receive buffer. The board answers in order. So if the latest poll
        is answered first, the request or its reply was lost.
        """
        line = self._pack(request)
        self._reader.forget_text()
        self._console.write(line)
        sent_at = last_heard = time.monotonic()
        wait = max(3 * self._durations.get(request.command, _FIRST_WAIT / 3), _SHORTEST_WAIT)
        wait = min(wait, _FIRST_WAIT)
        unanswered, polls = len(line), []
        while True:
            self._check(patience)
            received = self._reader.received
            damaged = False
            for reply in self._receive():
                if reply.status == frame.POLLED:
                    if reply.sequence in polls[-1:]:
                        return None
                elif reply.status == frame.UNREADABLE:
                    damaged = True
                elif (reply.sequence, reply.start) == (request.sequence, request.start):
                    self._durations[request.command] = time.monotonic() - sent_at
                    return reply
            if polls and self._reader.has_heard(frame.POLL + bytes(polls[-1:])):
                self._serving = False  # only a REPL echoes
            if not self._serving:
                return None
            now = time.monotonic()
            if self._reader.take_damage() or damaged:
                damaged, unanswered = True, len(polls) * _POLL_BYTES
            elif self._reader.received > received and self._reader.is_within_frame():
                last_heard = now
            due = now - last_heard > wait or (damaged and not polls)
            if due and unanswered + _POLL_BYTES <= self._console.window:
                if len(polls) == _POLLS_BEFORE_FILLER and len(line) > SMALLEST_WINDOW:
                    # The board may be waiting for a block that was lost, and swallowing polls.
                    self._console.write(frame.LINE_MARKER + b"-." * (len(line) // 2))
                polls.append(next(self._poll_tags))
                self._console.write(_POLL % polls[-1])
                unanswered, last_heard, wait = unanswered + _POLL_BYTES, now, 2 * wait

    def _pack(self, request: _Request) -> bytes:
        size = int(self._frame_bytes)
        header = (request.command, request.sequence, request.start, size)
        data = request.data[:size]
        while True:
            line = frame.pack_request(*header, request.argument + data)
            excess = len(line) - (self._console.window - _POLL_RESERVE)
            if excess <= 0:
                return line
            if not data:
                raise BoardError(f"a path on {self.name} is too long: rename it with mpremote")
            data = data[: max(len(data) - excess, len(data) // 2)]

    def _receive(self) -> list[Reply]:
        replies = self._reader.feed(self._console.read(self._reader.missing))
        if any(reply.status == frame.STOPPED for reply in replies):
            self._serving = False
        return replies

    def _wait_for(self, status: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and b"NameError" not in self._reader.text:
            if any(reply.status == status for reply in self._receive()):
                return True
        return False

    def _resume(self) -> None:
        """Start the server from the friendly REPL, so that it returns there if the host dies."""
        for wait in (0.25, 0.5, 0.5, 1, 2, 4):
            self._console.enter_friendly_repl()
            self._reader = ReplyReader()
            self._console.write(b"_serve()\r")
            if self._wait_for(frame.STARTED, wait):
                self._serving = True
                return
            # A question is a risk on a noisy link: its Ctrl-D, if repeated, is a soft reset.
            seems_gone = b"NameError" in self._reader.text
            if seems_gone and not self._console.ask('"_serve" in globals()'):
                raise self._console.was_reset()
        raise self._console.give_up(f"the server on {self.name} does not start: reset the board")

    def _check(self, patience: _Patience) -> None:
        if patience.is_spent():
            self._serving = False
            said = self._reader.text[-200:].decode(errors="replace").strip()
            raise self._console.give_up(
                f"{self.name} gave no intact answer in {patience.seconds:.0f} s. It has hung or "
                "was reset, or its cable is bad. Reset it, and run the command again"
                + (f". It last printed: {said!r}" if said else "")
            )
