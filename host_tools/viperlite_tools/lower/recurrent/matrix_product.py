"""The int8 matrix product that a recurrent layer repeats at each time step."""

from __future__ import annotations

import numpy as np

from viperlite_tools.lower.shared.copying import copy_bytes
from viperlite_tools.lower.weighted.integer_filters import IntegerFilters, Requantization
from viperlite_tools.lower.weighted.integer_sums import dense
from viperlite_tools.table.program import Address, Program


class MatrixProduct:
    """An int8 matrix times one vector after another, as 32-bit sums that lack their `biases`."""

    def __init__(
        self, program: Program, weights: np.ndarray, zero_point: int, vector: Address | None
    ) -> None:
        """`vector` is where every vector will be, if that is one place and on a whole word."""
        count, self._depth = weights.shape
        unscaled = Requantization(np.zeros(count, int), np.full(count, -1), 0, -128, 127)
        filters = IntegerFilters.of(weights, np.zeros(count, int), zero_point, unscaled)
        _, channels = filters.packed_for_a_vector(program.tuning)
        self.biases = channels[:, 0].astype(np.int64)
        self._program = program
        self._vector = vector or program.scratch(self._depth)
        start = len(program.steps)
        self.sums = dense(program, filters, self._vector, None)
        self._steps = program.steps[start:]
        del program.steps[start:]

    def multiply(self, vector: Address) -> None:
        if vector != self._vector:
            copy_bytes(self._program, self._vector, vector, self._depth)
        self._program.add_steps(self._steps)
