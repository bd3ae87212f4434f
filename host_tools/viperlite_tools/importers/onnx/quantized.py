"""A QDQ file has float layers between DequantizeLinear and QuantizeLinear. They become int8 ones.

A layer stays in float32 wherever int8 could not give the file's values, to within a step.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Quantization, Tensor
from viperlite_tools.graph.fixed_point import quantize
from viperlite_tools.importers.onnx.layers import needed
from viperlite_tools.importers.onnx.merging import WEIGHTED, merge
from viperlite_tools.tflite_schema import default_options

# These choose among their inputs, so it is all one whether values are rounded before or after.
_CHOOSING = {"RESHAPE", "TRANSPOSE", "STRIDED_SLICE", "GATHER", "PAD", "PADV2", "MIRROR_PAD"}
_CHOOSING |= {"CONCATENATION", "MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN", "MAXIMUM", "MINIMUM"}
_CHOOSING |= {"RESIZE_NEAREST_NEIGHBOR"}
_RESCALING = {"ADD", "SUB", "MUL", "MEAN", "SUM", "BATCH_MATMUL", "RELU", "LEAKY_RELU", "PRELU"}
_RESCALING |= {"ELU", "GELU", "HARD_SWISH"}
_AT_THEIR_INPUTS_SCALE = {"AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
_AT_A_FIXED_SCALE = {
    "LOGISTIC": Quantization((1 / 256,), (-128,)),
    "SOFTMAX": Quantization((1 / 256,), (-128,)),
    "TANH": Quantization((1 / 128,), (0,)),
}
_COARSEST = 1.5  # times the file's step: a result that is rounded twice stays within one of those


def use_integers(
    operators: Sequence[Operator], inputs: Sequence[Tensor], outputs: Sequence[Tensor]
) -> tuple[list[Operator], dict[Tensor, Tensor]]:
    """The new operators, and for each of the file's integer tensors the int8 one in its place."""
    if not any(op.kind in ("QUANTIZE", "DEQUANTIZE") for op in operators):
        return list(operators), {}
    operators = merge(list(_with_scalings_as_convolutions(operators)), outputs)
    rewriter = _Rewriter(_wanted_scales(operators, outputs))
    for x in inputs:
        rewriter.take(x)
    for op in operators:
        rewriter.visit(op)
    for y in outputs:
        rewriter.give(y)
    return needed(rewriter.operators, outputs), rewriter.integers


def _signed(x: Tensor) -> Quantization | None:
    """The int8 form of an 8-bit tensor's quantisation."""
    if not x.quantization or x.dtype not in ("int8", "uint8"):
        return None
    return Quantization((x.scale,), (x.zero_point - 128 * (x.dtype == "uint8"),))


def _wanted_scales(
    operators: Sequence[Operator], outputs: Sequence[Tensor]
) -> dict[Tensor, Quantization]:
    """The float tensors that every reader goes on to round in the same way."""
    asked: dict[Tensor, set[Quantization | None]] = defaultdict(set, {y: {None} for y in outputs})

    def only(x: Tensor) -> Quantization | None:
        return next(iter(asked[x])) if len(asked[x]) == 1 else None

    for op in reversed(operators):
        passed_on = only(op.output) if op.kind in (*_CHOOSING, "RELU", "RELU6") else None
        for x in op.inputs:
            asked[x].add(_signed(op.output) if op.kind == "QUANTIZE" else passed_on)
    return {x: found for x in list(asked) if x.dtype == "float32" and (found := only(x))}


