"""A tensor as the file sees it, wherever its elements lie on the board.

A Value is a stored tensor, and for each element of the file's tensor its position in that. To
reshape or transpose it moves nothing. A convolution leaves its channels last, most operators
work on any order, and a dense layer reorders its weights. So data moves only for an operator that
needs an order that it does not have.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from viperlite_tools.graph import Quantization, Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.importers.onnx.layers import Layers, Unsupported, strided_runs
from viperlite_tools.kinds.movement import MOST_JOINED, MOST_SLICED_AXES


def _operator(kind: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    return lambda a, b: combine(kind, b, a) if reflected else combine(kind, a, b)


@dataclass(frozen=True, eq=False)
class Value:
    layers: Layers
    tensor: Tensor
    positions: np.ndarray

    __array_ufunc__ = None  # so that an array leaves `array * value` to us
    __add__ = __radd__ = _operator("ADD")
    __mul__ = __rmul__ = _operator("MUL")
    __sub__, __rsub__ = _operator("SUB"), _operator("SUB", reflected=True)
    __truediv__, __rtruediv__ = _operator("DIV"), _operator("DIV", reflected=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.positions.shape

    @property
    def ndim(self) -> int:
        return self.positions.ndim

    @property
    def size(self) -> int:
        return self.positions.size

    # These move no data.

    def reshape(self, shape: Sequence[int]) -> Value:
        return Value(self.layers, self.tensor, self.positions.reshape(shape))

    def transpose(self, order: Sequence[int] | None = None) -> Value:
        return Value(self.layers, self.tensor, self.positions.transpose(order))

    def moveaxis(self, source: int, destination: int) -> Value:
        return Value(self.layers, self.tensor, np.moveaxis(self.positions, source, destination))

    def holding(self, tensor: Tensor, order: Sequence[int] | None = None) -> Value:
        """The value of a new tensor, whose axes are the file's in that order."""
        value = Value(self.layers, tensor, numbered(tensor.shape))
        return value if order is None else value.transpose(np.argsort(order).tolist())

    # These move data only if they must.

    def stored(self, order: Sequence[int] | None = None) -> Tensor:
        """A tensor with the file's axes, in the file's order or in this one."""
        positions = self.positions if order is None else self.positions.transpose(order)
        return self.layers.arrange(self.tensor, positions)

    def axis_order(self) -> list[int]:
        """The order of the axes in memory. Those of length 1 keep their places."""
        axes = [axis for axis, length in enumerate(self.shape) if length > 1]
        by_stride = iter(sorted(axes, key=lambda axis: -np.ptp(self._line(axis)[:2])))
        return [next(by_stride) if axis in axes else axis for axis in range(self.ndim)]

    def _line(self, axis: int) -> np.ndarray:
        return np.moveaxis(self.positions, axis, -1)[(0,) * (self.ndim - 1)]

    def rows(self) -> tuple[Tensor, np.ndarray, np.ndarray]:
        """A stored tensor whose rows are this value's rows along its last axis, in some order.

        With it come the stored row for each of the file's rows, and the stored column for each of
        the file's columns.
        """
        depth = self.shape[-1]
        rows, columns = np.divmod(self.positions, depth)
        first = columns.reshape(-1, depth)[0]
        if (rows != rows[..., :1]).any() or (columns != first).any():
            return self.holding(self.stored()).rows()
        is_fit = self.tensor.shape[-1:] == (depth,)
        shape = self.tensor.shape if is_fit else (self.size // depth, depth)
        return self.layers.reshape(self.tensor, shape), rows[..., :1], first

    def aligned(self, *shapes: Sequence[int]) -> tuple[Value, list[np.ndarray]]:
        """This value, stored so that other shapes broadcast to it, and their elements' order."""
        runs = [run for a in range(self.ndim) for run in strided_runs(self._line(a)) or ()]
        split = [length for length, _ in sorted(runs, key=lambda run: -run[1])]
        spread = np.empty((len(shapes), self.size), np.int32)
        for row, shape in zip(spread, shapes, strict=True):
            row[self.positions] = numbered(shape)
        views = (
            [self.tensor.shape, split] if math.prod(split) == self.size else [self.tensor.shape]
        )
        for view in views:
            found = [_without_repeats(row.reshape(view)) for row in spread]
            if [each.size for each in found] == list(map(math.prod, shapes)):
                return Value(
                    self.layers, self.layers.reshape(self.tensor, view), self.positions
                ), found
        return self.holding(self.stored()).aligned(*shapes)

    # These are operators.

    def apply(
        self,
        kind: str,
        dtype: str | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Value:
        """An operator of one element at a time."""
        x = self.tensor
        y = self.layers.add(kind, [x], x.shape, dtype, quantization, **options)
        return Value(self.layers, y, self.positions)

    def along(self, kind: str, axis: int, **options: Any) -> Value:
        """An operator of one row at a time, such as SOFTMAX, that ignores the order in a row."""
        x, rows, columns = self.moveaxis(axis, -1).rows()
        value = Value(self.layers, x, rows * len(columns) + columns)
        return value.apply(kind, **options).moveaxis(-1, axis)

    def reduce(self, kind: str, axes: Sequence[int]) -> Value:
        """The axes stay, with a length of 1."""
        gone = [axis % self.ndim for axis in axes]
        shape = [1 if axis in gone else length for axis, length in enumerate(self.shape)]
        if math.prod(shape) == self.size:
            return self
        value, [found] = self.aligned(shape)
        x = value.tensor
        inputs = [x, self.layers.constant(np.flatnonzero(np.not_equal(found.shape, x.shape)))]
        y = self.layers.add(kind, inputs, found.shape, keep_dims=True)
        return Value(self.layers, y, np.argsort(found.ravel()).reshape(shape))

    def take(self, axis: int, indices: Sequence[int] | np.ndarray) -> Value:
        """Constant indices along an axis."""
        layers, length = self.layers, self.shape[axis]
        indices = np.arange(length)[np.asarray(indices, int)]
        if not len(indices):
            raise Unsupported("it leaves nothing of its input")
        chosen = self.positions.take(indices, axis)
        start, size = int(chosen.min()), chosen.size
        part = self.tensor if size == self.size else layers.parts.get((self.tensor, start, size))
        if part and chosen.max() < start + size and (np.diff(indices) > 0).all():
            return Value(layers, part, chosen - start)

        lines = np.moveaxis(self.positions, axis, -1)
        stride = int(np.ptp(self._line(axis)[:2])) or math.prod(self.shape[axis:])
        before, after = np.divmod(lines[..., :1], length * stride)
        is_strided = (np.diff(lines) == stride).all() and (after < stride).all()
        if not is_strided:
            return self.holding(self.stored()).take(axis, indices)
        positions = (before * len(indices) + numbered([len(indices)])) * stride + after
        y = _take(layers, self.tensor, length, stride, indices)
        return Value(layers, y, np.moveaxis(positions, -1, axis))


@dataclass(frozen=True, eq=False)
class Expanded(Value):
    """A value that repeats `source`. An operator that broadcasts reads the source instead."""

    source: Value


Operand = Value | np.ndarray


def _take(layers: Layers, x: Tensor, length: int, stride: int, indices: np.ndarray) -> Tensor:
    tails = [(each, math.prod(x.shape[at + 1 :])) for at, each in enumerate(x.shape)]
    if (length, stride) in tails and len(tails) <= MOST_SLICED_AXES:
        axis = tails.index((length, stride))
    else:
        x, axis = layers.reshape(x, [x.size // length // stride, length, stride]), 1
    shape = (*x.shape[:axis], len(indices), *x.shape[axis + 1 :])
    steps = set(np.diff(indices).tolist()) or {1}
    if len(steps) > 1 or min(steps) < 1:
        return layers.add("GATHER", [x, layers.constant(indices)], shape, axis=axis)
    bounds = np.array([(0, each, 1) for each in x.shape])
    bounds[axis] = indices[0], indices[-1] + 1, min(steps)
    return layers.add("STRIDED_SLICE", [x, *map(layers.constant, bounds.T)], shape)


def _without_repeats(array: np.ndarray) -> np.ndarray:
    for axis in range(array.ndim):
        if (array == (first := array.take([0], axis))).all():
            array = first
    return array


def combine(kind: str, *operands: Any, dtype: str | None = None) -> Value:
    """An operator of elements that broadcast, in the layout of its largest operand."""
    whole = [x.shape for x in operands if type(x) is Value]
    operands = tuple(
        x.source if isinstance(x, Expanded) and x.shape in whole else x for x in operands
    )
    computed = [x for x in operands if isinstance(x, Value)]
    shapes = [x.shape if isinstance(x, Value) else np.shape(x) for x in operands]
    shape, lead = np.broadcast_shapes(*shapes), max(computed, key=lambda x: x.size)
    layers, like = lead.layers, computed[-1].tensor
    if lead.size == math.prod(shape):
        aligned, orders = lead.reshape(shape).aligned(*shapes)
        stored_shape, positions = aligned.tensor.shape, aligned.positions
    else:
        aligned, orders = None, [numbered(each) for each in shapes]
        stored_shape, positions = shape, numbered(shape)

    def tensor_of(x: Any, order: np.ndarray) -> Tensor:
        if isinstance(x, Value):
            if aligned and x is lead:
                return aligned.tensor
            return layers.arrange(x.tensor, x.positions.flat[order])
        values = np.ravel(x)[order]
        return layers.constant(values, None if "bool" in (values.dtype, like.dtype) else like)

    inputs = list(map(tensor_of, operands, orders))
    like = inputs[-1]
    y = layers.add(
        kind, inputs, stored_shape, dtype or like.dtype, None if dtype else like.quantization
    )
    return Value(layers, y, positions)


def join(operands: Sequence[Operand], axis: int, order: Sequence[int] | None = None) -> Value:
    """Concatenate, with the axes in this order, or else in that of the largest."""
    operands = [x for x in operands if x.size]
    lead = max((x for x in operands if isinstance(x, Value)), key=lambda x: x.size)
    if len(operands) == 1:
        return lead
    layers, axis, order = lead.layers, axis % lead.ndim, order or lead.axis_order()
    at = order.index(axis)
    if math.prod(lead.shape[each] for each in order[:at]) > 1:
        tensors = [
            x.stored(order)
            if isinstance(x, Value)
            else layers.constant(x.transpose(order), lead.tensor)
            for x in operands
        ]
        return lead.holding(_concatenate(layers, tensors, at), order)

    # They lie end to end, so each can keep an order of its own, as a flattened picture does.
    values = [
        x if isinstance(x, Value) else lead.holding(layers.constant(x, lead.tensor))
        for x in operands
    ]
    starts = np.cumsum([0, *(x.size for x in values)]).tolist()
    whole = _concatenate(layers, [layers.reshape(x.tensor, [1, x.size]) for x in values], 1)
    pairs = list(zip(values, starts, strict=False))
    layers.parts |= {(whole, at, x.size): x.tensor for x, at in pairs if x.tensor.data is None}
    return Value(layers, whole, np.concatenate([x.positions + at for x, at in pairs], axis))


def _concatenate(layers: Layers, tensors: list[Tensor], axis: int) -> Tensor:
    if len(tensors) == 1:
        return tensors[0]
    if len(tensors) > MOST_JOINED:
        starts = range(0, len(tensors), MOST_JOINED)
        groups = [_concatenate(layers, tensors[n : n + MOST_JOINED], axis) for n in starts]
        return _concatenate(layers, groups, axis)
    shape = np.concatenate([np.empty(x.shape, []) for x in tensors], axis).shape
    return layers.add("CONCATENATION", tensors, shape, axis=axis)


def combine_all(kind: str, operands: Sequence[Any]) -> Value:
    """Any number of operands, of which one or more is computed."""
    first, *rest = sorted(operands, key=lambda x: not isinstance(x, Value))
    return functools.reduce(functools.partial(combine, kind), rest, first)
