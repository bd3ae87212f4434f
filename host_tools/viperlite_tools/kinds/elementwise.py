"""Operators of one element at a time: arithmetic, activations, comparisons and conversions."""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import real_values
from viperlite_tools.kinds import stored
from viperlite_tools.kinds.record import (
    FREE,
    SHARED,
    Fold,
    Int8Rule,
    Kind,
    Shape,
    Stored,
    Trait,
    always,
    fixed_scale,
    is_plain_arithmetic,
    same_shape,
    unless_it_gives,
)


def _broadcast_shape(op: Operator, *inputs: Tensor) -> Shape:
    return np.broadcast_shapes(*(x.shape for x in inputs))


def _elementwise(name: str, traits: Trait = Trait.NONE, **fields: Any) -> Kind:
    return Kind(name, Trait.ELEMENTWISE | traits, shape=_broadcast_shape, **fields)


_unary = _elementwise
_binary = functools.partial(_elementwise, inputs=("data", "other"))


def _fills_output(op: Operator, inputs: tuple[np.ndarray, ...], count: int) -> bool:
    """If it does not, the operator's rules will say what is wrong."""
    return len(inputs) == count and np.broadcast(*inputs).size == op.output.size


def _arithmetic(function: Callable[..., Any], operands: int = 2) -> Fold:
    def fold(op: Operator, *inputs: np.ndarray) -> np.ndarray | None:
        is_exact = is_plain_arithmetic(op) and _fills_output(op, inputs, operands)
        return function(*inputs) if is_exact else None

    return fold


def _decision(function: Callable[..., Any], operands: int = 2) -> Fold:
    """These are what a loop's condition is made of."""

    def fold(op: Operator, *inputs: np.ndarray) -> np.ndarray | None:
        is_scaled = any(x.quantization for x in (*op.inputs, *op.outputs))
        return function(*inputs) if not is_scaled and _fills_output(op, inputs, operands) else None

    return fold


def _divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b  # C rounds towards zero