class _Rewriter:
    def __init__(self, wanted: dict[Tensor, Quantization]) -> None:
        self.operators: list[Operator] = []
        self.integers: dict[Tensor, Tensor] = {}  # the int8 tensor with the same real values
        self._wanted = wanted

    def take(self, x: Tensor) -> None:
        if scale := _signed(x) or self._wanted.get(x):
            self.integers[x] = self._at(scale, x)

    def give(self, y: Tensor) -> None:
        if _signed(y):
            self.operators.append(Operator("QUANTIZE", [self.integers[y]], [y]))

    def visit(self, op: Operator) -> None:
        x, y = op.inputs[0], op.output
        if op.kind == "QUANTIZE" and (scale := _signed(y)):
            self.integers[y] = self._at(scale, self.integers.get(x, x))
            return
        found = self.integers.get(x) if op.kind == "DEQUANTIZE" else self._convert(op)
        if found:
            self.integers[y] = found
            op = Operator("DEQUANTIZE", [found], [y])  # for the layers that stay in float32
        if not (found and _signed(y)):
            self.operators.append(op)

    def _at(self, scale: Quantization, x: Tensor) -> Tensor:
        if (x.dtype, x.quantization) == ("int8", scale):
            return x
        if x.data is not None:
            like = replace(x, dtype="int8", quantization=scale)
            real = x.scale * (x.data.astype(float) - x.zero_point)
            return replace(like, data=quantize(np.clip(real, -1e30, 1e30), like))
        return self._add(Operator("QUANTIZE", [x], [x]), [x], scale)

    def _add(self, op: Operator, inputs: list[Tensor], scale: Quantization) -> Tensor:
        y = Tensor(op.output.name, op.output.shape, "int8", scale)
        self.operators.append(replace(op, inputs=inputs, outputs=[y]))
        return y

    def _convert(self, op: Operator) -> Tensor | None:
        """The output of the operator's int8 form, if it has one."""
        computed = [self.integers.get(x) for x in op.inputs if x.data is None]
        scales = {x and x.quantization for x in computed}
        if None in scales or not computed:
            return None
        inputs = [self.integers.get(x, x) for x in op.inputs]
        own, wanted = scales.pop(), self._wanted.get(op.output)
        assert own
        if op.kind in _CHOOSING:
            has_others = op.kind in ("CONCATENATION", "MAXIMUM", "MINIMUM", "PADV2")
            is_exact = _signed(op.output) or not (scales or (has_others and _has_constants(op)))
            if not (scale := own if is_exact else wanted):
                return None
            data = [x if x.dtype == "int32" else self._at(scale, x) for x in inputs]
            return self._add(op, data, scale)
        if not wanted:
            return None
        if op.kind == "AVERAGE_POOL_2D" and own != wanted and op.options["padding"] == "VALID":
            # A convolution can change the scale, as TFLite's pools cannot.
            shape = (
                1,
                op.options["filter_height"],
                op.options["filter_width"],
                op.output.shape[3],
            )
            op = _as_convolution(op, np.full(shape, 1 / shape[1] / shape[2]))
            inputs += op.inputs[1:]
        if op.kind in WEIGHTED:
            found = _with_integer_weights(op.kind, inputs, own.scales[0])
            return self._add(op, found, wanted) if found else None
        if op.kind in _RESCALING:
            exact = [_exactly(x) if x.dtype == "float32" else x for x in inputs]
            return self._add(op, list(filter(None, exact)), wanted) if all(exact) else None
        if op.kind == "RELU6":  # which has one scale for its input and its output
            return self._add(op, [self._at(wanted, inputs[0])], wanted)
        if op.kind == "RESIZE_BILINEAR":  # TFLM's int8 one steps through its input in 1024ths
            spans = np.array([inputs[0].shape, op.output.shape]) - op.options["align_corners"]
            if (1024 * spans[0] % np.maximum(spans[1], 1)).any():
                return None
        scale = own if op.kind in _AT_THEIR_INPUTS_SCALE else _AT_A_FIXED_SCALE.get(op.kind)
        is_fine = scale and scale.scales[0] <= _COARSEST * wanted.scales[0]
        return self._add(op, inputs, scale) if scale and is_fine else None


def _has_constants(op: Operator) -> bool:
    """Other than the lowest float, with which a MAX_POOL_2D is padded."""
    values = (x.values for x in op.inputs if x.data is not None and x.dtype == "float32")
    return any((each > np.finfo(np.float32).min).any() for each in values)


