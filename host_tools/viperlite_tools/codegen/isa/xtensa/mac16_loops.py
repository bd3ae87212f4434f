"""Dense and depthwise loops for the ESP32 and the S3, whose MAC16 multiplies and loads at once.

An input is widened to an unsigned halfword. A weight goes to the upper byte of one, which gives
it its sign for nothing; the 40-bit accumulator has room for the factor of 256. `ldinc` advances
its pointer and then loads, and the loops read up to four words past their data.

Between two branches, no loop reads one of m0 to m3, loads it and reads it again: qemu 7.2 would
give the old value. That rules out weights half a word out of step, which would need no `ldinc`
of its own to keep the loads three cycles ahead.
"""

from __future__ import annotations

from viperlite.kernels.products import EVEN_BYTES
from viperlite.kernels.sliding_depthwise import HEADER_WORDS, shift_place
from viperlite_tools.codegen.ir import Expression, Register, op, signed
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.selection import Backend

_ODD_BYTES = signed(EVEN_BYTES << 8)

Column = tuple[Register, ...]


def widen_input(word: Expression, odd: int) -> Expression:
    return op("and", op("shr", word, 8 * odd), EVEN_BYTES)


def widen_weight(word: Expression, odd: int) -> Expression:
    return op("and", op("shl", word, 8 - 8 * odd), _ODD_BYTES)


def multiply_vector(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    patch: Expression,
    groups: Expression,
    resume: Expression,
) -> None:
    word, out, out_end, w, x_start, count, kept, mask, zero, x, even, odd = A[4:]
    start = {out: op("add", sums, -4), out_end: op("add", sums_end, -4), w: weights}
    start[x_start] = op("add", patch, -4)
    with b.by_hand(start | {count: groups, kept: resume, mask: _ODD_BYTES, zero: 0}):
        b.emit("ssai", 8)
        b.emit("load32", word, w, 0)
        align(b)
        row = b.place()
        b.emit("mov", x, x_start)
        b.emit("mul.aa.ll", zero, zero)
        b.emit("ldinc", x, 0)
        b.emit("ldinc", x, 1)
        with repeated(b, count):
            b.emit("shli", even, word, 8)
            b.emit("and", even, even, mask)
            b.emit("and", odd, word, mask)
            b.emit("load32", word, w, 4)
            b.emit("addi", w, w, 4)
            for inputs, pair in enumerate((even, odd)):
                b.emit("mula.da.ll", pair, inputs)
                b.emit("mula.da.hh.ldinc", x, pair, inputs, inputs)
        b.emit("load32", x, out, 4)
        b.emit("addi", out, out, 4)
        b.emit("acclo", even)
        b.emit("acchi", odd)
        b.emit("and", x, x, kept)
        b.emit("src", even, odd, even)
        b.emit("add", even, even, x)
        b.emit("store32", even, out, 0)
        b.emit("bne", out, out_end, row)


def multiply_taps(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    src: Expression,
    sources: Expression,
    taps: Expression,
) -> None:
    """Four channels at a time, from a word of inputs and one of weights. No instruction waits."""
    totals, (out, w, base, source, count, inputs, factors, value, factor, spare) = A[2:6], A[6:]

    def byte(d: Register, word: Register, lane: int) -> None:
        if lane:
            b.emit("sari", d, word, 8 * lane)
        if lane < 3:
            b.emit("sext8", d, d if lane else word)

    start = {spare: sums_end, out: sums, w: weights, base: src, source: sources, count: taps}
    with b.by_hand(start):
        b.emit("to m3", spare)  # there is no register left for it
        group = b.place()
        for total in totals:
            b.emit("li", total, 0)
        b.emit("li", spare, 0)
        align(b)
        with repeated(b, count):
            b.emit("load32", inputs, source, 0)
            b.emit("load32", factors, w, 0)
            b.emit("add", totals[3], totals[3], spare)  # the last product of the tap before
            b.emit("add", inputs, inputs, base)
            b.emit("load32", inputs, inputs, 0)
            b.emit("addi", source, source, 4)
            for lane in range(4):
                byte(factor, factors, lane)
                if lane:
                    b.emit("add", totals[lane - 1], totals[lane - 1], spare)
                byte(value, inputs, lane)
                b.emit("mul", spare, value, factor)
            b.emit("addi", w, w, 4)
        b.emit("add", totals[3], totals[3], spare)
        b.emit("from m3", spare)
        for lane, total in enumerate(totals):
            b.emit("store32", total, out, 4 * lane)
        b.emit("shli", value, count, 2)
        b.emit("sub", source, source, value)
        b.emit("addi", base, base, 4)
        b.emit("addi", out, out, 16)
        b.emit("bne", out, spare, group)


