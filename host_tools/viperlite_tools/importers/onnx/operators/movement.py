"""Operators that move, choose or repeat elements."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from viperlite_tools.graph.shapes import numbered
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, constant, converts
from viperlite_tools.importers.onnx.values import Expanded, Operand, Value, combine, join
from viperlite_tools.kinds import Trait, has
from viperlite_tools.kinds.movement import MOST_JOINED

CHANNELS_LAST = (0, 2, 3, 1)
_NO_END = (2**31 - 1, 2**63 - 1)

converts("Identity")(lambda node, x: x)
converts("Reshape Flatten Squeeze Unsqueeze")(lambda node, x, *_: x.reshape(node.shape))
converts("Transpose")(lambda node, x: x.transpose(node.get("perm")))
converts("Concat")(lambda node, *operands: join(operands, node.get("axis")))
converts("SequenceConstruct")(lambda node, *operands: list(operands))
converts("SequenceAt")(lambda node, operands, _: operands[node.get("position")])


@converts("Dropout")
def dropout(node: Node, x: Value, *_: Any) -> tuple[Value, np.ndarray]:
    if node.get("training_mode") or node.get("is_test") == 0:
        raise Unsupported("it is in training mode", "Call model.eval() before exporting.")
    return x, np.ones(x.shape, bool)


@converts("DepthToSpace")
def depth_to_space(node: Node, x: Value) -> Value:
    (batches, _, height, width), n = x.shape, node.get("blocksize")
    if node.get("mode") == "CRD":
        blocks = x.reshape((batches, -1, n, n, height, width)).transpose((0, 1, 4, 2, 5, 3))
    else:
        blocks = x.reshape((batches, n, n, -1, height, width)).transpose((0, 3, 4, 1, 5, 2))
    return blocks.reshape(node.shape)


@converts("SpaceToDepth")
def space_to_depth(node: Node, x: Value) -> Value:
    (batches, depth, height, width), n = x.shape, node.get("blocksize")
    blocks = x.reshape((batches, depth, height // n, n, width // n, n))
    order = (0, 1, 3, 5, 2, 4) if node.get("mode") == "CRD" else (0, 3, 5, 1, 2, 4)
    return blocks.transpose(order).reshape(node.shape)


@converts("Slice")
def slice_(node: Node, x: Value, *_: Any) -> Operand:
    starts = node.get("starts")
    axes, steps = node.get("axes", range(len(starts))), node.get("steps", [1] * len(starts))
    ends = node.get("ends")
    if any(step < 0 and end in _NO_END for end, step in zip(ends, steps, strict=True)):
        raise Unsupported(
            "it runs backwards to the largest integer, which runtimes read in different ways",
            "Make its end the smallest integer.",
        )
    kept = list(map(range, x.shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # A start before the first element is the first, unlike in Python.
        kept[axis] = kept[axis][max(start, -x.shape[axis]) : end : step]
    if not all(kept):
        return np.zeros(list(map(len, kept)), x.tensor.dtype)
    for axis in axes:
        x = x.take(axis, kept[axis])
    return x


@converts("Split")
def split(node: Node, x: Value, *_: Any) -> tuple[Operand, ...]:
    axis = node.get("axis")
    return tuple(_pieces(x, axis, [shape[axis] for shape in node.shapes]))


@converts("SplitToSequence")
def split_to_sequence(node: Node, x: Value, *_: Any) -> list[Operand]:
    axis, sizes = node.get("axis") % x.ndim, node.get("split")
    if isinstance(sizes, list):
        return _pieces(x, axis, sizes)
    pieces = _pieces(x, axis, [sizes or 1] * math.ceil(x.shape[axis] / (sizes or 1)))
    if sizes or node.get("keepdims"):
        return pieces
    return [each.reshape(x.shape[:axis] + x.shape[axis + 1 :]) for each in pieces]


def _pieces(x: Value, axis: int, sizes: list[int]) -> list[Operand]:
    x.layers.check_operators(len(sizes))
    parts = np.split(np.arange(x.shape[axis]), np.cumsum(sizes)[:-1])
    nothing = x.positions.take([], axis).astype(x.tensor.dtype)
    return [x.take(axis, part) if len(part) else nothing for part in parts]


@converts("Gather")
def gather(node: Node, x: Operand, indices: Operand) -> Value:
    axis = node.get("axis") % x.ndim
    if isinstance(indices, np.ndarray):
        assert isinstance(x, Value)
        return x.take(axis, indices.ravel()).reshape(node.shape)
    layers = indices.layers
    writer = layers.writers.get(layers.before_reshaping(indices.tensor))
    if not (writer and has(writer, Trait.POSITION)):  # TFLite's indices cannot count from the end
        is_negative = combine("LESS", indices, 0, dtype="bool").apply("CAST", "int32")
        indices = combine("ADD", indices, is_negative * x.shape[axis])
    table = x.stored() if isinstance(x, Value) else layers.constant(x)
    shape = (*x.shape[:axis], indices.size, *x.shape[axis + 1 :])
    inputs = [table, layers.reshape(indices.tensor, [indices.size])]
    y = layers.add("GATHER", inputs, shape, axis=axis)
    return Value(layers, y, numbered(shape).take(indices.positions, axis))


@converts("GatherND")
def gather_nd(node: Node, x: Value, indices: Operand) -> Value:
    node.require("batch_dims", 0)
    rows, chosen = _as_rows(x, indices)
    return _take_rows(rows, chosen).reshape(node.shape)


@converts("ScatterND")
def scatter_nd(node: Node, x: Operand, indices: Operand, updates: Operand) -> Operand:
    """As PyTorch exports an assignment to a slice."""
    node.require("reduction", "none")
    rows, chosen = _as_rows(x, indices)
    count, updates = rows.shape[0], updates.reshape((len(chosen), rows.shape[1]))
    sources = np.arange(count)
    sources[chosen] = count + np.arange(len(chosen))
    runs = np.split(sources, np.flatnonzero(np.diff(sources >= count)) + 1)
    if len(runs) > MOST_JOINED:
        return join([rows, updates], 0).take(0, sources).reshape(x.shape)
    parts = [
        _take_rows(rows, run) if run[0] < count else _take_rows(updates, run - count)
        for run in runs
    ]
    is_computed = any(isinstance(each, Value) for each in parts)
    return (join(parts, 0) if is_computed else np.concatenate(parts)).reshape(x.shape)


def _as_rows(x: Operand, indices: Operand) -> tuple[Operand, np.ndarray]:
    """With the axes that the indices count as one, and the row that each of them names."""
    points = constant(indices, "indices").reshape(-1, indices.shape[-1])
    sides = x.shape[: points.shape[1]]
    return x.reshape((math.prod(sides), -1)), np.ravel_multi_index(tuple(points.T), sides, "wrap")


def _take_rows(x: Operand, rows: np.ndarray) -> Any:
    return x.take(0, rows) if isinstance(x, Value) else x[rows]


@converts("Expand Tile")
def repeat(node: Node, x: Value, _: Any) -> Value:
    shape = node.shape
    y = x.reshape((1,) * (len(shape) - x.ndim) + x.shape)
    for axis, length in enumerate(shape):
        y = y.take(axis, np.arange(length) % y.shape[axis])
    return Expanded(y.layers, y.tensor, y.positions, x) if node.kind == "Expand" else y


@converts("Pad")
def pad(node: Node, x: Value, *_: Any) -> Value:
    mode, margins = node.get("mode"), np.zeros((x.ndim, 2), int)
    margins[list(node.get("axes", range(x.ndim)))] = np.reshape(node.get("pads"), (2, -1)).T
    for axis, (before, after) in enumerate(margins):
        indices = np.arange(max(-before, 0), x.shape[axis] - max(-after, 0))
        widths = np.maximum((before, after), 0) * (mode != "constant")
        x = x.take(axis, np.pad(indices, widths, mode))
    if mode != "constant":
        return x
    filler = np.ravel(node.get("constant_value", node.get("value", 0)))[0]
    margins, order = np.maximum(margins, 0), x.axis_order()
    is_picture = x.ndim in (3, 4) and (x.shape[1] == 1 or order[-1] == 1)
    if not is_picture or margins[:2].any():
        return padded(x, margins, filler, order)
    # In the form in which a convolution after it can take over its work.
    picture = x.reshape((*x.shape[:2], -1, x.shape[-1]))
    margins = np.vstack([np.zeros((4 - x.ndim, 2), int), margins])
    return padded(picture, margins, filler, CHANNELS_LAST).reshape(node.shape)


def padded(x: Value, margins: np.ndarray, filler: float, order: Sequence[int]) -> Value:
    if not margins.any():
        return x
    layers, tensor, widths = x.layers, x.stored(order), margins[list(order)]
    inputs = [tensor, layers.constant(widths)]
    is_plain = filler == tensor.zero_point
    inputs += [] if is_plain else [layers.constant([filler], tensor)]
    y = layers.add("PAD" if is_plain else "PADV2", inputs, tensor.shape + widths.sum(1))
    return x.holding(y, order)
