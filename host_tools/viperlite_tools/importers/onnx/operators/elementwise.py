"""Operators of one element at a time."""

import math
from typing import Any

import numpy as np
import onnx

from viperlite_tools.graph import Quantization, Tensor
from viperlite_tools.importers.checks import quantization
from viperlite_tools.importers.onnx.gelu import as_gelu, erf
from viperlite_tools.importers.onnx.layers import NARROWED
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, constant, converts
from viperlite_tools.importers.onnx.values import Operand, Value, combine, combine_all
from viperlite_tools.kinds import Trait, has

UNARY = {
    "Abs": "ABS",
    "Exp": "EXP",
    "HardSwish": "HARD_SWISH",
    "Log": "LOG",
    "Neg": "NEG",
    "Not": "LOGICAL_NOT",
    "Relu": "RELU",
    "Sigmoid": "LOGISTIC",
    "Sqrt": "SQRT",
    "Tanh": "TANH",
}
_IN_ANY_ORDER = {"Add": "ADD", "Sum": "ADD", "Max": "MAXIMUM", "Min": "MINIMUM"}
_IN_ANY_ORDER |= {"And": "LOGICAL_AND", "Or": "LOGICAL_OR"}
_IN_ORDER = {"Sub": "SUB", "Div": "DIV", "PRelu": "PRELU", "Where": "SELECT_V2"}
_COMPARISONS = {"Equal": "EQUAL", "Greater": "GREATER", "GreaterOrEqual": "GREATER_EQUAL"}
_COMPARISONS |= {"Less": "LESS", "LessOrEqual": "LESS_EQUAL"}

converts(" ".join(UNARY))(lambda node, x: x.apply(UNARY[node.kind]))
converts(" ".join(_IN_ANY_ORDER))(lambda node, *x: combine_all(_IN_ANY_ORDER[node.kind], x))
converts(" ".join(_IN_ORDER))(lambda node, *x: combine(_IN_ORDER[node.kind], *x))
converts(" ".join(_COMPARISONS))(
    lambda node, *x: combine(_COMPARISONS[node.kind], *x, dtype="bool")
)
converts("Mul")(lambda node, *x: as_gelu(combine_all("MUL", x)))
converts("Erf")(lambda node, x: erf(x))
converts("Mean")(lambda node, *x: combine_all("ADD", x) / len(x))
converts("Reciprocal")(lambda node, x: 1 / x)
converts("IsNaN")(lambda node, x: combine("NOT_EQUAL", x, x, dtype="bool"))
converts("LeakyRelu")(lambda node, x: x.apply("LEAKY_RELU", alpha=node.get("alpha")))
converts("Elu")(lambda node, x: x.apply("ELU") if node.get("alpha") == 1 else NotImplemented)
converts("Gelu")(lambda node, x: x.apply("GELU", approximate=node.get("approximate") == "tanh"))
converts("HardSigmoid")(
    lambda node, x: (x * (6 * node.get("alpha")) + 6 * node.get("beta")).apply("RELU6") * (1 / 6)
)


@converts("Sign")
def sign(node: Node, x: Value) -> Value:
    above, below = (combine(kind, x, 0, dtype="bool") for kind in ("GREATER", "LESS"))
    rest = combine("MAXIMUM", -1, combine("MINIMUM", 1, x))  # 0 or NaN, and seen to fit any type
    return combine("SELECT_V2", above, 1, combine("SELECT_V2", below, -1, rest))


@converts("Celu")
def celu(node: Node, x: Value) -> Value:
    """The standard's function for it departs from its formula, and ONNX Runtime, below 0."""
    if node.get("alpha") <= 0:
        raise Unsupported(f"its alpha is {node.get('alpha'):g}", "Make it positive.")
    return NotImplemented


@converts("Softplus")
def softplus(node: Node, x: Value) -> Value:
    """In the form that cannot overflow, and by its series where 1 + small would lose the bits."""
    small = x.apply("ABS").apply("NEG").apply("EXP")
    is_tiny = combine("LESS", small, 2**-8, dtype="bool")
    rest = combine("SELECT_V2", is_tiny, small * (small * -0.5 + 1), (small + 1).apply("LOG"))
    return rest + x.apply("RELU")


