"""How far the rounding of a model's means can move each later tensor, on one row.

That is mostly far below the tolerance. But if a normaliser is given equal values, as in silence,
the rounding of their mean is all that it has left, and it multiplies that by hundreds.
"""

from collections.abc import Callable, Mapping

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.kinds import Trait, has
from viperlite_tools.oracle.interpreter import Interpreter, has_reference, own_reference

_ROUNDING_PER_TERM = 2e-8  # of a sum of equal terms, whose errors all lean one way
_LAST_BITS = 2e-7  # of the terms themselves
_TRIALS = 4


@np.errstate(all="ignore")
def sensitivity(graph: Graph, known: Mapping[Tensor, np.ndarray]) -> dict[Tensor, float]:
    """Measured in the reference, by moving each mean up or down. `known` is from the row's run."""
    if not any(map(_adds_up, graph.operators)):
        return {}
    rng = np.random.default_rng(0)
    still = _floats(graph, known, np.zeros)
    trials = [
        _floats(graph, known, lambda shape: rng.choice([-1, 1], shape)) for _ in range(_TRIALS)
    ]
    return {y: max(largest(each[y] - still[y]) for each in trials) for y in still}


def largest(values: np.ndarray) -> float:
    return float(np.max(np.abs(values), where=np.isfinite(values), initial=0))


def _adds_up(op: Operator) -> bool:
    return has(op, Trait.REDUCTION) and has(op, Trait.SUMS) and op.output.dtype == "float32"


def _floats(
    graph: Graph,
    known: Mapping[Tensor, np.ndarray],
    directions: Callable[[tuple[int, ...]], np.ndarray],
) -> dict[Tensor, np.ndarray]:
    """Integers stay as they are known, since the checks go on from the board's own."""
    values = {x: np.reshape(array, x.shape) for x, array in known.items() if x.dtype != "resource"}
    floats: dict[Tensor, np.ndarray] = {}
    for op in graph.operators:
        inputs = [x for x in op.inputs if x.data is None and not x.is_variable]
        is_float = {y.dtype for y in op.outputs} == {"float32"}
        can_run = has_reference(op) and not own_reference(op) and set(inputs) <= values.keys()
        if not (is_float and can_run):
            continue
        _, results = Interpreter(Graph(graph.name, inputs, op.outputs, [op]), graph).run(values)
        if _adds_up(op):
            y = op.output
            error = _LAST_BITS + _ROUNDING_PER_TERM * op.inputs[0].size / y.size
            results[y] = (results[y] * (1 + error * directions(y.shape))).astype(np.float32)
        values |= results
        floats |= results
    return floats
