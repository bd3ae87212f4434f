"""The constants that TFLM derives from a model's scales, and its arithmetic, to build tables."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.graph import Tensor

ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def round_half_away(values: ArrayLike) -> Any:
    """C's round(). NumPy's and Python's send halves to the even neighbour."""
    values = np.asarray(values, np.float64)
    whole = np.trunc(values)
    with np.errstate(invalid="ignore"):
        return whole + np.nan_to_num(np.trunc(2 * (values - whole)))


def quantize_multiplier(real: float) -> tuple[int, int]:
    """`real` as a Q31 multiplier from 1/2 to 1, and a shift that is positive to the left."""
    fraction, shift = math.frexp(real)
    multiplier = int(math.copysign(math.floor(abs(fraction) * 2**31 + 0.5), fraction))
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (0, 0) if shift < -31 else (multiplier, shift)


def for_long_sums(multiplier: Any, shift: Any) -> tuple[Any, Any]:
    """What TFLM makes of those for a sum of 64 bits: 15 bits, and a shift to the right."""
    return np.minimum(multiplier + 2**15 >> 16, 2**15 - 1), 15 - shift


def wrap32(values: ArrayLike) -> np.ndarray:
    """Integers after C's 32-bit wrap-around, held as int64."""
    return np.asarray(values, np.int64).astype(np.int32).astype(np.int64)


def multiply_q31(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """TFLM's SaturatingRoundingDoublingHighMul."""
    return np.minimum((np.asarray(a, np.int64) * np.asarray(b, np.int64) + 2**30) >> 31, 2**31 - 1)


def shift_rounding(values: ArrayLike, shift: int) -> np.ndarray:
    """TFLM's RoundingDivideByPOT."""
    values = np.asarray(values, np.int64)
    return (values + (1 << shift - 1) - (values < 0)) >> shift if shift else values


def rescale(values: ArrayLike, multiplier: int, shift: int) -> np.ndarray:
    """TFLM's MultiplyByQuantizedMultiplier, which rounds twice."""
    shifted = wrap32(np.asarray(values, np.int64) << min(max(shift, 0), 32))
    return shift_rounding(multiply_q31(shifted, multiplier), max(-shift, 0))


def exp_of_negative(values: ArrayLike, integer_bits: int) -> np.ndarray:
    """gemmlowp's exp_on_negative_values, for up to 5 integer bits. The result is in Q31.

    A Taylor series around -1/8 covers the last quarter, and each higher bit brings a factor.
    """

    def q31(real: float) -> int:
        return round(real * 2**31)

    values = np.asarray(values, np.int64)
    point = 31 - integer_bits
    quarter = 1 << point - 2
    last_quarter = (values & quarter - 1) - quarter
    x = (last_quarter << integer_bits) + q31(1 / 8)
    x2 = multiply_q31(x, x)
    x3, x4 = multiply_q31(x2, x), multiply_q31(x2, x2)
    tail = shift_rounding(multiply_q31(shift_rounding(x4, 2) + x3, q31(1 / 3)) + x2, 1)
    result = q31(math.exp(-1 / 8)) + multiply_q31(q31(math.exp(-1 / 8)), x + tail)
    for power in range(-2, integer_bits):
        scaled = multiply_q31(result, q31(math.exp(-(2.0**power))))
        result = np.where((last_quarter - values) >> point + power & 1, scaled, result)
    return np.where(values == 0, 2**31 - 1, result)


def quantize(real: ArrayLike, tensor: Tensor) -> np.ndarray:
    """Real values in a tensor's own type, as QUANTIZE gives them."""
    with np.errstate(over="ignore"):
        if tensor.dtype.startswith("float"):
            return np.asarray(real, tensor.dtype)
        if tensor.quantization:
            real = np.asarray(real, np.float32) / np.float32(tensor.scale)
        elif np.can_cast(np.asarray(real).dtype, tensor.dtype):
            return np.asarray(real, tensor.dtype)
    limits = np.iinfo(tensor.dtype)
    steps = round_half_away(real) + tensor.zero_point
    return np.clip(steps, limits.min, min(limits.max, 2**63 - 1024)).astype(tensor.dtype)


def dequantize(stored: np.ndarray, tensor: Tensor) -> np.ndarray:
    """A tensor's real values, as DEQUANTIZE gives them. Plain integers stay as they are."""
    if not tensor.quantization:
        return stored
    return ((stored.astype(np.float64) - tensor.zero_point) * tensor.scale).astype(np.float32)


def activation_range(activation: str, output: Tensor) -> tuple[int, int]:
    """The lowest and highest stored value that a fused activation lets through."""
    low, high = quantize(ACTIVATION_RANGES[activation], output)
    return int(low), int(high)


def real_values(tensor: Tensor) -> np.ndarray:
    """A constant as float32, rounded as TFLM's DEQUANTIZE rounds it."""
    values = tensor.values.astype(np.float32)
    if tensor.quantization is None:
        return values
    shape = [-1 if axis == tensor.quantization.axis else 1 for axis in range(values.ndim)]
    zero_points = np.array(tensor.quantization.zero_points, np.float32).reshape(shape)
    scales = np.array(tensor.quantization.scales, np.float32).reshape(shape)
    return np.asarray((values - zero_points) * scales)
