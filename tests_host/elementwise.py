"""Random integer operators without weights, with odd shapes and extreme scales."""

import numpy as np

from tests_host.graphs import constant, operator, random_values, tensor
from tests_host.layers import ACTIVATIONS, pick, zero_point


def shape(rng, most_rank=4):
    return tuple(rng.choice([1, 2, 3, 4, 5], rng.integers(most_rank + 1)).tolist())


def quantized(rng, shape, dtype="int8", scale=None):
    """An activation. Only 8-bit ones have a zero point, and int32 has no scale either."""
    if dtype == "int32":
        return tensor(shape, dtype)
    offset = 0 if dtype == "int16" else zero_point(rng) + 128 * (dtype == "uint8")
    return tensor(shape, dtype, scale or 2 ** rng.uniform(-7, 0), offset)


def frozen(rng, x):
    x.data = random_values(rng, x.shape, x.dtype)
    return x


def operands(rng, dtype):
    """Two tensors that broadcast, of which one may be a constant, and the shape of their result."""
    whole = pick(rng, shape(rng), shape(rng), (2, 61))
    shapes = [
        pick(
            rng, whole, whole, whole, (), tuple(pick(rng, 1, n) for n in whole[rng.integers(2) :])
        )
        for _ in range(2)
    ]
    pair = [quantized(rng, each, dtype) for each in shapes]
    if rng.random() < 0.4:
        frozen(rng, pick(rng, *pair))
    return pair, np.broadcast_shapes(*shapes)


def add(rng):
    dtype = pick(rng, "int8", "int8", "int8", "int16")
    (a, b), whole = operands(rng, dtype)
    ratio = pick(rng, *[2 ** rng.uniform(-3, 3)] * 3, 1, 0.5, 2 ** rng.uniform(-36, 36))
    b.quantization = quantized(rng, (), dtype, a.scale * ratio).quantization
    finest = 2.0 ** (-18.5 if dtype == "int8" else -13.5)
    gain = pick(rng, *[2 ** rng.uniform(-1, 2)] * 4, 2, 2 ** rng.uniform(-12, 14), finest)
    y = quantized(rng, whole, dtype, max(a.scale, b.scale) * gain)
    activation = pick(rng, *ACTIVATIONS) if y.scale > 1e-6 else "NONE"
    return operator(pick(rng, "ADD", "SUB"), [a, b], y, fused_activation_function=activation)


def mul(rng):
    dtype = pick(rng, "int8", "int8", "int16")
    (a, b), whole = operands(rng, dtype)
    gain = pick(rng, *[np.iinfo(dtype).max * rng.uniform(0.3, 2)] * 3, 2 ** rng.uniform(-3, 34))
    y = quantized(rng, whole, dtype, a.scale * b.scale * gain)
    return operator("MUL", [a, b], y, fused_activation_function=pick(rng, *ACTIVATIONS))


def extremum(rng):
    (a, b), whole = operands(rng, pick(rng, "int8", "int16", "int32"))
    y = tensor(whole, a.dtype)
    y.quantization = b.quantization = a.quantization
    return operator(pick(rng, "MINIMUM", "MAXIMUM"), [a, b], y)


def int32_arithmetic(rng):
    kind = pick(rng, "ADD", "SUB", "MUL", "DIV")
    (a, b), whole = operands(rng, "int32")
    if kind == "DIV":  # TFLM crashes on a division by 0, or of -2**31 by -1
        divisors = random_values(rng, b.shape, "int32") >> rng.integers(0, 32, b.shape, np.int32)
        a.data, b = None, constant(np.where(np.isin(divisors, (0, -1)), 1, divisors), "int32")
    activation = "NONE" if kind == "ADD" else pick(rng, "NONE", "NONE", *ACTIVATIONS)
    return operator(kind, [a, b], tensor(whole, "int32"), fused_activation_function=activation)
