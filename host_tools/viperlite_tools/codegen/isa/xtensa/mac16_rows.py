"""MAC16's loop along a widened row, for depthwise layers over time."""

from __future__ import annotations

from viperlite.kernels.over_time import HEADER_WORDS
from viperlite.kernels.products import EMPTY_SUM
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


LOOPS = {"weigh_row": weigh_row}
