"""Functions that are straight on each side of zero: the RELUs, and ABS."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from viperlite.kernels.float32 import unary
from viperlite_tools.graph import Operator, Quantization, Tensor
from viperlite_tools.graph.fixed_point import (
    ACTIVATION_RANGES,
    quantize_multiplier,
    rescale,
)
from viperlite_tools.kinds import data_of, stored
from viperlite_tools.lower import rules
from viperlite_tools.lower.elementwise.converting import requantize
from viperlite_tools.lower.elementwise.mul import multiply_quantized
from viperlite_tools.lower.elementwise.unscaled import combine_floats
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_functions import FloatFunction, apply_to_data
from viperlite_tools.lower.shared.lookup import look_up
from viperlite_tools.lower.shared.scales import bounded, symmetric_int16
from viperlite_tools.table.program import Program


def _factors(op: Operator) -> list[float]:
    """For values above zero, and for LEAKY_RELU's below it."""
    x, y = data_of(op).scale, op.output.scale
    return [x / y, x * op.options.get("alpha", 0) / y]


RESCALING_RULES = (rules.same_shape, rules.quantized, bounded(_factors))


@lowering("RELU RELU6 RELU_N1_TO_1", "uint8 -> uint8", rules=RESCALING_RULES)
@lowering(
    "RELU RELU6", "int8 -> int8", "int16 -> int16", rules=(*RESCALING_RULES, symmetric_int16)
)
def lower_relu(op: Operator, program: Program) -> None:
    requantize(program, data_of(op), op.output, op.kind)


@lowering(
    "LEAKY_RELU", "int8 -> int8", "uint8 -> uint8", rules=RESCALING_RULES, options=("alpha",)
)
def lower_leaky_relu(op: Operator, program: Program) -> None:
    look_up(program, data_of(op), op.output, partial(stored.leaky_relu, op))


def rising(op: Operator) -> str | None:
    """An int16 LEAKY_RELU has a slope of 0 or more.

    Fix: Write it as a PRELU.
    """
    return f"it is {op.options['alpha']:g}" if op.options["alpha"] < 0 else None


@lowering("ABS", "int16 -> int16", rules=(*RESCALING_RULES, symmetric_int16))
@lowering(
    "LEAKY_RELU",
    "int16 -> int16",
    rules=(*RESCALING_RULES, symmetric_int16, rising),
    options=("alpha",),
)
def lower_as_prelu(op: Operator, program: Program) -> None:
    """Both multiply the values below zero by one slope, which is -1 for ABS."""
    step, scale = (-1, 1.0) if op.kind == "ABS" else (1, op.options["alpha"])
    slope = Tensor("slope", (), "int8", Quantization((scale,), (0,)), np.array(step, np.int8))
    multiply_quantized(replace(op, kind="PRELU", inputs=[data_of(op), slope]), program)


@lowering("ABS", "int8 -> int8", rules=RESCALING_RULES)
def lower_abs(op: Operator, program: Program) -> None:
    x, y, scaling = data_of(op), op.output, quantize_multiplier(_factors(op)[0])
    look_up(program, x, y, lambda v: rescale(abs(v - x.zero_point), *scaling) + y.zero_point)


@lowering("RELU RELU6 RELU_N1_TO_1", "float32 -> float32", rules=(rules.same_shape,))
def lower_float32_relu(op: Operator, program: Program) -> None:
    clamp = FloatFunction(unary.LIMIT, cycles=115, limits=ACTIVATION_RANGES[op.kind])
    apply_to_data(op, program, clamp)


@lowering("LEAKY_RELU", "float32 -> float32", rules=(rules.same_shape,), options=("alpha",))
def lower_float32_leaky_relu(op: Operator, program: Program) -> None:
    alpha = Tensor("alpha", (), "float32", data=np.array(op.options["alpha"], np.float32))
    combine_floats(op, program, "PRELU", [data_of(op), alpha])


@lowering("ABS", "float32 -> float32", rules=(rules.same_shape,))
def lower_float32_abs(op: Operator, program: Program) -> None:
    apply_to_data(op, program, FloatFunction(unary.ABS, cycles=60))
