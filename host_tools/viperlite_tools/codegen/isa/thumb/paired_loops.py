"""The inner loops of kernels/products.py for a Cortex-M0+, with two products for one multiply.

Here the shift that takes a product's upper half leaves the rounding bit in the carry.
"""

from __future__ import annotations

from viperlite.kernels.products import EVEN_BYTES, INPUT_OFFSETS, SIGN_BITS, WEIGHT_OFFSETS
from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression, Register, op, signed
from viperlite_tools.codegen.isa.shared import end_of_blocks
from viperlite_tools.codegen.isa.thumb.forms import LR, PC, SP, R
from viperlite_tools.codegen.isa.thumb.unrolling import Unrolled
from viperlite_tools.codegen.selection import Backend

LANES = 2
LOW, HIGH = R[:8], (*R[8:], LR)


def _add_pair(b: Backend, total: Register, weights: Register, inputs: Register) -> None:
    b.emit("mul", weights, weights, inputs)
    b.emit("sari", weights, weights, 16)
    b.emit("adc", total, total, weights)


def _widen(b: Backend, even: Register, odd: Register, mask: Register, offsets: Register) -> None:
    """Split the unsigned bytes in `even` into two pairs. `offsets` is negated."""
    b.emit("shri", odd, even, 8)
    for pair in (even, odd):
        b.emit("and", pair, pair, mask)
        b.emit("add", pair, pair, offsets)


def widen_inputs(
    b: Backend, pair: Expression, src: Expression, end: Expression, block: int
) -> None:
    assert block == 1
    out, x, mask, signs, even, odd = LOW[:6]
    offsets, x_end = HIGH[-2:]
    start = {offsets: -INPUT_OFFSETS, x_end: end, signs: signed(SIGN_BITS * 0x101)}
    with b.by_hand(start | {mask: EVEN_BYTES, out: pair, x: src}):
        word = b.place()
        b.emit("ldm", x, (even,))
        b.emit("xor", even, even, signs)
        _widen(b, even, odd, mask, offsets)
        b.emit("stm", out, (even, odd))
        b.emit("cmp", x, x_end)
        b.emit("bne", word)


def widen_filters(
    b: Backend, widened: Expression, src: Expression, end: Expression, lanes: int
) -> None:
    assert lanes == LANES
    (out, w, mask, offsets), evens, odds, w_end = LOW[:4], LOW[4:6], LOW[6:], LR
    with b.by_hand({w_end: end, mask: EVEN_BYTES, offsets: -WEIGHT_OFFSETS, out: widened, w: src}):
        group = b.place()
        b.emit("ldm", w, evens)
        for even, odd in zip(evens, odds, strict=True):
            _widen(b, even, odd, mask, offsets)
        b.emit("stm", out, evens + odds)
        b.emit("cmp", w, w_end)
        b.emit("bne", group)


def multiply_band(
    b: Backend,
    sums: Expression,
    widened: Expression,
    patches: Expression,
    blocks: Expression,
    overlap: Expression,
    groups: Expression,
    lanes: int,
    pixels: int,
) -> None:
    """2.6 cycles a multiply-add."""
    assert lanes * pixels == 2
    w, x, totals, single, double = LOW[0], LOW[1], LOW[2:4], LOW[4:6], LOW[6:8]
    out, w_start, w_end, x_end, back, skip = HIGH

    def group(b: Backend) -> None:
        b.emit("ldm", x if pixels == 1 else w, single)
        for pair in single:
            b.emit("ldm", w if pixels == 1 else x, double)
            for total, other in zip(totals, double, strict=True):
                _add_pair(b, total, other, pair)

    def start_sums() -> None:
        b.emit("mov", w, w_start)
        for total in totals:
            b.emit("li", total, 0)

    loop = Unrolled(group, 16 if pixels == 1 else 8)
    end = op("add", widened, op("mul", groups, 8 * lanes))
    start = {skip: loop.skip(b, groups), out: sums, w_start: widened, w_end: end}
    start[x_end] = end_of_blocks(patches, blocks, overlap, groups, pixels)
    with b.by_hand(start | {back: op("sub", 0, overlap), x: patches}):
        more, done = Label(), Label()
        start_sums()
        again = loop.emit(b, skip, remember=True)
        b.emit("cmp", w, w_end)
        b.emit("bne", more)  # a short branch, so that leaving the loop takes none
        b.emit("mov", w, out)
        b.emit("stm", w, totals)
        b.emit("mov", out, w)
        if overlap != 0:
            b.emit("add", x, x, back)
        b.emit("cmp", x, x_end)
        b.emit("beq", done)
        start_sums()
        b.emit("mov", PC, skip)
        b.place(more)
        b.emit("jump", again)
        b.place(done)


