"""The serial port and the REPL behind it. This is the only file that uses mpremote.

What viperlite itself types at the REPL is checksummed both ways and tried again, since a noisy
link has to be survived before the framed protocol is even on the board.
"""

import ast
import base64
import os
import re
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from zlib import crc32

from mpremote.transport import TransportError
from mpremote.transport_serial import SerialTransport

from viperlite_tools.device import ports, watchdog
from viperlite_tools.errors import BoardError, UsageError

SMALLEST_WINDOW = 256  # the ESP32's, and so that of any board that is not known
PATIENCE = 10.0  # seconds for anything that a board should do at once
READ_TIMEOUT = 0.01
DOWNLOAD = "Install the current release from https://micropython.org/download"

_RAW, _FRIENDLY, _INTERRUPT, _END = b"\x01", b"\x02", b"\x03", b"\x04"
_RAW_PROMPT = b"raw REPL; CTRL-B to exit\r\n>"
_FRIENDLY_PROMPT = b"\n>>> "
# With the "u", MicroPython does not search the filesystem for the module first. The code is looked
# up by its checksum, since noise can turn a comparison into one that is always true.
_CHECKED = "from ubinascii import crc32 as _c;_q={!r};exec({{{}:_q}}[_c(_q)])"
_ANSWER = re.compile(rb"<(\d+) (.*) (\d+)>\r?\n\x04\x04>")
_EXEC_END = re.compile(rb"\x04([^\x04]*)\x04(>|MPY: soft reboot)")  # the latter after sys.exit()
_ATTEMPTS = 20
_FRESH_STARTS = 3
_LEAVE_BOOT_LOADER = "reset it without holding BOOT, and retry"

Result = TypeVar("Result")


