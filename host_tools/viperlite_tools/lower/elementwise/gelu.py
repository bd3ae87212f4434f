"""GELU, exact or approximate."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.float32 import unary
from viperlite_tools.graph import Operator
from viperlite_tools.kinds import data_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy
from viperlite_tools.lower.shared.float_arithmetic import fold, number
from viperlite_tools.lower.shared.float_functions import (
    LOGISTIC,
    Curve,
    FloatFunction,
    apply,
    apply_to_data,
)
from viperlite_tools.lower.shared.lookup import look_up_real
from viperlite_tools.lower.shared.views import positions, view
from viperlite_tools.table.program import Program

# The approximate GELU is x * logistic(LINEAR * x + CUBIC * x**3).
LINEAR = math.sqrt(8 / math.pi)
CUBIC = 0.044715 * LINEAR
# The exact one is x times the share of the normal distribution that is below x.
NORMAL = Curve(np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2), 1 / 4)


@lowering(
    "GELU", "int8 -> int8", rules=(rules.same_shape, rules.quantized), options=("approximate",)
)
def lower_int8(op: Operator, program: Program) -> None:
    def gelu(x: np.ndarray) -> np.ndarray:
        if op.options["approximate"]:
            return x * (1 / (1 + np.exp(-LINEAR * x - CUBIC * x**3)))
        return x * NORMAL.exact(x)

    look_up_real(op, program, gelu)


@lowering("GELU", "float32 -> float32", rules=(rules.same_shape,), options=("approximate",))
def lower_float32(op: Operator, program: Program) -> None:
    if not op.options["approximate"]:
        apply_to_data(op, program, FloatFunction(unary.GELU, cycles=2600, curve=NORMAL))
        return
    x, y = (view(program, each, positions(each).ravel()) for each in (data_of(op), op.output))
    copy(program, y, x)
    fold(program, "MUL", y, x)
    fold(program, "MUL", y, number(program, CUBIC))
    fold(program, "ADD", y, number(program, LINEAR))
    fold(program, "MUL", y, x)
    apply(program, LOGISTIC, y, y)
    fold(program, "MUL", y, x)
