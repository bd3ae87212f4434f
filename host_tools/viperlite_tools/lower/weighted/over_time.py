"""Int8 depthwise layers whose windows lie along one axis: the steps of kernels/over_time.py."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from viperlite.kernels.elements import INT8
from viperlite.kernels.over_time import HEADER_WORDS
from viperlite.kernels.products import EMPTY_SUM
from viperlite_tools.codegen import packing
from viperlite_tools.codegen.tuning import Tuning
from viperlite_tools.graph import Operator
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted.integer_filters import IntegerFilters
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts, words

MOST_PAIRS = 20  # each is written out in the kernel
PAIRED_COST = 1.5  # against a convolution, which has a tile of sums to share its loads
LEAST_OUTPUTS = 4  # of a row
SPARE_BYTES = range(2048, 8192)  # of the arena, to keep the output clear of the input


@dataclass(frozen=True)
class OverTime:
    """A layer as that kernel would take it."""

    filters: IntegerFilters
    window: SlidingWindow
    time: Axis
    spans: list[range]  # of outputs. A span has a row, and a step, for each place in the dilation

    @classmethod
    def of(
        cls, program: Program, filters: IntegerFilters, window: SlidingWindow
    ) -> OverTime | None:
        """None if the kernel cannot take the layer, or the plan is short of memory."""
        time, other = sorted((window.rows, window.columns), key=lambda axis: -axis.length)
        is_possible = (
            other == Axis(1, stride=other.stride, dilation=other.dilation)
            and program.scratch_limit is None
            and not program.tuning.is_lean
            and filters.kind == INT8
            and filters.saturated
            and window.pixel_bytes == window.output_pixel_bytes
            and 1 in (time.stride, time.dilation)
            and time.outputs >= LEAST_OUTPUTS * time.dilation
            and max(time.before, time.after) < time.reach
            and time.dilation <= time.length
        )
        if not is_possible:
            return None
        longest = program.scratch_allowance(SPARE_BYTES) // (window.pixel_bytes + 2 * time.stride)
        layer = cls(filters, window, time, list(parts(time.outputs, longest)))
        filter_bytes = 4 * (HEADER_WORDS + layer.pairs) * layer.phases
        fits = layer.pairs <= MOST_PAIRS and window.pixel_bytes * filter_bytes <= BLOCK_BYTES
        shortest = min(map(len, layer.spans))
        return layer if fits and shortest >= LEAST_OUTPUTS * time.dilation else None

    @property
    def phases(self) -> int:
        """The filters that a channel has."""
        return 1 + self.time.stride % 2

    @property
    def pairs(self) -> int:
        return (self.time.taps + self.phases) // 2

    def row_values(self, outputs: int) -> int:
        return (outputs - 1) * self.time.stride + self.time.taps

    def step_cost(self, program: Program, outputs: int) -> float:
        costs = program.costs
        product = costs.conv * (PAIRED_COST if program.tuning.paired else 1)
        output = 2 * self.pairs * product + costs.conv_output
        row = outputs * output + self.phases * costs.tap
        return self.window.pixel_bytes * (row + self.row_values(outputs) * costs.copied)

    def rows(self, span: range) -> list[range]:
        return [span[first :: self.time.dilation] for first in range(self.time.dilation)]

    def cost(self, program: Program) -> float:
        rows = (row for span in self.spans for row in self.rows(span))
        return self.window.batches * sum(self.step_cost(program, len(row)) for row in rows)

    def lead(self) -> int:
        """A span is written while all of its windows are still being read."""
        time, starts = self.time, self.time.starts()
        ahead = max(span.stop - max(starts[span.start], 0) for span in self.spans)
        growth = (self.window.batches - 1) * max(time.outputs - time.length, 0)
        return (ahead + growth) * self.window.pixel_bytes

    def packed(self, tuning: Tuning) -> np.ndarray:
        """[channel][phase][word]"""
        scaling, phases = self.filters.scaling, []
        for phase in range(self.phases):
            margins = (0, 0), (phase, 2 * self.pairs - self.time.taps - phase)
            pairs, excess = packing.pack_pairs(tuning, np.pad(self.filters.weights, margins))
            biases = 4 * (self.filters.bias - excess) + EMPTY_SUM
            header = biases, scaling.multipliers, scaling.addends, 1 - scaling.shifts
            phases.append(words(*header, *pairs.T))
        return np.stack(phases, 1)

    def lower(self, op: Operator, program: Program) -> None:
        x, y, window, time = data_of(op), op.output, self.window, self.time
        program.overwrite(y, x, self.lead())
        filters, starts = program.constant(self.packed(program.tuning)), time.starts()
        row_bytes = 4 * (self.row_values(len(self.rows(self.spans[0])[0])) // 2 + 2)
        scratch = program.scratch(row_bytes)
        for batch, span in itertools.product(range(window.batches), self.spans):
            for row in self.rows(span):
                places = starts[row.start] + time.dilation * np.arange(self.row_values(len(row)))
                inside = places[(places >= 0) & (places < time.length)]
                program.tuned_step(
                    kernel("over_time", pairs=self.pairs, rectified=self.filters.rectified),
                    self.step_cost(program, len(row)),
                    src=program.address(x)
                    + batch * window.image_bytes
                    + inside[0] * window.pixel_bytes,
                    dst=program.address(y) + window.output_offset(batch, row.start),
                    filters=filters,
                    row=scratch,
                    row_bytes=row_bytes,
                    padding=x.zero_point & 0xFF,
                    before=(places < 0).sum(),
                    inputs=len(inside),
                    step=time.dilation * window.pixel_bytes,
                    channels=window.pixel_bytes,
                    outputs=len(row),
                    stride=time.stride,
                )