def _with_scalings_as_convolutions(operators: Sequence[Operator]) -> Iterator[Operator]:
    """A batch normalisation is then one layer, with a scale for each channel."""
    rounded = {op.output for op in operators if op.kind == "DEQUANTIZE"}
    for op in operators:
        x, factors = op.inputs[0], op.inputs[-1]
        is_scaling = op.kind == "MUL" and x in rounded and factors.data is not None
        if is_scaling and len(x.shape) == 4 and factors.shape == (1, 1, 1, x.shape[3]):
            op = _as_convolution(op, factors.values)
        yield op


def _as_convolution(op: Operator, filters: np.ndarray) -> Operator:
    weights = Tensor("filters", filters.shape, "float32", data=filters.astype(np.float32))
    bias = Tensor("bias", filters.shape[3:], "float32", data=np.zeros(filters.shape[3], "f4"))
    options = default_options("DEPTHWISE_CONV_2D")
    options |= {"depth_multiplier": 1, "stride_h": 1, "stride_w": 1}
    options |= {name: value for name, value in op.options.items() if name in options}
    return Operator("DEPTHWISE_CONV_2D", [op.inputs[0], weights, bias], op.outputs, options)


def _with_integer_weights(kind: str, inputs: list[Tensor], scale: float) -> list[Tensor] | None:
    at, axis = WEIGHTED[kind]
    weights, bias = inputs[at], inputs[-1]
    by_channel = np.moveaxis(weights.values, axis, 0)
    rows = by_channel.reshape(len(by_channel), -1)
    steps = _steps(rows, np.where(rows.max(1) >= -rows.min(1), 127, 128))
    if steps is None:
        return None
    biases = np.round(bias.values / (steps.astype(float) * scale))
    data = np.moveaxis(np.round(rows / steps[:, None]).reshape(by_channel.shape), 0, axis)
    if np.abs(biases).max() >= 2**30 or data.max() > 127:
        return None
    zeros = (0,) * len(steps)
    result = list(inputs)
    result[at] = _integers(weights, data, "int8", Quantization(tuple(steps.tolist()), zeros, axis))
    of_bias = Quantization(tuple((steps * np.float32(scale)).tolist()), zeros)
    result[-1] = _integers(bias, biases, "int32", of_bias)
    return result


def _exactly(x: Tensor) -> Tensor | None:
    row = x.values.reshape(1, -1)
    low, high = min(float(row.min()), 0), max(float(row.max()), 0)
    if not np.isfinite(high - low):
        return None
    most = int(255.01 * max(high, -low) / (high - low)) if high > low else 1
    if (steps := _steps(row, np.array([most]))) is None:
        return None
    zero_point = -128 - round(low / steps.item())
    scale = Quantization((steps.item(),), (zero_point,))
    return _integers(x, np.round(x.values / steps.item()) + zero_point, "int8", scale)


def _integers(x: Tensor, data: np.ndarray, dtype: str, scale: Quantization) -> Tensor:
    return replace(x, dtype=dtype, quantization=scale, data=data.astype(dtype, order="C"))


def _steps(rows: np.ndarray, most: np.ndarray) -> np.ndarray | None:
    """For each row, the finest step of which it holds whole multiples, up to `most` of them.

    The file's integers are found again from their real values, since those have been through
    whatever reordered, split or scaled them on the way here.
    """
    largest, counts = np.abs(rows).max(1).astype(float), most.copy()
    unsettled = np.flatnonzero(largest)
    while len(unsettled):
        multiples = rows[unsettled] * (counts / np.maximum(largest, 1e-37))[unsettled, None]
        unsettled = unsettled[~(np.abs(multiples - np.round(multiples)).max(1) < 1e-3)]
        counts[unsettled] -= 1
        if not counts.all():
            return None
    return (np.where(largest, largest, largest.max() or 1) / counts).astype(np.float32)
