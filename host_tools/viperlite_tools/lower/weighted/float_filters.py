"""What a float32 layer with weights comes down to: filters, and where their sums go."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import bias_of
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.table.program import BLOCK_BYTES, Address

BLOCK_WORDS = BLOCK_BYTES // FLOAT_BYTES


def values_of(tensor: Tensor | None) -> np.ndarray | None:
    return tensor.values.ravel() if tensor else None


@dataclass(frozen=True)
class FloatFilters:
    weights: np.ndarray  # [tap][input channel][filter that it feeds]
    bias: np.ndarray | None = None
    activation: str | None = None
    depthwise: bool = False  # each input channel has filters of its own

    @classmethod
    def of(cls, op: Operator, weights: np.ndarray, depthwise: bool = False) -> FloatFilters:
        """With the bias and the activation where a convolution has them."""
        return cls(weights, values_of(bias_of(op)), op.activation, depthwise)

    @property
    def biases(self) -> np.ndarray:
        return np.zeros(self.count, np.float32) if self.bias is None else self.bias

    @property
    def count(self) -> int:
        return self.weights[0].size if self.depthwise else self.weights.shape[2]


@dataclass(frozen=True)
class Strides:
    """The bytes between things that are usually next to each other."""

    channel: int = FLOAT_BYTES
    filter: int = FLOAT_BYTES
    row_gap: int = 0  # after each row of the output


ADJACENT = Strides()


@dataclass(frozen=True)
class Placement:
    window: SlidingWindow
    src: Address
    dst: Address
    strides: Strides

    def source(self, batch: int) -> Address:
        return self.src + batch * self.window.image_bytes

    def destination(self, batch: int, pixel: int, first_filter: int) -> Address:
        gaps = pixel // self.window.columns.outputs * self.strides.row_gap
        offset = self.window.output_offset(batch, pixel) + gaps
        return self.dst + offset + first_filter * self.strides.filter
