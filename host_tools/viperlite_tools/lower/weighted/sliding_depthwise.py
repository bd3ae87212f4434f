"""Depthwise layers that slide along their rows, with a channel's weights in registers."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from viperlite.kernels.elements import INT8
from viperlite.kernels.sliding_depthwise import filter_bytes, place_of, shift_place
from viperlite_tools.codegen.packing import pair_nine_taps
from viperlite_tools.codegen.tuning import Tuning, aligned
from viperlite_tools.graph import Operator
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.shared.windows import SlidingWindow, window_of
from viperlite_tools.lower.weighted.integer_filters import IntegerFilters
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, words

# Each shape of window has its own code. These count the multiply-adds that are written out in it.
MOST_PRODUCTS = 130
MOST_PRODUCTS_OF_A_ROW = 75  # for a kernel that has the length of the row too
HOT_SHARE = 0.2  # of a model's depthwise outputs: layers with fewer get no such kernel
ROW_BYTES = range(2048, 8192)  # of the arena, for padding or to keep the output clear of the input


@dataclass(frozen=True)
class Slide:
    """A layer as the sliding kernel would take it."""

    filters: IntegerFilters
    window: SlidingWindow
    is_unrolled: bool = False  # the kernel has the length of the row

    @classmethod
    def of(cls, program: Program, filters: IntegerFilters, window: SlidingWindow) -> Slide | None:
        """None if the kernel cannot take the layer, or would cost too much memory."""
        # A sequence that runs down the rows lies as one row does. Its bands would each need code.
        if window.columns == Axis(1) and program.scratch_limit is None:
            window = window.transposed()
        slide, columns = cls(filters, window), window.columns
        carried = columns.taps - columns.stride
        is_possible = (
            program.tuning.slides
            and filters.kind == INT8
            and filters.saturated
            and window.pixel_bytes == window.output_pixel_bytes
            and columns.dilation == 1
            and columns.before <= carried <= columns.before + columns.length
            and columns.outputs >= max(carried, 2)  # or few inputs would be used twice
            and slide.products(1) <= MOST_PRODUCTS
            and window.pixel_bytes * slide.filter_bytes <= BLOCK_BYTES
            and slide.row_cost(program) <= program.costs.longest_step
            and window.row_bytes <= program.scratch_allowance(ROW_BYTES)
        )
        if not is_possible:
            return None
        if program.tuning.slides_by_hand:
            return slide if window.rows.taps == columns.taps == 3 and carried else None
        is_short = slide.inner > 0 and slide.products(slide.inner) <= MOST_PRODUCTS_OF_A_ROW
        return replace(slide, is_unrolled=is_short and _is_hot(program))

    @property
    def filter_bytes(self) -> int:
        return filter_bytes(self.window.taps)

    @property
    def after(self) -> int:
        """The columns of padding that the last window reaches."""
        columns = self.window.columns
        return max(0, columns.reached(columns.outputs) - columns.length)

    @property
    def inner(self) -> int:
        columns = self.window.columns
        return columns.outputs + -self.after // columns.stride

    def products(self, inner: int) -> int:
        """In a kernel that has this many inner outputs written out."""
        columns = self.window.columns
        started = (columns.taps - 1) // columns.stride  # windows, before the first is finished
        ended = columns.outputs - self.inner
        return self.window.taps * (inner + (started + ended + 1) // 2)

    def row_cost(self, program: Program) -> float:
        costs, window = program.costs, self.window
        output = window.taps * costs.sliding + costs.sliding_output
        start = 0 if self.is_unrolled else window.taps * costs.sliding_start
        return window.pixel_bytes * (window.columns.outputs * output + start)

    def cost(self, program: Program) -> float:
        return self.window.batches * self.window.rows.outputs * self.row_cost(program)

    def packed(self, tuning: Tuning) -> np.ndarray:
        """What the kernel's `filters` point at."""
        if tuning.slides_by_hand and tuning.paired:
            filters = self.filters
            return pair_nine_taps(filters.weights, filters.channels(), filters.scaling.zero_point)
        scaling = self.filters.scaling
        height, width = self.window.rows.taps, self.window.columns.taps
        header = words(4 * self.filters.bias, scaling.multipliers, scaling.addends).view("<i2")
        halfwords = np.zeros((len(header), self.filter_bytes // 2 - header.shape[1]), "<i2")
        places = [place_of(row, tap, height, width) for row, tap in np.ndindex(height, width)]
        halfwords[:, places] = 4 * self.filters.weights
        halfwords[:, shift_place(height, width)] = 1 - scaling.shifts
        if tuning.slides_by_hand:  # MAC16's loop has no register for the padding
            halfwords[:, shift_place(height, width)] += self.filters.input_zero_point << 8
        return np.hstack([header, halfwords])

    def lower(self, op: Operator, program: Program) -> None:
        x, y, window = data_of(op), op.output, self.window
        rows, columns, channels = window.rows, window.columns, window.pixel_bytes
        code = kernel(
            "sliding_depthwise",
            height=rows.taps,
            width=columns.taps,
            stride=columns.stride,
            before=columns.before,
            after=self.after,
            rectified=self.filters.rectified,
            channels=channels * self.is_unrolled,
            inner=self.inner * self.is_unrolled,
        )
        program.overwrite(y, x, window.lead_by_rows())
        filters, cost = program.constant(self.packed(program.tuning)), self.row_cost(program)
        blank_bytes = aligned(window.row_bytes) if rows.is_padded else 0
        blank = program.scratch(blank_bytes) if blank_bytes else filters
        for batch in range(window.batches):
            for part in program.tuned_slices(rows.outputs, cost):
                program.tuned_step(
                    code,
                    len(part) * cost,
                    src=program.address(x) + batch * window.image_bytes,
                    dst=program.address(y)
                    + window.output_offset(batch, part.start * columns.outputs),
                    filters=filters,
                    blank=blank,
                    blank_bytes=blank_bytes,
                    padding=(x.zero_point & 0xFF) * 0x01010101,
                    channels=channels,
                    rows=len(part),
                    inner=self.inner,
                    dst_row_bytes=columns.outputs * channels,
                    **window.row_fields(part.start),
                )


def _is_hot(program: Program) -> bool:
    """Whether layers of this one's shape are worth code of their own.

    Never where the plan is short of memory.
    """
    own = program.operator
    layers = [op for op in program.graph.operators if op.kind == own.kind]
    alike = [op for op in layers if window_of(op) == window_of(own)]
    outputs, of_all = (sum(op.output.size for op in each) for each in (alike, layers))
    return program.scratch_limit is None and outputs >= HOT_SHARE * of_all
