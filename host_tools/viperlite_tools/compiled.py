"""A model that is ready for a board, and what the host needs to know to talk about it."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.build import loader_source
from viperlite_tools.errors import DataError
from viperlite_tools.fixed_point import dequantize, quantize
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.target import Target


@dataclass(frozen=True)
class Place:
    region: int  # 0 is activations and scratch; each state buffer is a region of its own
    offset: int
    nbytes: int


@dataclass(frozen=True)
class Port:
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
class Layer:
    operator: Operator
    fused: bool  # a neighbour or `predict()` does its work
    macs: int
    pico_cycles: int  # an estimate, which counts streaming if a Pico would need it
    weight_bytes: int


@dataclass(frozen=True)
class ArenaBuffer:
    name: str
    offset: int
    nbytes: int
    first: int  # positions in `layers`; -1 is before the run, and len(layers) after it
    last: int
    kind: str  # "tensor", "scratch" or "state"


@dataclass(frozen=True)
class CompiledModel:
    graph: Graph
    target: Target
    table: bytes = field(repr=False)
    code: dict[str, bytes] = field(repr=False)  # by file name
    inputs: list[Port]
    outputs: list[Port]
    layers: list[Layer] = field(repr=False)  # one for each of the graph's operators
    places: dict[Tensor, Place] = field(repr=False)
    buffers: list[ArenaBuffer] = field(repr=False)
    arena_bytes: int  # activations, scratch and state
    weight_bytes: int
    block_bytes: int  # the buffer that streamed weights pass through
    heap_bytes: int  # about the least that `load()` needs, with the weights streamed

    def place(self, tensor: Tensor) -> Place | None:
        """None for a constant, and for a tensor that was fused away."""
        return self.places.get(tensor)

    def files(self, name: str) -> dict[str, bytes]:
        """By path under lib/viperlite, in the order in which to copy them."""
        return {"__init__.py": loader_source(), **self.code, f"models/{name}.vlt": self.table}

    @property
    def code_bytes(self) -> int:
        return sum(map(len, self.code.values()))

    @property
    def largest_buffer(self) -> int:
        return max(self.arena_bytes, self.block_bytes)

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def pico_cycles(self) -> int:
        return sum(layer.pico_cycles for layer in self.layers)
