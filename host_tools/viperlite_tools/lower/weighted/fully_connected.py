"""FULLY_CONNECTED, as a convolution with a pixel for each row of the input."""

from __future__ import annotations

from viperlite_tools.graph import Operator
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import data_of, weights_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.recurrent.unrolled import share_weights
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted.conv_2d import convolve
from viperlite_tools.lower.weighted.float_filters import FloatFilters
from viperlite_tools.lower.weighted.float_sums import convolve_floats, rows_as_pixels
from viperlite_tools.lower.weighted.layer_rules import (
    INT8_RULES,
    INT16_RULES,
    UINT8_RULES,
    WEIGHTED_OPTIONS,
    short_filters,
)
from viperlite_tools.table.program import Program


def rows_match(op: Operator) -> str | None:
    """The weights are a matrix that takes each row of the input to a row of the output."""
    x, weights, y = data_of(op), weights_of(op), op.output
    if len(weights.shape) == 2 and y.shape[-1:] == weights.shape[:1]:
        count, depth = weights.shape
        if x.size * count == y.size * depth:
            return None
    return f"weights {weights} take {x} to {y}"


def short_rows(op: Operator) -> str | None:
    """An input of several rows has at most 32,768 values in each.

    Fix: Convert the model with a batch size of 1.
    """
    return short_filters(op) if op.output.size > op.output.shape[-1] else None


SHAPE_RULES = (
    rules.not_empty,
    rules.constant_parameters,
    rows_match,
    rules.bias_per_filter,
    rules.known_activation,
)
# The output's own shape says what keep_num_dims does. The last applies only to hybrid layers,
# whose weights have been expanded.
OPTIONS = (*WEIGHTED_OPTIONS, "keep_num_dims", "asymmetric_quantize_inputs")


@lowering(
    "FULLY_CONNECTED",
    "uint8 uint8 int32? -> uint8",
    rules=(*SHAPE_RULES, short_rows, *UINT8_RULES),
    options=OPTIONS,
)
@lowering(
    "FULLY_CONNECTED",
    "int16 int8 int32|int64? -> int16",
    rules=(*SHAPE_RULES, short_filters, *INT16_RULES),
    options=OPTIONS,
)
@lowering(
    "FULLY_CONNECTED",
    "int8 int8 int32? -> int8",
    rules=(*SHAPE_RULES, short_rows, *INT8_RULES),
    options=OPTIONS,
)
def lower_quantized(op: Operator, program: Program) -> None:
    if share_weights(op, program):
        return
    weights = weights_of(op).values
    (count, depth), width = weights.shape, width_of(op.output)
    rows_as_pixels = SlidingWindow(
        Axis(1), Axis(data_of(op).size // depth), depth * width, count * width
    )
    convolve(op, program, weights, rows_as_pixels)


@lowering(
    "FULLY_CONNECTED", "float32 float32 float32? -> float32", rules=SHAPE_RULES, options=OPTIONS
)
def lower_float32(op: Operator, program: Program) -> None:
    weights = weights_of(op).values
    count, depth = weights.shape
    window = rows_as_pixels(data_of(op).size // depth, depth, count)
    convolve_floats(op, program, FloatFilters.of(op, weights.T[None]), window)
