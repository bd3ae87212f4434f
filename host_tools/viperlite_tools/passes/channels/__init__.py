"""Drops the int8 channels that cannot change the output, whatever the input is.

Training leaves filters that never fire, and channels that no later filter weighs. One walk bounds
every channel with TFLM's own arithmetic. A second, from the outputs back, keeps those that some
kept filter needs. What a dropped constant added to a sum goes into that filter's bias, so every
channel that stays has the very values that it has in the user's model.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.channels import Narrowed
from viperlite_tools.kinds import (
    Trait,
    bias_of,
    data_of,
    has,
    kind_of,
    operand,
    position_of,
    weights_of,
)
from viperlite_tools.passes.channels.choice import Analysis, channels_to_keep
from viperlite_tools.passes.channels.filters import Filters
from viperlite_tools.passes.int8 import symmetric_scales
from viperlite_tools.passes.tensors import along, constant


def drop_channels(graph: Graph) -> Graph:
    """Each tensor that loses channels becomes a `Narrowed`. No layer goes altogether."""
    analysis = Analysis(graph)
    narrowed = {y: Narrowed.of(y, kept) for y, kept in channels_to_keep(graph, analysis).items()}
    operators = [
        _narrow(op, analysis, narrowed) if narrowed.keys() & (*op.inputs, *op.outputs) else op
        for op in graph.operators
    ]
    return replace(graph, operators=operators)


def _narrow(op: Operator, analysis: Analysis, narrowed: dict[Tensor, Narrowed]) -> Operator:
    """The layer on the channels that stay."""
    y = narrowed.get(op.output, op.output)
    inputs = [narrowed.get(x, x) for x in op.inputs]
    new = replace(op, inputs=inputs, outputs=[y], options=dict(op.options))
    if has(op, Trait.WEIGHTED):
        _cut_filters(new, analysis.filters.get(op))
    elif has(op, Trait.ELEMENTWISE | Trait.JOIN):
        for x, _, targets in analysis.links[op]:
            if x.data is not None:  # one that is taken twice is replaced in order
                inputs[inputs.index(x)] = _cut(x, -1, _kept(y)[targets])
    elif has(op, Trait.PAD):
        margins = op.inputs[1].values.copy()
        before, _, after = np.split(_kept(y), margins[-1, 0] + np.r_[0, op.inputs[0].shape[-1]])
        margins[-1] = before.sum(), after.sum()
        inputs[1] = replace(inputs[1], data=margins)

    if shape := operand(op, "shape"):
        inputs[position_of(op, "shape")] = constant(shape.name, np.array(y.shape), "int32")
    if "new_shape" in op.options:
        new.options["new_shape"] = y.shape
    if "depth_multiplier" in op.options:
        new.options["depth_multiplier"] = y.shape[-1] // data_of(new).shape[-1]
    return new


def _cut_filters(op: Operator, filters: Filters | None) -> None:
    """`filters` are those of a layer that mixes channels."""
    x, weights, bias, kept = data_of(op), weights_of(op), bias_of(op), _kept(op.output)
    filter_axis, channel_axis = kind_of(op).weight_axes
    sums = bias.values.ravel() if bias else np.zeros(len(kept))
    if filters and isinstance(x, Narrowed):
        sums = filters.bias_without(~x.kept)
        is_constant = along(filters.is_constant, filter_axis, len(weights.shape))
        weights = replace(weights, data=weights.values * ~is_constant)
        # A dense layer may flatten its input, and then meets each channel again and again.
        weights = _cut(weights, channel_axis, np.resize(x.kept, weights.shape[channel_axis]))
    weights = _cut(weights, filter_axis, kept)
    assert weights.quantization
    scales = np.array(weights.quantization.scales)
    scales = scales[kept] if len(scales) > 1 else scales
    weights.quantization = symmetric_scales(scales, filter_axis)
    bias = constant(bias.name if bias else "bias", sums[kept], "int32")
    bias.quantization = symmetric_scales(scales * x.scale, 0)
    op.inputs[position_of(op, "weights")] = weights
    op.inputs[kind_of(op).inputs.index("bias") :], op.omitted = [bias], ()


def _kept(tensor: Tensor) -> np.ndarray:
    return tensor.kept if isinstance(tensor, Narrowed) else np.full(tensor.shape[-1], True)


def _cut(tensor: Tensor, axis: int, kept: np.ndarray) -> Tensor:
    data = tensor.values.compress(kept, axis)
    return replace(tensor, shape=data.shape, data=data, index=None)
