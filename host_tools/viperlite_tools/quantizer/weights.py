"""The constants and the state of a quantised layer."""

import math
from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Quantization, Tensor
from viperlite_tools.graph.fixed_point import quantize, real_values
from viperlite_tools.quantizer import layers
from viperlite_tools.quantizer.ranges import Ranges, covering, one_scale

_BIAS_TYPES = {"int8": "int32", "int16": "int64"}
_LARGEST_BIAS = 2**30  # in steps, which leaves a sum room in 32 bits
_CELL_POWERS = (-12, -9)  # of an LSTM cell's scale: finer helps no gate, and LiteRT has no coarser


def stored(tensor: Tensor, dtype: str, quantization: Quantization) -> Tensor:
    """A tensor in other steps, with its values if it is a constant."""
    result = replace(tensor, dtype=dtype, quantization=quantization)
    return result if tensor.data is None else replace(result, data=quantize(tensor.data, result))


def of_weighted(op: Operator, x: Tensor, mean_input: np.ndarray | None) -> list[Tensor]:
    """The weights, with a scale for each output channel, and the bias."""
    weights, bias = op.inputs[1], op.inputs[-1]
    axis, input_axis = layers.WEIGHTED[op.kind]
    offsets = bias.values.ravel().astype(float)
    largest = abs(np.moveaxis(weights.values, axis, 0)).reshape(bias.size, -1).max(1)
    scales = np.maximum(largest / 127, abs(offsets) / x.scale / _LARGEST_BIAS)
    scales = np.where(scales * x.scale > 2.0**-100, scales, scales.max() or 1)
    steps = _symmetric(weights, "int8", scales, axis)
    if mean_input is not None:
        # Rounding the weights shifts each channel's mean, and the bias can shift it back.
        means = mean_input.repeat(op.options.get("depth_multiplier", 1))
        if len(means) == weights.shape[input_axis]:
            shifts = np.moveaxis((real_values(steps) - weights.values) * means, axis, 0)
            offsets -= shifts.reshape(bias.size, -1).sum(1)
    return [steps, _bias(layers.constant(bias.name, offsets), x, steps, _BIAS_TYPES[x.dtype])]


def of_lstm(op: Operator, x: Tensor, y: Tensor, ranges: Ranges) -> Operator:
    weights = [symmetric(each) for each in op.inputs[1:9]]
    biases = [
        _bias(bias, x, matrix, _BIAS_TYPES[x.dtype])
        for bias, matrix in zip(op.inputs[9:13], weights, strict=False)
    ]
    hidden, cell = op.inputs[13:]
    # Only the cell's values after a run are seen, hence the room.
    reach = min(2 * max(1, *map(abs, ranges.seen(cell))), op.options["cell_clip"] or math.inf)
    power = np.clip(math.ceil(math.log2(reach)) - 15, *_CELL_POWERS)
    hidden = replace(hidden, dtype=y.dtype, quantization=y.quantization)
    inputs = [x, *weights, *biases, hidden, stored(cell, "int16", one_scale(2.0**power))]
    # LiteRT looks for the hidden state's scale in the fifth of these.
    unused = [Tensor("gate", (0,), "float32") for _ in range(4)]
    intermediates = [*unused, Tensor("hidden", (0,), y.dtype, y.quantization)]
    return replace(op, inputs=inputs, outputs=[y], intermediates=intermediates)


def of_svdf(op: Operator, x: Tensor, y: Tensor, ranges: Ranges) -> Operator:
    _, by_feature, by_time, *bias, state = op.inputs
    low, high = ranges.seen(state)
    state = stored(state, "int16", covering(2 * low, 2 * high, "int16"))
    # The sum of a filter's products has to fit 32 bits.
    terms = by_time.shape[1] * op.options["rank"]
    by_time = symmetric(by_time, "int16", min(32767, max(1, 2**16 // terms)))
    biases = [_bias(each, state, by_time, "int32") for each in bias]
    return replace(op, inputs=[x, symmetric(by_feature), by_time, *biases, state], outputs=[y])


def symmetric(tensor: Tensor, dtype: str = "int8", steps: int = 127) -> Tensor:
    return _symmetric(tensor, dtype, np.array([(abs(tensor.values).max() or 1) / steps]))


def _bias(bias: Tensor, x: Tensor, weights: Tensor, dtype: str) -> Tensor:
    assert weights.quantization
    return _symmetric(bias, dtype, x.scale * np.array(weights.quantization.scales))


def _symmetric(tensor: Tensor, dtype: str, scales: np.ndarray, axis: int = 0) -> Tensor:
    scales, limit = scales.astype(np.float32), min(np.iinfo(dtype).max, 2**47)
    steps = np.rint(tensor.values / layers.along(scales.astype(float), axis, len(tensor.shape)))
    quantization = Quantization(tuple(scales.tolist()), (0,) * len(scales), axis)
    data = steps.clip(-limit, limit).astype(dtype)
    return replace(tensor, dtype=dtype, quantization=quantization, data=data)
