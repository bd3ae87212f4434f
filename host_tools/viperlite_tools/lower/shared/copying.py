"""Moving and filling memory of any type, in the widest elements that its alignment allows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from viperlite.kernels.copy import UNROLLED
from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.tuning import WORD_BYTES
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.shared.views import View, merged, positions, view, walk
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, State

CYCLES = 26
UNROLLED_CYCLES = 7
VECTOR_CYCLES = 20
SHORTEST_VECTOR_RUN = 3  # items
FEWEST_IN_VECTORS = 512  # bytes: fewer are not worth another kernel
# For the signatures of operators that copy.
TYPES = "bool|int8|uint8|int16|int32|uint32|int64|float32"


def same_type(op: Operator) -> str | None:
    """Outputs have the type of the data that goes in."""
    x = data_of(op)
    return next((f"{x} gives {y}" for y in op.outputs if y.dtype != x.dtype), None)


def copy_bytes(program: Program, dst: Address, src: Address, nbytes: int) -> None:
    """From the first byte to the last, so the two may overlap if `dst` is the lower."""
    copy(program, View(dst, (nbytes,), (1,), 1), View(src, (nbytes,), (1,), 1))


def copy(program: Program, dst: View, src: View) -> None:
    """Between views of the same shape and width."""
    dst, src = _widest(program, [dst, src])
    if dst == src:  # it was made there
        return
    in_vectors = dst.width > WORD_BYTES
    is_run = dst.strides[-1] == src.strides[-1] == dst.width
    is_run = is_run and dst.shape[-1] >= (SHORTEST_VECTOR_RUN if in_vectors else UNROLLED)
    # The longest dimensions go innermost: any beyond the kernel's three cost steps.
    axes = sorted(range(len(dst.shape)), key=lambda axis: dst.shape[axis])
    cycles = CYCLES
    if is_run:  # which stays innermost, where the kernel's loop is unrolled
        last = len(dst.shape) - 1
        axes.remove(last)
        axes.append(last)
        cycles = UNROLLED_CYCLES + dst.shape[-1] % UNROLLED * CYCLES / dst.shape[-1]
    cycles = VECTOR_CYCLES if in_vectors else cycles
    for dst_tile, src_tile in walk(program, [dst.with_axes(axes), src.with_axes(axes)], cycles):
        program.step(
            kernel("vector.copy" if in_vectors else "copy", width=dst.width),
            cycles=dst_tile.cycles(cycles),
            **dst_tile.loops(),
            **src_tile.fields("src"),
            **dst_tile.fields("dst"),
        )


def share_or_copy(program: Program, y: Tensor, src: View) -> None:
    """Let y be the view's own bytes, if they lie as a tensor must and no layer changes them."""
    lasting = y.is_variable or isinstance(src.address.base, State)
    is_placed = y in program.addresses  # as a band of rows is
    is_aligned = src.address.offset % program.tuning.alignment == 0
    if src.is_contiguous and is_aligned and not lasting and not is_placed:
        program.alias(y, src.address)
    else:
        copy(program, view(program, y, positions(y).reshape(src.shape)), src)


def outlives(program: Program, x: Tensor, y: Tensor) -> bool:
    """Whether x is in the arena for longer than y, so that a view of it costs no memory."""
    return x.data is None and program.wiring.last_use(x) > program.wiring.last_use(y)


def fill(program: Program, dst: View, value: np.ndarray) -> None:
    """Set every element to one value of the view's width."""
    if dst.width < WORD_BYTES:
        [dst] = _widest(program, [dst])
    pattern = program.constant(value.tobytes() * (dst.width // value.nbytes))
    copy(program, dst, View(pattern, dst.shape, (0,) * len(dst.shape), dst.width))


def _widest(program: Program, views: Sequence[View]) -> list[View]:
    """The same bytes, with each run of them as the widest items in the last dimension."""
    views = merged([View(v.address, (*v.shape, v.width), (*v.strides, 1), 1) for v in views])
    if not all(v.strides[-1:] == (1,) for v in views):
        return [replace(v, shape=(*v.shape, 1), strides=(*v.strides, 1)) for v in views]
    *outer, run = views[0].shape
    is_large = program.tuning.vector_unit and views[0].size >= FEWEST_IN_VECTORS
    width = math.gcd(
        VECTOR if is_large else WORD_BYTES,
        run,
        *(n for v in views for n in (v.address.offset, *v.strides[:-1])),
    )
    return [
        View(v.address, (*outer, run // width), (*v.strides[:-1], width), width) for v in views
    ]
