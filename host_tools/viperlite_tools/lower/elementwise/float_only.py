"""Functions of one value that TFLM has only in float32. LiteRT has two of them in int8."""

from __future__ import annotations

import numpy as np

from viperlite.kernels.float32 import unary
from viperlite_tools.graph import Operator
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_functions import (
    EXP,
    LOG,
    SQRT,
    FloatFunction,
    apply_to_data,
)
from viperlite_tools.lower.shared.lookup import look_up_real
from viperlite_tools.table.program import Program


@lowering("NEG", "float32 -> float32", rules=(rules.same_shape,))
def lower_neg(op: Operator, program: Program) -> None:
    apply_to_data(op, program, FloatFunction(unary.NEG, cycles=50))


@lowering("EXP", "float32 -> float32", rules=(rules.same_shape,))
def lower_exp(op: Operator, program: Program) -> None:
    apply_to_data(op, program, EXP)


@lowering("LOG", "float32 -> float32", rules=(rules.same_shape,))
def lower_log(op: Operator, program: Program) -> None:
    apply_to_data(op, program, LOG)


_INT8_RULES = (rules.same_shape, rules.quantized)


@lowering("EXP", "int8 -> int8", rules=_INT8_RULES)
def lower_exp_int8(op: Operator, program: Program) -> None:
    look_up_real(op, program, np.exp)


@lowering("LOG", "int8 -> int8", rules=_INT8_RULES)
def lower_log_int8(op: Operator, program: Program) -> None:
    """Where there is no logarithm, LiteRT gives the lowest value."""
    look_up_real(op, program, lambda real: np.log(np.maximum(real, 0)))


@lowering("SQRT", "float32 -> float32", rules=(rules.same_shape,))
def lower_sqrt(op: Operator, program: Program) -> None:
    apply_to_data(op, program, SQRT)
