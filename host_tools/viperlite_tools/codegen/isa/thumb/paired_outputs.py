"""The loops that requantise on a Cortex-M0+, which has eight low registers and no `mulh`."""

from __future__ import annotations

from collections.abc import Callable

from viperlite.kernels.requantization import LOWEST
from viperlite.kernels.sliding_depthwise import filter_bytes
from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression, Register, op
from viperlite_tools.codegen.isa.thumb.forms import SP
from viperlite_tools.codegen.isa.thumb.paired_loops import HIGH, LOW
from viperlite_tools.codegen.selection import Backend

TOTAL, T, U = LOW[:3]  # the last two are temporaries
Emitter = Callable[[], None]


def _requantize(
    b: Backend,
    lower_half: Callable[[Register], None],
    upper_half: Callable[[], Register],
    shift: Emitter,
    store: Emitter,
    rectified: int,
) -> Emitter:
    """As `requantize_folded`, for a TOTAL that has just set the flags, and then `store` it.

    The halves are the multiplier's. Gives what emits the other cases, somewhere out of the way.
    """
    lowest, highest, large, multiplied, limited, stored = (Label() for _ in range(6))

    if rectified:
        b.emit("bmi", lowest)
        b.emit("shri", T, TOTAL, 16)
    else:
        b.emit("sext16", T, TOTAL)
        b.emit("cmp", T, TOTAL)
    b.emit("bne", large)
    lower_half(T)
    b.emit("mul", T, T, TOTAL)
    b.emit("shri" if rectified else "sari", T, T, 16)
    b.emit("mul", TOTAL, TOTAL, upper_half())
    b.emit("add", TOTAL, TOTAL, T)
    b.emit("sari", TOTAL, TOTAL, 14)
    b.place(multiplied)
    if not rectified:  # halves round away from zero
        b.emit("sari", T, TOTAL, 31)
        b.emit("shli", T, T, 1)
        b.emit("add", TOTAL, TOTAL, T)
    shift()
    if not rectified:
        b.emit("li", T, -LOWEST)
        b.emit("add", T, T, TOTAL)
        b.emit("bmi", lowest)
    b.emit("cmpi", TOTAL, 127)
    b.emit("bgt", highest)
    b.place(limited)
    store()
    b.place(stored)

    def rare_cases() -> None:
        b.place(lowest)  # half of all outputs, so it does not go back to store
        b.emit("li", TOTAL, LOWEST & 255)
        store()
        b.emit("jump", stored)
        b.place(highest)
        b.emit("li", TOTAL, 127)
        b.emit("jump", limited)
        b.place(large)  # all four multiplies of `high_product`
        first, second = LOW[-2:]
        b.emit("push", (first, second))
        high = upper_half()
        lower_half(T)
        b.emit("sext16", first, TOTAL)
        b.emit("sub", TOTAL, TOTAL, first)
        b.emit("sari", TOTAL, TOTAL, 16)
        b.emit("mov", second, first)
        b.emit("mul", first, first, T)
        b.emit("sari", first, first, 16)
        b.emit("mul", second, second, high)
        b.emit("mul", T, T, TOTAL)
        b.emit("add", T, T, first)
        b.emit("add", T, T, second)
        b.emit("sari", T, T, 14)
        b.emit("mul", TOTAL, TOTAL, high)
        b.emit("shli", TOTAL, TOTAL, 2)
        b.emit("add", TOTAL, TOTAL, T)
        b.emit("pop", (first, second))
        b.emit("jump", multiplied)

    return rare_cases


def finish_rectified(
    b: Backend,
    dst: Expression,
    dst_step: Expression,
    src: Expression,
    band: Expression,
    channel: Expression,
    lanes: int,
) -> None:
    """22 cycles for an output, or 12 if the ReLU cuts it off."""
    (high, bias, places, out, sums_end, offset), (low, addend, step) = LOW[2:], HIGH[:3]

    def lower_half(d: Register) -> None:
        b.emit("mov", d, low)

    def shift() -> None:
        b.emit("add", TOTAL, TOTAL, addend)
        b.emit("sar", TOTAL, TOTAL, places)

    def store() -> None:
        b.emit("store8", TOTAL, out, 0)
        b.emit("add", out, out, step)
        b.emit("addi", offset, offset, 4 * lanes)
        b.emit("bne", again)

    span = op("mul", band, 4 * lanes)
    start = {step: dst_step, sums_end: op("add", src, span), offset: op("sub", 0, span)}
    with b.by_hand(start | {out: dst, TOTAL: channel}):
        b.emit("load32", bias, TOTAL, 0)
        b.emit("load16", T, TOTAL, 4)
        b.emit("mov", low, T)
        b.emit("load16", high, TOTAL, 6)
        b.emit("load32", places, TOTAL, 8)
        b.emit("li", T, -(2 * LOWEST + 1))  # as `addend_of` has it
        b.emit("shl", T, T, places)
        b.emit("neg", T, T)
        b.emit("addi", T, T, 1)
        b.emit("mov", addend, T)
        b.emit("addi", places, places, 1)
        again, done = b.place(), Label()
        b.emit("load32x", TOTAL, sums_end, offset)
        b.emit("add", TOTAL, TOTAL, bias)
        rare_cases = _requantize(b, lower_half, lambda: high, shift, store, True)
        b.emit("jump", done)
        rare_cases()
        b.place(done)


