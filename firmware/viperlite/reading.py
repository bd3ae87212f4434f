"""What a loaded model still reads from its table: weights, initial state and a trace's stops."""

from __future__ import annotations

import json
import struct
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ptr32, viper
from viperlite.table import STOP_ENTRY, STOP_ENTRY_BYTES, damage, fingerprint_of

if TYPE_CHECKING:
    from viperlite.steps import Call
    from viperlite.table import File, Source


@viper
def _fingerprint(buffer: object, count: int) -> int:
    words = ptr32(buffer)
    return fingerprint_of(words, count >> 2)


class Table:
    """An open table. `source` gives its state and its weights, and may be the file itself."""

    def __init__(self, name: str, file: File, source: Source, state_at: int, stops: range) -> None:
        self.name, self.file, self.stops = name, file, stops
        self.seek = source.seek
        self.readinto: Any = source.readinto
        self.source = source
        self.reader = self._read_again  # bound once, for all calls to share
        self._state_at = state_at
        self._state: list[Call] = []

    def _read_first(self, buffer: memoryview) -> Call:
        """Fill it while the file is known to be intact. Gives the call that does so again."""
        return self.reader, (buffer, _fingerprint(buffer, self.readinto(buffer)))

    def _read_again(self, reading: tuple[memoryview, int]) -> None:
        """Fill a buffer, and check by its fingerprint that the file has not changed.

        If a program replaces or removes the file, the filesystem gives its sectors to others.
        Nothing tells an open file of that, and looking for it by name would allocate.
        """
        try:
            if _fingerprint(reading[0], self.readinto(reading[0])) == reading[1]:
                return
        except OSError:
            pass
        raise self.replaced()

    def replaced(self) -> ValueError:
        return ValueError(
            "the file of model %r was replaced or removed while it was loaded: load it again"
            % self.name
        )

    def read_state(self, regions: list[memoryview]) -> None:
        self.seek(self._state_at)
        for function, reading in self._state:
            function(reading)
        if not self._state:
            self._state = list(map(self._read_first, regions[1:]))

    def read_stop(self, position: int) -> list[Any]:
        """A stop's entry, for a trace. Restores the file's position, for streamed weights."""
        file = self.file
        try:
            weights = file.tell()
            file.seek(position)
            index, start = struct.unpack(STOP_ENTRY, file.read(STOP_ENTRY_BYTES))
            file.seek(self.stops.stop + start)
            line = file.readline()
            file.seek(weights)
            return [index] + json.loads(line)
        except (OSError, ValueError, TypeError):
            raise self.replaced()

    def view(self, regions: list[memoryview], region: int, offset: int, size: int) -> memoryview:
        if region >= len(regions) or not 0 <= offset <= len(regions[region]) - size:
            raise damage(self.name, "a tensor lies outside the arena")
        return regions[region][offset : offset + size]
