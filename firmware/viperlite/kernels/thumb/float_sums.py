"""The quick way through `add_window` of kernels/float32/weighted.py, with the same results."""

from viperlite.kernels.float32.sums import (
    CERTAIN_DOUBT,
    CORNER_X,
    CORNER_Y,
    DISTANCE_BITS,
    DOUBT,
    HEADROOM,
    MAX_DISTANCE,
    SPLIT,
    SUM_BYTES,
    Weighted,
)
from viperlite.kernels.thumb.assembler import HIGH, LOW, Thumb, called_from_viper
from viperlite.kernels.thumb.common import advance, row_limit

w, s, high, low, shift, total, term, spare = LOW
source, fed, end, tap_end, fan_bytes, minus_level = HIGH


@called_from_viper
def add_window_quickly(a: Thumb, p: Weighted) -> None:
    line, column, taps, tap_bytes = (a.variable() for _ in range(4))
    a.load(term, p.fan)
    a.lsls(term, term, 2)
    a.mov(fan_bytes, term)
    a.load(spare, p.channels)
    a.muls(term, spare)
    a.store(term, tap_bytes)
    a.load(term, p.weights)
    a.mov(tap_end, term)
    a.load(term, p.status)
    a.ldr(term, term, 4 * CORNER_Y)
    a.store(term, line)

    with a.repeat_while("ne"):
        a.load(term, p.status)
        a.ldr(term, term, 4 * CORNER_X)
        a.store(term, column)
        a.load(spare, p.taps)
        a.store(spare, taps)
        with a.repeat_while("ne"):
            a.mov(w, tap_end)
            a.load(spare, tap_bytes)
            a.add(tap_end, spare)
            a.load(total, line)
            row_limit(a, p, spare, total)
            a.cmp(term, spare)
            with a.when("cc"):
                a.load(spare, p.src)
                a.adds(term, term, total)
                a.adds(term, term, spare)
                a.mov(source, term)
                add_channels(a, p)
            advance(a, column, p.tap_step, term, spare)
            a.count_down(taps, spare)
        advance(a, line, p.tap_row_step, term, spare)
        a.count_down(p.tap_rows, spare)


def add_channels(a: Thumb, p: Weighted) -> None:
    unusual, done = a.label(), a.label()
    a.load(term, p.sums)
    a.mov(fed, term)
    with a.repeat_while("ne"):
        a.mov(end, w)
        a.add(end, fan_bytes)
        a.mov(term, source)
        a.ldr(term, term)
        a.lsls(total, term, 1)
        a.branch(done, "eq")
        a.lsrs(total, total, 24)
        a.branch(unusual, "eq")
        a.cmp(total, 255)
        a.branch(unusual, "eq")
        add_products(a, done)

        a.place(unusual)
        a.load(term, p.status)
        a.constant(spare, CERTAIN_DOUBT)
        a.str_(spare, term, 4 * DOUBT)

        a.place(done)
        a.mov(w, end)
        for pointer, step in ((source, p.channel_step), (fed, p.sums_step)):
            a.load(spare, step)
            a.add(pointer, spare)
        a.cmp(w, tap_end)


def add_products(a: Thumb, done: str) -> None:
    """The input is in `term`, and its exponent field in `total`."""
    a.adds(total, MAX_DISTANCE)
    a.negs(total, total)
    a.mov(minus_level, total)
    a.lsls(low, term, 8)
    a.mov(spare, 1)
    a.lsls(spare, spare, 31)
    a.orrs(low, spare)
    a.lsrs(low, low, 8)
    a.asrs(term, term, 31)
    a.eors(low, term)
    a.subs(low, low, term)
    a.asrs(high, low, SPLIT)
    a.lsls(spare, high, SPLIT)
    a.subs(low, low, spare)
    a.mov(s, fed)

    rare, ready = a.label(), a.label()
    with a.repeat_while("ne"):
        a.ldm(w, term)
        a.ldr(total, s)
        a.ldr(shift, s, 4)
        a.mov(spare, MAX_DISTANCE)
        a.ands(spare, term)
        a.add(shift, minus_level)
        a.adds(shift, shift, spare)
        a.asrs(spare, total, 31)
        a.orrs(spare, shift)
        a.cmp(spare, 31)
        a.branch(rare, "hi")
        a.place(ready)
        a.uxth(spare, term)
        a.lsrs(spare, spare, DISTANCE_BITS)
        a.muls(spare, high)
        a.asrs(term, term, 16)
        a.mov(total, low)
        a.muls(total, term)
        a.adds(spare, spare, total)
        a.asrs(spare, spare, SPLIT)
        a.muls(term, high)
        a.adds(term, term, spare)
        a.ldr(total, s)
        a.asrs(term, shift)
        a.asrs(term, term, 1)
        a.adcs(total, term)
        a.str_(total, s)
        a.adds(s, SUM_BYTES)
        a.cmp(w, end)
    a.branch(done)

    a.place(rare)
    with a.when("mi"):
        raise_level(a)
    a.cmp(shift, 31)
    a.branch(ready, "ls")
    a.mov(shift, 31)
    a.branch(ready)


def raise_level(a: Thumb) -> None:
    """It uses `term` for 2**30, and so loads the weight again."""
    a.asrs(spare, shift, 31)
    a.ands(spare, shift)
    a.negs(spare, spare)
    a.adds(spare, HEADROOM)
    a.adds(shift, shift, spare)
    a.ldr(term, s, 4)
    a.adds(term, term, spare)
    a.str_(term, s, 4)
    a.cmp(spare, 32)
    with a.when("hi"):
        a.mov(spare, 32)
    a.mov(term, 1)
    a.lsls(term, term, 30)
    a.subs(total, total, term)
    a.asrs(total, spare)
    a.adcs(total, term)
    a.str_(total, s)
    a.subs(w, 4)
    a.ldm(w, term)
