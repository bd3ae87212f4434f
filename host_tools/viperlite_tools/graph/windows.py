"""The geometry of a window that slides over an image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from viperlite_tools.graph import Operator

_Count = TypeVar("_Count", int, np.ndarray)


@dataclass(frozen=True)
class Axis:
    """How a window slides down an image, or across it."""

    length: int  # of the input
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0

    @property
    def reach(self) -> int:
        """The inputs from a window's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def outputs(self) -> int:
        return (self.before + self.length + self.after - self.reach) // self.stride + 1

    @property
    def is_padded(self) -> bool:
        return bool(self.before or self.after)

    def reached(self, outputs: _Count) -> _Count:
        """Where the windows of that many outputs end."""
        return (outputs - 1) * self.stride - self.before + self.reach

    def starts(self) -> np.ndarray:
        """Where each window begins. A negative place is in the padding."""
        return np.arange(self.outputs) * self.stride - self.before

    def padded_same(self) -> Axis:
        """With TFLite's SAME padding: an output for each stride, and any odd margin at the end."""
        outputs = -(-self.length // self.stride)
        total = max(0, (outputs - 1) * self.stride + self.reach - self.length)
        return replace(self, before=total // 2, after=total - total // 2)


def window_axes(op: Operator) -> tuple[Axis, Axis]:
    """The rows and the columns of a convolution or a pool."""
    options, (_, height, width, _) = op.options, op.inputs[0].shape
    if "filter_width" in options:
        row_taps, column_taps = options["filter_height"], options["filter_width"]
    else:
        _, row_taps, column_taps, _ = op.inputs[1].shape
    # Not TFLite's own option: ((top, bottom), (left, right)), from a PAD that was absorbed.
    row_margins, column_margins = options.get("explicit_padding", ((0, 0), (0, 0)))

    def axis(letter: str, length: int, taps: int, margins: tuple[int, int]) -> Axis:
        stride, dilation = options[f"stride_{letter}"], options.get(f"dilation_{letter}_factor", 1)
        unpadded = Axis(length, taps, stride, dilation, *margins)
        return unpadded.padded_same() if options["padding"] == "SAME" else unpadded

    return axis("h", height, row_taps, row_margins), axis("w", width, column_taps, column_margins)


def windows_over(op: Operator, images: np.ndarray, filler: int = 0) -> np.ndarray:
    """A view by image, row, column and channel, and then by the row and column of a tap."""
    rows, columns = window_axes(op)
    if rows.is_padded or columns.is_padded:
        margins = (0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)
        images = np.pad(images, margins, constant_values=filler)
    windows = sliding_window_view(images, (rows.reach, columns.reach), (1, 2))  # pyright: ignore
    windows = windows[:, :: rows.stride, :: columns.stride]
    return windows[..., :: rows.dilation, :: columns.dilation]
