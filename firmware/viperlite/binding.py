"""The last stage of `load()`: from a table's steps to a list of calls."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from viperlite.table import (
    ADDRESS_BYTES,
    BESIDE,
    BLOCK_REGION,
    CONTROL,
    NO_BLOCK,
    OPTIONAL,
    PAUSE,
    STEP_BYTES,
    STOP,
    damage,
)

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.steps import Call


def _make_room(entries: list[Any], count: int) -> None:
    """In a heap that is nearly full, a list would find no gap to grow into."""
    kept = len(entries)  # an extension may have put a call of its own first
    entries += [None] * count
    del entries[kept:]


class Binder:
    """Makes little garbage, since the calls would lie among it and split the free heap."""

    def __init__(
        self,
        model: Model,
        description: dict[str, Any],
        kernels: list[Any],
        blocks: dict[int, Any],
        buffer: memoryview,
    ) -> None:
        """The `blocks` are in RAM, and the others pass through the `buffer`."""
        self.steps = model._steps
        self.originals: list[Call] = []  # the calls that have a record of their own
        self.reads: list[int] = []  # the positions of the calls that read a block
        self.left_out: list[int] = []  # for each OPTIONAL step: its block's position, or 0 in RAM
        self.streamed_bytes = 0
        self.buffered = NO_BLOCK  # the streamed block that the calls so far leave in the buffer
        self._table, self._regions, self._description = model._table, model.memory, description
        self._kernels = kernels  # the last reads any control steps
        self._blocks, self._buffer = blocks, buffer
        self._readinto = self._table.file.readinto
        # For steps to share: by block, the calls that read it and that seek it.
        self._reads_of: list[Any] = [None] * len(description["blocks"])
        self._seeks_of = self._reads_of[:]
        records, calls, reads = description["counts"]
        _make_room(self.originals, records)
        _make_room(self.steps.calls, calls + 2 * reads * (len(blocks) < len(self._reads_of)))
        self._page, self._used = memoryview(b""), 0
        self._left = 0  # of a page that could not be had whole
        # In halves: a word with 0xFFFF on top would allocate.
        self._address = array("H", bytes(ADDRESS_BYTES))
        self.steps.held.extend(blocks.values())

    def read(self, ops: dict[str, Any], both: Any) -> None:
        """`both` runs a call on each core."""
        table, file, kernels = self._table, self._table.file, self._kernels
        for name in ops:
            if not any(name in getattr(each, "CUSTOM_KERNELS", ()) for each in kernels):
                raise ValueError("model %r has no custom operator %r" % (table.name, name))
        file.seek(self._description["steps_at"])
        head = array("H", bytes(STEP_BYTES))
        loops = None
        beside: Any = None
        while file.tell() < table.stops.start:
            file.readinto(head)
            flags, kernel, block, lengths = head
            words = lengths & 255
            if flags & PAUSE:
                self.add(self.steps.pause)
            if flags & CONTROL:
                loops = loops or kernels[-1].Loops(self)
                loops.read(kernel, array("i", file.read(4 * words)))
                continue
            if (
                kernel >= len(kernels if words else self.originals)
                or len(self._description["blocks"]) <= block < NO_BLOCK
            ):
                raise damage(table.name, "a step names a kernel or block that it does not have")
            is_left_out = flags & OPTIONAL and block not in self._blocks
            if flags & OPTIONAL:
                self.left_out.append(is_left_out and self._description["block_starts"][block])
            constants = self._buffer if is_left_out else self._constants(block)
            if words:
                record = self._read_record(4 * words)
                call = self._bind(kernels[kernel], record, lengths >> 8, constants, ops)
                self.originals.append(call)
            else:  # a repeat, which shares its record
                call = self.originals[kernel]
            if not (flags & BESIDE or is_left_out):
                self.add((both, call + beside) if beside else call, flags & STOP)
            beside = flags & BESIDE and call

    def add(self, call: Call, stop: int = 0) -> None:
        self.steps.calls.append(call)
        self.steps.stops.append(stop)

    def _read_record(self, size: int) -> memoryview:
        """Records lie end to end in pages, to spare each an object of its own."""
        if self._used == len(self._page):
            self._left = self._left or self._description["pages"].pop()
            try:
                page = bytearray(self._left)
            except MemoryError:  # a heap that is nearly full has only small gaps
                page = bytearray(size)
            self._left -= len(page)
            self._page, self._used = memoryview(page), 0
            self.steps.held.append(page)
        record = self._page[self._used : self._used + size]
        self._used += size
        self._readinto(record)
        return record

    def _bind(
        self, kernel: Any, record: memoryview, addresses: int, constants: Any, ops: dict[str, Any]
    ) -> Call:
        """Fill in a record's addresses. A user's code takes them as views, in `bind_step`."""
        # One assignment to a line, since a tuple would be garbage.
        readinto = self._readinto
        address = self._address
        regions = self._regions
        point = self.steps.point
        views: Any = [] if hasattr(kernel, "bind_step") else None
        for _ in range(addresses):
            readinto(address)
            word, region, offset, offset_high, size, size_high = address
            offset |= offset_high << 16
            size |= size_high << 16
            if 4 * word >= len(record) or len(regions) <= region < BLOCK_REGION:
                raise damage(self._table.name, "an address names a region that it does not have")
            target = constants if region == BLOCK_REGION else regions[region]
            if offset + size > len(target):
                raise damage(self._table.name, "an address lies outside its region")
            point(record, word, target, offset)
            if views is not None:
                views.append(memoryview(target)[offset : offset + size])
        if views is None:
            return kernel.run, self.steps.word_address(record)
        return kernel.bind_step(record, views, ops, self)

    def _constants(self, block: int) -> Any:
        """Where a block is when its step runs, adding the calls that bring it there."""
        if block == NO_BLOCK or block in self._blocks:
            return self._blocks.get(block, b"")
        table = self._table
        last = self.buffered
        starts = self._description["block_starts"]
        sizes = self._description["blocks"]
        start = starts[block]
        if not self._reads_of[block]:
            fingerprint = self._description["fingerprints"][block]
            self._reads_of[block] = table.reader, (self._buffer[: sizes[block]], fingerprint)
        read = self._reads_of[block]
        if block != last:
            if last == NO_BLOCK or starts[last] + sizes[last] != start:
                self._seeks_of[block] = self._seeks_of[block] or (table.seek, start)
                self.add(self._seeks_of[block])
            self.reads.append(len(self.steps.calls))
            self.add(read)
            self.streamed_bytes += sizes[block]
            self.buffered = block
        return read[1][0]
