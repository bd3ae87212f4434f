"""The inner loops for the FPU of the ESP32 and the S3, whose results take four cycles."""

from __future__ import annotations

from viperlite.kernels.float32 import operations
from viperlite.kernels.float32.ordered import LANES as FLOAT_LANES
from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression, op
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.selection import Backend

_LANES = range(FLOAT_LANES)
_BIASES, _OUT, _W, _X, _X_STEP, _COUNT = A[10:]


def _add_terms(b: Backend, lanewise: int) -> None:
    """To f0 to f3. `madd.s` would round once, where TFLM rounds twice."""
    with repeated(b, _COUNT):
        for lane in _LANES[1:] if lanewise else []:
            b.emit("lsi", _X, 4 + lane, 4 * lane)
        b.emit("lsxp", _X, _X_STEP, 4)
        for lane in _LANES:
            b.emit("lsip", _W, 8 + lane, 4)
        for lane in _LANES:
            b.emit("fmul", 8 + lane, 8 + lane, 4 + lane * lanewise)
        for lane in _LANES:
            b.emit("fadd", lane, lane, 8 + lane)


def add_in_order(
    b: Backend,
    sums: Expression,
    weights: Expression,
    src: Expression,
    step: Expression,
    count: Expression,
    lanewise: int,
) -> None:
    with b.by_hand({_OUT: sums, _W: weights, _X: src, _X_STEP: step, _COUNT: count}):
        for lane in _LANES:
            b.emit("lsi", _OUT, lane, 4 * lane)
        align(b)
        _add_terms(b, lanewise)
        for lane in _LANES:
            b.emit("ssi", _OUT, lane, 4 * lane)


def sum_in_order(
    b: Backend,
    sums: Expression,
    biases: Expression,
    weights: Expression,
    src: Expression,
    step: Expression,
    count: Expression,
    rows: Expression,
    src_gap: Expression,
    w_gap: Expression,
    lanewise: int,
) -> None:
    left, x_skip, w_skip, zero = A[6:10]
    start = {_OUT: sums, _BIASES: biases, _W: weights, _X: src, _X_STEP: step, _COUNT: count}
    if rows != 1:
        start |= {left: rows, x_skip: src_gap, w_skip: w_gap}
    with b.by_hand(start | {zero: 0}):
        for lane in _LANES:
            b.emit("to float", zero, lane)
        align(b)
        row = b.place()
        _add_terms(b, lanewise)
        if rows != 1:
            b.emit("add", _X, _X, x_skip)
            b.emit("add", _W, _W, w_skip)
            b.emit("addi", left, left, -1)
            b.emit("bnez", left, row)
        for lane in _LANES:
            b.emit("lsi", _BIASES, 8 + lane, 4 * lane)
        for lane in _LANES:
            b.emit("fadd", lane, lane, 8 + lane)
        for lane in _LANES:
            b.emit("ssi", _OUT, lane, 4 * lane)


def combine_row(
    b: Backend,
    dst: Expression,
    first: Expression,
    first_step: Expression,
    second: Expression,
    second_step: Expression,
    count: Expression,
    low: Expression,
    high: Expression,
    operation: int,
) -> None:
    """Each result is stored during the next, and the sum of their squares is kept.

    Only if that is beyond a bound does a second pass limit them.
    """
    start, lower, upper, out, x, x_step, y, y_step, left = A[7:]
    name = {operations.ADD: "fadd", operations.SUB: "fsub", operations.MUL: "fmul"}[operation]
    result, squares = 0, 3

    def load() -> None:
        b.emit("lsxp", x, x_step, 1)
        b.emit("lsxp", y, y_step, 2)

    def store() -> None:
        b.emit("addi", out, out, 4)
        b.emit("ssi", out, result, 0)
        b.emit("fmadd", squares, result, result)

    inputs = {start: dst, x: first, x_step: first_step, y: second, y_step: second_step}
    with b.by_hand(inputs | {left: op("add", count, -1), lower: low, upper: high}):
        load()
        b.emit("li", out, 0)
        b.emit("to float", out, squares)
        b.emit("addi", out, start, -4)
        b.emit(name, result, 1, 2)
        align(b)
        with repeated(b, left):
            load()
            store()
            b.emit(name, result, 1, 2)
        store()

        value, negative, infinity, minus_infinity = x, x_step, y, y_step
        done, not_above, limited = Label(), Label(), Label()
        b.emit("shli", left, lower, 1)
        b.emit("li", negative, 1)
        b.emit("ssai", 1)
        b.emit("srl", value, left)
        b.emit("src", negative, negative, left)  # `low`, with a sign even if it is 0
        b.emit("min", left, value, upper)
        b.emit("from float", value, squares)
        b.emit("bltu", value, left, done)
        for register, top in ((infinity, 0xFF), (minus_infinity, -1)):
            b.emit("li", register, top)
            b.emit("shli", register, register, 23)
        again = b.place()
        b.emit("load32", value, start, 0)
        b.emit("bge", upper, value, not_above)
        b.emit("blt", infinity, value, limited)  # NaN
        b.emit("store32", upper, start, 0)
        b.place(not_above)
        b.emit("bgeu", negative, value, limited)
        b.emit("blt", minus_infinity, value, limited)
        b.emit("store32", lower, start, 0)
        b.place(limited)
        b.emit("addi", start, start, 4)
        b.emit("bgeu", out, start, again)
        b.place(done)


LOOPS = {f.__name__: f for f in (add_in_order, sum_in_order, combine_row)}
