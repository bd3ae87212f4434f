"""Random convolutional networks, with all that makes it hard to run them in bands of rows."""

import re

import numpy as np
import pytest

from tests_host.helpers import float_layers, layers
from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.layers import pick
from viperlite_tools import api
from viperlite_tools.compiler import compile_graph
from viperlite_tools.errors import ModelError


def like(x, shape, scale=1):
    if x.dtype == "float32":
        return tensor(shape, x.dtype)
    return tensor(shape, scale=x.scale * scale, zero_point=x.zero_point)


def geometry(rng, x, keeps_size=False, dilates=True):
    """The taps, the output's height and width, and the options."""
    size = np.array(x.shape[1:3])
    taps = np.where(size > 1, pick(rng, (1, 1), (3, 3), (3, 3), rng.integers(1, 6, 2)), 1)
    strides = np.where((size > 8) & (not keeps_size), rng.choice([1, 1, 1, 2, 2, 3], 2), 1)
    dilations = rng.choice([1, 1, 1, 1 + dilates], 2)
    reach = (taps - 1) * dilations + 1
    is_valid = not keeps_size and (reach * 2 <= size + 1).all() and rng.random() < 0.4
    options = {"padding": "VALID" if is_valid else "SAME"}
    options |= {"stride_h": int(strides[0]), "stride_w": int(strides[1])}
    if dilates:
        options |= {"dilation_h_factor": int(dilations[0]), "dilation_w_factor": int(dilations[1])}
    return taps, -(-(size - (reach - 1) * is_valid) // strides), options


def convolution(rng, x, count=None):
    taps, size, options = geometry(rng, x, keeps_size=bool(count))
    kind, depth = "CONV_2D", x.shape[3]
    if count or rng.integers(2):
        count = count or pick(rng, 3, 4, 8, 13, 16, 24)
        weights = (count, *taps, depth)
    else:
        kind, options["depth_multiplier"] = "DEPTHWISE_CONV_2D", pick(rng, 1, 1, 1 + (depth < 9))
        count = depth * options["depth_multiplier"]
        weights = (1, *taps, count)
    options["fused_activation_function"] = "NONE"
    family = float_layers if x.dtype == "float32" else layers
    return [family.weighted(rng, kind, x, weights, (1, *size, count), **options)]


def pool(rng, x):
    (height, width), size, options = geometry(rng, x, dilates=False)
    options |= {"filter_height": int(height), "filter_width": int(width)}
    kind = pick(rng, "MAX_POOL_2D", "AVERAGE_POOL_2D")
    return [operator(kind, [x], like(x, (1, *size, x.shape[3])), **options)]


def pad(rng, x):
    """A convolution that follows takes it over, unless it pads the channels too."""
    margins = (
        rng.integers(0, 4, (4, 2)) * np.array([0, x.shape[1] > 1, 1, rng.random() < 0.3])[:, None]
    )
    shape = np.add(x.shape, margins.sum(1))
    return [operator("PAD", [x, constant(margins, "int32")], like(x, shape))]


def activation(rng, x):
    if x.dtype == "int8" and rng.integers(2):
        return [operator("QUANTIZE", [x], like(x, x.shape, 1.3))]
    gains = rng.integers(1, 100, x.shape[3]).astype(x.dtype)
    gain = constant(gains, scale=0.01) if x.dtype == "int8" else constant(gains / 100)
    return [operator("MUL", [x, gain], like(x, x.shape))]


def residual(rng, x):
    branch = convolution(rng, x, pick(rng, 4, 16, 32))
    branch += convolution(rng, branch[-1].output, x.shape[3])
    y = branch[-1].output
    total = like(x, x.shape, 1 + y.scale / x.scale)
    return [*branch, operator(pick(rng, "ADD", "SUB"), pick(rng, [x, y], [y, x]), total)]


def two_ways(rng, x):
    """A pool and its own input, side by side."""
    window = {"filter_height": 1 + 2 * (x.shape[1] > 1), "filter_width": 2}
    pooled = operator(
        "MAX_POOL_2D", [x], like(x, x.shape), padding="SAME", stride_h=1, stride_w=1, **window
    )
    joined = like(x, (*x.shape[:3], 2 * x.shape[3]))
    return [pooled, operator("CONCATENATION", [x, pooled.output], joined, axis=3)]


def as_a_sequence(_, x):
    """And back, as a converter writes a Conv1D."""
    shapes = x.shape[1:], x.shape
    there = operator("RESHAPE", [x], like(x, shapes[0]), new_shape=shapes[0])
    return [there, operator("RESHAPE", there.outputs, like(x, x.shape), new_shape=x.shape)]


def random_cnn(rng, dtype="int8", blocks=6):
    shape = pick(rng, *[(1, *rng.integers(13, 30, 2))] * 4, (1, 1, rng.integers(60, 200)))
    shape = (*shape, pick(rng, 1, 3, 4))
    x = layers.activation(rng, shape) if dtype == "int8" else float_layers.floats(*shape)
    operators = convolution(rng, x, pick(rng, 5, 16))
    makers = [convolution] * 4 + [residual] * 2 + [pool, pad, activation, two_ways, as_a_sequence]
    for _ in range(blocks):
        operators += pick(rng, *makers)(rng, operators[-1].output)
    for _ in range(2):  # so that the output does not set the arena
        last = operators[-1].output
        size = (1, *(-(-np.array(last.shape[1:3]) // 2)), last.shape[3])
        window = dict.fromkeys(["filter_height", "filter_width", "stride_h", "stride_w"], 2)
        operators += [operator("MAX_POOL_2D", [last], like(last, size), padding="SAME", **window)]
    outputs = [op.output for op in operators[:-1] if op.kind != "PAD" and rng.random() < 0.03]
    return chain(*operators, outputs=[*outputs, operators[-1].output])


def least_arena(graph, target):
    """As the error for too low a limit names it."""
    with pytest.raises(ModelError, match="The least is") as refusal:
        compile_graph(api.open_model(graph, max_arena=1), target)
    return int(re.search(r"--max-arena (\d+)", str(refusal.value))[1])
