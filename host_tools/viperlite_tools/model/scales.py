"""Layers that copy stored values from one scale into another: a fault of the file's converter."""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.fixed_point import real_values
from viperlite_tools.kinds import Trait, has, operand
from viperlite_tools.model.values import real_range

_HARMLESS = 1 / 128  # of the output's range, which is two steps of int8


def unscaled_copy(graph: Graph) -> str | None:
    """The first such layer, and what it does to a value."""
    for op in graph.operators:
        for x in _copied(op):
            for y in op.outputs:
                if x.dtype == y.dtype and (change := _worst_change(x, y)):
                    return f"{op}, turns {change[0]:.3g} into {change[1]:.3g}"
    return None


def _copied(op: Operator) -> list[Tensor]:
    if hidden := operand(op, "hidden state"):
        return [hidden]
    # Activations and joins rescale, or are refused. A position is no copy.
    others = Trait.ACTIVATION | Trait.JOIN | Trait.POSITION
    return op.inputs if has(op, Trait.SELECTION) and not has(op, others) else []


def _worst_change(x: Tensor, y: Tensor) -> tuple[float, float] | None:
    is_scaled = x.quantization and y.quantization and x.dtype in ("int8", "uint8", "int16")
    if not is_scaled or x.quantization == y.quantization:
        return None
    misread = replace(x, quantization=y.quantization)
    values_of = real_range if x.data is None else real_values
    before, after = np.ravel(values_of(x)), np.ravel(values_of(misread))
    low, high = real_range(y)
    errors = np.abs(after - before.clip(low, high))  # beyond those, it is rightly saturated
    if not (errors > _HARMLESS * (high - low)).any():
        return None
    return before[errors.argmax()], after[errors.argmax()]
