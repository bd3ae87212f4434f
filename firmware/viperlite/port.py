"""A model's input or output, and the conversion between real values and its bytes."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Sequence
from typing import Any


class Port:
    def __init__(self, view: memoryview, description: dict[str, Any]) -> None:
        self.view = view
        self.dtype: str = description["type"]
        self.shape = tuple(description["shape"])
        self._format = "<" + description["format"]
        self._item_bytes = struct.calcsize(self._format)
        self.size = len(view) // self._item_bytes
        # The scale comes as its bits, because MicroPython does not parse decimals exactly.
        self.scale: float = struct.unpack("<f", struct.pack("<I", description["scale"]))[0]
        self.zero_point: int = description["zero_point"]

    def __repr__(self) -> str:
        return "%s[%s]" % (self.dtype, ",".join(str(length) for length in self.shape))

    def write(self, values: Sequence[float]) -> None:
        """Store real values, rounded and saturated as TFLM's QUANTIZE does."""
        try:
            if len(values) != self.size:
                raise ValueError(
                    "the input %r takes a flat list of %d values, not %d"
                    % (self, self.size, len(values))
                )
            if self.dtype == "float32":
                for index, value in enumerate(values):
                    struct.pack_into("<f", self.view, 4 * index, value)
            else:
                self._quantize(values)
        except TypeError:
            raise ValueError("the input %r takes a flat list of numbers" % self)

    def _quantize(self, values: Sequence[float]) -> None:
        span = 1 << 8 * self._item_bytes
        lowest = 0 if self.dtype.startswith("u") else -span // 2
        low, high = lowest - self.zero_point, lowest + span - 1 - self.zero_point
        single = array("f", [0])  # rounds to float32 where floats are doubles
        for index, value in enumerate(values):
            if self.scale:
                single[0] = value
                single[0] = single[0] / self.scale
                value = single[0]
            if value != value:
                raise ValueError("value %d of the input is not a number" % index)
            if value <= low:
                steps = low
            elif value >= high:
                steps = high
            else:
                steps = int(value)
                steps += int(2 * (value - steps))  # halves round away from zero
            offset = index * self._item_bytes
            struct.pack_into(self._format, self.view, offset, steps + self.zero_point)

    def read(self) -> list[float]:
        """The real values, as TFLM's DEQUANTIZE gives them."""
        stored = struct.unpack("<%d%s" % (self.size, self._format[1]), self.view)
        if not self.scale:
            return list(stored)
        return list(array("f", ((value - self.zero_point) * self.scale for value in stored)))
