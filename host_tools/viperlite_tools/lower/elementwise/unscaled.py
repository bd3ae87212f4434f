"""Arithmetic on two tensors that needs no rescaling: floats, and integers as they are stored."""

from __future__ import annotations

from collections.abc import Sequence

from viperlite.kernels import chain, plain
from viperlite.kernels.float32 import operations
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import activation_range
from viperlite_tools.lower import rules
from viperlite_tools.lower.elementwise.broadcasting import broadcast, shapes_broadcast
from viperlite_tools.lower.shared.chaining import add_link, operand_fields, suits_a_chain
from viperlite_tools.lower.shared.float_arithmetic import OPERATION_CYCLES
from viperlite_tools.lower.shared.float_functions import form_of_pieces
from viperlite_tools.lower.shared.float_words import activation_bounds
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program

INTEGER_CYCLES = 110
DIVISION_CYCLES = 250
LIMIT_CYCLES = 70


def unscaled(op: Operator) -> str | None:
    """int32 tensors have no scale."""
    scaled = [x for x in (*op.inputs, op.output) if (x.scale, x.zero_point) != (1, 0)]
    return f"{scaled[0].name!r} has the scale {scaled[0].scale:g}" if scaled else None


def bare_sum(op: Operator) -> str | None:
    """An int32 ADD has no fused activation, which TFLM would skip.

    Fix: Write the activation as MAXIMUM and MINIMUM.
    """
    return f"it has {op.activation}" if op.kind == "ADD" and op.activation != "NONE" else None


INT32_RULES = (shapes_broadcast, rules.known_activation, bare_sum, unscaled)
FLOAT32_RULES = (shapes_broadcast, rules.known_activation)
# pot_scale_int16 makes no difference: TFLM rescales int16 sums either way.
ARITHMETIC_OPTIONS = ("fused_activation_function", "pot_scale_int16")


def combine_integers(op: Operator, program: Program) -> None:
    """The operator itself, on stored integers as they are."""
    y = op.output
    low, high = activation_range(op.activation, y)
    code = kernel(
        "plain", operation=getattr(plain, op.kind), width=width_of(y), unsigned=y.dtype == "uint8"
    )
    cycles = DIVISION_CYCLES if op.kind == "DIV" else INTEGER_CYCLES
    broadcast(program, code, cycles, op.inputs, y, low=low, high=high)


def combine_floats(
    op: Operator, program: Program, operation: str, operands: Sequence[Tensor]
) -> None:
    """The output is `operation` of two float32 operands, within any fused activation."""
    y, number = op.output, getattr(operations, operation)
    bounds = activation_bounds(op.options.get("fused_activation_function"))
    cycles = OPERATION_CYCLES[operation] + LIMIT_CYCLES
    if number <= operations.MUL and suits_a_chain(program, y, *operands):
        fields = {"operation": number, **bounds, **operand_fields(program, *operands)}
        add_link(program, chain.Binary, y, cycles, form_of_pieces(program), **fields)
    else:
        broadcast(
            program, kernel("float32.binary", operation=number), cycles, operands, y, **bounds
        )
