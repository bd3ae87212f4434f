"""Layers that TFLM mishandles, restated as layers that mean the same and that it runs soundly."""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import real_values
from viperlite_tools.kinds import Trait, bias_of, kind_of
from viperlite_tools.kinds.detection import POST_PROCESS

_MOST_JOINED = 10  # the inputs that TFLM takes in a CONCATENATION


def repair(op: Operator) -> list[Operator]:
    """The operators that TFLM should run in place of `op`. Most often that is `op` itself."""
    traits = kind_of(op).traits
    is_convolution = (Trait.WEIGHTED | Trait.WINDOWED) in traits
    if is_convolution and op.omitted == (2,):
        return [replace(op, omitted=())]  # a bias of -1 can crash it, but two inputs do not
    if Trait.WIDE_BIAS in traits and op.output.dtype == "int16":
        return [_as_int64(op, bias_of(op))]
    if op.kind == "SPACE_TO_BATCH_ND" and op.inputs[2].data is not None:
        return _pad_first(op)
    if op.kind == "CONCATENATION" and len(op.inputs) > _MOST_JOINED:
        return _join_in_parts(op)
    if kind_of(op) is POST_PROCESS:
        return _dequantize_first(op)
    return [op]


def without_leftovers(op: Operator, arrays: dict[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
    """Its outputs. After the last of a list of boxes, TFLM may leave what the arena held."""
    results = {y: arrays[y] for y in op.outputs if y in arrays}
    if kind_of(op) is POST_PROCESS:
        *lists, count = op.outputs
        for y in lists:
            results[y] = results[y].copy()
            results[y].reshape(lists[1].size, -1)[int(results[count].item()) :] = 0
    return results


def _dequantize_first(op: Operator) -> list[Operator]:
    """TFLM takes only floats here, where LiteRT also takes the integers."""
    real = {
        x: Tensor(x.name, x.shape, "float32", data=None if x.data is None else real_values(x))
        for x in op.inputs
        if x.dtype != "float32"
    }
    before = [Operator("DEQUANTIZE", [x], [y]) for x, y in real.items() if x.data is None]
    return [*before, replace(op, inputs=[real.get(x, x) for x in op.inputs])] if real else [op]


def _as_int64(op: Operator, bias: Tensor | None) -> Operator:
    """TFLM reads these layers' biases as int64, even if they are not."""
    if not bias or bias.dtype == "int64":
        return op
    longer = replace(bias, dtype="int64", data=bias.values.astype(np.int64))
    return replace(op, inputs=[*op.inputs[:-1], longer])


def _join_in_parts(op: Operator) -> list[Operator]:
    first = op.inputs[:_MOST_JOINED]
    shape = np.concatenate([np.empty(x.shape, []) for x in first], op.options["axis"]).shape
    part = Tensor("part", shape, op.output.dtype, op.output.quantization)
    rest = replace(op, inputs=[part, *op.inputs[_MOST_JOINED:]])
    return [replace(op, inputs=first, outputs=[part]), *repair(rest)]


def _pad_first(op: Operator) -> list[Operator]:
    """TFLM fills the margins of a SPACE_TO_BATCH_ND from memory that it never sets."""
    x, blocks, margins = op.inputs
    widths = np.pad(margins.values, [(1, 1), (0, 0)])  # none around the batch and the channels
    shape = tuple((x.shape + widths.sum(axis=1)).tolist())
    padded = Tensor("padded", shape, x.dtype, x.quantization)
    no_margins = replace(margins, data=np.zeros_like(margins.values))
    return [
        Operator("PAD", [x, Tensor("widths", widths.shape, "int32", data=widths)], [padded]),
        replace(op, inputs=[padded, blocks, no_margins]),
    ]
