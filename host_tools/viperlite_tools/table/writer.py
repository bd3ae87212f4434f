"""A laid-out program as the bytes of a table. docs/table-format.md describes them."""

from __future__ import annotations

import json
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from viperlite import table
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.table.kernel import Kernel
from viperlite_tools.table.places import Place, PlacedTensor, Stop
from viperlite_tools.table.program import Block, State
from viperlite_tools.table.rolling import (
    Entry,
    Loop,
    Patch,
    SharedRecord,
    Use,
    needs_loops,
    time_of,
)

_STRUCT_FORMATS = {"int8": "b", "int16": "h", "int32": "i", "int64": "q", "float32": "f"}
_PAGE_BYTES = 512  # a heap in pieces still has gaps of this size
_READERS = 3  # for which the header has room
_MOST_CHANGES = 127  # a step has at most 255 words


@dataclass(frozen=True)
class Schedule:
    """The steps that run a model. A table has one for each number of cores it may be given."""

    description: dict[str, Any]
    entries: list[Entry]
    kernels: list[Kernel]  # in the order of the description's `code`
    longest_step: int
    stops: list[Stop]
    blocks: list[Block]


@dataclass(frozen=True)
class Modules:
    files: list[str]  # the runtime's, which models share
    stages: list[bytes]  # of `load()`
    readers: list[bytes]  # in the order of the header
    by_name: dict[str, bytes]  # with all that the schedules name


def write_table(
    graph: Graph,
    modules: Modules,
    states: list[State],
    schedules: Sequence[Schedule | None],
    cores: int,
) -> bytes:
    """`schedules` are for one core and for two. `load()` uses `cores` unless it is told."""
    rest = bytearray(table.HEADER_BYTES)

    def place(content: bytes) -> int:
        rest.extend(content)
        return len(rest) - len(content)

    place(_module(modules.stages[0]))
    readers = [place(_module(each)) for each in modules.readers]
    readers += [0] * (_READERS - len(readers))
    state = place(b"".join(state.data for state in states))
    distinct = {id(each): each for each in schedules if each}.values()
    blocks = {x: b"".join(part.data for part in x) for each in distinct for x in each.blocks}
    starts = {block: place(content) for block, content in blocks.items()}
    names = dict.fromkeys(name for each in distinct for name in each.description["code"])
    code = {name: place(_module(modules.by_name[name])) for name in names}
    stages = [place(_module(each)) for each in modules.stages[1:]]
    offsets = {id(None): 0}
    for schedule in distinct:
        steps = _Steps(schedule)
        places = {
            "pages": steps.pages[::-1],
            "counts": [len(steps.numbers), steps.calls, steps.reads],
            "code": [code[name] for name in schedule.description["code"]],
            "stages": stages,
            "block_starts": [starts[block] for block in schedule.blocks],
            "fingerprints": [_fingerprint(blocks[block]) for block in schedule.blocks],
        }
        stops, lines = _stops(graph, schedule)
        sections = _json(schedule.description | places), steps.content, stops
        sizes = struct.pack(table.SECTIONS, *map(len, sections))
        offsets[id(schedule)] = place(sizes + b"".join(sections) + lines)
    positions = *(offsets[id(schedule)] for schedule in schedules), state, *readers
    struct.pack_into(table.HEADER, rest, 0, cores, *positions)
    files = _text(" ".join(modules.files))
    checksums = zlib.crc32(files), zlib.crc32(rest)
    preamble = struct.pack(table.PREAMBLE, table.MAGIC, table.VERSION, len(files), *checksums)
    return preamble + files + rest


def _module(mpy: bytes) -> bytes:
    head = struct.pack(table.MODULE, len(mpy), zlib.crc32(mpy))
    return head + mpy.ljust(aligned(len(mpy)), b"\0")


