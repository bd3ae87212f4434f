"""A sliding window in bytes, as kernels take it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.graph.windows import Axis, window_axes
from viperlite_tools.kinds import data_of, operand
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.program import Address

WINDOW_OPTIONS = (
    "padding",
    "stride_w",
    "stride_h",
    "dilation_w_factor",
    "dilation_h_factor",
    "filter_width",
    "filter_height",
    "fused_activation_function",
    "explicit_padding",  # not TFLite's: ((top, bottom), (left, right)) from a fused PAD
)


@dataclass(frozen=True)
class SlidingWindow:
    rows: Axis
    columns: Axis
    pixel_bytes: int  # of the input
    output_pixel_bytes: int
    batches: int = 1

    @property
    def pixels(self) -> int:
        """Of one output image."""
        return self.rows.outputs * self.columns.outputs

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def row_bytes(self) -> int:
        return self.columns.length * self.pixel_bytes

    @property
    def image_bytes(self) -> int:
        return self.rows.length * self.row_bytes

    def transposed(self) -> SlidingWindow:
        """For an image of one column, whose bytes lie as those of one row do."""
        return replace(self, rows=self.columns, columns=self.rows)

    def output_offset(self, batch: int, pixel: int) -> int:
        return (batch * self.pixels + pixel) * self.output_pixel_bytes

    def walk(
        self, src: Address, dst: Address, parts: Iterable[range]
    ) -> Iterator[tuple[Address, Address, range]]:
        """For each image and each of these parts of its output: where both start, and the part."""
        for batch, pixels in itertools.product(range(self.batches), parts):
            image = src + batch * self.image_bytes
            yield image, dst + self.output_offset(batch, pixels.start), pixels

    def fields(self, pixels: range) -> dict[str, int]:
        """The `Sliding` record for some output pixels, apart from `src` and `dst`."""
        rows, columns, pixel = self.rows, self.columns, self.pixel_bytes
        return self.corners(pixels) | {
            "x_end": (columns.outputs * columns.stride - columns.before) * pixel,
            "x_inside": max(columns.length - columns.reach + 1, 0) * pixel,
            "y_inside": max(rows.length - rows.reach + 1, 0) * self.row_bytes,
        }

    def corners(self, pixels: range) -> dict[str, int]:
        """The same for the `Windows` record."""
        rows, columns, pixel = self.rows, self.columns, self.pixel_bytes
        row, column = divmod(pixels.start, columns.outputs)
        return self.row_fields(row) | {
            "pixels": len(pixels),
            "dst_step": self.output_pixel_bytes,
            "x": (column * columns.stride - columns.before) * pixel,
            "x_first": -columns.before * pixel,
            "x_step": columns.stride * pixel,
            "row_bytes": self.row_bytes,
            "tap_rows": rows.taps,
            "taps": columns.taps,
            "tap_step": columns.dilation * pixel,
        }

    def row_fields(self, first: int) -> dict[str, int]:
        """Those with which a kernel goes down the image, from that row of the output."""
        return {
            "y": (first * self.rows.stride - self.rows.before) * self.row_bytes,
            "y_step": self.rows.stride * self.row_bytes,
            "tap_row_step": self.rows.dilation * self.row_bytes,
            "image_bytes": self.image_bytes,
        }

    def tap_offsets(self) -> np.ndarray:
        """In bytes, from a window's corner."""
        down, along = (np.arange(axis.taps) * axis.dilation for axis in (self.rows, self.columns))
        return (np.add.outer(down * self.columns.length, along) * self.pixel_bytes).astype("<i4")

    def lead(self, gathered: bool = False) -> int:
        """How far below its input the output must start, to overwrite it.

        A pixel is written while its window is still being read, unless that was `gathered` first.
        """
        top, left = np.maximum(self.rows.starts(), 0), np.maximum(self.columns.starts(), 0)
        first_read = np.add.outer(top * self.columns.length, left).ravel() * self.pixel_bytes
        first_read = np.add.outer(np.arange(self.batches) * self.image_bytes, first_read).ravel()
        still_needed = np.minimum.accumulate(first_read[::-1])[::-1]
        written = np.arange(first_read.size) + (not gathered)
        return int((written * self.output_pixel_bytes - still_needed).max())

    def lead_by_rows(self) -> int:
        """The same, where a row is written while all of its windows are still being read."""
        output_bytes = self.columns.outputs * self.output_pixel_bytes
        return SlidingWindow(self.rows, Axis(1), self.row_bytes, output_bytes, self.batches).lead()


def window_of(op: Operator) -> SlidingWindow:
    """The window of a convolution or a pool, of any type."""
    x, y = data_of(op), op.output
    batches, _, _, depth = x.shape
    return SlidingWindow(*window_axes(op), depth * width_of(x), y.shape[3] * width_of(x), batches)


def images(op: Operator) -> str | None:
    """The input, the output and any weights have four dimensions."""
    tensors = (data_of(op), operand(op, "weights"), op.output)
    return next((f"{x.name!r} is {x}" for x in tensors if x and len(x.shape) != 4), None)


def window_fits(op: Operator) -> str | None:
    """Window sizes, strides and dilations are 1 to 32,767, and give the output's shape."""
    for name, value in op.options.items():
        if name.startswith(("stride", "dilation", "filter")) and not 1 <= value <= 32767:
            return f"its {name} is {value}"
    if op.options["padding"] not in ("SAME", "VALID"):
        return f"its padding is {op.options['padding']}"
    window = window_of(op)
    shape = (window.batches, window.rows.outputs, window.columns.outputs)
    if shape != op.output.shape[:3]:
        return f"the window gives {shape}, and the output is {op.output}"
    if max(window.rows.reach, window.rows.stride) * window.row_bytes >= 2**30:
        return "the window reaches more than 1 GiB into the padding"
    return None
