"""Any function of one 8-bit value, as a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from viperlite.kernels import chain
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import dequantize, round_half_away
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.registry import Lowering
from viperlite_tools.lower.shared.chaining import add_link, suits_a_chain
from viperlite_tools.lower.shared.vectors import repays, start_on_vectors
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program

CYCLES = 28
VECTOR_COST = 1.4


def look_up(
    program: Program,
    x: Tensor,
    y: Tensor,
    function: Callable[[np.ndarray], np.ndarray],
    in_place: bool = True,
) -> None:
    """y = function(x), saturated. The function is given every stored value of x, as int64."""
    stored = np.arange(256, dtype=np.uint8).view(x.dtype).astype(np.int64)
    limits = np.iinfo(y.dtype)
    table = np.clip(function(stored), limits.min, limits.max).astype(y.dtype)
    if suits_a_chain(program, y):
        fields = {"a": program.address(x), "b": program.constant(table)}
        add_link(program, chain.Unary, y, CYCLES, operation=chain.LOOKUP, **fields)
        return
    if in_place:
        program.overwrite(y, x)
    code, cost, entries = kernel("lookup"), CYCLES * program.costs.other_kernels, table
    if program.tuning.vector_unit and start_on_vectors(program, x, y):
        words = table.view(np.uint8).astype("<u4")
        if repays(program, x.size * VECTOR_COST, words.nbytes - table.nbytes, x.size * cost):
            code, cost, entries = kernel("vector.lookup"), VECTOR_COST, words
    for part in program.tuned_slices(x.size, cost, program.tuning.alignment):
        program.tuned_step(
            code,
            len(part) * cost,
            src=program.address(x) + part.start,
            dst=program.address(y) + part.start,
            table=entries,
            count=len(part),
        )


def look_up_real(
    op: Operator, program: Program, function: Callable[[np.ndarray], np.ndarray]
) -> None:
    """The function is given real values, as float64. LiteRT scales its results in float32."""
    x, y = data_of(op), op.output

    @np.errstate(all="ignore")
    def stored(values: np.ndarray) -> np.ndarray:
        real = function(dequantize(values, x).astype(np.float64)).astype(np.float32)
        return round_half_away(np.nan_to_num(real * (1 / np.float32(y.scale)))) + y.zero_point

    look_up(program, x, y, stored)


def _by_table(op: Operator, program: Program) -> None:
    [x], table = op.inputs, op.table
    assert table is not None
    look_up(program, x, op.output, lambda values: table[values + 128])


BY_TABLE = Lowering((), (), (), _by_table)
