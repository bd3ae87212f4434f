"""A board has int32 for int64, and float32 for double. Layers that need more are found here."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.importers.onnx.nodes import Unsupported
from viperlite_tools.kinds import Trait, data_of, has, kind_of, operand
from viperlite_tools.passes.fusion import affine_chain, as_affine

Bounds = tuple[float, float]

_INT32 = np.iinfo(np.int32)
_MODULAR = {"Add", "Sub", "Mul", "Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
# Beside an offset of this many units of the result, float32 keeps only thousandths of a unit.
_LARGEST_OFFSET = 2**13
# Before weights, as in PCA, the unit is not known. Beside this, float32 loses whole numbers.
_LARGEST_CENTRE = 2**24


def only_indices(graph: onnx.GraphProto) -> set[str]:
    """The tensors that only lead to a Gather's indices, by sums and products.

    Those are right modulo 2**32, so every index that lies within its table is right.
    """
    indices, others = set(), {each.name for each in graph.output}
    for node in reversed(graph.node):
        passes_on = node.op_type in _MODULAR and others.isdisjoint(node.output)
        for place, name in enumerate(node.input):
            is_index = passes_on or (node.op_type, place) == ("Gather", 1)
            (indices if is_index else others).add(name)
    return indices - others


def losses(
    operators: Sequence[Operator], outputs: Sequence[Tensor], wide: Mapping[Operator, int]
) -> Iterator[tuple[Operator, Unsupported]]:
    """`wide` has the operators that the file computes in int64 or double, with that type."""
    wiring, known = Wiring(operators, outputs), {}
    for op in operators if wide else ():
        low, high = _bounds(op, known)
        least, most = _of_its_type(op.output)
        fits = least <= low and high <= most
        known[op.output] = (low, high) if fits else (least, most)
        if wide.get(op) == onnx.TensorProto.INT64 and op.output.dtype == "int32" and not fits:
            finding = "its int64 result may not fit the board's int32"
            yield op, Unsupported(finding, "Compute it in float32, or in int32 if that holds it.")
        if wide.get(op) == onnx.TensorProto.DOUBLE and (offset := _lost_offset(op, wiring)):
            finding = f"it shifts a double input by {offset:g}, which float32 is too coarse for"
            fix = "Take the offset off before the model, and export that in float32."
            yield op, Unsupported(finding, fix)


def _of_its_type(x: Tensor) -> Bounds:
    if x.dtype in ("float32", "complex64"):
        return -math.inf, math.inf
    return (0, 1) if x.dtype == "bool" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)


@np.errstate(all="ignore")
def _bounds(op: Operator, known: Mapping[Tensor, Bounds]) -> Bounds:
    """The least and the greatest result that it would have in a type of any width."""

    def of(x: Tensor) -> Bounds:
        if x.data is None or not x.size:
            return known.get(x) or _of_its_type(x)
        return float(x.data.min()), float(x.data.max())

    if has(op, Trait.POSITION):
        return 0, data_of(op).size // op.output.size - 1
    if op.output.dtype == "bool":
        return 0, 1
    if op.kind in _MONOTONIC:
        corners = [_MONOTONIC[op.kind](*x) for x in itertools.product(*map(of, op.inputs))]
    elif op.kind == "DIV" and op.output.dtype == "int32":
        corners = [sign * each for each in of(data_of(op)) for sign in (-1, 1)]
        corners = [min(each, _INT32.max) for each in corners]
    elif has(op, Trait.JOIN | Trait.ELEMENTWISE) and has(op, Trait.SELECTION):
        condition = operand(op, "condition")
        corners = [each for x in op.inputs if x is not condition for each in of(x)]
    elif has(op, Trait.SELECTION) and not has(op, Trait.PAD):
        corners = of(data_of(op))
    else:
        corners = _of_its_type(op.output)
    return (-math.inf, math.inf) if np.isnan(corners).any() else (min(corners), max(corners))


# Their extremes lie where each operand is at one of its own.
_MONOTONIC = {
    "ADD": lambda a, b: a + b,
    "SUB": lambda a, b: a - b,
    "MUL": lambda a, b: a * b,
    "MAXIMUM": max,
    "MINIMUM": min,
    "CAST": lambda x: x,
    "RELU": lambda x: max(x, 0),
    "RELU6": lambda x: min(max(x, 0), 6),
    "LOGISTIC": lambda x: (1 + math.tanh(x / 2)) / 2,
    "TANH": math.tanh,
}


def _lost_offset(op: Operator, wiring: Wiring) -> float | None:
    """The offset of a timestamp or a coordinate, beside which float32 has no bits for the rest."""
    step = as_affine(op) if kind_of(op).affine else None
    if not step or not step.offset.any():
        return None
    before = wiring.writer(step.x)
    while before and has(before, Trait.MOVEMENT | Trait.ELEMENTWISE):
        before = wiring.writer(data_of(before))
    if before:  # as a regression's intercept, which is as large as its results
        return None
    _, after = affine_chain(op.output, wiring)
    reader = wiring.only_reader(op.output)
    largest = _LARGEST_CENTRE if reader and has(reader, Trait.WEIGHTED) else _LARGEST_OFFSET
    is_lost = np.abs(step.offset * after.scale) > largest
    return float(np.abs(step.offset * is_lost).max())
