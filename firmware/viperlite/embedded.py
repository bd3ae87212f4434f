"""Imports the modules that lie in a table. A file would cost a search of the filesystem."""

from __future__ import annotations

import io
import struct
import sys
from binascii import crc32
from typing import TYPE_CHECKING, Any

from viperlite.bootstrap import _import_mpy
from viperlite.table import MODULE, MODULE_BYTES, damage

if TYPE_CHECKING:
    from viperlite.table import File, Source

_GET_BUFFER_SIZE = 11  # a stream's ioctl


class Code(io.IOBase):
    """It is also the stream that an import reads, since that would close the table's own."""

    def __init__(self, name: str, file: File) -> None:
        """`file` is at the header, from which positions count."""
        self.name, self.file, self.start = name, file, file.tell()
        self.checked: Source | None = None  # where to read, once the table's checksum is right

    def module(self, position: int, is_shared: bool = True) -> Any:
        source = self.checked or self.file
        source.seek(self.start + position)
        self.readinto = source.readinto
        head = bytearray(MODULE_BYTES)
        self.readinto(head)
        size, checksum = struct.unpack(MODULE, head)
        key = "viperlite.%x" % checksum
        if key in sys.modules:
            return sys.modules[key]
        if not self.checked:
            chunk, total = memoryview(bytearray(512)), 0
            while size and (count := self.readinto(chunk[: min(size, 512)])):
                total = crc32(chunk[:count], total)
                size -= count
            if size or total != checksum or not total:
                raise damage(self.name, "its code fails its checksum")
            source.seek(self.start + position + MODULE_BYTES)
        module = _import_mpy("_vl", self)
        if is_shared:
            sys.modules[key] = module
        return module

    def ioctl(self, request: int, _: int) -> int:
        return 255 if request == _GET_BUFFER_SIZE else 0
