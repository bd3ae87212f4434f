"""What the float32 layers with weights share: the choice of how their sums are made."""

from __future__ import annotations

from types import ModuleType

from viperlite.kernels.float32.ordered import LANES_BYTES
from viperlite.kernels.float32.sums import SUM_BYTES
from viperlite.kernels.float32.weighted import STATUS_BYTES
from viperlite_tools.graph import Operator
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted import depthwise_sums, fixed_sums, ordered_sums, quick_sums
from viperlite_tools.lower.weighted.float_filters import (
    ADJACENT,
    BLOCK_WORDS,
    FloatFilters,
    Placement,
    Strides,
)
from viperlite_tools.table.program import Address, Program


def rows_as_pixels(rows: int, depth: int, count: int) -> SlidingWindow:
    return SlidingWindow(Axis(1), Axis(rows), depth * FLOAT_BYTES, count * FLOAT_BYTES)


def convolve_floats(
    op: Operator, program: Program, filters: FloatFilters, window: SlidingWindow
) -> None:
    """Lower a layer from its first input to its output."""
    x, y = data_of(op), op.output
    program.count_macs(window.batches * window.pixels * filters.weights.size)
    sums = _summation(program, filters)
    if sums.takes_one_block(filters):
        program.overwrite(y, x, window.lead(gathered=sums in (fixed_sums, quick_sums)))
    weigh(program, filters, window, program.address(x), program.address(y))


def weigh(
    program: Program,
    filters: FloatFilters,
    window: SlidingWindow,
    src: Address,
    dst: Address,
    *,
    strides: Strides = ADJACENT,
    scratch: Address | None = None,
) -> None:
    """Write the filters' sums to `dst`."""
    if window.columns == Axis(1) and not strides.row_gap:  # the kernels are quicker along a row
        window = window.transposed()
    _summation(program, filters).weigh(
        program, filters, Placement(window, src, dst, strides), scratch
    )


def new_scratch(program: Program, filters: int) -> Address:
    """What `weigh` needs for this many filters. Several calls can share it."""
    quick_bytes = STATUS_BYTES + SUM_BYTES * min(filters, BLOCK_WORDS // 2)
    return program.scratch(max(quick_bytes, LANES_BYTES))


def _summation(program: Program, filters: FloatFilters) -> ModuleType:
    if program.tuning.has_fpu or not quick_sums.can_pack(filters.weights):
        return ordered_sums
    if program.tuning.is_lean:
        return quick_sums
    if fixed_sums.suits(filters):
        return fixed_sums
    return depthwise_sums if depthwise_sums.suits(program, filters) else quick_sums
