"""The loops that multiply by the tables of folding.py. Each turn gives a vector of outputs.

A table's rows stream through q0 and q1: each product loads the row after the next. The inputs
share the other registers.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.ir import Expression, Register
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa_pie.copies import access, counted_down
from viperlite_tools.codegen.isa.xtensa_pie.folding import (
    CONSTANT,
    HEADER_ROWS,
    LANE_BITS,
    SIGN,
    SIGN_DIGITS,
    stages,
)
from viperlite_tools.codegen.isa.xtensa_pie.splitting import FACTORS, PARTS, multiply_lanes, split
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.vector_unit import Folding

_INPUT_REGISTERS = range(2, 8)
_SIGN_SHIFT, _DIGIT_SHIFT, _LAST_SHIFT, _ROW, _TABLE, _LEFT, _OUT, _OUT_STEP, _SRC, _OTHER = A[6:]


class _Place(NamedTuple):
    """Where a vector is, at the start of a turn."""

    pointer: Register
    offset: int = 0


_CONSTANT = _Place(_TABLE)
_SIGNS = _Place(_SIGN_SHIFT)  # which are never in memory
_Tap = tuple[_Place, int | None]  # a vector, and the one lane of it that all channels see, if any


def fold_patches(
    b: Backend,
    dst: Expression,
    dst_step: Expression,
    patches: Expression,
    count: Expression,
    table: Expression,
    depth: int,
    patch_bytes: int,
    lanes: int,
    *folding: int,
) -> None:
    taps = [(_Place(_SRC, at - at % VECTOR), at % VECTOR) for at in range(depth)]
    with b.by_hand({_OUT: dst, _OUT_STEP: dst_step, _SRC: patches, _LEFT: count, _TABLE: table}):
        _fold(b, taps, _folding(*folding), patch_bytes, lanes, min(patch_bytes, VECTOR))


def fold_windows(
    b: Backend,
    dst: Expression,
    dst_step: Expression,
    strip: Expression,
    strip_step: Expression,
    count: Expression,
    table: Expression,
    height: int,
    width: int,
    dilation: int,
    *folding: int,
) -> None:
    offsets = (
        column * dilation * height + row for row in range(height) for column in range(width)
    )
    taps = [(_Place(_SRC, VECTOR * offset), None) for offset in offsets]
    start = {_OUT: dst, _OUT_STEP: dst_step, _SRC: strip, _OTHER: strip_step}
    with b.by_hand(start | {_LEFT: count, _TABLE: table}):
        _fold(b, taps, _folding(*folding), _OTHER)


def fold_pairs(
    b: Backend,
    dst: Expression,
    first: Expression,
    second: Expression,
    count: Expression,
    table: Expression,
    *folding: int,
) -> None:
    start = {_OUT: dst, _OUT_STEP: VECTOR, _SRC: first, _OTHER: second}
    with b.by_hand(start | {_LEFT: count, _TABLE: table}):
        _fold(b, [(_Place(_SRC), None), (_Place(_OTHER), None)], _folding(*folding), VECTOR)


def fold_products(
    b: Backend,
    dst: Expression,
    first: Expression,
    second: Expression,
    count: Expression,
    table: Expression,
    parts: Expression,
    factors: Expression,
    *folding: int,
) -> None:
    def multiply() -> None:
        b.emit("vload16", _SRC, 0, 0)
        b.emit("vload16", _OTHER, 1, 0)
        split(b, lambda: multiply_lanes(b, 0, 1))

    places = _Place(PARTS), _Place(PARTS, VECTOR), _Place(_SRC), _Place(_OTHER)
    start = {_OUT: dst, _OUT_STEP: VECTOR, _SRC: first, _OTHER: second}
    with b.by_hand(start | {_LEFT: count, _TABLE: table, PARTS: parts, FACTORS: factors}):
        _fold(b, [(x, None) for x in places], _folding(*folding), VECTOR, prepare=multiply)


def _folding(digits: int, constants: int, signed: int, clamped: int) -> Folding:
    return Folding(digits, constants, bool(signed), bool(clamped))


def _fold(
    b: Backend,
    taps: Sequence[_Tap],
    folding: Folding,
    step: Register | int,
    stored_bytes: int = VECTOR,
    loaded_bytes: int = VECTOR,
    prepare: Callable[[], None] = lambda: None,
) -> None:
    """`step` takes the inputs' pointers from one turn to the next. `prepare` starts each."""
    inputs = dict(enumerate(taps)) | {CONSTANT: (_CONSTANT, None), SIGN: (_SIGNS, None)}
    order = stages(len(taps), folding)
    shifts = [_DIGIT_SHIFT] * (len(order) - 1) + [_LAST_SHIFT]
    if folding.signed:
        shifts[SIGN_DIGITS - 1] = _SIGN_SHIFT
    work: list[_Tap | Register] = []  # the products, and the amount of each shift between them
    for stage, shift in zip(order, shifts, strict=True):
        work += [*(inputs[name] for name in stage), shift]
    registers, loads = _allocate(work)

    def load(position: int) -> None:
        place = loads[position]
        same = (x for at, x in loads.items() if at > position and x.pointer is place.pointer)
        if later := next(same, None):
            following = later.offset
        else:
            following = step if isinstance(step, int) and place.pointer in (_SRC, _OTHER) else 0
        name = "vload16" if place == _CONSTANT else f"vload{loaded_bytes}"
        b.emit(name, place.pointer, registers[position], following - place.offset)

    b.emit("li", _DIGIT_SHIFT, 8)
    b.emit("load8", _LAST_SHIFT, _TABLE, VECTOR)
    if folding.signed:
        b.emit("li", _SIGN_SHIFT, LANE_BITS - 1)
    with counted_down(b, _LEFT):
        prepare()
        b.emit("addi", _ROW, _TABLE, HEADER_ROWS * VECTOR)
        b.emit("vload16", _ROW, 0, VECTOR)
        b.emit("vload16", _ROW, 1, VECTOR)
        load(0)
        b.emit("zero lanes")
        row = 0
        for position, (each, register) in enumerate(zip(work, registers, strict=True)):
            if position + 1 in loads:  # an instruction early, so that its product need not wait
                load(position + 1)
            if isinstance(each, Register):
                b.emit("take lanes", each, register)
                if each is _SIGN_SHIFT:
                    b.emit("zero lanes")
                continue
            if (lane := each[1]) is None:
                b.emit("lanes by lanes", _ROW, row, row, register, VECTOR)
            else:
                b.emit("lanes by one", _ROW, row, row, register, lane)
            row = 1 - row
        result = registers[-1]
        if isinstance(step, Register):
            b.emit("add", _SRC, _SRC, step)
        if folding.clamped:  # the last two products have loaded the limits
            b.emit("vmax", result, result, row)
            b.emit("vmin", result, result, 1 - row)
        access(b, f"vstore{stored_bytes}", _OUT, result, _OUT_STEP)


def _allocate(work: list[_Tap | Register]) -> tuple[list[int], dict[int, _Place]]:
    """The register that each piece of work reads or writes, and which have to be loaded first.

    What is needed again last gives up its register.
    """
    needs = [None if isinstance(each, Register) else each[0] for each in work]
    held: dict[int, _Place | None] = dict.fromkeys(_INPUT_REGISTERS)
    registers: list[int] = []
    loads: dict[int, _Place] = {}

    def next_use(register: int) -> int:
        place, rest = held[register], needs[len(registers) :]
        if place is None or place not in rest:
            return len(work)
        return -1 if place == _SIGNS else rest.index(place)

    for position, place in enumerate(needs):
        if place is None:
            register = max(held, key=next_use)
            held[register] = _SIGNS if work[position] is _SIGN_SHIFT else None
        elif place in held.values():
            register = next(each for each in held if held[each] == place)
        else:  # it is loaded before the work before it is done
            register = max((each for each in held if each not in registers[-1:]), key=next_use)
            held[register], loads[position] = place, place
        registers.append(register)
    return registers, loads
