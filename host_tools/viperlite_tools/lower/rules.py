"""Rules that several operators share."""

from __future__ import annotations

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import ACTIVATION_RANGES
from viperlite_tools.kinds import bias_of, data_of, operand, parameters_of


def quantized(op: Operator) -> str | None:
    """8-bit and 16-bit activations have one scale above 0, and a zero point within their type.

    Fix: Convert with full integer quantisation and a representative data set.
    """
    for tensor in (*op.inputs, *op.outputs):
        is_weights = tensor is operand(op, "weights")
        if tensor.dtype not in ("int8", "uint8", "int16"):
            continue
        if tensor.quantization is None:
            return f"{tensor.name!r} has no scale"
        if len(tensor.quantization.scales) > 1 and not is_weights:
            return f"{tensor.name!r} has {len(tensor.quantization.scales)} scales"
        if tensor.scale < 0 and not is_weights:
            return f"{tensor.name!r} has the scale {tensor.scale:g}"
        if not np.iinfo(tensor.dtype).min <= tensor.zero_point <= np.iinfo(tensor.dtype).max:
            return f"{tensor.name!r} has the zero point {tensor.zero_point}"
    return None


def not_empty(op: Operator) -> str | None:
    """No tensor is empty."""
    return next((f"{x.name!r} is {x}" for x in (*op.inputs, *op.outputs) if not x.size), None)


def constant_parameters(op: Operator) -> str | None:
    """Every input after the first is a constant.

    Fix: Freeze the layer's variables, and give the model a fixed input shape, before converting.
    """
    computed = [tensor for tensor in parameters_of(op) if tensor.data is None]
    return f"{computed[0].name!r} is computed at run time" if computed else None


def known_activation(op: Operator) -> str | None:
    """A fused activation is RELU, RELU6 or RELU_N1_TO_1.

    Fix: Make the activation a layer of its own.
    """
    activation = op.activation
    return None if activation in ACTIVATION_RANGES else f"its fused activation is {activation}"


def same_shape(op: Operator) -> str | None:
    """The output has as many elements as the input, in rows of the same length."""
    x, y = data_of(op), op.output
    return None if (x.size, x.shape[-1:]) == (y.size, y.shape[-1:]) else f"{x} gives {y}"


def same_size(op: Operator) -> str | None:
    """The output has the input's type and count of elements."""
    x, y = data_of(op), op.output
    return None if (x.size, x.dtype) == (y.size, y.dtype) else f"{x} gives {y}"


def same_quantization(op: Operator) -> str | None:
    """The output has the input's scale and zero point."""
    x, y = data_of(op), op.output
    if abs(x.scale - y.scale) > 1e-6 or x.zero_point != y.zero_point:
        return f"they go from {x.scale:g} and {x.zero_point} to {y.scale:g} and {y.zero_point}"
    return None


def bias_per_filter(op: Operator) -> str | None:
    """The bias has one value for each output channel."""
    bias = bias_of(op)
    return f"{bias} for {op.output}" if bias and (bias.size,) != op.output.shape[-1:] else None
