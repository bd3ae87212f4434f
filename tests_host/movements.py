"""Random operators that only move data."""

import numpy as np

from tests_host.graphs import constant, operator, random_values, tensor
from tests_host.layers import pick, zero_point


def data(rng, ranks=(1, 4), dtypes=("int8", "int8", "int16", "int32", "float32"), shape=None):
    """Some have a long last dimension, for the kernel's unrolled loop."""
    if shape is None:
        shape = rng.integers(1, 5, rng.integers(*ranks, endpoint=True))
        shape[-1:] = pick(rng, 1, 3, 4, 6, 11, 36)
    dtype = pick(rng, *dtypes)
    if dtype in ("int8", "int16"):
        return tensor(shape, dtype, 0.5, zero_point(rng) if dtype == "int8" else 0)
    return tensor(shape, dtype)


def like(x, shape, values=None):
    y = tensor(shape, x.dtype)
    y.quantization, y.data = x.quantization, values
    return y


def pad(rng):
    x = data(rng)
    margins = rng.choice([0, 0, 1, 2, 4], (len(x.shape), 2))
    margins[:-2] //= 2
    inputs, y = [x, constant(margins, "int32")], like(x, x.shape + margins.sum(1))
    if rng.random() < 0.5:
        return operator("PAD", inputs, y)
    return operator("PADV2", [*inputs, like(x, (), random_values(rng, (), x.dtype))], y)
