"""Find where a board's tensors depart from the oracle's."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from viperlite_tools.graph import Graph, Operator, Reference, Tensor
from viperlite_tools.graph.channels import completed
from viperlite_tools.kinds import Trait, has
from viperlite_tools.oracle import Expected
from viperlite_tools.oracle.interpreter import own_reference
from viperlite_tools.oracle.sensitivity import largest, sensitivity

FLOAT_TOLERANCE = 1e-4  # of the largest magnitude in the expected tensor
# Of the largest term. A sum that cancels, as the mean of centred values does, is only rounding.
_ROUNDING_OF_A_SUM = 1e-6


@dataclass(frozen=True)
class Mismatch:
    layer: Operator
    tensor: Tensor
    element: tuple[int, ...]  # the first one that differs
    expected: int | float
    actual: int | float
    count: int  # of the elements that differ
    source: str  # of the expected value

    def __str__(self) -> str:
        return (
            f'{self.layer}, output "{self.tensor.name}" {self.tensor}: element '
            f"{list(self.element)} is {self.actual} on the board and {self.expected} in "
            f"{self.source} ({self.count} of {self.tensor.size} elements differ)"
        )


def compare(
    graph: Graph, expected: Expected, actual: Mapping[Tensor, np.ndarray]
) -> Mismatch | None:
    """The first difference, in the order of the layers, or None.

    Tensors that `actual` lacks were fused away, and masked channels were dropped. Whether both
    sides ran to the end is for the caller to check, with `expected.ready`.
    """
    if not _first_mismatch(graph, expected, actual, {}):  # as is usual, and much quicker to find
        return None
    known = {**actual, **expected.tensors}
    return _first_mismatch(graph, expected, actual, sensitivity(graph, known))


def _first_mismatch(
    graph: Graph,
    expected: Expected,
    actual: Mapping[Tensor, np.ndarray],
    margins: Mapping[Tensor, float],
) -> Mismatch | None:
    noise: dict[Tensor, float] = {}  # in the tensors that are small beside their rounding errors
    for op in graph.operators:
        floor = max((noise.get(x, 0.0) for x in op.inputs), default=0.0)
        if has(op, Trait.SUMS) and has(op, Trait.REDUCTION | Trait.ELEMENTWISE) and op.inputs[1:]:
            terms = (expected.tensors.get(x, actual.get(x, np.zeros(1))) for x in op.inputs)
            floor = max(floor, _ROUNDING_OF_A_SUM * max(map(largest, terms)))
        reference = own_reference(op)
        for tensor in op.outputs:
            if tensor.dtype == "float32" and tensor in expected.tensors:
                is_noise = floor > _tolerance(expected.tensors[tensor])
                noise[tensor] = floor if is_noise else 0.0
            if tensor not in expected.tensors or tensor not in actual:
                continue
            wanted = np.reshape(expected.tensors[tensor], tensor.shape)
            found = np.reshape(completed(actual[tensor], wanted), tensor.shape)
            margin = max(floor, margins.get(tensor, 0))
            wrong = np.argwhere(~_agrees(reference, wanted, found, margin))
            allowed = reference.outliers * tensor.size if reference else 0
            if len(wrong) > allowed:
                at = tuple(wrong[0].tolist())
                source = "the reference" if reference else expected.source
                values = wanted[at].item(), found[at].item()
                return Mismatch(op, tensor, at, *values, len(wrong), source)
    return None


def _tolerance(expected: np.ndarray) -> float:
    return FLOAT_TOLERANCE * largest(expected)


def _agrees(
    reference: Reference | None, expected: np.ndarray, actual: np.ndarray, floor: float
) -> np.ndarray:
    if reference and (reference.absolute or reference.relative):
        absolute, relative = reference.absolute, reference.relative
        expected, actual = reference.blur(expected), reference.blur(actual)
    elif expected.dtype.kind in "fc":
        absolute, relative = max(_tolerance(expected), floor), 0.0
    else:
        return np.asarray(expected == actual)
    with np.errstate(invalid="ignore"):  # a signalling NaN warns when it is widened
        wide = np.promote_types(expected.dtype, float)
        actual, expected = actual.astype(wide), expected.astype(wide)
    return np.asarray(np.isclose(actual, expected, relative, absolute, equal_nan=True))
