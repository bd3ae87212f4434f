"""ADD, SUB and MUL of int8, on a vector unit. Each function says whether it took the layer."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.codegen.vector_unit import HIGHEST, LOWEST, Folded
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import stored
from viperlite_tools.lower.shared import vectors
from viperlite_tools.lower.shared.copying import copy
from viperlite_tools.lower.shared.views import View, positions, view
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts

FEWEST = 4 * VECTOR  # elements: fewer are not worth a kernel and a table
LONGEST_PERIOD = 4096  # bytes of an operand that is laid out several times over
PERIOD_COST = 25
_VALUES = np.arange(LOWEST, HIGHEST + 1)


def fold_sum(program: Program, op: Operator, slopes: Sequence[float]) -> bool:
    """`slopes` are the output's, against each input."""
    unit, operands = program.tuning.vector_unit, _operands(program, op)
    if not (unit and operands):
        return False
    outputs = stored.add(op, _VALUES[:, None], _VALUES).astype(np.int8)
    if operands[0] is not op.inputs[0]:
        outputs, slopes = outputs.T, slopes[::-1]
    if folded := unit.fold_pair(outputs, (slopes[0], slopes[1])):
        _lower(program, folded, *operands, op.output, is_product=False)
    return bool(folded)


def fold_product(
    program: Program, op: Operator, multiplier: int, shift: int, ordinary_cycles: float
) -> bool:
    """Less its zero points, the product is a weighted sum of the stored product and the inputs."""
    y, operands = op.output, _operands(program, op)
    if not operands or shift > 0:
        return False
    a_zero, b_zero = (x.zero_point for x in operands)
    corners = np.outer(_VALUES[[0, -1]] - a_zero, _VALUES[[0, -1]] - b_zero)
    folded = vectors.fold_sums(
        program,
        [*vectors.SPLIT_WEIGHTS, -b_zero, -a_zero],
        corners.min() - a_zero * b_zero - vectors.SPLIT_REST,
        stored.rescaled_product(op, np.arange(corners.min(), corners.max() + 1)),
        *vectors.line_of(multiplier, shift),
        y.zero_point,
    )
    ordinary = y.size * ordinary_cycles * program.costs.other_kernels
    if not folded or not vectors.repays(
        program, y.size / VECTOR * _cost(folded, is_product=True), folded.tables.size, ordinary
    ):
        return False
    _lower(program, folded, *operands, y, is_product=True)
    return True


def _operands(program: Program, op: Operator) -> tuple[Tensor, Tensor] | None:
    """A computed one of the output's size, and one that has that size too or repeats whole."""
    y, (a, b) = op.output, sorted(op.inputs, key=lambda x: (x.data is not None, -x.size))
    if not program.tuning.vector_unit or y.dtype != "int8" or y.size < FEWEST:
        return None
    if a.data is not None or a.size != y.size or not vectors.start_on_vectors(program, a, y):
        return None
    if b.size == y.size:
        return (a, b) if vectors.start_on_vectors(program, b) else None
    sources = np.broadcast_to(positions(b), np.broadcast_shapes(a.shape, b.shape))
    repeats_whole = (sources.reshape(-1, b.size) == np.arange(b.size)).all()
    return (a, b) if repeats_whole and _period(b, y) <= LONGEST_PERIOD else None


def _period(b: Tensor, y: Tensor) -> int:
    """Of an operand that repeats: whole vectors, and enough of those to be worth a turn."""
    return min(aligned(2 * FEWEST, math.lcm(b.size, VECTOR)), y.size)


def _laid_out(program: Program, b: Tensor, period: int) -> Address:
    """The operand, over and over."""
    repeats = period // b.size
    if b.data is not None:
        return program.constant(np.tile(b.data.ravel(), repeats))
    if repeats == 1 and vectors.start_on_vectors(program, b):
        return program.address(b)
    dst = View(program.scratch(aligned(period, VECTOR)), (repeats, b.size), (b.size, 1), 1)
    copy(program, dst, view(program, b, np.broadcast_to(positions(b).ravel(), dst.shape)))
    return dst.address


def _cost(folded: Folded, is_product: bool) -> float:
    return folded.cost + folded.loading_cost + vectors.SPLIT_COST * is_product


def _lower(
    program: Program, folded: Folded, a: Tensor, b: Tensor, y: Tensor, is_product: bool
) -> None:
    program.overwrite(y, a)
    dst, cost = program.address(y), _cost(folded, is_product) / VECTOR
    most, period, repeated = int(program.costs.longest_step / cost), VECTOR, None
    if b.size < y.size:
        repeated = _laid_out(program, b, _period(b, y))
        period = aligned(_period(b, y), VECTOR)
        cost += PERIOD_COST / period
    elif b.data is not None:
        most = min(most, BLOCK_BYTES - folded.tables.size - vectors.SPLIT_FACTORS.size)
    else:
        program.overwrite(y, b)
    scratch = program.scratch(2 * VECTOR) if is_product or y.size % VECTOR else dst
    for part in parts(y.size, most, period):
        own = None if b.data is None else b.data.ravel()[part.start : part.stop]
        program.tuned_step(
            kernel("vector.pairs", product=is_product, **folded.folding._asdict()),
            len(part) * cost,
            dst=dst + part.start,
            a=program.address(a) + part.start,
            b=repeated or (program.address(b) + part.start if own is None else own),
            count=len(part),
            period=period if repeated else aligned(len(part), VECTOR),
            table=folded.tables,
            factors=vectors.SPLIT_FACTORS if is_product else folded.tables,
            scratch=scratch,
        )
