"""What TFLM makes of stored integers, as int64 arrays. Results have yet to be saturated.

Lowerings make their tables from these, and `passes.channels` bounds a layer's output with them.
"""

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import (
    activation_range,
    exp_of_negative,
    multiply_q31,
    quantize_multiplier,
    rescale,
    shift_rounding,
    wrap32,
)

FINE_BITS = 7  # TFLM moves HARD_SWISH's input up by these, and then works in 16 bits
INTEGER_BITS = 4  # of a sigmoid's int8 input, as TFLM rescales it
ONE = 2**31 - 1


def add_factors(op: Operator) -> list[float]:
    """From each input to the common scale, and from that to the output."""
    a, b, y = (tensor.scale for tensor in (*op.inputs, op.output))
    common = 2 * max(a, b)
    return [a / common, b / common, common / (2 ** _headroom(op) * y)]


def _headroom(op: Operator) -> int:
    """The bits by which an addition moves its inputs up."""
    return 15 if op.output.dtype == "int16" else 20


def add(op: Operator, *operands: np.ndarray) -> np.ndarray:
    *scalings, last = map(quantize_multiplier, add_factors(op))
    a, b = (
        rescale((values - x.zero_point) << _headroom(op), *scaling)
        for values, x, scaling in zip(operands, op.inputs, scalings, strict=True)
    )
    return _activated(op, rescale(a - b if op.kind == "SUB" else a + b, *last))


def multiply(op: Operator, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    a, b = op.inputs
    return rescaled_product(op, (first - a.zero_point) * (second - b.zero_point))


def rescaled_product(op: Operator, products: np.ndarray) -> np.ndarray:
    a, b = op.inputs
    return _activated(
        op, rescale(products, *quantize_multiplier(a.scale * b.scale / op.output.scale))
    )


def _activated(op: Operator, steps: np.ndarray) -> np.ndarray:
    limits = activation_range(op.options["fused_activation_function"], op.output)
    return np.clip(steps + op.output.zero_point, *limits)


def sum_scaling(op: Operator) -> tuple[int, int]:
    """The multiplier and the shift that take the sum along a reduction's axes to its output."""
    x, y = op.inputs[0], op.output
    multiplier, shift = quantize_multiplier(x.scale / y.scale)
    if op.kind != "MEAN":
        return multiplier, shift
    length = x.size // y.size  # TFLM divides the multiplier, and keeps what bits it can
    extra = min(length.bit_length() - 1, 31 + shift)
    return (multiplier << extra) // length, shift - extra


def summed(op: Operator, values: np.ndarray) -> np.ndarray:
    x, y = op.inputs[0], op.output
    return rescale((values - x.zero_point) * (x.size // y.size), *sum_scaling(op)) + y.zero_point


def rescaled(values: np.ndarray, x: Tensor, y: Tensor, activation: str) -> np.ndarray:
    steps = rescale(values - x.zero_point, *quantize_multiplier(x.scale / y.scale))
    return np.clip(wrap32(steps + y.zero_point), *activation_range(activation, y))


def leaky_relu(op: Operator, values: np.ndarray) -> np.ndarray:
    x, y = op.inputs[0], op.output
    values, below = values - x.zero_point, x.scale * op.options["alpha"] / y.scale
    leaked = rescale(values, *quantize_multiplier(abs(below))) * (-1 if below < 0 else 1)
    passed = rescale(values, *quantize_multiplier(x.scale / y.scale))
    return np.where(values < 0, leaked, passed) + y.zero_point


def hard_swish_factors(op: Operator) -> tuple[float, float]:
    """From the finer input to the output, and to a gate that goes from -1 to 1 over -3 to 3."""
    fine = op.inputs[0].scale / 2**FINE_BITS
    return fine / op.output.scale, fine / (3 / 2**15)


def hard_swish(op: Operator, values: np.ndarray) -> np.ndarray:
    scalings = map(quantize_multiplier, hard_swish_factors(op))
    (multiplier, shift), (gate_multiplier, gate_shift) = scalings
    fine = (values - op.inputs[0].zero_point) << FINE_BITS
    if gate_shift > 0:
        gate = _multiply_q15(_saturated(fine << (gate_shift - 1)), gate_multiplier)
        gate = _saturated(gate << 1)
    else:
        gate = shift_rounding(_multiply_q15(fine, gate_multiplier), -gate_shift)
    product = ((gate + 2**15) >> 1) * _multiply_q15(fine, multiplier)
    return shift_rounding(np.sign(product) * (abs(product) >> 15), -shift) + op.output.zero_point


def _saturated(values: np.ndarray) -> np.ndarray:
    return values.clip(-(2**15), 2**15 - 1)


def _multiply_q15(values: np.ndarray, multiplier_q31: int) -> np.ndarray:
    multiplier_q15 = min((multiplier_q31 + 2**15) >> 16, 2**15 - 1)
    return (values * multiplier_q15 + 2**14) >> 15


def sigmoid(op: Operator, values: np.ndarray) -> np.ndarray:
    """LOGISTIC or TANH, of int8."""
    x, y = op.inputs[0], op.output
    multiplier, shift = quantize_multiplier(x.scale * 2 ** (31 - INTEGER_BITS))
    # Beyond this many steps from zero, the rescaled input would overflow, and TFLM saturates.
    radius = ((2**INTEGER_BITS - 1) << (31 - INTEGER_BITS)) >> shift
    function, bits = (_logistic, 8) if op.kind == "LOGISTIC" else (_tanh, 7)
    values = values - x.zero_point
    inner = shift_rounding(function(rescale(values, multiplier, shift)), 31 - bits)
    return np.select([values <= -radius, values >= radius], [-128, 127], inner + y.zero_point)


def _logistic(values: np.ndarray) -> np.ndarray:
    upper = np.minimum(_two_over_one_plus(exp_of_negative(-abs(values), INTEGER_BITS)) << 1, ONE)
    return np.select([values > 0, values < 0], [upper, ONE - upper], 2**30)


def _tanh(values: np.ndarray) -> np.ndarray:
    ratio = _two_over_one_plus(exp_of_negative(-abs(values), INTEGER_BITS + 1))
    return np.sign(values) * np.minimum((ratio - 2**29) << 2, ONE)


def _two_over_one_plus(values: np.ndarray) -> np.ndarray:
    """From Q31 to 29 bits below the point, by gemmlowp's three steps of Newton's method."""
    half = (values + 2**31) >> 1
    estimate = round(48 / 17 * 2**29) + multiply_q31(half, round(-32 / 17 * 2**29))
    for _ in range(3):
        estimate = estimate + (multiply_q31(estimate, 2**29 - multiply_q31(half, estimate)) << 2)
    return estimate
