"""Operators that combine two tensors element by element, with NumPy's broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.lower.shared.lookup import look_up
from viperlite_tools.lower.shared.views import positions, squeezed, view, walk, width_of
from viperlite_tools.table.kernel import Kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Constant, Field, Program


def shapes_broadcast(op: Operator) -> str | None:
    """The inputs' shapes broadcast to the output's."""
    a, b = op.inputs
    try:
        shape = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        return f"the inputs are {a} and {b}"
    return (
        None if squeezed(shape) == squeezed(op.output.shape) else f"{a} and {b} give {op.output}"
    )


def broadcast(
    program: Program,
    code: Kernel,
    cycles_each: float,
    operands: Sequence[Tensor],
    y: Tensor,
    shapes: Sequence[tuple[int, ...]] = (),
    /,
    **fields: Field,
) -> None:
    """Call a kernel whose record is a `Broadcast` with these further fields.

    The operands are its `a`, `b` and perhaps `c`, in their own shapes unless others are given.
    """
    for x in operands:
        if x.size == y.size and x.dtype == y.dtype:
            program.overwrite(y, x)
    shapes = shapes or [x.shape for x in operands]
    parts = np.broadcast_arrays(*map(np.reshape, map(positions, operands), shapes))
    views = [view(program, x, part) for x, part in zip(operands, parts, strict=True)]
    output = view(program, y, positions(y).reshape(parts[0].shape))
    bases = [x.base for x in fields.values() if isinstance(x, Address)]
    block_bytes = BLOCK_BYTES - sum(len(base.data) for base in bases if isinstance(base, Constant))
    for *tiles, dst in walk(program, [*views, output], cycles_each, block_bytes):
        for name, tile in zip("abc", tiles, strict=False):
            fields |= tile.fields(name)
        program.step(
            code, cycles=dst.cycles(cycles_each), dst=dst.address, **dst.loops(), **fields
        )


def look_up_with_scalar(
    program: Program, op: Operator, function: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> bool:
    """Lower an 8-bit operator to a table, if an operand is one constant. Says whether it did."""
    (a, b), y = op.inputs, op.output
    if width_of(y) == 1 and b.data is not None and b.size == 1 and a.data is None:
        look_up(program, a, y, lambda values: function(values, b.values.ravel().astype(np.int64)))
    elif width_of(y) == 1 and a.data is not None and a.size == 1 and b.data is None:
        look_up(program, b, y, lambda values: function(a.values.ravel().astype(np.int64), values))
    else:
        return False
    return True
