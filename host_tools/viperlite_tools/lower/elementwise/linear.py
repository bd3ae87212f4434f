"""An 8-bit ADD or SUB as two products and a shift, if that gives TFLM's byte for every pair."""

from __future__ import annotations

import itertools

import numpy as np

from viperlite.kernels import chain
from viperlite.kernels.float32 import operations
from viperlite_tools.codegen.lines import exact_lines
from viperlite_tools.graph import Operator
from viperlite_tools.kinds import stored
from viperlite_tools.lower.elementwise.broadcasting import broadcast
from viperlite_tools.lower.shared.chaining import add_link, operand_fields, suits_a_chain
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program

CYCLES = 90
_found: dict[tuple[object, ...], dict[str, int] | None] = {}  # a plan lowers a layer many times


def add_linearly(op: Operator, program: Program) -> bool:
    """Says whether it took the layer."""
    y = op.output
    if y.dtype == "int16":
        return False
    scalings = ((x.scale, x.zero_point) for x in (*op.inputs, y))
    key = op.kind, op.activation, y.dtype, *scalings
    if key not in _found:
        _found[key] = _fields(op)
    fields = _found[key]
    if fields and y.dtype == "int8" and suits_a_chain(program, y, *op.inputs):
        operands = operand_fields(program, *op.inputs)
        add_link(program, chain.Line, y, CYCLES, operation=operations.ADD, **operands, **fields)
    elif fields:
        code = kernel("linear", unsigned=y.dtype == "uint8")
        broadcast(program, code, CYCLES, op.inputs, y, **fields)
    return bool(fields)


def _fields(op: Operator) -> dict[str, int] | None:
    """None where TFLM's roundings fall on both sides of every line."""
    (a, b), y = op.inputs, op.output
    values = np.arange(256) + np.iinfo(y.dtype).min
    outputs = stored.add(op, values[:, None], values)
    low, high = int(outputs.min()), int(outputs.max())
    slopes = np.array([a.scale, -b.scale if op.kind == "SUB" else b.scale]) / y.scale
    ends = (values[[0, -1]] - x.zero_point for x in (a, b))
    reach = max(abs(slopes @ corner + y.zero_point) for corner in itertools.product(*ends))
    shift = 31 - int(reach + 2).bit_length()
    if low == high or shift < 0:
        return None
    for a_factor, b_factor, addend, _ in exact_lines(outputs, values, slopes.tolist(), shift):
        sums = np.add.outer(a_factor * values, b_factor * values)
        if np.abs(sums + addend).max() < 2**31:
            factors = {"a_factor": a_factor, "b_factor": b_factor, "addend": addend}
            return factors | {"shift": shift, "low": low, "high": high}
    return None
