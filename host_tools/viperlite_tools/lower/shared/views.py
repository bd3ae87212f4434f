"""Strided views of a program's memory, and how to walk through them in steps.

A part of a tensor is chosen with NumPy: `view(program, x, positions(x)[1:, ::2].T)`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from viperlite.table import NO_BLOCK
from viperlite_tools.graph import Tensor, limits
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.table.program import BLOCK_BYTES, STEP_CYCLES, Address, Constant, Program

LEVELS = 3  # the loops of a kernel: planes, rows and columns
ROW_CYCLES = 125


@dataclass(frozen=True)
class View:
    address: Address  # of the first element
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    width: int  # of an element, in bytes

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.address.base, Constant)

    @property
    def is_contiguous(self) -> bool:
        return merged([self])[0].strides in ((), (self.width,))

    def with_axes(self, axes: Sequence[int]) -> View:
        shape, strides = (
            tuple(each[axis] for axis in axes) for each in (self.shape, self.strides)
        )
        return replace(self, shape=shape, strides=strides)

    def loops(self) -> dict[str, int]:
        """The fields of a record that count a step's elements."""
        return dict(zip(("planes", "rows", "columns"), self.shape, strict=True))

    def fields(self, name: str) -> dict[str, Address | int]:
        """The fields of a record that say where a step's elements are."""
        names = (name, f"{name}_plane", f"{name}_row", f"{name}_step")
        return dict(zip(names, (self.address, *self.strides), strict=True))

    def cycles(self, each: float) -> float:
        return self.size * (each + ROW_CYCLES / self.shape[-1])


def sign_of(tensor: Tensor) -> int:
    """The bit that is an integer's sign, or 0 for an unsigned type."""
    return -np.iinfo(tensor.dtype).min


def width_of(tensor: Tensor) -> int:
    return np.dtype(tensor.dtype).itemsize


def squeezed(shape: Sequence[int]) -> list[int]:
    """Converters disagree about dimensions of 1, which move no byte."""
    return [length for length in shape if length != 1]


def positions(tensor: Tensor) -> np.ndarray:
    return numbered(tensor.shape)


def view(program: Program, tensor: Tensor, part: np.ndarray | None = None) -> View:
    """A tensor, or the elements that `part` names, which must be a NumPy view of its positions."""
    part = positions(tensor) if part is None else np.asarray(part)
    width = width_of(tensor)
    first = part.flat[0] if part.size else 0
    strides = tuple(stride // part.itemsize * width for stride in part.strides)
    return View(program.address(tensor) + first * width, part.shape, strides, width)


def merged(views: Sequence[View]) -> list[View]:
    """Views of one shape, in as few dimensions as give the same elements in the same order."""
    shape, axes = [], []
    for axis, length in enumerate(views[0].shape):
        if length == 1:
            continue
        if axes and all(v.strides[axes[-1]] == v.strides[axis] * length for v in views):
            shape[-1], axes[-1] = shape[-1] * length, axis
        else:
            shape.append(length)
            axes.append(axis)
    return [replace(v.with_axes(axes), shape=tuple(shape)) for v in views]


def walk(
    program: Program, views: Sequence[View], cycles_each: float, block_bytes: int = BLOCK_BYTES
) -> Iterator[list[View]]:
    """Views of one shape, in order, in tiles of three dimensions that each fit a step."""
    if not views[0].size:
        return
    views = [
        replace(v, shape=(1,) * LEVELS + v.shape, strides=(v.width,) * LEVELS + v.strides)
        for v in merged(views)
    ]
    shape = views[0].shape
    most_elements = int(STEP_CYCLES * views[0].size / views[0].cycles(cycles_each))
    extents = _extents(views, most_elements, block_bytes)
    starts = [range(0, length, extent) for length, extent in zip(shape, extents, strict=True)]
    limits.check("steps of work in one layer", math.prod(map(len, starts)), NO_BLOCK)
    for corner in itertools.product(*starts):
        box = tuple(np.minimum(extents, np.subtract(shape, corner))[-LEVELS:].tolist())
        tiles = [
            View(v.address + np.dot(corner, v.strides), box, v.strides[-LEVELS:], v.width)
            for v in views
        ]
        yield [_cut_out(program, tile) if tile.is_constant else tile for tile in tiles]


def _extents(views: Sequence[View], most_elements: int, block_bytes: int) -> list[int]:
    """The shape of the largest tile that is in one run, and within a step's time and block."""
    shape, constants = views[0].shape, [v for v in views if v.is_constant]
    extents = [1] * len(shape)
    for axis in range(-1, -LEVELS - 1, -1):
        # The step's time bounds this axis, and so does the block of each constant that it crosses.
        bounds = [most_elements // math.prod(extents)] + [
            block_bytes // len(constants) // v.width // math.prod(_unrepeated(extents, v.strides))
            for v in constants
            if v.strides[axis]
        ]
        extents[axis] = max(1, min(shape[axis], *bounds))
        if extents[axis] < shape[axis]:
            break
    return extents


def _unrepeated(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    return [length if stride else 1 for length, stride in zip(shape, strides, strict=True)]


def _cut_out(program: Program, tile: View) -> View:
    """A constant of its own for a tile of one, so that a step loads only what it reads."""
    base, shape = tile.address.base, _unrepeated(tile.shape, tile.strides)
    assert isinstance(base, Constant)
    values = np.ndarray(shape, f"V{tile.width}", base.data, tile.address.offset, tile.strides)
    strides = [
        tile.width * math.prod(shape[axis + 1 :]) if stride else 0
        for axis, stride in enumerate(tile.strides)
    ]
    return replace(tile, address=program.constant(values), strides=tuple(strides))
