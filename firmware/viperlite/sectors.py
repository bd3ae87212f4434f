"""Reads a file of littlefs straight from its sectors, on an ESP32 or an RP2040 or RP2350.

littlefs reads through a cache, of 128 bytes on an ESP32, and there each read stops both cores.
A file's sectors stay where they are for as long as it does, whatever is written beside it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ptr8, ptr32, viper
from viperlite.littlefs import SECTOR_BITS, SECTOR_BYTES, address_of

if TYPE_CHECKING:
    from array import array

# The words of a bytearray's object.
_LENGTH = 2
_ITEMS = 3


class Sectors:
    """In place of a file, up to `end`. Neither `seek` nor `readinto` allocates."""

    def __init__(self, device: Any, places: array[int], end: int) -> None:
        self._read = device.readblocks
        self._places = places  # for each sector: its number, and the position that follows it
        self._end = end
        # A slice would allocate, so this one object is pointed at each part of a buffer in turn.
        self._part = bytearray()
        self._part_at = address_of(self._part)
        self.position = 0

    def seek(self, position: int) -> None:
        self.position = position

    def tell(self) -> int:
        return self.position

    @viper
    def readinto(self, buffer: Any) -> int:
        start = int(self.position)
        size = len(buffer)
        stop = start + int(size)
        if stop > int(self._end):
            stop = int(self._end)
        places = ptr32(self._places)
        part = ptr32(self._part_at)
        part[_ITEMS] = int(ptr8(buffer))
        at = start
        index = start >> SECTOR_BITS << 1  # no later than its sector, since pointers take room
        while at < stop:
            left = places[index + 1] - at
            if left > 0:
                count = left if left < stop - at else stop - at
                part[_LENGTH] = count
                self._read(places[index], self._part, SECTOR_BYTES - left)
                part[_ITEMS] = part[_ITEMS] + count
                at += count
            index += 2
        self.position = at
        return at - start
