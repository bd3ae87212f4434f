"""Code at a board's REPL, as a user's program or the docs would have it."""

import ast
import re
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]

STAND_IN_MICROPHONE = """
import sys

class machine:
    Pin = int

    class I2S:
        RX = MONO = 0

        def __init__(self, bus, *, sck, ws, sd, mode, bits, format, rate, ibuf):
            assert (bits, rate) == (16, 16000)
            file = open("sound.pcm", "rb")
            self.readinto, self.deinit = file.readinto, file.close

sys.modules["machine"] = machine
"""

_PRELUDE = """
import micropython, viperlite
from array import array
def locked(call, argument):
    micropython.heap_lock()
    try:
        return call(argument)
    finally:
        micropython.heap_unlock()
"""


def load(board, model, options="", **keywords):
    """Leaves the model in `m`, beside `locked(call, argument)`, which may not allocate."""
    name = board.flash(model, **keywords)
    board.exec(f"{_PRELUDE}m = viperlite.load({name!r}, {options})")


def value(board, expression):
    return ast.literal_eval(board.exec(f"print(repr({expression}))"))


def interrupted(board, code, after):
    """What code prints that gets a Ctrl-C some seconds after it calls `running()`."""
    console = board._console

    def hear(end):
        heard, deadline = b"", time.monotonic() + 60
        while not heard.endswith(end):
            heard += console.read()
            assert time.monotonic() < deadline, heard
        return heard.removesuffix(end).decode().strip("\r\n\x04")

    console.write(f"def running(): print('<' * 2)\n{code}\x04".encode())
    hear(b"<<\r\n")
    time.sleep(after)
    console.write(b"\x03")
    return hear(b"\x04>")


def floats(values):
    """An expression for an array of exactly these float32 values."""
    return f"array('f', {values.astype('<f4').tobytes()!r})"


def documented(page, words):
    """The one block of Python on a page that has these words."""
    blocks = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / page).read_text())
    [code] = [block for block in blocks if words in block]
    return code
