"""GELU and the error function: TFLite has only the first, and TFLM has neither."""

import math
from dataclasses import replace

from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.importers.onnx.layers import Layers
from viperlite_tools.importers.onnx.values import Value, combine

# atanh(erf(x)) / x as a polynomial in x * x, fitted up to x = 4. It gives erf to 6e-7.
_ERF = (1.12837518, 0.102803571, -2.63880049e-4, -5.63092546e-4, 6.83708337e-5, -2.8561836e-6)


def erf(x: Value) -> Value:
    square = combine("MINIMUM", x * x, 16)
    total = square * _ERF[-1]
    for coefficient in _ERF[-2:0:-1]:
        total = (total + coefficient) * square
    y = ((total + _ERF[0]) * x).apply("TANH")
    x.layers.erf_arguments[y.tensor] = x.tensor
    return y


def as_gelu(y: Value) -> Value:
    """One layer for the product x * (erf(x / sqrt(2)) + 1) / 2 of opsets before 20."""
    layers = y.layers
    for factor in _factors(layers, y.tensor, 2)[1]:
        op = layers.writers.get(factor)
        if not (op and op.kind == "ADD" and _scalar(op.inputs[1]) == 1):
            continue
        if argument := layers.erf_arguments.get(op.inputs[0]):
            slope, [x, *others] = _factors(layers, argument, 1)
            half, factors = _factors(layers, y.tensor, 2, x)
            is_scaled = math.isclose(slope, 0.5**0.5, rel_tol=1e-6) and half == 0.5
            if is_scaled and not others and len(factors) == 2 and set(factors) == {x, factor}:
                return Value(layers, x, y.positions).apply("GELU")
    return y


def _factors(
    layers: Layers, y: Tensor, depth: int, whole: Tensor | None = None
) -> tuple[float, list[Tensor]]:
    """The number and the tensors whose product it is."""
    op = layers.writers.get(y) if depth and y is not whole else None
    if op and op.kind in ("MUL", "DIV") and (number := _scalar(op.inputs[1])):
        rest, tensors = _factors(layers, op.inputs[0], depth - 1, whole)
        return rest * number if op.kind == "MUL" else rest / number, tensors
    if op and op.kind == "MUL":
        (a, left), (b, right) = (_factors(layers, x, depth - 1, whole) for x in op.inputs)
        return a * b, left + right
    return 1.0, [y]


def _scalar(x: Tensor) -> float | None:
    return x.data.item() if x.data is not None and x.size == 1 else None


def without_gelu(graph: Graph) -> Graph:
    """The same function in layers that TFLM has."""
    layers = Layers()
    for op in graph.operators:
        if op.kind != "GELU" or op.output.dtype != "float32":
            layers.operators.append(op)
            continue
        layers.name = f"within {op.output.name}"
        x = Value(layers, op.inputs[0], numbered(op.inputs[0].shape))
        if op.options["approximate"]:
            step = ((x * x * 0.044715 + 1) * x * math.sqrt(2 / math.pi)).apply("TANH")
        else:
            step = erf(x * math.sqrt(0.5))
        y = (step + 1) * x * 0.5
        layers.writers[y.tensor].outputs = op.outputs
    return replace(graph, operators=layers.operators)
