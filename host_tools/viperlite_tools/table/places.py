"""Where tensors are on a board, and when."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.errors import DataError
from viperlite_tools.graph import Tensor
from viperlite_tools.graph.fixed_point import dequantize, quantize


@dataclass(frozen=True)
class Place:
    region: int  # 0 is activations and scratch; each state buffer is a region of its own
    offset: int
    nbytes: int


@dataclass(frozen=True)
class PlacedTensor:
    """An input or output. "Raw" values have the file's own type, and "real" ones are unscaled."""

    tensor: Tensor  # the file's
    stored: Tensor  # the arena's: the same, or the integers inside a float conversion
    place: Place

    def from_real(self, values: ArrayLike) -> bytes:
        return quantize(self._sized(values), self.stored).tobytes()

    def from_raw(self, values: ArrayLike) -> bytes:
        if self.tensor is not self.stored:
            return self.from_real(values)
        return self._sized(values).astype(self.stored.dtype).tobytes()

    def to_real(self, content: bytes) -> np.ndarray:
        return dequantize(self._array(content), self.stored)

    def to_raw(self, content: bytes) -> np.ndarray:
        return self._array(content) if self.tensor is self.stored else self.to_real(content)

    def _array(self, content: bytes) -> np.ndarray:
        return np.frombuffer(content, self.stored.dtype).reshape(self.tensor.shape)

    def _sized(self, values: ArrayLike) -> np.ndarray:
        array = np.asarray(values)
        if array.size != self.tensor.size:
            raise DataError(
                f"the input {self.tensor} takes {self.tensor.size} values, not {array.size}"
            )
        if not self.stored.dtype.startswith("float") and np.isnan(array).any():
            raise DataError(f"the input {self.tensor} cannot hold NaN: fill in the missing values")
        return array


@dataclass(frozen=True)
class ArenaBuffer:
    name: str
    offset: int
    nbytes: int
    first: int  # positions in `layers`; -1 is before the run, and len(layers) after it
    last: int
    kind: str  # "tensor", "rows" of one, "scratch" or "state"


@dataclass(frozen=True)
class Stage:
    """A part of a plan: one layer that runs whole, or some that run together in bands of rows."""

    layers: range
    band: int = 0  # the rows that its lowest tensor gains in a round; 0 for a whole layer
    scratch_limits: tuple[int | None, ...] = (None,)  # for each layer; None for what is spare


@dataclass(frozen=True)
class Stop:
    """Where a traced run stops: after a layer of the user's graph, or after a band of its rows."""

    layer: int
    has_steps: bool
    is_band: bool
    inputs: list[Place | None]  # None for a constant, and for a tensor that was fused away
    outputs: list[Place | None]
