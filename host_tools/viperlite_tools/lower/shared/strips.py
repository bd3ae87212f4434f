"""A window over each channel alone, on a vector unit. See kernels/vector/strips.py."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.vector_unit import Folded, Folding
from viperlite_tools.graph import Tensor
from viperlite_tools.graph.windows import Axis
from viperlite_tools.lower.shared.vectors import widest_unit
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts

STRIP_BYTES = range(8192, 16384)
LONGEST_WINDOW = 64  # vectors, from its first to its last in a strip
# What the kernel costs beside its windows:
ROW_COST = 14  # to start copying a row, or a unit of its lanes
VECTOR_COST, UNIT_COST = 2, 4  # to copy a whole vector, and any smaller unit


@dataclass(frozen=True)
class Strips:
    program: Program
    window: SlidingWindow
    x: Tensor
    y: Tensor

    @classmethod
    def of(cls, program: Program, window: SlidingWindow, x: Tensor, y: Tensor) -> Strips | None:
        """None if there is no vector unit, or it cannot take the layer."""
        is_lanewise = x.dtype == "int8" and window.pixel_bytes == window.output_pixel_bytes
        if not (program.tuning.vector_unit and is_lanewise):
            return None
        ways = [window]
        if window.columns == Axis(1):  # a sequence that runs down the rows lies as one row does
            ways.insert(0, window.transposed())
        allowance = program.scratch_allowance(STRIP_BYTES)
        for way in ways:
            strips, reach = cls(program, way, x, y), way.rows.taps * way.columns.reach
            if reach <= LONGEST_WINDOW and strips.strip_bytes + strips.result_bytes <= allowance:
                return strips
        return None

    @property
    def unit(self) -> int:
        offsets = (self.program.address(each).offset for each in (self.x, self.y))
        return widest_unit(self.window.pixel_bytes, *offsets)

    @property
    def columns(self) -> int:
        """Of the input, that some window sees."""
        columns = self.window.columns
        return max(1, min(columns.length, columns.reached(columns.outputs)))

    @property
    def strip_bytes(self) -> int:
        columns = self.window.columns
        length = columns.before + max(self.columns, columns.reached(columns.outputs))
        return length * self.window.rows.taps * VECTOR

    @property
    def result_bytes(self) -> int:
        return 0 if self.unit == VECTOR else self.window.columns.outputs * VECTOR

    def row_cost(self, channels: int, folded: Folded) -> float:
        height, outputs = self.window.rows.taps, self.window.columns.outputs
        each_vector = 2 * ROW_COST + outputs * (folded.cost + folded.loading_cost)
        cost = -(-channels // VECTOR) * each_vector
        if self.unit == VECTOR:
            return cost + channels // VECTOR * height * (ROW_COST + self.columns * VECTOR_COST)
        items = height * self.columns + outputs
        return cost + channels // self.unit * ((height + 1) * ROW_COST + items * UNIT_COST)

    def cost(self, folded: Folded) -> float:
        rows = self.window.batches * self.window.rows.outputs
        return rows * self.row_cost(self.window.pixel_bytes, folded)

    def take_maxima(self, low: int, high: int) -> None:
        limits = np.repeat(np.array([low, high], np.int8), VECTOR)
        maxima = Folded(Folding(0, 0, False, False), limits[None], 2 * self.window.taps + 5)
        self.lower(maxima, low)

    def lower(self, folded: Folded, padding: int) -> None:
        """`folded` has a table for each vector of channels, or one for them all."""
        program, window, tables = self.program, self.window, folded.tables
        rows, columns, channels = window.rows, window.columns, window.pixel_bytes
        code = kernel(
            "vector.strips",
            height=rows.taps,
            width=columns.taps,
            dilation=columns.dilation,
            unit=self.unit,
            **folded.folding._asdict(),
        )
        table_bytes = tables.shape[1] if len(tables) > 1 else 0
        most = max(1, BLOCK_BYTES // table_bytes) * VECTOR if table_bytes else channels + VECTOR
        tiles = list(parts(channels, most, VECTOR))
        if len(tiles) == 1:
            program.overwrite(self.y, self.x, window.lead_by_rows())
        strip = program.scratch(self.strip_bytes + self.result_bytes)
        src, dst = program.address(self.x), program.address(self.y)
        for tile in tiles:
            own = tables[tile.start // VECTOR : -(-tile.stop // VECTOR)] if table_bytes else tables
            constant, cost = program.constant(own), self.row_cost(len(tile), folded)
            for batch in range(window.batches):
                for part in program.tuned_slices(rows.outputs, cost):
                    start = window.output_offset(batch, part.start * columns.outputs)
                    program.tuned_step(
                        code,
                        len(part) * cost,
                        src=src + batch * window.image_bytes + tile.start,
                        dst=dst + start + tile.start,
                        strip=strip,
                        results=strip + self.strip_bytes,
                        padding=np.full(VECTOR, padding, np.int8),
                        tables=constant,
                        table_bytes=table_bytes,
                        channels=len(tile),
                        pixel_bytes=channels,
                        rows=len(part),
                        outputs=columns.outputs,
                        columns=self.columns,
                        margin=columns.before * rows.taps * VECTOR,
                        strip_vectors=self.strip_bytes // VECTOR,
                        strip_step=columns.stride * rows.taps * VECTOR,
                        **window.row_fields(part.start),
                    )
