"""ADD and SUB."""

from __future__ import annotations

from functools import partial

import numpy as np

from viperlite.kernels.add import INT8_FRACTION_BITS, INT16_FRACTION_BITS
from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import activation_range, quantize_multiplier, rescale
from viperlite_tools.kinds import stored
from viperlite_tools.lower import rules
from viperlite_tools.lower.elementwise.broadcasting import (
    broadcast,
    look_up_with_scalar,
    shapes_broadcast,
)
from viperlite_tools.lower.elementwise.folded_pairs import fold_sum
from viperlite_tools.lower.elementwise.linear import add_linearly
from viperlite_tools.lower.elementwise.unscaled import (
    ARITHMETIC_OPTIONS,
    FLOAT32_RULES,
    INT32_RULES,
    combine_floats,
    combine_integers,
)
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.scales import symmetric_int16
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, words

CYCLES = 305
WORTH_A_TABLE = 1024  # elements: the table takes as many bytes
FRACTION_BITS = {1: INT8_FRACTION_BITS, 2: INT16_FRACTION_BITS}  # by width


def coarse_output(op: Operator) -> str | None:
    """The output's scale is above 2^-19 of each input's, or 2^-14 for int16.

    Fix: Quantise with a representative data set that gives this layer outputs other than zero.
    """
    a, b = op.inputs
    fits = all(0 <= factor < 1 for factor in stored.add_factors(op))
    return None if fits else f"{a.scale:g} and {b.scale:g} give {op.output.scale:g}"


@lowering(
    "ADD SUB",
    "int8 int8 -> int8",
    "uint8 uint8 -> uint8",
    "int16 int16 -> int16",
    rules=(
        shapes_broadcast,
        rules.known_activation,
        rules.quantized,
        symmetric_int16,
        coarse_output,
    ),
    options=ARITHMETIC_OPTIONS,
)
def lower_quantized(op: Operator, program: Program) -> None:
    y, signs = op.output, (1, -1 if op.kind == "SUB" else 1)
    *scalings, (multiplier, shift) = map(quantize_multiplier, stored.add_factors(op))
    low, high = activation_range(op.activation, y)
    fraction_bits = FRACTION_BITS[width_of(y)]

    if look_up_with_scalar(program, op, partial(stored.add, op)):
        return
    slopes = [sign * x.scale / y.scale for sign, x in zip(signs, op.inputs, strict=True)]
    if fold_sum(program, op, slopes):
        return
    if add_linearly(op, program):
        return
    # The kernel's `a` is the input with the larger scale, which takes only a shift to rescale.
    first, second = op.inputs
    coarse, fine = (0, 1) if first.scale >= second.scale else (1, 0)
    a, a_sign = op.inputs[coarse], signs[coarse]
    b, b_sign = op.inputs[fine], signs[fine]
    b_multiplier, b_shift = scalings[fine]
    a_factor = a_sign << (30 - fraction_bits)
    a_bias = -a.zero_point * a_factor
    tabulated = width_of(y) == 1 and y.size >= WORTH_A_TABLE
    every_byte = np.arange(256).astype(y.dtype).astype(np.int64) - b.zero_point
    table = b_sign * rescale(every_byte << (31 - fraction_bits), b_multiplier, b_shift) + a_bias
    if b_shift == 0:  # a half or nothing, and the kernel always shifts
        b_multiplier, b_shift = 2 * b_multiplier, -1
    broadcast(
        program,
        kernel(
            "add",
            width=width_of(y),
            wide=y.dtype == "int16" or shift == 0,
            tabulated=tabulated,
            unsigned=y.dtype == "uint8",
        ),
        CYCLES,
        (a, b),
        y,
        a_factor=a_factor,
        a_bias=a_bias,
        b_table=program.constant(words(table)) if tabulated else program.address(y),
        b_zero_point=b.zero_point,
        b_whole=b_multiplier >> fraction_bits,
        b_fraction=b_multiplier % 2**fraction_bits,
        b_shift=-b_shift,
        b_sign=b_sign,
        multiplier=multiplier,
        shift=-shift,
        zero_point=y.zero_point,
        low=low,
        high=high,
    )


@lowering("ADD SUB", "int32 int32 -> int32", rules=INT32_RULES, options=ARITHMETIC_OPTIONS)
def lower_int32(op: Operator, program: Program) -> None:
    combine_integers(op, program)


@lowering("ADD SUB", "float32 float32 -> float32", rules=FLOAT32_RULES, options=ARITHMETIC_OPTIONS)
def lower_float32(op: Operator, program: Program) -> None:
    combine_floats(op, program, op.kind, op.inputs)
