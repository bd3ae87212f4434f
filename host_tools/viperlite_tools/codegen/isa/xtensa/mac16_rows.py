"""MAC16's loops for depthwise layers over time, and for the rows of an int8 dense layer."""

from __future__ import annotations

from viperlite.kernels.over_time import HEADER_WORDS
from viperlite.kernels.products import EMPTY_SUM, EVEN_BYTES
from viperlite_tools.codegen.ir import Expression, op
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.selection import Backend

_IN_MAC16 = 4  # pairs of weights


def weigh_row(
    b: Backend,
    dst: Expression,
    dst_step: Expression,
    row: Expression,
    row_step: Expression,
    filter_at: Expression,
    count: Expression,
    pairs: int,
    rectified: int,
) -> None:
    """m0 to m3 hold the first pairs of weights, and ordinary registers the rest if they can."""
    out, step, x, x_step, head, total, bias, multiplier, addend = A[2:11]
    values, spare = A[11:13], A[13:]
    held = pairs <= _IN_MAC16 + len(spare)
    start = {out: op("sub", dst, dst_step), step: dst_step, x: row, x_step: row_step}
    with b.by_hand(start | {head: filter_at, total: count}, scheduled=True):
        for index, register in enumerate((bias, multiplier, addend, values[0])):
            b.emit("load32", register, head, 4 * index)
        b.emit("ssr", values[0])
        b.emit("addi", bias, bias, -EMPTY_SUM)
        b.emit("addi", head, head, 4 * HEADER_WORDS - 4)
        for register in range(min(pairs, _IN_MAC16)):
            b.emit("ldinc", head, register)
        for index in range(pairs - _IN_MAC16 if held else 0):
            b.emit("load32", spare[index], head, 4 * index + 4)
        align(b)
        with repeated(b, total):
            for pair in range(pairs):
                value, index = values[pair % 2], pair - _IN_MAC16
                b.emit("load32", value, x, 4 * pair)
                if index < 0:
                    form, weights = "da" if pair < 2 else "ad", pair
                else:
                    form, weights = "aa", spare[index % len(spare)]
                    if not held:
                        b.emit("load32", weights, head, 4 * index + 4)
                b.emit(f"{'mula' if pair else 'mul'}.{form}.ll", value, weights)
                b.emit(f"mula.{form}.hh", value, weights)
            b.emit("add", x, x, x_step)
            b.emit("add", out, out, step)
            b.emit("acclo", total)
            b.emit("add", values[0], total, bias)
            b.emit("mulh", total, values[0], multiplier)
            if not rectified:
                b.emit("sari", values[0], values[0], 31)
                b.emit("add shl 1", total, values[0], total)
            b.emit("add", total, total, addend)
            b.emit("sra", total, total)
            b.emit("clamps", total, total, 7)
            b.emit("store8", total, out, 0)


def multiply_overlaid(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    patch: Expression,
    groups: Expression,
    resume: Expression,
) -> None:
    """Seven instructions for four multiply-adds."""
    surplus, word, out, out_end, w, x_start, count, kept, mask, zero, x, low, high = A[3:]
    start = {out: op("add", sums, -4), out_end: op("add", sums_end, -4), w: weights}
    start |= {x_start: op("add", patch, -4), count: groups, kept: resume}
    with b.by_hand(start | {mask: EVEN_BYTES, zero: 0}):
        b.emit("add shl 3", surplus, count, x_start)
        b.emit("load32", surplus, surplus, 4)
        b.emit("ssai", 8)
        b.emit("load32", word, w, 0)
        align(b)
        row = b.place()
        b.emit("mov", x, x_start)
        b.emit("mul.aa.ll", zero, zero)
        b.emit("ldinc", x, 0)
        b.emit("ldinc", x, 1)
        with repeated(b, count):
            b.emit("and", low, word, mask)
            b.emit("mula.da.ll", word, 0)
            b.emit("mula.da.hh.ldinc", x, word, 0, 0)
            b.emit("load32", word, w, 4)
            b.emit("addi", w, w, 4)
            b.emit("mula.da.ll", low, 1)
            b.emit("mula.da.hh.ldinc", x, low, 1, 1)
        b.emit("load32", x, out, 4)
        b.emit("addi", out, out, 4)
        b.emit("acclo", low)
        b.emit("acchi", high)
        b.emit("and", x, x, kept)
        b.emit("sub", x, x, surplus)
        b.emit("src", low, high, low)
        b.emit("add", low, low, x)
        b.emit("store32", low, out, 0)
        b.emit("bne", out, out_end, row)


LOOPS = {f.__name__: f for f in (weigh_row, multiply_overlaid)}