def multiply_vector(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    patch: Expression,
    groups: Expression,
    resume: Expression,
) -> None:
    """4 cycles a multiply-add."""
    w, x, total, mask, x_even, x_odd, even, odd = LOW
    offsets, x_start, x_end, out, out_end, skip = HIGH

    def group(b: Backend) -> None:
        b.emit("ldm", x, (x_even, x_odd))
        b.emit("ldm", w, (even,))
        _widen(b, even, odd, mask, offsets)
        _add_pair(b, total, even, x_even)
        _add_pair(b, total, odd, x_odd)

    loop = Unrolled(group, 8)
    start = {skip: loop.skip(b, groups), offsets: -WEIGHT_OFFSETS, out_end: sums_end}
    start |= {x_start: patch, x_end: op("add", patch, op("mul", groups, 8))}
    with b.by_hand(start | {mask: EVEN_BYTES, w: weights, x: sums, even: resume}):
        b.emit("push", (even, odd))
        row = b.place()
        b.emit("mov", out, x)
        b.emit("load32", total, x, 0)
        b.emit("load32", even, SP, 0)
        b.emit("and", total, total, even)
        b.emit("mov", x, x_start)
        again = loop.emit(b, skip)
        b.emit("cmp", x, x_end)
        b.emit("bne", again)
        b.emit("mov", x, out)
        b.emit("stm", x, (total,))
        b.emit("cmp", x, out_end)
        b.emit("bne", row)
        b.emit("addi", SP, SP, 8)


def multiply_taps(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    src: Expression,
    sources: Expression,
    taps: Expression,
) -> None:
    """6 cycles a multiply-add: there are no two products to pair. Constant `taps` are unrolled."""
    w, base, source, out, inputs, factors, value, factor = LOW
    *totals, sources_end, out_end = HIGH

    def tap(is_first: bool) -> None:
        b.emit("ldm", source, (inputs,))
        b.emit("load32x", inputs, inputs, base)
        b.emit("ldm", w, (factors,))
        for low, high in ((0, 3), (1, 2)):
            if low:  # swap each byte with its neighbour, to bring these two to the ends
                b.emit("rev16", inputs, inputs)
                b.emit("rev16", factors, factors)
            for lane, extract in ((low, ("sext8",)), (high, ("sari", 24))):
                b.emit(extract[0], value, inputs, *extract[1:])
                b.emit(extract[0], factor, factors, *extract[1:])
                b.emit("mul", value, value, factor)
                if is_first:
                    b.emit("mov", totals[lane], value)
                else:
                    b.emit("add", totals[lane], totals[lane], value)

    start = {sources_end: op("add", sources, op("mul", taps, 4)), out_end: sums_end}
    with b.by_hand(start | {w: weights, base: src, source: sources, out: sums}):
        b.emit("push", (source, out))
        group = b.place()
        b.emit("load32", source, SP, 0)
        if isinstance(taps, int):
            for index in range(taps):
                tap(index == 0)
        else:
            b.emit("li", value, 0)
            for total in totals:
                b.emit("mov", total, value)
            again = b.place()
            tap(False)
            b.emit("cmp", source, sources_end)
            b.emit("bne", again)
        for low, total in zip(LOW[4:], totals, strict=True):
            b.emit("mov", low, total)
        b.emit("stm", out, LOW[4:])
        b.emit("addi", base, base, 4)
        b.emit("cmp", out, out_end)
        b.emit("bne", group)
        b.emit("addi", SP, SP, 8)


def multiply_nine_taps(b: Backend, *arguments: Expression) -> None:
    multiply_taps(b, *arguments, taps=9)  # pyright: ignore


LOOPS = {
    loop.__name__: loop
    for loop in (
        widen_inputs,
        widen_filters,
        multiply_band,
        multiply_vector,
        multiply_taps,
        multiply_nine_taps,
    )
}
