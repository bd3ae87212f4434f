"""Takes sums of 15 bits out of the lanes as two bytes, which a folded filter can take as inputs.

The lanes give only their upper bits. So the sum is made twice, and the second time the upper byte
is subtracted. It is `128 * upper + lower + 128`: that also holds for -128 squared, whose upper
byte saturates.
"""

from __future__ import annotations

from collections.abc import Callable

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.ir import Expression
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.isa.xtensa_pie.copies import access, counted_down
from viperlite_tools.codegen.selection import Backend

_SHIFT, FACTORS, PARTS = A[3:6]
_ONES, _LOWEST, _UPPER, _LOWER, _UNUSED = range(3, 8)


def multiply_lanes(b: Backend, first: int, second: int) -> None:
    b.emit("lanes by lanes", FACTORS, _UNUSED, first, second, 0)


def split(b: Backend, add_up: Callable[[], None]) -> None:
    """Store the bytes of what `add_up` adds to the lanes at PARTS. q0 to q2 are its own."""
    b.emit("vload16", FACTORS, _ONES, VECTOR)
    b.emit("vload16", FACTORS, _LOWEST, -VECTOR)
    b.emit("zero lanes")
    add_up()
    b.emit("li", _SHIFT, 7)
    b.emit("take lanes", _SHIFT, _UPPER)
    b.emit("zero lanes")
    add_up()
    multiply_lanes(b, _UPPER, _LOWEST)
    multiply_lanes(b, _ONES, _LOWEST)
    b.emit("li", _SHIFT, 0)
    b.emit("vstore16", PARTS, _UPPER, VECTOR)
    b.emit("take lanes", _SHIFT, _LOWER)
    b.emit("vstore16", PARTS, _LOWER, -VECTOR)


def split_sums(
    b: Backend,
    parts: Expression,
    factors: Expression,
    src: Expression,
    rows: Expression,
    row_step: Expression,
    columns: Expression,
    step: Expression,
    unit: int,
) -> None:
    corner, height, down, width, along, line, cell, left = A[8:]

    def add_up() -> None:
        b.emit("mov", line, corner)
        b.emit("mov", left, height)
        with counted_down(b, left):
            b.emit("mov", cell, line)
            align(b)
            with repeated(b, width):
                access(b, f"vload{unit}", cell, 0, along)
                multiply_lanes(b, 0, _ONES)
            b.emit("add", line, line, down)

    start = {corner: src, height: rows, down: row_step, width: columns, along: step}
    with b.by_hand(start | {PARTS: parts, FACTORS: factors}):
        split(b, add_up)