def multiply_nine_taps(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    src: Expression,
    sources: Expression,
) -> None:
    """A channel at a time, with a pointer for each tap. Its weights are nine int16."""
    pointers, (out, w, pair, *values) = A[2:11], A[11:]
    with b.by_hand({out: sums, pair: sums_end, w: weights, values[0]: src, values[1]: sources}):
        b.emit("to m3", pair)  # there is no register left for it
        for tap, pointer in enumerate(pointers):
            b.emit("load32", pointer, values[1], 4 * tap)
        for pointer in pointers:
            b.emit("add", pointer, pointer, values[0])
        group = b.place()
        b.emit("load8", values[0], pointers[0], 0)
        # Four channels of nine taps. Each input is loaded one product ahead of its use.
        for index in range(36):
            (lane, tap), value = divmod(index, 9), values[index % 2]
            if index % 2 == 0:
                b.emit("load32", pair, w, 2 * index)
            if index < 35:
                b.emit("load8", values[1 - index % 2], pointers[(tap + 1) % 9], (index + 1) // 9)
            b.emit("sext8", value, value)
            b.emit(f"{'mula' if tap else 'mul'}.aa.{'lh'[index % 2]}l", pair, value)
            if tap == 8:
                b.emit("acclo", value)
                b.emit("store32", value, out, 4 * lane)
        b.emit("from m3", pair)
        for pointer, step in (*((each, 4) for each in pointers), (w, 72), (out, 16)):
            b.emit("addi", pointer, pointer, step)
        b.emit("bne", out, pair, group)


def slide_nine_taps(
    b: Backend,
    dst: Expression,
    filter_at: Expression,
    top: Expression,
    to_middle: Expression,
    to_bottom: Expression,
    pixel_bytes: Expression,
    count: Expression,
    _padding: Expression,
    stride: int,
    before: int,
    after: int,
    rectified: int,
) -> None:
    """There is one accumulator, so it keeps a column of inputs for the next window.

    m0 to m3 have seven weights. No register is left for the padding, which lies by the shift.
    """
    kept, new, (x, middle, bottom, step, out, head, last_two, total) = A[2:5], A[5:8], A[8:]
    shift_at = 4 * HEADER_WORDS + 2 * shift_place(3, 3)
    products = (  # for each column of the window, and each row: a name, and the weight's operand
        (("mul.da.ll", 0), ("mula.da.hl", 0), ("mula.ad.lh", 3)),
        (("mula.da.ll", 1), ("mula.da.hl", 1), ("mula.aa.ll", last_two)),
        (("mula.ad.ll", 2), ("mula.ad.lh", 2), ("mula.aa.lh", last_two)),
    )

    def read(values: Column, is_padding: bool) -> Column:
        if is_padding:
            b.emit("load8", values[0], head, shift_at + 1)
            return values[:1] * 3
        b.emit("load8", values[0], x, 0)
        for value, distance in zip(values[1:], (middle, bottom), strict=True):
            b.emit("add", value, x, distance)
            b.emit("load8", value, value, 0)
        b.emit("add", x, x, step)
        return values

    def add(tap: int, values: Column, is_fresh: bool = True) -> None:
        for value in dict.fromkeys(values) if is_fresh else ():
            b.emit("sext8", value, value)
        for value, (name, weight) in zip(values, products[tap], strict=True):
            b.emit(name, value, weight)

    def output(paddings: list[bool], is_last: bool = False) -> None:
        if stride == 2:
            add(1, read(kept, paddings[0]))
        add(2, column := read(new, paddings[-1]))
        b.emit("acclo", total)
        if not is_last:
            add(0, column if stride == 2 else kept, is_fresh=False)
        bias, multiplier, addend = kept
        for index, register in enumerate(kept):
            b.emit("load32", register, head, 4 * index)
        if stride == 1 and not is_last:
            add(1, column, is_fresh=False)
        b.emit("add", bias, total, bias)
        b.emit("mulh", total, bias, multiplier)
        if not rectified:
            b.emit("sari", bias, bias, 31)
            b.emit("add shl 1", addend, bias, addend)
        b.emit("add", total, total, addend)
        b.emit("sra", total, total)
        b.emit("clamps", total, total, 7)
        b.emit("add", out, out, step)
        b.emit("store8", total, out, 0)
        for pair in zip(kept, column, strict=True) if stride == 1 and not is_last else ():
            b.emit("mov", *pair)

    start = {x: top, middle: to_middle, bottom: to_bottom, step: pixel_bytes, head: filter_at}
    with b.by_hand(start | {out: op("sub", dst, pixel_bytes), total: count}, scheduled=True):
        b.emit("load8", kept[1], head, shift_at)
        b.emit("addi", kept[0], head, 4 * HEADER_WORDS - 4)
        for register in range(4):
            b.emit("ldinc", kept[0], register)
        b.emit("load32", last_two, head, shift_at + 4)
        b.emit("ssr", kept[1])
        for tap, values in enumerate((new, kept)[: 3 - stride]):
            add(tap, read(values, tap < before))
        for value in kept[1:] if before == 2 else ():
            b.emit("mov", value, kept[0])
        align(b)
        with repeated(b, total):
            output([False, False])
        for left in reversed(range(-(-after // stride))):
            output([(left + 1) * stride - each <= after for each in range(stride)], not left)


LOOPS = {
    f.__name__: f for f in (slide_nine_taps, multiply_vector, multiply_taps, multiply_nine_taps)
}
