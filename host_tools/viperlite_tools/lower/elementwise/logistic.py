"""LOGISTIC and TANH, which are one curve at two scales."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.kinds import data_of, stored
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_functions import LOGISTIC, TANH, apply_to_data
from viperlite_tools.lower.shared.lookup import look_up, look_up_real
from viperlite_tools.lower.shared.scales import symmetric_int16
from viperlite_tools.lower.shared.sigmoid import SIGMOID_TABLE
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, slices

INT16_CYCLES = 165


def full_range(op: Operator) -> str | None:
    """An int8 output's steps divide the function's range evenly. int16 has the scale 2^-15."""
    y = op.output
    is_unsigned = op.kind == "LOGISTIC" and y.dtype == "int8"
    steps, zero_point = (256, -128) if is_unsigned else (-np.iinfo(y.dtype).min, 0)
    if y.zero_point != zero_point or abs(y.scale * steps - 1) > 0.001:
        return f"its scale is {y.scale:g} and its zero point {y.zero_point}"
    return None


def sane_input(op: Operator) -> str | None:
    """The input's scale is from 2^-28 to 2^30, or to 4 for int16.

    Fix: Quantise with a representative data set that gives this layer inputs other than zero.
    """
    x = data_of(op)
    return (
        None if 2**-28 <= x.scale <= (2**30 if x.dtype == "int8" else 4) else f"it is {x.scale:g}"
    )


RULES = (rules.same_shape, rules.quantized, full_range, sane_input)


@lowering("LOGISTIC TANH", "int8 -> int8", rules=RULES)
def lower_int8(op: Operator, program: Program) -> None:
    look_up(program, data_of(op), op.output, partial(stored.sigmoid, op))


@lowering("LOGISTIC TANH", "uint8 -> uint8", rules=(rules.same_shape, rules.quantized))
def lower_uint8(op: Operator, program: Program) -> None:
    """In single precision, with a correctly rounded exp and tanh."""
    if op.kind == "TANH":
        look_up_real(op, program, np.tanh)
    else:
        look_up_real(op, program, lambda x: 1 / (1 + np.exp(-x).astype(np.float32)))


@lowering("LOGISTIC TANH", "int16 -> int16", rules=(*RULES, symmetric_int16))
def lower_int16(op: Operator, program: Program) -> None:
    x, y, is_tanh = data_of(op), op.output, op.kind == "TANH"
    multiplier, shift = _to_table_steps(x.scale, is_tanh)
    program.overwrite(y, x)
    for part in slices(x.size, INT16_CYCLES):
        program.step(
            kernel("logistic", is_tanh=is_tanh),
            cycles=len(part) * INT16_CYCLES,
            src=program.address(x) + 2 * part.start,
            dst=program.address(y) + 2 * part.start,
            table=SIGMOID_TABLE,
            count=len(part),
            multiplier=multiplier,
            shift=shift,
        )


def _to_table_steps(scale: float, is_tanh: bool) -> tuple[int, int]:
    """A 15-bit multiplier and a right shift. TFLM rounds a scale that is close to its own."""
    exponent = np.float32(math.log(scale)) * np.float32(1 / math.log(2))  # in single precision
    for power in (0, 1) if is_tanh else (0,):
        if abs(exponent + 12 - power) < 0.001:
            return 3 << power, 0
    multiplier, shift = scale * 3 * 4096, 0
    while multiplier <= 32767 / 2:
        multiplier, shift = 2 * multiplier, shift + 1
    return int(multiplier), shift


@lowering("LOGISTIC TANH", "float32 -> float32", rules=(rules.same_shape,))
def lower_float32(op: Operator, program: Program) -> None:
    apply_to_data(op, program, TANH if op.kind == "TANH" else LOGISTIC)