class Console:
    def __init__(self, port: ports.Endpoint) -> None:
        self.name = port.name
        self.window = SMALLEST_WINDOW
        self.lost = True  # unless the board has answered lately, it is no use waiting for it
        self._last_words = port.last_words
        self._raw = False
        self._questions = 0
        self._is_watched: bool | None = None  # whether its program had started a watchdog
        try:
            self._transport = SerialTransport(port.address, timeout=READ_TIMEOUT)
        except TransportError:
            raise BoardError(_why_it_will_not_open(port.address)) from None
        except ValueError as error:
            raise UsageError(f"{port.address} is not a port: {error}") from None
        self._serial: Any = self._transport.serial
        if not port.address.startswith("rfc2217:"):  # which has no write timeout
            self._serial.write_timeout = PATIENCE

    def close(self) -> None:
        with suppress(BoardError):
            if self.lost:
                self.write(_INTERRUPT + _FRIENDLY)
            else:
                self.enter_friendly_repl()
        with suppress(OSError):  # its modem lines cannot be set once it is unplugged
            self._transport.close()
        self._serial.close()

    def write(self, data: bytes) -> None:
        with self._port_errors():
            self._serial.write(data)

    def read(self, expected: int = 1) -> bytes:
        """What has come, after waiting for `expected` bytes for at most READ_TIMEOUT."""
        with self._port_errors():
            return self._serial.read(max(expected, self._serial.in_waiting))

    def has_input(self) -> bool:
        with self._port_errors():
            return self._serial.in_waiting > 0

    def give_up(self, message: str) -> BoardError:
        if not self.lost:  # it answered and then fell silent, as after a watchdog's reset
            message += f"\n{watchdog.ADVICE}"
        self.lost, self._raw = True, False
        return BoardError(f"{message}\n{self._last_words()}".strip())

    def was_reset(self) -> BoardError:
        return BoardError(
            f"{self.name} was reset in the middle of its work. Look for a weak power supply, and "
            f"run the command again\n{watchdog.ADVICE}"
        )

    def enter_friendly_repl(self) -> None:
        self._raw = False
        self._break_in(_FRIENDLY, _FRIENDLY_PROMPT)

    def enter_raw_repl(self) -> None:
        if not self._raw:
            self._break_in(_RAW, _RAW_PROMPT)
            self._raw = True

    def soft_reset(self) -> None:
        """Restart MicroPython, which frees the heap and the machine code. main.py is not run."""
        self.enter_raw_repl()
        if self._is_watched is None:
            self._is_watched = watchdog.stop(self.ask)
        self._raw = False
        rebooted, heard = self._insist(_RAW + _END, _INTERRUPT + _RAW + _END, b"soft reboot", 2.0)
        if not rebooted:
            raise self.give_up(f"{self.name} did not soft-reset: press its reset button")
        # boot.py may take its time, as to join a network. One that never ends is interrupted.
        since = heard.rpartition(b"soft reboot")[2]
        self._raw, _ = self._insist(b"", _RAW, _RAW_PROMPT, 0.5, since)
        self.enter_raw_repl()
        if self._is_watched:  # boot.py may have started it again
            watchdog.stop(self.ask)

    def exec(self, code: str, timeout: float) -> str:
        """Run a user's code once, and return what it printed."""
        with self._mpremote() as transport:
            transport.exec_raw_no_follow(code)
        heard = bytearray()
        deadline = time.monotonic() + timeout
        while not (end := _EXEC_END.search(heard, max(len(heard) - 8192, 0))):
            heard += self.read()
            if heard.endswith(_FRIENDLY_PROMPT) and b"MicroPython " in heard[-300:]:
                raise BoardError(f"{self.name} was reset while it ran code:\n{_text(heard)}")
            if time.monotonic() > deadline:
                self.enter_raw_repl()
                raise BoardError(
                    f"code on {self.name} was stopped after {timeout:g} s\n{_text(heard[-2000:])}"
                )
        self._raw = end[2] == b">"
        output, traceback = heard[: end.start()], end[1]
        if traceback:
            raise board_raised(self.name, traceback, output)
        return _text(output)

    def write_file(self, path: str, data: bytes) -> None:
        with self._mpremote() as transport:
            transport.fs_writefile(path, data, chunk_size=1024)

    def read_file(self, path: str) -> bytes:
        with self._mpremote() as transport:
            return bytes(transport.fs_readfile(path, chunk_size=1024))

    def ask(self, expression: str, after: str = "") -> Any:
        """The value of a short expression, after a statement. Either may be run several times."""
        heard = b""
        for _ in range(_ATTEMPTS):
            answer, heard = self._ask_once(expression, after)
            if answer is not None:
                return ast.literal_eval(answer)
        raise self._no_answer(heard)

    def persist(self, series: Callable[[], Result]) -> Result:
        """The result of a series of questions, which starts over from a soft reset if it fails.

        Noise that repeats a question's Ctrl-D resets the board, and earlier answers are undone.
        """
        for _ in range(_FRESH_STARTS):
            try:
                return series()
            except BoardError:
                if self.lost:
                    raise
            self.soft_reset()
        return series()

    def stage(self, variable: str, data: bytes) -> None:
        """Put `data` into a global bytearray on the board."""
        self.ask("0", f"from ubinascii import a2b_base64 as _a;{variable}=bytearray({len(data)})")
        done, failures, window = 0, 0, self.window
        while done < len(data):
            overhead = len(self._question("0", f'{variable}[99999:99999]=_a("")')) + 12
            size = (window - overhead) // 4 * 3  # base64 takes four characters for three bytes
            part = data[done : done + size]
            text = base64.b64encode(part).decode()
            statement = f'{variable}[{done}:{done + len(part)}]=_a("{text}")'
            answer, heard = self._ask_once("0", statement)
            if answer is not None:
                done, failures = done + len(part), 0
                continue
            failures += 1
            if failures == _ATTEMPTS:
                raise self._no_answer(heard)
            window = max(window // 2, SMALLEST_WINDOW)

    def _question(self, expression: str, after: str) -> bytes:
        answer = f'_r=repr({expression});print("<{self._questions}",_r,"%d>"%_c(_r))'
        code = f"{after};{answer}" if after else answer
        return _RAW + _CHECKED.format(code, crc32(code.encode())).encode() + _END

    def _ask_once(self, expression: str, after: str) -> tuple[str | None, bytes]:
        self.enter_raw_repl()
        self._questions += 1
        self._raw = False  # until the answer shows it
        self.write(self._question(expression, after))
        heard = self._listen(lambda heard: _END + b">" in heard, PATIENCE / 4)
        ended = _END + b">" in heard
        if not ended:
            # A damaged answer, or a slow one: a fresh prompt shows that the board is through.
            self.write(_RAW)
            heard += self._listen(lambda heard: _RAW_PROMPT in heard, PATIENCE / 2)
        found = _ANSWER.search(heard)
        if found and (int(found[1]), int(found[3])) == (self._questions, crc32(found[2])):
            self._raw = ended
            return found[2].decode(), heard
        if ended and b'File "<string>"' in heard and b"KeyboardInterrupt" not in heard:
            raise self._no_answer(heard)  # it arrived intact, so it would fail again
        return None, heard

    def _no_answer(self, heard: bytes) -> BoardError:
        if b"NameError" in heard:  # what an earlier question left is gone
            return self.was_reset()
        if re.search(rb"ImportError.*(binascii|crc32)", heard):  # as on CircuitPython
            self._raw = False
            banner = self._insist(_FRIENDLY, _FRIENDLY, _FRIENDLY_PROMPT, 1.0)[1]
            if board := re.search(r"MicroPython .*; (.* with SAMD21\w*)", _text(banner)):
                return BoardError(
                    f"{self.name} is a {board[1]}, whose MicroPython has no binascii.crc32, and "
                    "too little RAM for viperlite. Use a board with a SAMD51, or another chip"
                )
            firmware = re.search(r"\w+Python \S+", _text(banner))
            return BoardError(
                f"{self.name} runs {firmware[0] if firmware else 'an unknown firmware'}, and "
                f"viperlite needs MicroPython 1.23 or later, with binascii.crc32. {DOWNLOAD}"
            )
        if b"Traceback" in heard and b"KeyError" not in heard:  # which is a wrong checksum
            traceback = heard[heard.index(b"Traceback") :].partition(_END)[0]
            return board_raised(self.name, traceback)
        return self.give_up(f"the link to {self.name} damages too many bytes: try another cable")

    def _break_in(self, key: bytes, prompt: bytes) -> None:
        # Pressed again and again, for a board that is booting or a main.py that catches it.
        found, heard = self._insist(_INTERRUPT + key, _INTERRUPT * 2 + key, prompt, 0.2)
        if found:
            self.lost = False
        elif b"waiting for download" in heard:
            raise self.give_up(f"{self.name} is in its boot loader: {_LEAVE_BOOT_LOADER}")
        elif heard:
            raise self.give_up(
                f"{self.name} does not stop at Ctrl-C. Either a program such as main.py catches "
                "KeyboardInterrupt, or the firmware is not MicroPython. Let the program end at "
                f"Ctrl-C, or install MicroPython again. It last printed: {heard[-80:]!r}"
            )
        else:
            raise self.give_up(
                f"{self.name} is silent: nothing answered Ctrl-C in {PATIENCE:g} s. Check that it "
                "runs MicroPython and that main.py lets Ctrl-C through. An ESP32 may be in its "
                f"boot loader: {_LEAVE_BOOT_LOADER}"
            )

    def _insist(
        self,
        first: bytes,
        again: bytes,
        wanted: bytes,
        interval: float,
        heard: bytes = b"",
    ) -> tuple[bool, bytes]:
        """Send keys until `wanted` comes back. Returns whether it did, and all that was heard."""
        deadline = time.monotonic() + PATIENCE
        keys = first
        while wanted not in heard and time.monotonic() < deadline:
            self.write(keys)
            heard = self._listen(lambda heard: wanted in heard, interval, heard)
            keys = again
        return wanted in heard, heard

    def _listen(
        self, is_complete: Callable[[bytes], bool], seconds: float, heard: bytes = b""
    ) -> bytes:
        deadline = time.monotonic() + seconds
        while not is_complete(heard) and time.monotonic() < deadline:
            heard = heard[-4096:] + self.read()
        return heard

    @contextmanager
    def _mpremote(self) -> Iterator[SerialTransport]:
        """mpremote's own calls, which expect an unread prompt and reads that wait."""
        self.ask("0")  # leaves nothing else unread
        self._raw = False
        self.write(_RAW)
        with self._port_errors():
            self._serial.timeout = PATIENCE
        try:
            yield self._transport
        except (TransportError, OSError, struct.error) as error:
            raise BoardError(f"{self.name} failed: {error!r}\n{self._last_words()}") from None
        finally:
            with suppress(OSError):
                self._serial.timeout = READ_TIMEOUT

    @contextmanager
    def _port_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError:
            raise self.give_up(
                f"lost {self.name}: it was unplugged, was reset or has crashed. Connect it again"
            ) from None


def board_raised(
    name: str, traceback: bytes | bytearray, output: bytes | bytearray = b""
) -> BoardError:
    """The exception's own line first, then the board's whole account."""
    lines = _text(traceback).strip().splitlines()
    cause = next((line for line in lines[1:] if not line.startswith(" ")), lines[-1])
    return BoardError(f"{name} raised {cause}\n{_text(output[-2000:] + traceback)}".strip())


def _text(data: bytes | bytearray) -> str:
    return data.decode(errors="replace").replace("\r\n", "\n")


def _why_it_will_not_open(address: str) -> str:
    """mpremote does not pass on the reason."""
    if "://" in address:
        return f"cannot connect to {address}: check the address, and that its server is running"
    if os.name == "nt":
        return f"{address} is missing, or in use by another program. {ports.alternatives()}"
    if not Path(address).is_char_device():
        return f"there is no serial port {address}. {ports.alternatives()}"
    if not os.access(address, os.R_OK | os.W_OK):
        return f"you may not open {address}: join the group that owns it, often dialout"
    return f"{address} is in use by another program: close Thonny, mpremote or the serial monitor"
