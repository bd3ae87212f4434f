"""A filter times a band of patches on MAC16, in five cycles for four multiply-adds.

The inputs go through m0 and m1, and the weights through m2 and m3, as mac16_loops.py describes.
A filter's first and last pairs of weights stay in ordinary registers. Their four products lie
between the `loop`s of two pixels, where they load the next patch and hide the wait for the sum.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping

from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression, Register, op, trailing_zeros
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.selection import Backend

LARGEST_FUSED_SUM = 2**23 - 1  # times 256, it fits the accumulator's lower word

OUT, OUT_STEP, BIAS, MULTIPLIER, ADDEND, TOTAL = A[2:8]
X, LATER, BACK, W, W_START, COUNT, FIRST, LAST = A[8:]


def multiply_band(
    b: Backend,
    sums: Expression,
    widened: Expression,
    patches: Expression,
    count: Expression,
    overlap: Expression,
    groups: Expression,
    lanes: int,
    pixels: int,
) -> None:
    assert (lanes, pixels) == (1, 1)
    upper, start = ADDEND, _start(widened, patches, count, overlap, groups)
    with _filter_held(b, {OUT: op("add", sums, -4), **start}):
        b.emit("ssai", 8)
        for turn in _pixels(b, 4):
            b.emit("addi", W, W_START, 0)  # not `mov`: so each copy is whole words long
            b.emit("addi", OUT, OUT, 4)
            b.emit("acclo", TOTAL)
            b.emit("acchi", upper)
            _first_products(b)
            _count_down(b, turn)
            b.emit("src", TOTAL, upper, TOTAL)
            b.emit("store32", TOTAL, OUT, 0)


def multiply_and_finish(
    b: Backend,
    out: Expression,
    out_step: Expression,
    channel: Expression,
    zero_point: Expression,
    widened: Expression,
    patches: Expression,
    count: Expression,
    overlap: Expression,
    groups: Expression,
    rectified: int,
) -> None:
    start = _start(widened, patches, count, overlap, groups)
    start |= {OUT: op("sub", out, out_step), OUT_STEP: out_step, MULTIPLIER: channel}
    with _filter_held(b, start | {ADDEND: op("or", op("shl", zero_point, 1), 1)}):
        b.emit("load32", TOTAL, MULTIPLIER, 8)
        b.emit("load32", BIAS, MULTIPLIER, 0)
        b.emit("load32", MULTIPLIER, MULTIPLIER, 4)
        b.emit("ssl", TOTAL)  # as `addend_of` has it
        b.emit("sll", ADDEND, ADDEND)
        b.emit("addi", ADDEND, ADDEND, 1)
        b.emit("addi", TOTAL, TOTAL, 1)
        b.emit("ssr", TOTAL)
        b.emit("shli", BIAS, BIAS, 2)
        for turn in _pixels(b, 4 if rectified else 2):
            b.emit("add", OUT, OUT, OUT_STEP)
            if rectified:
                b.emit("mov", W, W_START)
            b.emit("acclo", TOTAL)
            _first_products(b)
            b.emit("sari", TOTAL, TOTAL, 6)
            b.emit("add", TOTAL, TOTAL, BIAS)
            if rectified:
                b.emit("mulh", TOTAL, TOTAL, MULTIPLIER)
                _count_down(b, turn)
                b.emit("add", TOTAL, TOTAL, ADDEND)
            else:  # no other register is free
                b.emit("sari", W, TOTAL, 31)
                b.emit("mulh", TOTAL, TOTAL, MULTIPLIER)
                b.emit("add shl 1", W, W, ADDEND)
                b.emit("add", TOTAL, TOTAL, W)
                b.emit("mov", W, W_START)
                _count_down(b, turn)
            b.emit("sra", TOTAL, TOTAL)
            b.emit("clamps", TOTAL, TOTAL, 7)
            b.emit("store8", TOTAL, OUT, 0)


def _start(
    widened: Expression, x: Expression, pixels: Expression, overlap: Expression, groups: Expression
) -> dict[Register, Expression]:
    return {
        X: op("add", x, -4),
        LATER: op("add", pixels, -1),
        BACK: op("sub", -4, overlap),
        W: widened,
        COUNT: op("add", groups, -1),
    }


@contextlib.contextmanager
def _filter_held(b: Backend, start: Mapping[Register, Expression]) -> Iterator[None]:
    """Start the first pixel, and hold the filter's first and last pairs in registers.

    A `loop` ends by loading the last pair, and the next one starts with the second. So the second
    takes the last one's place in memory meanwhile.
    """
    with b.by_hand(start):
        b.emit("add shl 3", TOTAL, COUNT, W)
        b.emit("load32", W_START, W, 4)
        b.emit("load32", FIRST, W, 0)
        b.emit("load32", LAST, TOTAL, 4)
        b.emit("ldinc", X, 1)
        b.emit("ldinc", X, 0)
        b.emit("ldinc", W, 2)
        b.emit("store32", W_START, TOTAL, 4)
        b.emit("mov", W_START, W)
        _first_products(b)
        yield
        b.emit("add shl 3", TOTAL, COUNT, W_START)
        b.emit("store32", LAST, TOTAL, 0)


def _first_products(b: Backend) -> None:
    b.emit("mul.da.ll", FIRST, 1)
    b.emit("mula.da.hh.ldinc", X, FIRST, 1, 1)


def _count_down(b: Backend, pixels: int) -> None:
    if pixels:
        b.emit("addi", LATER, LATER, -pixels)


def _pixels(b: Backend, copies: int) -> Iterator[int]:
    """Stops in each copy where a sum is on its way, for the code that takes it.

    LATER counts the pixels after the first, and that code takes from it the number that this
    yields. The first turn skips some copies.
    """
    entries = [Label() for _ in range(copies)]
    b.emit("extui", TOTAL, LATER, 0, trailing_zeros(copies))
    for entry in entries[:0:-1]:
        b.emit("beqz", TOTAL, entry)
        if entry is not entries[1]:
            b.emit("addi", TOTAL, TOTAL, -1)
    for entry in entries:
        align(b)
        b.place(entry)
        with repeated(b, COUNT):
            b.emit("mula.dd.ll.ldinc", W, 3, 0, 2)
            b.emit("mula.dd.hh.ldinc", X, 0, 0, 2)
            b.emit("ldinc", W, 2)
            b.emit("mula.dd.ll", 1, 3)
            b.emit("mula.dd.hh.ldinc", X, 1, 1, 3)
        b.emit("add", X, X, BACK)
        b.emit("mula.da.ll.ldinc", X, LAST, 1, 0)
        b.emit("mula.da.hh.ldinc", X, LAST, 0, 0)
        yield copies if entry is entries[-1] else 0
    b.emit("bgez", LATER, entries[0])


LOOPS = {f.__name__: f for f in (multiply_band, multiply_and_finish)}
