"""A model's work as a list of calls."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ENDED, MAY_BE_ESP32, ptr8, ptr32, uint, viper

if TYPE_CHECKING:
    Call = tuple[Callable[[Any], Any], Any]


@viper
def _word_address(buffer: object) -> uint:
    """Always a small integer. Before 1.24, Python's own `>> 2` would leave a big one big."""
    return uint(uint(ptr8(buffer)) >> 2)


@viper
def _point(record: object, word: int, region: object, offset: int) -> None:
    ptr32(record)[word] = int(ptr8(region)) + offset - int(ptr8(record))


def _pause(again: bool) -> None:
    """Give Ctrl-C, USB, scheduled callbacks and other threads their turn.

    MicroPython looks for the first three only at a jump in bytecode, so this makes one.
    """
    while again:
        again = False
    if MAY_BE_ESP32:
        time.sleep_ms(0)  # releases the GIL, which would otherwise take 32 jumps in one call


class Routine:
    """A kernel that is called outside a run, as `function(argument)`, on a program's buffers."""

    def __init__(self, kernel: Any, words: list[int]) -> None:
        self.record = array("i", words)
        self.function, self.argument = kernel.run, _word_address(self.record)

    def point(self, word: int, buffer: Any, offset: int) -> None:
        """Set an address. The caller keeps the buffer alive."""
        _point(self.record, word, buffer, offset)


class Steps:
    """(function, argument) pairs: kernels, reads of weights, and pauses. binding.py fills it."""

    # For that, since it may have no machine code of its own.
    point = staticmethod(_point)
    word_address = staticmethod(_word_address)
    pause = _pause, True

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.stops = bytearray()  # for each call, whether a traced run stops after it
        self.held: list[Any] = []  # records and weights: an address keeps nothing alive
        self.repeat: Any = None  # the function that ends a loop, in a table that has any
        self._turn = 0

    def advance(self, cursor: int, to_stop: bool) -> int:
        """Make one call, or all up to a stop. Gives the next cursor: 0 at the end, or ENDED."""
        calls = self.calls
        if not cursor:
            self._turn = 0
        while cursor < len(calls):
            function, argument = calls[cursor]
            cursor += 1
            if function is self.repeat:
                times, body = argument
                self._turn = (self._turn + 1) % times
                if self._turn:
                    cursor -= len(body) + 1
            elif function(argument) is ENDED:
                return ENDED
            elif self.stops[cursor - 1] or not to_stop:
                break
        return cursor if cursor < len(calls) else 0
