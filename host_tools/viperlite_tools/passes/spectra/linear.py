"""Moves and weighted layers, as maps from the elements of their inputs."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.graph.spectra import ZERO
from viperlite_tools.graph.windows import windows_over
from viperlite_tools.kinds import Trait, bias_of, has, kind_of, output_shapes


class Products(NamedTuple):
    """A layer whose output is `x[taps] @ weights.T + bias`, before any activation."""

    taps: np.ndarray  # [places, depth]
    weights: np.ndarray  # [channels, depth]
    bias: np.ndarray


def computed(op: Operator) -> list[Tensor]:
    return list(dict.fromkeys(x for x in op.inputs if x.data is None))


def is_sound(op: Operator) -> bool:
    """Whether its shapes agree. The rules that say what is wrong have not been asked yet."""
    return not kind_of(op).shape or output_shapes(op) == [y.shape for y in op.outputs]


def end_to_end(tensors: list[Tensor]) -> dict[Tensor, np.ndarray]:
    """The indices of their elements, counted on from each tensor to the next."""
    starts = np.cumsum([0, *(x.size for x in tensors)])
    return {x: start + numbered(x.shape) for x, start in zip(tensors, starts, strict=False)}


def moved(op: Operator, indices: Mapping[Tensor, np.ndarray]) -> list[np.ndarray] | None:
    """Where a move puts indices that are given for its inputs' elements. Zeros become ZERO.

    None for any other layer, and for one that brings in other values.
    """
    fold, marks = kind_of(op).fold, []
    if not fold or not has(op, Trait.MOVEMENT):
        return None
    for x in op.inputs:
        if x in indices:
            marks.append(indices[x].reshape(x.shape) - ZERO)
        elif x.data is None or (x.dtype == "float32" and x.data.any()):
            return None
        else:
            marks.append(x.data.astype(int))
    try:
        results = fold(op, *marks)
    except (LookupError, TypeError, ValueError):  # its rules will say what is wrong
        return None
    results = results if isinstance(results, list) else [results]
    is_sound = [getattr(each, "size", None) for each in results] == [y.size for y in op.outputs]
    return [np.ravel(each) + ZERO for each in results] if is_sound else None


def as_products(op: Operator) -> Products | None:
    """Of a float layer with constant weights."""
    is_plain = has(op, Trait.MULTIPLY_ADDS) and len(op.inputs) > 1
    if not is_plain or any(each.data is None for each in op.inputs[1:]) or len(op.outputs) != 1:
        return None
    x, y, weights = op.inputs[0], op.output, op.inputs[1].values
    if any(each.dtype != "float32" or not each.size for each in (*op.inputs, y)):
        return None
    try:
        if has(op, Trait.LAST_AXIS):
            taps = numbered(x.shape)
        elif op.kind == "BATCH_MATMUL":
            taps = numbered(x.shape).mT if op.options["adj_x"] else numbered(x.shape)
            weights = weights.reshape(weights.shape[-2:])
            weights = weights if op.options["adj_y"] else weights.T
        elif has(op, Trait.WINDOWED) and not has(op, Trait.CHANNELWISE):
            taps = np.moveaxis(windows_over(op, numbered(x.shape), ZERO), 3, -1)
        else:
            return None
        weights = weights.reshape(len(weights), -1).astype(float)
        taps = taps.reshape(y.size // len(weights), weights.shape[1])
        bias = np.broadcast_to(b.values.ravel() if (b := bias_of(op)) else 0.0, len(weights))
    except (ArithmeticError, LookupError, ValueError):  # its rules will say what is wrong
        return None
    return Products(taps, weights, bias) if len(taps) * len(weights) == y.size else None
