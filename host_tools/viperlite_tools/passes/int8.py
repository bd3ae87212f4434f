"""How a float layer is written in integers, for the ONNX QDQ import and for `quantize`.

The two differ in where scales come from: the import finds the file's own again, and the quantiser
measures them. All that follows from the scales is here. What an operator demands of its output's
scale is the `int8` rule in its record.
"""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Quantization, Tensor
from viperlite_tools.graph.fixed_point import quantize
from viperlite_tools.kinds import Scale, kind_of, position_of, weights_of
from viperlite_tools.kinds.record import FREE, Int8Rule
from viperlite_tools.passes.tensors import along

BIAS_TYPES = {"int8": "int32", "int16": "int64"}  # by the type of the layer's input
LARGEST_BIAS = 2**30  # in steps, which leaves a sum room in 32 bits
_LARGEST_INT64 = 2**47  # TFLM sums in 48 bits


def rule_of(op: Operator) -> Int8Rule:
    return kind_of(op).int8 or FREE


def shares_scale(op: Operator) -> bool:
    """Whether its inputs and outputs must all have one scale and zero point."""
    return not op.lowering and rule_of(op).scale is Scale.SHARED


def fixed_output(op: Operator, dtype: str) -> Quantization | None:
    """The quantisation that TFLite prescribes for its output, if any. In int16 that is Q15."""
    fixed = rule_of(op).fixed
    return one_scale(2.0**-15) if fixed and dtype == "int16" else fixed


def one_scale(scale: float, zero_point: int = 0) -> Quantization:
    return Quantization((float(np.float32(scale)),), (zero_point,))


def symmetric_scales(scales: np.ndarray, axis: int) -> Quantization:
    return Quantization(tuple(scales.astype(np.float32).tolist()), (0,) * len(scales), axis)


def conversion(source: Tensor, result: Tensor) -> Operator:
    """The operator that gives the same real values in another type, or at another scale."""
    return Operator("DEQUANTIZE" if result.dtype == "float32" else "QUANTIZE", [source], [result])


def quantized(tensor: Tensor, dtype: str, quantization: Quantization) -> Tensor:
    """A float tensor at one scale, with its values if it is a constant."""
    result = replace(tensor, dtype=dtype, quantization=quantization)
    return result if tensor.data is None else replace(result, data=quantize(tensor.data, result))


def symmetric(tensor: Tensor, dtype: str, scales: np.ndarray, axis: int = 0) -> Tensor:
    """A float constant with zero points of 0, and one scale or one for each place on an axis."""
    steps = np.rint(tensor.values / along(scales.astype(float), axis, len(tensor.shape)))
    highest = min(np.iinfo(dtype).max, _LARGEST_INT64)
    lowest = -128 if dtype == "int8" else -highest  # the weights of a QDQ file may use -128
    data = steps.clip(lowest, highest).astype(dtype, order="C")
    return replace(tensor, dtype=dtype, quantization=symmetric_scales(scales, axis), data=data)


def quantize_weights(op: Operator, scales: np.ndarray) -> Tensor:
    """A weighted layer's filters in int8, with a scale for each channel of its output."""
    output_axis, _ = kind_of(op).weight_axes
    return symmetric(weights_of(op), "int8", scales, output_axis)


def bias_scales(x: Tensor, weights: Tensor) -> np.ndarray:
    """A bias is added to the sum of products as it is, so it has the scale of a product."""
    assert weights.quantization
    return x.scale * np.array(weights.quantization.scales)


def weighted_inputs(op: Operator, x: Tensor, weights: Tensor, bias: Tensor) -> list[Tensor]:
    """The inputs of a weighted layer, with these in the places of its own."""
    inputs = list(op.inputs)
    for role, tensor in (("data", x), ("weights", weights), ("bias", bias)):
        inputs[position_of(op, role)] = tensor
    return inputs