def _floor_divide(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.floor(a / b) if a.dtype.kind == "f" else a // b


def _quantize(op: Operator, x: np.ndarray) -> np.ndarray | None:
    quantization = op.output.quantization
    if x.dtype != "float32" or not quantization or len(quantization.scales) > 1:
        return None
    steps = (x / np.float32(op.output.scale)).astype(float)
    if not np.all(np.abs(steps) < 2**30):  # C leaves the result open
        return None
    rounded = np.trunc(steps + np.copysign(0.5, steps)) + op.output.zero_point
    bounds = np.iinfo(op.output.dtype)
    return np.clip(rounded, bounds.min, bounds.max).astype(op.output.dtype)


def _rescaling(activation: str) -> Stored:
    return lambda op, values: stored.rescaled(values, op.inputs[0], op.output, activation)


def _changes_scale(op: Operator) -> bool:
    """TFLM's RELU6 clamps the stored values, and leaves them in the scale of its input."""
    x, y = op.inputs[0], op.output
    return y.dtype != "float32" and x.quantization != y.quantization


def _affine_difference(constant: np.ndarray, x_is_first: bool) -> tuple[Any, Any]:
    return (1, -constant) if x_is_first else (-1, constant)


def _affine_quotient(constant: np.ndarray, x_is_first: bool) -> tuple[Any, Any] | None:
    return (1 / constant, 0) if x_is_first and constant.all() else None


def _saturating_below(lowest: float) -> Int8Rule:
    return replace(FREE, saturates=(lowest, math.inf))


_ARITHMETIC = Trait.TAKES_ACTIVATION | Trait.IN_PLACE_IN_LITERT
_SIGMOID = Trait.GATE | Trait.SUMS | Trait.IN_PLACE_IN_LITERT  # ONNX Runtime's is a polynomial
_NOT_FOR_QDQ = replace(FREE, replaces_qdq=False)
_WITHOUT_INT16 = replace(_NOT_FOR_QDQ, has_int16=False)
_WIDE_RANGE = replace(_WITHOUT_INT16, suits_quantize=False)
_UNLESS_FLOAT = unless_it_gives("float32")
_CHOICE = ("condition", "data", "other")

KINDS = [
    # Arithmetic.
    _binary(
        "ADD",
        _ARITHMETIC | Trait.SUMS,
        fold=_arithmetic(np.add),
        stored=stored.add,
        affine=lambda constant, _: (1, constant),
        int8=FREE,
        versions=(1, 2, 3),
    ),
    _binary(
        "SUB",
        _ARITHMETIC | Trait.SUMS | Trait.CANCELS,
        fold=_arithmetic(np.subtract),
        stored=stored.add,
        affine=_affine_difference,
        int8=FREE,
        versions=(1, 2, 5),
    ),
    _binary(
        "MUL",
        _ARITHMETIC | Trait.MAGNITUDE,
        fold=_arithmetic(np.multiply),
        stored=stored.multiply,
        affine=lambda constant, _: (constant, 0),
        int8=FREE,
        versions=(1, 3, 4),
    ),
    _binary("DIV", Trait.IN_PLACE_IN_LITERT, fold=_arithmetic(_divide), affine=_affine_quotient),
    _binary("FLOOR_DIV", fold=_arithmetic(_floor_divide)),
    _binary("FLOOR_MOD", fold=_arithmetic(np.mod)),
    _binary(
        "MAXIMUM",
        Trait.SELECTION,
        fold=_arithmetic(np.maximum),
        stored=lambda op, a, b: np.maximum(a, b),
        int8=SHARED,
        versions=(1, 2, 4),
    ),
    _binary(
        "MINIMUM",
        Trait.SELECTION,
        fold=_arithmetic(np.minimum),
        stored=lambda op, a, b: np.minimum(a, b),
        int8=SHARED,
        versions=(1, 2, 4),
    ),
    _binary("SQUARED_DIFFERENCE", Trait.MAGNITUDE, int8=_WITHOUT_INT16, versions=(1, 2, 2)),
    _binary("POW", Trait.MAGNITUDE),
    _elementwise("ADD_N"),
    # Functions of one value.
    _unary("ABS", Trait.MAGNITUDE, int8=_NOT_FOR_QDQ, versions=(1, 2, 3)),
    _unary("NEG", fold=_arithmetic(np.negative, operands=1), affine=lambda *_: (-1, 0)),
    _unary("ZEROS_LIKE", fold=_arithmetic(np.zeros_like, operands=1)),
    _unary("SQUARE", Trait.MAGNITUDE),
    _unary("SQRT"),
    _unary("RSQRT", int8=_WITHOUT_INT16, versions=(1, 2, 3)),
    _unary("EXP", int8=_WIDE_RANGE, tflm_lacks=_UNLESS_FLOAT, versions=(1, 2, 2)),
    _unary("LOG", Trait.CANCELS, int8=_WIDE_RANGE, tflm_lacks=_UNLESS_FLOAT, versions=(1, 2, 2)),
    _unary("SIN"),
    _unary("COS"),
    _unary("CEIL"),
    _unary("FLOOR"),
    _unary("ROUND"),
    # Activations.
    _unary(
        "RELU",
        Trait.ACTIVATION | Trait.RECTIFIER,
        stored=_rescaling("RELU"),
        int8=_saturating_below(0),
        versions=(1, 2, 3),
    ),
    _unary(
        "RELU6",
        Trait.ACTIVATION | Trait.SELECTION,
        stored=_rescaling("RELU6"),
        int8=SHARED,
        tflm_lacks=_changes_scale,
        versions=(1, 2, 3),
    ),
    _unary("RELU_N1_TO_1", Trait.ACTIVATION, tflm_lacks=always),
    _unary("RELU_0_TO_1"),
    _unary("LEAKY_RELU", Trait.RECTIFIER, stored=stored.leaky_relu, int8=FREE, versions=(1, 1, 2)),
    _binary("PRELU", Trait.RECTIFIER, int8=FREE),
    _unary("ELU", int8=_saturating_below(-6.5)),
    _unary("GELU", int8=_saturating_below(-4), tflm_lacks=always, versions=(1, 2, 2)),
    _unary("HARD_SWISH", stored=stored.hard_swish, int8=_saturating_below(-3)),
    _unary(
        "LOGISTIC",
        _SIGMOID | Trait.PROBABILITY,
        stored=stored.sigmoid,
        int8=fixed_scale(256, -128, saturates=(-6.5, 6.5)),
        versions=(1, 2, 3),
    ),
    _unary(
        "TANH",
        _SIGMOID,
        stored=stored.sigmoid,
        int8=fixed_scale(128, 0, saturates=(-3.25, 3.25)),
        versions=(1, 2, 3),
    ),
    # Decisions.
    _binary("EQUAL", fold=_decision(np.equal)),
    _binary("NOT_EQUAL", fold=_decision(np.not_equal)),
    _binary("LESS", fold=_decision(np.less)),
    _binary("LESS_EQUAL", fold=_decision(np.less_equal)),
    _binary("GREATER", fold=_decision(np.greater)),
    _binary("GREATER_EQUAL", fold=_decision(np.greater_equal)),
    _binary("LOGICAL_AND", fold=_decision(np.logical_and)),
    _binary("LOGICAL_OR", fold=_decision(np.logical_or)),
    _unary("LOGICAL_NOT", fold=_decision(np.invert, operands=1)),
    _elementwise(
        "SELECT_V2",
        Trait.SELECTION,
        inputs=_CHOICE,
        fold=_decision(np.where, operands=3),
        int8=replace(SHARED, replaces_qdq=False),
        tflm_lacks=unless_it_gives("float32", "int8", "int16"),
    ),
    # Its condition may be a vector along the first axis, which is not NumPy's broadcasting.
    Kind(
        "SELECT",
        Trait.SELECTION,
        inputs=_CHOICE,
        shape=lambda op, condition, x, other: same_shape(op, x),
        int8=SHARED,
        tflm_lacks=always,
        versions=(1, 2, 2),
    ),
    # Conversions.
    _unary("CAST", fold=lambda op, x: x.astype(op.output.dtype)),
    _unary(
        "QUANTIZE", Trait.CONVERSION, fold=_quantize, stored=_rescaling("NONE"), versions=(1, 1, 2)
    ),
    _unary(
        "DEQUANTIZE",
        Trait.CONVERSION,
        fold=lambda op, x: real_values(op.inputs[0]),
        versions=(1, 2, 3),
    ),
]