@converts("Clip")
def clip(node: Node, x: Value, *_: Any) -> Value:
    low, high = (
        np.ravel(node.get(*bound))[0] for bound in (("min", -math.inf), ("max", math.inf))
    )
    held = np.finfo("f4") if _is_float(x) else np.iinfo(x.tensor.dtype)
    if _is_float(x) and low == 0:
        if high == 6:
            return x.apply("RELU6")
        x = x.apply("RELU")
    elif low > held.min:
        x = combine("MAXIMUM", x, low)
    return combine("MINIMUM", x, high) if high < held.max else x


def _is_float(x: Value) -> bool:
    return x.tensor.dtype == "float32"


@converts("Pow")
def power(node: Node, x: Operand, exponent: Operand) -> Value:
    if isinstance(x, np.ndarray) and isinstance(exponent, Value) and (x > 0).all():
        if x.dtype.kind != "f":
            raise Unsupported("it raises an integer to a computed power", "Make it a float.")
        exponent = exponent if _is_float(exponent) else exponent.apply("CAST", "float32")
        return (exponent * np.log(x)).apply("EXP")
    values = np.unique(constant(exponent, "an exponent"))
    assert isinstance(x, Value)
    if len(values) > 1 or not values[0] or abs(values[0]) > 16 or node.shape != x.shape:
        raise Unsupported("its exponent is not one number from -16 to 16, other than 0")
    size = abs(float(values[0]))
    if not _is_float(x) and (size % 1 or values[0] < 0):
        raise Unsupported(f"it raises an integer to the power {values[0]}", "Make it a float.")
    if size % 1 and size != 0.5:
        return (x.apply("LOG") * float(values[0])).apply("EXP")
    result = x.apply("SQRT") if size == 0.5 else math.prod([x] * (int(size) - 1), start=x)
    return result if values[0] > 0 else 1 / result


@converts("Cast CastLike")
def cast(node: Node, x: Operand, *_: Any) -> Operand:
    wide = onnx.helper.tensor_dtype_to_np_dtype(node.types[0].tensor_type.elem_type)
    if isinstance(x, np.ndarray):
        return x.astype(wide)
    dtype = NARROWED.get(wide.name, wide.name)
    if dtype == x.tensor.dtype:
        return x
    if x.tensor.quantization or dtype not in ("bool", "float32", "int8", "int16", "int32"):
        raise Unsupported(f"it casts {x.tensor.dtype} to {dtype}", "Export the model in float32.")
    return combine("NOT_EQUAL", x, 0, dtype="bool") if dtype == "bool" else x.apply("CAST", dtype)


def _quantization(x: Value, dtype: str, scale: Any, zero_point: Any) -> Quantization | None:
    scales = constant(scale, "a scale").ravel().tolist()
    zeros = [0] if zero_point is None else constant(zero_point, "a zero point").ravel().tolist()
    if len(scales) > 1 or dtype not in ("int8", "uint8", "int16"):
        raise Unsupported(
            f"its activations are {dtype} with {len(scales)} scales",
            "Quantise activations to int8 or uint8, with one scale for each tensor.",
        )
    return quantization(Tensor(x.tensor.name, (), dtype), scales, zeros, 0)


@converts("QuantizeLinear")
def quantize(node: Node, x: Value, scale: Any, zero_point: Any = None) -> Value:
    dtype = onnx.helper.tensor_dtype_to_np_dtype(node.types[0].tensor_type.elem_type).name
    return x.apply("QUANTIZE", dtype, _quantization(x, dtype, scale, zero_point))


@converts("DequantizeLinear")
def dequantize(node: Node, x: Value, scale: Any, zero_point: Any = None) -> Value:
    stated = _quantization(x, x.tensor.dtype, scale, zero_point)
    # An input of the model learns its scale here, as do the tensors that only moved it.
    tensor = x.tensor
    while tensor and not tensor.quantization:
        tensor.quantization = stated
        op = x.layers.writers.get(tensor)
        if op and not has(op, Trait.RESHAPE | Trait.PERMUTES_AXES):
            raise Unsupported("its input is from neither QuantizeLinear nor the model's input")
        tensor = op and op.inputs[0]
    if x.tensor.quantization != stated:
        raise Unsupported("its scale or zero point is not that of the QuantizeLinear before it")
    return x.apply("DEQUANTIZE", "float32")