def slide_channels(
    b: Backend,
    dst: Expression,
    filters: Expression,
    top: Expression,
    to_middle: Expression,
    to_bottom: Expression,
    channels: Expression,
    count: Expression,
    padding_word: Expression,
    stride: int,
    before: int,
    after: int,
    rectified: int,
) -> None:
    """Five multiplies for an output, with a filter as `pair_nine_taps` in packing.py stores it.

    Each column's upper two inputs are a pair, and so are the last two of the bottom row.
    """
    x, head, left, centre, bottoms = LOW[3:]
    middle, bottom, step, out, end, padding = HIGH
    multiplier_at, shift_at = 24, 28  # in a filter
    to_start, to_top, filters_end = 0, 4, 8  # on the stack

    def load(d: Register, row: Register | None, is_padding: bool) -> None:
        if is_padding:
            b.emit("mov", d, padding)
        elif row:
            b.emit("mov", d, row)
            b.emit("load8sx", d, x, d)
        else:
            b.emit("load8", d, x, 0)
            b.emit("sext8", d, d)

    def read_pair(pair: Register, is_padding: bool) -> None:
        load(pair, None, is_padding)
        load(T, middle, is_padding)
        b.emit("shli", T, T, 16)
        b.emit("sub", pair, pair, T)

    def read_bottom(is_padding: bool) -> None:
        """It stays in T too."""
        load(T, bottom, is_padding)
        b.emit("shli", bottoms, bottoms, 16)
        b.emit("sub", bottoms, T, bottoms)
        if not is_padding:
            b.emit("add", x, x, step)

    def add_pair(weights: Register, inputs: Register, addend: Register | None = None) -> None:
        b.emit("mul", weights, weights, inputs)
        b.emit("sari", weights, weights, 16)
        b.emit("adc", TOTAL, TOTAL, addend or weights)

    def lower_half(d: Register) -> None:
        b.emit("load16", d, head, multiplier_at)

    def upper_half() -> Register:
        b.emit("load16", U, head, multiplier_at + 2)
        return U

    def shift() -> None:
        b.emit("load32", T, head, shift_at)
        b.emit("addi", TOTAL, TOTAL, 1)
        b.emit("sar", TOTAL, TOTAL, T)  # by its low byte
        if rectified:
            b.emit("addi", TOTAL, TOTAL, 2 * LOWEST + 1)
        else:
            b.emit("sari", T, T, 8)
            b.emit("add", TOTAL, TOTAL, T)
        b.emit("sari", TOTAL, TOTAL, 1)

    def output(paddings: list[bool]) -> None:
        """While it is summed, the total is negated."""
        b.emit("ldm", head, (TOTAL, T))
        add_pair(TOTAL, left, addend=T)
        if stride == 2:
            read_pair(centre, paddings[0])
            read_bottom(paddings[0])
        b.emit("ldm", head, (T, U))
        add_pair(T, centre)
        add_pair(U, bottoms)
        if stride == 1:
            b.emit("mov", left, centre)
        read_pair(right := centre if stride == 1 else left, paddings[-1])
        b.emit("ldm", head, (T, U))
        add_pair(T, right)
        read_bottom(paddings[-1])
        b.emit("addi", head, head, -multiplier_at)
        b.emit("mul", T, T, U)
        b.emit("sub", TOTAL, T, TOTAL)

    def store() -> None:
        b.emit("mov", T, out)
        b.emit("store8", TOTAL, T, 0)
        b.emit("add", out, out, step)
        b.emit("cmp", out, end)
        b.emit("blo", inner)

    span = op("mul", count, channels)
    start = {middle: to_middle, bottom: to_bottom, step: channels, out: dst}
    start |= {end: op("add", dst, span), padding: ("sext8", padding_word), x: top, head: filters}
    start |= {TOTAL: op("sub", 0, span), T: op("sub", top, dst)}
    with b.by_hand(start | {U: op("add", filters, op("mul", channels, filter_bytes(9)))}):
        b.emit("push", (TOTAL, T, U))
        inner, summed, rest, done, channel = (*(Label() for _ in range(4)), b.place())
        for column, pair in enumerate((left, centre)[: 3 - stride]):
            read_pair(pair, column < before)
            read_bottom(column < before)
        b.emit("cmp", out, end)
        b.emit("beq", rest)
        b.place(inner)
        output([False, False])
        b.place(summed)
        rare_cases = _requantize(b, lower_half, upper_half, shift, store, rectified)
        b.place(rest)
        # The outputs that reach the padding are told apart by how far `out` is past `end`.
        outer = -(-after // stride)
        if outer:
            b.emit("mov", U, end)
        for index in range(outer):
            if index:
                b.emit("add", U, U, step)
            b.emit("cmp", out, U)
            b.emit("bne", later := done if index == outer - 1 else Label())
            output([(outer - index) * stride - each <= after for each in range(stride)])
            b.emit("jump", summed)
            if later is not done:
                b.place(later)
        if not outer:
            b.emit("jump", done)
        rare_cases()
        b.place(done)
        b.emit("li", T, 1)
        b.emit("add", end, end, T)
        b.emit("load32", T, SP, to_start)
        b.emit("add", T, T, end)
        b.emit("mov", out, T)
        b.emit("load32", x, SP, to_top)
        b.emit("add", x, x, T)
        b.emit("addi", head, head, filter_bytes(9))
        b.emit("load32", T, SP, filters_end)
        b.emit("cmp", head, T)
        b.emit("bne", channel)
        b.emit("addi", SP, SP, 12)


LOOPS = {loop.__name__: loop for loop in (finish_rectified, slide_channels)}
