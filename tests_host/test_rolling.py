import numpy as np
import pytest

from viperlite_tools.table.kernel import Kernel, kernel
from viperlite_tools.table.rolling import Call, Loop, Patch, Signature, Unit, heap_bytes, roll

FORMS = [Signature(kernel("copy"), block, (None,) * 12) for block in range(3)]


def unrolled(entries, records):
    """As a board takes them."""
    for entry in entries:
        if isinstance(entry, Loop):
            for _ in range(entry.times):
                yield from unrolled(entry.body, records)
        elif isinstance(entry, Patch):
            for record, word, change in entry.changes:
                records[record][word] += change
        else:
            words = [records.setdefault(x, list(x.first.words)) for x in entry.records]
            yield tuple(map(Call, (x.first.signature for x in entry.records), map(tuple, words)))


def stretch(rng, times):
    """A few steps again and again, with some words that move on, and now and then one astray."""
    shape = (rng.integers(1, 6), rng.integers(1, 3))
    forms, words = rng.integers(3, size=shape), rng.integers(2, size=(*shape, 12))
    paces = rng.integers(-9, 9, words.shape) * (rng.random(words.shape) < 0.1)
    for turn in range(times):
        now = (words + turn * paces + (rng.random(words.shape) < 0.002)).tolist()
        for step, chosen in zip(now, forms, strict=True):
            calls = (
                Call(FORMS[signature], tuple(x)) for signature, x in zip(chosen, step, strict=True)
            )
            yield Unit(tuple(calls), False, int(chosen[0]) * 10**6)


@pytest.mark.parametrize("seed", range(30))
def test_rolled_steps_are_the_same_steps_in_less_memory(seed):
    rng = np.random.default_rng(seed)
    units = [unit for times in (1, 40, 2, 3, 60, 1) for unit in stretch(rng, times)]
    entries = roll(units, 100)
    assert list(unrolled(entries, {})) == [unit.calls for unit in units]
    distinct = len({call for unit in units for call in unit.calls})
    assert heap_bytes(entries) < max(60 * distinct, 8000)


@pytest.mark.parametrize("bound", [kernel("read_rows"), Kernel("own", source="")])
def test_no_patch_changes_a_record_that_load_has_read(bound):
    forms = FORMS[0], Signature(bound, 0, (None,) * 12)
    units = [Unit((Call(x, (n, *[0] * 11)),), False, 10**6) for n in range(99) for x in forms]
    records = {}
    assert list(unrolled(roll(units, 100), records)) == [unit.calls for unit in units]
    assert sum(record.first.signature.kernel == bound for record in records) == 99
