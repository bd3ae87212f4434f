"""kernels/conv.py in assembler, two filters at a time: 2.7 cycles a multiply-add."""

from viperlite.kernels.arithmetic import CHANNEL_BYTES
from viperlite.kernels.conv import Conv
from viperlite.kernels.pairs import EVEN_BYTES, INPUT_OFFSETS, SIGN_BITS, WEIGHT_OFFSETS
from viperlite.kernels.thumb.assembler import HIGH, LOW, Register, Thumb
from viperlite.kernels.thumb.common import (
    advance,
    multiply_pairs,
    requantize,
    row_limit,
    slide,
    widen,
)

LANES = 2
UNROLLED_GROUPS = 16
UNROLLED_COPIES = 4


def run(a: Thumb, p: Conv, *, bytewise: bool, rectified: bool, amplifies: bool) -> None:
    """`bytewise`: taps are not whole words."""
    w, x, total0, total1, x_even, x_odd, w_even, w_odd = LOW
    channels, out, patches_end, widened_end, skip, second_lane = HIGH
    totals, spares = (total0, total1), (x_even, x_odd, w_even, w_odd)
    constants = Constants(a, w)
    band_left, filters_left, first_out, skip_bytes = (a.variable() for _ in range(4))

    def group(a: Thumb) -> None:
        a.ldm(x, x_even, x_odd)
        for total in totals:
            a.ldm(w, w_even, w_odd)
            multiply_pairs(a, total, w_even, x_even)
            multiply_pairs(a, total, w_odd, x_odd)

    def gather_band() -> None:
        a.load(total0, p.pixels)
        a.load(total1, p.band)
        a.cmp(total1, total0)
        with a.when("hi"):
            a.mov(total1, total0)
        a.store(total1, band_left)
        a.subs(total0, total0, total1)
        a.store(total0, p.pixels)
        a.load(w, p.dst)
        a.store(w, first_out)
        a.load(x, p.dst_step)
        a.muls(x, total1)
        a.adds(w, w, x)
        a.store(w, p.dst)

        a.load(w, p.patches)
        with a.repeat_while("ne"):
            gather(a, p, constants, bytewise)
            slide(a, p, total0, total1)
            a.count_down(band_left, total0)
        a.mov(patches_end, w)

    def multiply_band() -> None:
        a.load(x, p.patches)
        with a.repeat_while("ne"):
            a.load(w, p.widened)
            for total in totals:
                a.mov(total, 0)
            with a.unrolled(group, UNROLLED_GROUPS, skip):
                a.cmp(w, widened_end)

            a.mov(w, channels)
            for lane, total in enumerate(totals):
                requantize(a, p, total, (w, lane * CHANNEL_BYTES), spares, rectified, amplifies)
            # A last, odd filter comes twice, and then both lanes store to the same place.
            a.mov(w, out)
            a.mov(w_odd, second_lane)
            a.strb(total0, w)
            a.strb(total1, w, w_odd)
            a.load(w, p.dst_step)
            a.add(out, w)
            a.cmp(x, patches_end)

    a.load(w, p.groups)
    a.bytes_to_skip(w, x, group, UNROLLED_GROUPS)
    a.store(w, skip_bytes)
    with a.repeat_while("ne"):
        gather_band()
        a.load(w, skip_bytes)
        a.mov(skip, w)
        a.load(w, p.weights)
        a.mov(channels, w)
        a.load(x, p.filters)
        with a.repeat_while("gt"):
            a.store(x, filters_left)
            a.subs(x, 1)
            with a.when("ne"):
                a.mov(x, 1)
            a.mov(second_lane, x)
            a.load(w, first_out)
            a.mov(out, w)
            a.adds(w, LANES)
            a.store(w, first_out)

            widen_filters(a, p, constants, channels, widened_end)
            multiply_band()

            a.mov(w, LANES * CHANNEL_BYTES)
            a.add(channels, w)
            a.load(x, filters_left)
            a.subs(x, LANES)
        a.load(w, p.pixels)
        a.cmp(w, 0)


class Constants:
    """Words that are too slow to build more than once, on the stack."""

    def __init__(self, a: Thumb, spare: Register) -> None:
        def kept(value: int) -> int:
            slot = a.variable()
            a.constant(spare, value)
            a.store(spare, slot)
            return slot

        self.mask = kept(EVEN_BYTES)
        self.signs = kept(SIGN_BITS << 8 | SIGN_BITS)
        self.input_offsets = kept(-INPUT_OFFSETS)
        self.weight_offsets = kept(-WEIGHT_OFFSETS)


