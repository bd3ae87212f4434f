"""Checks a large table by its sectors, which is quicker and proves them the right ones."""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from viperlite.kernels.checksum import CHUNK, CHUNK_BYTES, REMAINDERS, REMAINDERS_BYTES, SO_FAR_AT
from viperlite.littlefs import find_sectors
from viperlite.table import checksum_of_rest

if TYPE_CHECKING:
    from viperlite.steps import Routine
    from viperlite.table import File


def summed_sectors(
    file: File, reader: Any, routine: Routine | None, stop: int, checksum: int
) -> tuple[Any, int] | None:
    """The file's sectors, if they can be found, and the checksum continued to its end.

    `reader` is sectors.py, which is to serve up to `stop`, and `routine` is kernels/checksum.py.
    """
    start, size = file.tell(), file.seek(0, 2)
    if not (found := find_sectors(file, size)):
        return None
    sectors = reader.Sectors(*found, min(size, stop))
    sectors.seek(start)
    chunk = memoryview(bytearray(2048))
    if routine:
        remainders = bytearray(REMAINDERS_BYTES)
        struct.pack_into("<I", remainders, SO_FAR_AT, checksum)
        routine.point(CHUNK, chunk, 0)
        routine.point(REMAINDERS, remainders, 0)
        while count := sectors.readinto(chunk):
            routine.record[CHUNK_BYTES] = count
            routine.function(routine.argument)
        checksum = struct.unpack_from("<I", remainders, SO_FAR_AT)[0]
    else:
        checksum = checksum_of_rest(sectors, chunk, checksum)
    file.seek(sectors.position)
    return sectors, checksum_of_rest(file, chunk, checksum)
