"""`m.feed` for sensors: a sliding window of samples, and a run at each stride."""

from __future__ import annotations

import struct
from array import array
from typing import TYPE_CHECKING, Any

from viperlite.language import WORD_BITS, ptr8, ptr32, viper

if TYPE_CHECKING:
    from viperlite.model import Model

_FLOAT, _BYTEARRAY = 102, 1  # MicroPython's codes for the items of an array


@viper
def _copy_words(dst: ptr32, at: int, src: ptr32, start: int, count: int) -> None:
    for index in range(count):
        dst[at + index] = src[start + index]


@viper
def _type_code(pointer: ptr8) -> int:
    address = 0
    for index in range(WORD_BITS // 8):
        address |= pointer[index] << (index << 3)
    return ptr8(address)[WORD_BITS // 8] & 127


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._input: Any = model.input(0)
        self._ring: Any = array("f", bytearray(len(self._input)))
        self._axes = len(self._ring) // settings["window"]
        self._pointer: Any = bytearray(8)
        self._single = [0]
        model.stride = settings["stride"]  # in samples; a program may set another
        model.feed = self.feed

    def reset(self) -> None:
        self._at = 0  # the oldest value in the ring, and the place of the next
        self._due = len(self._ring)  # the values that the next run still waits for

    def feed(self, samples: Any) -> bool:
        """Take one sample or several, flat or nested. True if that gave a new result."""
        if isinstance(samples, int) or isinstance(samples, float):  # a tuple of types allocates
            self._single[0] = samples  # pyright: ignore[reportArgumentType, reportCallIssue]
            samples = self._single
        is_floats = self._holds_floats(samples)
        if not is_floats and len(samples) and _is_sequence(samples[0]):
            ran = False
            for index in range(len(samples)):
                ran = self.feed(samples[index]) or ran
            return ran
        if len(samples) % self._axes:
            raise ValueError(
                "a sample has %d values, one for each axis, and feed() got %d"
                % (self._axes, len(samples))
            )
        return self._take(samples, is_floats)

    def _take(self, values: Any, is_floats: bool) -> bool:
        ring, start, ran = self._ring, 0, False
        while start < len(values):
            at = self._at
            count = min(len(values) - start, len(ring) - at, self._due)
            if is_floats:
                _copy_words(ring, at, values, start, count)
            else:
                for index in range(count):
                    ring[at + index] = values[start + index]
            start += count
            self._at = at = (at + count) % len(ring)
            self._due -= count
            if self._due == 0:
                self._due = max(1, int(self._model.stride)) * self._axes
                if len(values) - start < self._due:  # or a later window would replace its result
                    _copy_words(self._input, 0, ring, at, len(ring) - at)
                    _copy_words(self._input, len(ring) - at, ring, 0, at)
                    ran = self._model.invoke()
        return ran

    def _holds_floats(self, samples: Any) -> bool:
        """Whether it is an array("f"), whose items cannot be read without allocating.

        MicroPython's arrays have no `typecode`, so this reads it where the object keeps it.
        """
        if isinstance(samples, list) or isinstance(samples, tuple):
            return False
        code = _BYTEARRAY
        if isinstance(samples, array) or isinstance(samples, memoryview):
            struct.pack_into("O", self._pointer, 0, samples)
            code = _type_code(self._pointer)
        if code == _BYTEARRAY:
            raise ValueError(
                "feed() takes a list, a tuple or an array of numbers, such as array('h')"
            )
        return code == _FLOAT


def _is_sequence(item: Any) -> bool:
    return not (isinstance(item, int) or isinstance(item, float))
