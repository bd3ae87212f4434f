"""Any function of one 8-bit value, as a table."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from viperlite.kernels import chain
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.lower.registry import Lowering
from viperlite_tools.lower.shared.chaining import add_link, suits_a_chain
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, slices

CYCLES = 28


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
    for part in slices(x.size, CYCLES):
        program.step(
            kernel("lookup"),
            cycles=len(part) * CYCLES,
            src=program.address(x) + part.start,
            dst=program.address(y) + part.start,
            table=table,
            count=len(part),
        )


def _by_table(op: Operator, program: Program) -> None:
    [x], table = op.inputs, op.table
    assert table is not None
    look_up(program, x, op.output, lambda values: table[values + 128])


BY_TABLE = Lowering((), (), (), _by_table)
