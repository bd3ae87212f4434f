"""MUL and DIV, and PRELU, which multiplies the values below zero."""

from __future__ import annotations

from functools import partial

from viperlite.kernels import chain
from viperlite.kernels.float32 import operations
from viperlite.kernels.requantization import LARGEST_FOLDED_SHIFT, addend_of
from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import activation_range, quantize_multiplier
from viperlite_tools.kinds import stored
from viperlite_tools.lower import rules
from viperlite_tools.lower.elementwise.broadcasting import (
    broadcast,
    look_up_with_scalar,
    shapes_broadcast,
)
from viperlite_tools.lower.elementwise.folded_pairs import fold_product
from viperlite_tools.lower.elementwise.unscaled import (
    ARITHMETIC_OPTIONS,
    FLOAT32_RULES,
    INT32_RULES,
    combine_floats,
    combine_integers,
)
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.chaining import add_link, operand_fields, suits_a_chain
from viperlite_tools.lower.shared.scales import bounded, symmetric_int16
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program

CYCLES = 270


def _factors(op: Operator) -> list[float]:
    """For a product, and for a value that PRELU passes as it is."""
    (a, b), y = op.inputs, op.output
    return [a.scale * b.scale / y.scale, a.scale / y.scale if op.kind == "PRELU" else 0]


RULES = (shapes_broadcast, rules.quantized, symmetric_int16, bounded(_factors))


@lowering("PRELU", "int8 int8 -> int8", "uint8 uint8 -> uint8", "int16 int8 -> int16", rules=RULES)
@lowering(
    "MUL",
    "int8 int8 -> int8",
    "uint8 uint8 -> uint8",
    "int16 int16 -> int16",
    rules=(*RULES, rules.known_activation),
    options=("fused_activation_function",),
)
def multiply_quantized(op: Operator, program: Program) -> None:
    (a, b), y, prelu = op.inputs, op.output, op.kind == "PRELU"
    (multiplier, shift), (positive_multiplier, positive_shift) = map(
        quantize_multiplier, _factors(op)
    )
    low, high = activation_range(op.activation, y)

    if not prelu and look_up_with_scalar(program, op, partial(stored.multiply, op)):
        return
    fields = {
        "a_zero_point": a.zero_point,
        "b_zero_point": b.zero_point,
        "multiplier": multiplier,
        "shift": -shift,
        "zero_point": y.zero_point,
        "low": low,
        "high": high,
    }
    wide = y.dtype == "int16" or shift >= 0
    is_foldable = y.dtype == "int8" and (low, high) == (-128, 127) and not (wide or prelu)
    if is_foldable and -shift <= LARGEST_FOLDED_SHIFT and suits_a_chain(program, y, a, b):
        fields |= {"addend": addend_of(y.zero_point, -shift), "places": 1 - shift}
        fields |= operand_fields(program, a, b)
        add_link(program, chain.Product, y, CYCLES, operation=operations.MUL, **fields)
        return
    if not prelu and fold_product(program, op, multiplier, shift, CYCLES):
        return
    code = kernel(
        "multiply",
        width=width_of(y),
        b_width=width_of(b),
        unsigned=y.dtype == "uint8",
        prelu=prelu,
        wide=wide,
    )
    fields |= {"positive_multiplier": positive_multiplier, "positive_shift": -positive_shift}
    broadcast(program, code, CYCLES, (a, b), y, **fields)


@lowering("MUL DIV", "int32 int32 -> int32", rules=INT32_RULES, options=ARITHMETIC_OPTIONS)
def lower_int32(op: Operator, program: Program) -> None:
    combine_integers(op, program)


@lowering("PRELU", "float32 float32 -> float32", rules=(shapes_broadcast,))
@lowering("MUL DIV", "float32 float32 -> float32", rules=FLOAT32_RULES, options=ARITHMETIC_OPTIONS)
def lower_float32(op: Operator, program: Program) -> None:
    combine_floats(op, program, op.kind, op.inputs)