def _fingerprint(block: bytes) -> int:
    words = memoryview(block[: len(block) // 4 * 4]).cast("I")
    return table.fingerprint_of(words, len(words))


class _Steps:
    def __init__(self, schedule: Schedule) -> None:
        self.content = bytearray()
        # At most, in the board's list: the calls that read no block, and those that do.
        self.calls = self.reads = 0
        self._last_block = table.NO_BLOCK
        self.pages: list[int] = []  # the bytes of the records that the board keeps together
        self._schedule = schedule
        self.numbers: dict[SharedRecord, int] = {}
        # The time since the last pause. A program's own loop releases the GIL only at every 32nd
        # turn, so a run starts with a pause unless 32 of them are no longer than a step.
        time = time_of(schedule.entries)
        self._spent = schedule.longest_step if 32 * time > schedule.longest_step else 0
        if needs_loops(schedule.entries):
            self._control(table.RESTORE, [])
        self._entries(schedule.entries)

    def _entries(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if isinstance(entry, Use):
                self._use(entry)
            elif isinstance(entry, Patch):
                changes = [(self.numbers[x] << 8 | word, add) for x, word, add in entry.changes]
                for start in range(0, len(changes), _MOST_CHANGES):
                    chosen = changes[start : start + _MOST_CHANGES]
                    self._control(table.PATCH, [word for change in chosen for word in change])
            else:
                self._loop(entry)

    def _loop(self, loop: Loop) -> None:
        """Each turn starts with a pause, unless all of them take no longer than a step may."""
        time, longest = time_of([loop]), self._schedule.longest_step
        is_short = time <= longest
        self._control(table.LOOP, [], self._pause_for(time) if is_short else 0)
        spent = self._spent
        self._spent = 0 if is_short else longest
        self._entries(loop.body)
        self._control(table.AGAIN, [loop.times])
        if is_short:
            self._spent = spent

    def _control(self, kind: int, words: list[int], flags: int = 0) -> None:
        self._step(table.CONTROL | flags, kind, table.NO_BLOCK, words, [])

    def _pause_for(self, time: int) -> int:
        """The flags of a step that takes this long."""
        is_due = self._spent and self._spent + time > self._schedule.longest_step
        self._spent = time if is_due else self._spent + time
        return table.PAUSE if is_due else 0

    def _use(self, use: Use) -> None:
        is_custom = use.records[0].first.signature.kernel.source is not None  # of no known time
        flags = self._pause_for(self._schedule.longest_step if is_custom else use.unit.time)
        for partner in use.records[1:]:
            self._call(partner, flags | table.BESIDE)
            flags = 0
        self._call(use.records[0], flags | table.STOP * use.unit.ends_task)

    def _call(self, record: SharedRecord, flags: int) -> None:
        call, signature = record.first, record.first.signature
        flags |= table.OPTIONAL * signature.kernel.is_optional
        if record in self.numbers:
            self._step(flags, self.numbers[record], signature.block, [], [])
            return
        self.numbers[record] = len(self.numbers)
        if not self.pages or self.pages[-1] + 4 * len(call.words) > _PAGE_BYTES:
            self.pages.append(0)
        self.pages[-1] += 4 * len(call.words)
        places = [
            (word, region) for word, region in enumerate(signature.regions) if region is not None
        ]
        addresses = [
            struct.pack(table.ADDRESS, word, region, call.words[word], extent)
            for (word, region), extent in zip(places, call.extents, strict=True)
        ]
        self._step(
            flags,
            self._schedule.kernels.index(signature.kernel),
            signature.block,
            call.words,
            addresses,
        )

    def _step(
        self, flags: int, kernel: int, block: int, words: Sequence[int], addresses: list[bytes]
    ) -> None:
        self.calls += 1 + bool(flags & table.PAUSE)
        if block != table.NO_BLOCK or (flags & table.CONTROL and kernel == table.LOOP):
            self.reads += block not in (self._last_block, table.NO_BLOCK)
            self._last_block = block
        self.content += struct.pack(table.STEP, flags, kernel, block, len(words), len(addresses))
        self.content += struct.pack(f"<{len(words)}I", *(word & 0xFFFFFFFF for word in words))
        self.content += b"".join(addresses)


def _stops(graph: Graph, schedule: Schedule) -> tuple[bytes, bytes]:
    """The stops, and the lines of JSON that they point to. A loop's stops share theirs."""
    stops, starts, lines = bytearray(), {}, bytearray()
    for stop in schedule.stops:
        op = graph.operators[stop.layer]
        places = ([x and _place(x) for x in each] for each in (stop.inputs, stop.outputs))
        line = _json([op.kind, int(stop.has_steps), *places]).rstrip() + b"\n"
        if line not in starts:
            starts[line] = len(lines)
            lines += line
        stops += struct.pack(table.STOP_ENTRY, op.index, starts[line])
    return bytes(stops), bytes(lines)


def describe_port(port: PlacedTensor) -> dict[str, Any]:
    tensor = port.stored
    signed = _STRUCT_FORMATS[tensor.dtype.removeprefix("u")]
    return {
        "place": _place(port.place),
        "type": tensor.dtype,
        "format": signed.upper() if tensor.dtype.startswith("u") else signed,
        "shape": tensor.shape,
        "scale": int(np.float32(tensor.scale).view(np.uint32)) if tensor.quantization else 0,
        "zero_point": tensor.zero_point,
    }


def describe_settings(
    settings: dict[str, Any], ports: list[PlacedTensor], places: dict[Tensor, Place]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """An extension's plain settings, and a port for each of those that is a tensor."""
    by_tensor = {x: PlacedTensor(x, x, place) for x, place in places.items()}
    by_tensor |= {port.tensor: port for port in ports}
    tensors = {name: x for name, x in settings.items() if isinstance(x, Tensor)}
    return (
        {name: value for name, value in settings.items() if name not in tensors},
        {name: describe_port(by_tensor[x]) for name, x in tensors.items()},
    )


def _place(place: Place) -> list[int]:
    return [place.region, place.offset, place.nbytes]


def _json(value: object) -> bytes:
    # As UTF-8, because MicroPython does not join the escapes of a surrogate pair.
    return _text(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


def _text(text: str) -> bytes:
    """Padded to whole words: a board reads the weights that follow three times as fast."""
    content = text.encode(errors="replace")
    return content.ljust(aligned(len(content)))