def widen_filters(
    a: Thumb, p: Conv, constants: Constants, stored: Register, end: Register
) -> None:
    """Advance `stored` over two filters' weights, and leave the end of their pairs in `end`."""
    source, widened, mask, offsets, *pairs = LOW
    a.load(mask, constants.mask)
    a.load(offsets, constants.weight_offsets)
    a.load(widened, p.widened)
    a.load(source, p.groups)
    a.lsls(source, source, 4)
    a.adds(source, source, widened)
    a.mov(end, source)
    a.mov(source, stored)
    with a.repeat_while("ne"):
        a.ldm(source, pairs[0], pairs[2])
        widen(a, pairs[0], pairs[1], mask, offsets)
        widen(a, pairs[2], pairs[3], mask, offsets)
        a.stm(widened, *pairs)
        a.cmp(widened, end)
    a.mov(stored, source)


def gather(a: Thumb, p: Conv, constants: Constants, bytewise: bool) -> None:
    """Store the window's pairs from r0 on, and leave r0 after them. Every register is used."""
    patch, line, column, limit, mask, signs, even, odd = LOW
    end, padding, tap, offsets, copies, skip = HIGH
    row, rows_left, taps_left = a.variable(), a.variable(), a.variable()

    def widen_word(a: Thumb) -> None:
        a.eors(even, signs)
        widen(a, even, odd, mask, offsets)
        a.stm(patch, even, odd)

    def put(a: Thumb) -> None:
        if bytewise:
            a.strb(even, patch)
            a.adds(patch, 1)
        else:
            widen_word(a)

    def copy(a: Thumb) -> None:
        if bytewise:
            a.ldrb(even, column)
            a.adds(column, 1)
        else:
            a.ldm(column, even)
        put(a)

    def gather_tap() -> None:
        edge, done = a.label(), a.label()
        a.cmp(column, limit)
        a.branch(edge, "cs")
        a.cmp(limit, end)
        a.branch(edge, "cc")
        a.adds(column, column, line)
        a.add(end, line)
        with a.unrolled(copy, UNROLLED_COPIES, skip):
            a.cmp(column, end)
        a.branch(done)

        a.place(edge)
        with a.repeat_while("ne"):
            a.mov(even, padding)
            a.cmp(column, limit)
            with a.when("cc"):
                (a.ldrb if bytewise else a.ldr)(even, line, column)
            put(a)
            a.adds(column, 1 if bytewise else 4)
            a.cmp(column, end)
        a.place(done)

    a.load(mask, constants.mask)
    a.load(signs, constants.signs)
    for register, slot in ((padding, p.padding), (offsets, constants.input_offsets)):
        a.load(even, slot)
        a.mov(register, even)
    if bytewise:  # the bytes go to the upper half of the patch first
        a.load(even, p.groups)
        a.lsls(even, even, 2)
        a.adds(patch, patch, even)
        a.mov(copies, patch)
    a.load(even, p.tap_bytes)
    if not bytewise:
        a.lsrs(even, even, 2)
    a.bytes_to_skip(even, odd, copy, UNROLLED_COPIES)
    a.mov(skip, even)
    a.load(even, p.tap_rows)
    a.store(even, rows_left)
    a.load(line, p.y)
    a.store(line, row)
    with a.repeat_while("ne"):
        row_limit(a, p, limit, line)
        a.load(even, p.src)
        a.adds(line, line, even)
        a.load(even, p.taps)
        a.store(even, taps_left)
        a.load(column, p.x)
        with a.repeat_while("ne"):
            a.mov(tap, column)
            a.load(even, p.tap_bytes)
            a.adds(even, even, column)
            a.mov(end, even)
            gather_tap()
            a.load(column, p.tap_step)
            a.add(column, tap)
            a.count_down(taps_left, even)
        advance(a, row, p.tap_row_step, line, even)
        a.count_down(rows_left, even)

    if bytewise:
        a.mov(limit, patch)
        a.mov(column, copies)
        a.load(even, p.groups)
        a.lsls(even, even, 2)
        a.subs(patch, column, even)
        with a.repeat_while("cc"):
            a.ldm(column, even)
            widen_word(a)
            a.cmp(column, limit)
