"""Rolls a list of steps up, so that what repeats takes a board's RAM only once.

The rounds of a sweep and the time steps of a recurrent layer call the same kernels again and
again, with records that differ in a few words. So one record serves many steps, and a `Patch` adds
to those words in between. Steps that come back with the same patch each time become a `Loop`.
Nothing here knows where the steps came from.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from viperlite_tools.table.kernel import Kernel

# The bytes of heap, on a 32-bit board.
_CALL_BYTES = 6  # its place in the list, and its mark
_RECORD_BYTES = 32  # beside its words
_PATCH_BYTES = 64
_CHANGE_BYTES = 12
_LOOP_BYTES = 96
_WORTH_THE_CODE = 3000  # of the module that patches and loops need

_LONGEST_LOOP = 4096  # steps
_PERIODS_TRIED = 32
_RECORDS_TRIED = 16


class Signature(NamedTuple):
    """What steps must have in common to share a record."""

    kernel: Kernel
    block: int
    regions: tuple[int | None, ...]  # for each word; None where it is not an address


@dataclass(frozen=True)
class Call:
    signature: Signature
    words: tuple[int, ...]  # an address is its offset in the region
    extents: tuple[int, ...] = field(default=(), compare=False)  # from each to its buffer's end


class Unit(NamedTuple):
    calls: tuple[Call, ...]  # one for each core
    ends_task: bool
    time: int


@dataclass(eq=False)
class SharedRecord:
    first: Call  # as the table holds it
    words: tuple[int, ...]  # as patches have left it
    used: int = -1  # the number of patches before its latest use


@dataclass
class Use:
    records: list[SharedRecord]
    unit: Unit


@dataclass
class Patch:
    changes: list[tuple[SharedRecord, int, int]] = field(default_factory=list)  # word, what to add


@dataclass
class Loop:
    body: list[Use | Patch]
    times: int


Entry = Use | Patch | Loop


def roll(units: Sequence[Unit], call_time: float) -> list[Entry]:
    """Only steps that are exactly alike share a record, unless more saves a useful amount."""
    plain = _Roller(float("inf"))
    for unit in units:
        plain.add(unit)
    if heap_bytes(plain.entries) < _WORTH_THE_CODE:
        return plain.entries
    roller = _Roller(50 * call_time)
    for start, period, times in _runs(units):
        if times > 1:
            roller.add_loop(units[start : start + period], units[start + period :][:period], times)
        else:
            roller.add(units[start])
    saved = heap_bytes(plain.entries) - heap_bytes(roller.entries)
    return roller.entries if saved > _WORTH_THE_CODE else plain.entries


def needs_loops(entries: Sequence[Entry]) -> bool:
    """Whether a board needs firmware/viperlite/loops.py for them."""
    return not all(isinstance(entry, Use) for entry in entries)


def time_of(entries: Sequence[Entry]) -> int:
    once = sum(entry.unit.time for entry in entries if isinstance(entry, Use))
    return once + sum(x.times * time_of(x.body) for x in entries if isinstance(x, Loop))


def _flat(entries: Sequence[Entry]) -> Iterator[Entry]:
    for entry in entries:
        yield entry
        if isinstance(entry, Loop):
            yield from entry.body


def heap_bytes(entries: Sequence[Entry]) -> int:
    total, records = 0, set[SharedRecord]()
    for entry in _flat(entries):
        if isinstance(entry, Use):
            total += _CALL_BYTES + _RECORD_BYTES * (len(entry.records) - 1)
            records.update(entry.records)
        elif isinstance(entry, Patch):
            total += _PATCH_BYTES + _CHANGE_BYTES * len(entry.changes)
        else:
            total += _LOOP_BYTES + _CALL_BYTES * len(entry.body)
    return total + sum(_RECORD_BYTES + 4 * len(record.words) for record in records)


def _fixed_part(call: Call) -> Call | Signature:
    """What must be the same in every turn of a loop."""
    return call if call.signature.kernel.is_bound else call.signature


def _runs(units: Sequence[Unit]) -> Iterator[tuple[int, int, int]]:
    """A start, a period and a count, for runs in which each word changes at an even pace."""
    numbers: dict[object, int] = {}
    kinds = [
        numbers.setdefault((*map(_fixed_part, unit.calls), unit.ends_task), len(numbers))
        for unit in units
    ]
    words = [sum((call.words for call in unit.calls), ()) for unit in units]
    following, latest = [0] * len(units), {}
    for index in reversed(range(len(units))):
        following[index], latest[kinds[index]] = latest.get(kinds[index], len(units)), index

    def count(start: int, period: int) -> int:
        a, b, c = start, start + period, start + 2 * period
        while (
            c < len(units)
            and kinds[a] == kinds[b] == kinds[c]
            and all(y - x == z - y for x, y, z in zip(words[a], words[b], words[c], strict=True))
        ):
            a, b, c = a + 1, b + 1, c + 1
        return (c - start) // period if a - start >= period else 1

    start = 0
    while start < len(units):
        best, other = (0, 1, 1), start
        for _ in range(_PERIODS_TRIED):
            other = following[other]
            period = other - start
            if period > _LONGEST_LOOP or other + 2 * period > len(units):
                break
            if not (best[0] and period % best[1] == 0 and period * 2 < best[0]):
                times = count(start, period)
                best = max(best, (period * (times - 1), period, times), key=lambda x: x[0])
        spared, period, times = best
        is_still = words[start : start + period] == words[start + period : start + 2 * period]
        if is_still and spared * _CALL_BYTES < 2 * _LOOP_BYTES + period * _CALL_BYTES:
            period = times = 1
        yield start, period, times
        start += period * times


class _Roller:
    def __init__(self, least_time: float) -> None:
        """Outside a loop, no step that is shorter than `least_time` waits for a patch."""
        self.entries: list[Entry] = []
        self._least_time = least_time
        self._by_signature: dict[Signature, list[SharedRecord]] = defaultdict(list)
        self._by_content: dict[Call, SharedRecord] = {}
        self._patches: list[Patch] = []
        self._open = 0  # patches before this one are in a loop, or have one after them

    def add(self, unit: Unit) -> None:
        records: list[SharedRecord] = []
        for call in unit.calls:
            records.append(self._record_for(call, records, unit.time >= self._least_time))
        self.entries.append(self._use(records, unit))

    def add_loop(self, body: Sequence[Unit], second: Sequence[Unit], times: int) -> None:
        """`second` is the body as it is the next time."""
        turns = [
            list(zip(unit.calls, later.calls, strict=True))
            for unit, later in zip(body, second, strict=True)
        ]
        records: dict[tuple[Call, Call], SharedRecord] = {}
        for pair in (pair for pairs in turns for pair in pairs):
            if pair not in records:
                records[pair] = self._record_for(pair[0], list(records.values()), True)
        entries: list[Use | Patch] = [
            self._use([records[pair] for pair in pairs], unit)
            for pairs, unit in zip(turns, body, strict=True)
        ]
        patch = Patch()
        for (call, later), record in records.items():
            patch.changes += _changes(record, later.words)
            last = (x + times * (y - x) for x, y in zip(call.words, later.words, strict=True))
            self._set(record, tuple(last))
        self.entries.append(Loop([*entries, patch] if patch.changes else entries, times))
        self._open = len(self._patches)

    def _use(self, records: list[SharedRecord], unit: Unit) -> Use:
        for record in records:
            record.used = len(self._patches)
        return Use(records, unit)

    def _record_for(self, call: Call, taken: list[SharedRecord], may_patch: bool) -> SharedRecord:
        record = self._by_content.get(call)
        if record and record not in taken:
            return record
        if may_patch and not call.signature.kernel.is_bound:
            others = [
                x for x in self._by_signature[call.signature][-_RECORDS_TRIED:] if x not in taken
            ]
            record = min(others, key=lambda x: len(_changes(x, call.words)), default=None)
            changes = _changes(record, call.words) if record else []
            if record and len(changes) * _CHANGE_BYTES < _RECORD_BYTES + 4 * len(call.words):
                self._patch_after(record.used).changes += changes
                self._set(record, call.words)
                return record
        record = SharedRecord(call, call.words)
        self._by_signature[call.signature].append(record)
        self._by_content[call] = record
        return record

    def _patch_after(self, used: int) -> Patch:
        """The latest patch, if a record has not been used since. Otherwise a new one."""
        if len(self._patches) <= max(used, self._open):
            self._patches.append(Patch())
            self.entries.append(self._patches[-1])
        return self._patches[-1]

    def _set(self, record: SharedRecord, words: tuple[int, ...]) -> None:
        signature = record.first.signature
        if self._by_content.get(Call(signature, record.words)) is record:
            del self._by_content[Call(signature, record.words)]
        record.words = words
        self._by_content[Call(signature, words)] = record


def _changes(record: SharedRecord, words: tuple[int, ...]) -> list[tuple[SharedRecord, int, int]]:
    pairs = enumerate(zip(record.words, words, strict=True))
    return [(record, word, new - old) for word, (old, new) in pairs if new != old]
