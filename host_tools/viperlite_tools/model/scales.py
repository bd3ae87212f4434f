"""Layers that copy stored values from one scale into another: a fault of the file's converter."""

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.kinds import Trait, has, operand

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
    if not x.quantization or not y.quantization or x.dtype not in ("int8", "uint8", "int16"):
        return None
    bounds = np.iinfo(x.dtype)
    stored = np.array([bounds.min, bounds.max]) if x.data is None else x.data.ravel().astype(int)
    before, after = ((stored - each.zero_point) * each.scale for each in (x, y))
    # A value that the output cannot hold is rightly saturated.
    ends = (np.array([bounds.min, bounds.max]) - y.zero_point) * y.scale
    errors = np.abs(after - before.clip(*ends))
    if not (errors > _HARMLESS * np.ptp(ends)).any():
        return None
    return before[errors.argmax()], after[errors.argmax()]
