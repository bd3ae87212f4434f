"""Functions of one tensor."""

import math

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.oracle.reference import curves, reference
from viperlite_tools.oracle.reference.arithmetic import (
    INT32_MAX,
    bit_length,
    centred,
    high_multiply,
    limited,
    multiply,
    ordered_sum,
    quantized,
    quotient,
    rounded,
    saturated,
    scaled,
    shift_right,
    split_multiplier,
    stored,
    wide,
    wrapped,
)

_FLOAT_ONLY = {"NEG": np.negative, "EXP": np.exp, "LOG": np.log, "SQRT": np.sqrt}


def _rescaled(op: Operator, steps: np.ndarray) -> np.ndarray:
    """From the input's steps to the output's stored values."""
    return stored(op.output, scaled(steps, op.inputs[0].scale / op.output.scale))


def _radius(integer_bits: int, exponent: int) -> int:
    """The steps of the input that still fit a fixed-point number, once they are rescaled."""
    return math.floor((2**integer_bits - 1) * 2.0 ** (31 - integer_bits - int(exponent)))


@reference(" ".join(_FLOAT_ONLY))
def float_function(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        return _FLOAT_ONLY[op.kind](x)
    real = np.float32(op.inputs[0].scale) * centred(op.inputs[0], x).astype(np.float32)
    y = np.nan_to_num(_FLOAT_ONLY[op.kind](real.astype(np.float64)), nan=-np.inf)
    steps = y.astype(np.float32) * (1 / np.float32(op.output.scale))
    return stored(op.output, rounded(np.clip(steps, -1000, 1000)))


@reference("SQUARE")
def square(op: Operator, x: np.ndarray) -> np.ndarray:
    return x * x


@reference("CAST")
def cast(op: Operator, x: np.ndarray) -> np.ndarray:
    return x


@reference("QUANTIZE")
def quantize(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        return quantized(op.output, x)
    return _rescaled(op, centred(op.inputs[0], x))


@reference("DEQUANTIZE")
def dequantize(op: Operator, x: np.ndarray) -> np.ndarray:
    return centred(op.inputs[0], x) * op.inputs[0].scale


@reference("ABS")
def absolute(op: Operator, x: np.ndarray) -> np.ndarray:
    y = np.abs(centred(op.inputs[0], x))
    return y if x.dtype == "float32" else _rescaled(op, y)


@reference("RELU")
def relu(op: Operator, x: np.ndarray) -> np.ndarray:
    y = np.maximum(centred(op.inputs[0], x), 0)
    return y if x.dtype == "float32" else _rescaled(op, y)


@reference("RELU6 RELU_N1_TO_1")
def bounded_relu(op: Operator, x: np.ndarray) -> np.ndarray:
    y = x if x.dtype == "float32" else _rescaled(op, centred(op.inputs[0], x))
    return limited(op.output, y, op.kind)


@reference("LEAKY_RELU")
def leaky_relu(op: Operator, x: np.ndarray) -> np.ndarray:
    alpha = op.options["alpha"]
    if x.dtype == "float32":
        return np.where(x > 0, x, x * np.float32(alpha))
    steps = centred(op.inputs[0], x)
    leaked = np.sign(alpha) * scaled(steps, op.inputs[0].scale * abs(alpha) / op.output.scale)
    return np.where(steps >= 0, _rescaled(op, steps), stored(op.output, leaked))


@reference("ELU")
def elu(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        return np.where(x < 0, np.expm1(x), x)
    real = np.float32(op.inputs[0].scale) * centred(op.inputs[0], x).astype(np.float32)
    # C's expf is all but correctly rounded, and NumPy's single-precision one is not.
    y = np.where(real < 0, np.exp(real.astype(np.float64)).astype(np.float32) - 1, real)
    return stored(op.output, rounded(y * (1 / np.float32(op.output.scale))))


@reference("HARD_SWISH")
def hard_swish(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        return x * np.clip(x + 3, 0, 6) / 6

    def multiplier_16(real: float) -> tuple[int, int]:
        fixed, exponent = split_multiplier(real)
        return min(int(fixed) + 2**15 >> 16, 2**15 - 1), int(exponent)

    fine, fine_scale = centred(op.inputs[0], x) * 128, op.inputs[0].scale / 128
    fixed, exponent = multiplier_16(fine_scale / (3 / 32768))
    ramp = high_multiply(saturated(fine << max(exponent - 1, 0), "int16"), fixed, bits=16)
    ramp = saturated(2 * ramp, "int16") if exponent > 0 else shift_right(ramp, -exponent)
    fixed, exponent = multiplier_16(fine_scale / op.output.scale)
    y = quotient((ramp + 2**15 >> 1) * high_multiply(fine, fixed, bits=16), 2**15)
    return stored(op.output, shift_right(y, -exponent))


@reference("RSQRT")
def rsqrt(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        return 1 / np.sqrt(x)
    steps = centred(op.inputs[0], x)
    fixed, exponent = curves.inverse_square_root(np.maximum(steps, 1))
    root = multiply(1, fixed, exponent + 20)
    fixed, exponent = split_multiplier(1 / (math.sqrt(op.inputs[0].scale) * op.output.scale))
    y = stored(op.output, multiply(root, fixed, exponent - 20))
    return np.where(steps > 0, y, np.iinfo(x.dtype).max)


@reference("LOGISTIC TANH")
def sigmoid(op: Operator, x: np.ndarray) -> np.ndarray:
    is_tanh, scale = op.kind == "TANH", op.inputs[0].scale
    if x.dtype == "float32":
        return np.tanh(x) if is_tanh else curves.logistic_float(x)
    if x.dtype == "uint8":
        real = (np.float32(scale) * centred(op.inputs[0], x).astype(np.float32)).astype(np.float64)
        y = np.float32(np.tanh(real)) if is_tanh else 1 / (1 + np.float32(np.exp(-real)))
        return stored(op.output, rounded(y * (1 / np.float32(op.output.scale))))
    if x.dtype == "int16":
        curve = curves.tanh_int16 if is_tanh else curves.logistic_int16
        return curve(x, *_int16_multiplier(scale, (-12, -11) if is_tanh else (-12,)))
    steps, (fixed, exponent) = centred(op.inputs[0], x), split_multiplier(scale * 2**27)
    q4, radius = multiply(steps, fixed, exponent), _radius(4, exponent)
    y = shift_right(curves.tanh(q4), 24) if is_tanh else shift_right(curves.logistic(q4), 23)
    return np.where(steps <= -radius, -128, np.where(steps >= radius, 127, stored(op.output, y)))


def _int16_multiplier(scale: float, exact_powers: tuple[int, ...]) -> tuple[int, int]:
    power = np.float32(math.log(scale)) * np.float32(1 / math.log(2))
    if round(power) in exact_powers and abs(power - round(power)) < 1e-3:
        return 3 << round(power) + 12, 0
    real = scale * 4096 * 3
    shift = next((n for n in range(31) if real * 2**n > 32767 / 2), 31)
    return int(real * 2**shift), shift


@reference("SOFTMAX")
def softmax(op: Operator, x: np.ndarray) -> np.ndarray:
    beta = op.options["beta"]
    if x.dtype == "float32":
        powers = np.exp((x - x.max(-1, keepdims=True)) * np.float32(beta))
        return powers / ordered_sum(powers)[..., None]
    below = wide(x) - x.max(-1, keepdims=True)
    if x.dtype == "int16":
        return _softmax_int16(scaled(below, op.inputs[0].scale * beta / (10 / 65535)))
    fixed, exponent = split_multiplier(min(beta * op.inputs[0].scale * 2**26, INT32_MAX))
    powers = curves.exponential(multiply(below, fixed, exponent), 5)
    powers *= below >= -_radius(5, exponent)
    total = shift_right(powers, 12).sum(-1, keepdims=True)  # in Q12
    length = bit_length(total)
    share = curves.reciprocal_of_one_plus((total << 32 - length) - 2**31)
    bits = np.iinfo(op.output.dtype).bits
    return stored(op.output, shift_right(high_multiply(share, powers), length - 20 + 31 - bits))


def _softmax_int16(below: np.ndarray) -> np.ndarray:
    """`below` is in 65,535ths of 10."""
    powers = curves.tabulated_int16(np.exp, -10, 0, wrapped(below + 32767, "int32"))
    total = powers.sum(-1, keepdims=True)
    length = bit_length(total)
    fraction = shift_right(total << 31 - length, 14) - 2**16 - 2**15
    share = curves.tabulated_int16(lambda x: 1 / (1 + x), 0, 1, fraction)
    return saturated(shift_right(powers * share, length - 1), "int16")


@reference("LOG_SOFTMAX")
def log_softmax(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "float32":
        below = x - x.max(-1, keepdims=True)
        return below - np.log(ordered_sum(np.exp(below)))[..., None]
    below = wide(x) - x.max(-1, keepdims=True)
    fixed, exponent = split_multiplier(min(op.inputs[0].scale * 2**26, INT32_MAX))
    q5, lowest = multiply(below, fixed, exponent), -_radius(5, exponent)
    powers = curves.exponential(q5, 5) * (below >= lowest)
    total = curves.logarithm(shift_right(powers, 12).sum(-1, keepdims=True))
    cut = np.maximum(lowest - 1, scaled(total - 2**31, 2.0 ** (31 - exponent) / fixed))
    return np.where(below > cut, stored(op.output, shift_right(q5 - total, 22)), -128)


@reference("GELU")
def gelu(op: Operator, x: np.ndarray) -> np.ndarray:
    if x.dtype == "int8":
        x = np.float32(op.inputs[0].scale) * centred(op.inputs[0], x).astype(np.float32)
    x = x.astype(np.float64)
    if op.options["approximate"]:
        y = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    else:
        y = x / 2 * np.vectorize(math.erfc, "d")(x * -math.sqrt(0.5))
    if op.output.dtype == "float32":
        return y
    return stored(op.output, rounded(y.astype(np.float32) * (1 / np.float32(op.output.scale))))


@reference("L2_NORMALIZATION")
def l2_normalization(op: Operator, x: np.ndarray) -> np.ndarray:
    x = centred(op.inputs[0], x)
    squares = ordered_sum(x * x)[..., None]
    if x.dtype == "float32":
        return x / np.maximum(np.sqrt(squares), np.float32(1e-6))
    fixed, exponent = curves.inverse_square_root(np.maximum(squares, 1))
    return saturated(multiply(x, fixed, exponent + 7), "int8")
