"""Follows a tensor's features to the weights that read them, which can undo a change of units."""

from dataclasses import dataclass, field

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.quantizer import layers

# Features are numbered from FIRST. The numbers below mark values that keep their units.
_PADDING, _OTHER, FIRST = 0, 1, 2

_POOLS = {"MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
_RECTIFIERS = {"RELU", "LEAKY_RELU", "PRELU"}


@dataclass
class Readers:
    """The layers with weights at which all of a tensor's values end."""

    count: int  # of features
    channels: dict[Operator, np.ndarray] = field(default_factory=dict)  # the feature in each
    take_offsets: bool = True
    need_order: bool = False  # so that a scale must be positive

    def importance(self) -> np.ndarray:
        """The size of the weights that meet each feature."""
        squares = np.zeros(FIRST + self.count)
        for op, features in self.channels.items():
            for weights, axis, _ in _matrices(op):
                columns = np.moveaxis(op.inputs[weights].values, axis, 0).astype(float)
                np.add.at(squares, features, (columns.reshape(len(features), -1) ** 2).sum(1))
        return np.sqrt(squares[FIRST:])

    def absorb(self, scales: np.ndarray, offsets: np.ndarray) -> None:
        """Make the layers take u where they took scales * u + offsets."""
        scales, offsets = np.r_[np.ones(FIRST), scales], np.r_[np.zeros(FIRST), offsets]
        changed: dict[Tensor, Tensor] = {}  # so that what was shared stays shared
        for op, features in self.channels.items():
            for position, axis, bias_position in _matrices(op):
                weights, bias = op.inputs[position], op.inputs[bias_position]
                scale, offset = (
                    layers.along(each[features], axis, len(weights.shape))
                    for each in (scales, offsets)
                )
                by_output = np.moveaxis(weights.values * offset, _output_axis(op), 0)
                sums = bias.values.ravel() + by_output.reshape(bias.size, -1).sum(1)
                new = layers.constant(weights.name, weights.values * scale)
                op.inputs[position] = changed.setdefault(weights, new)
                op.inputs[bias_position] = layers.constant(bias.name, sums)


def _matrices(op: Operator) -> list[tuple[int, int, int]]:
    """For the weights that meet the input: their position, their axis for it, and their bias's."""
    if op.kind == layers.LSTM:
        return [(gate, 1, gate + 8) for gate in range(1, 5)]
    return [(1, layers.WEIGHTED[op.kind][1], len(op.inputs) - 1)]


def _output_axis(op: Operator) -> int:
    return layers.WEIGHTED[op.kind][0] if op.kind in layers.WEIGHTED else 0


def follow(graph: Graph, tensor: Tensor, shape: tuple[int, ...]) -> Readers | None:
    """The readers of features that have `shape`, and broadcast to the tensor's.

    None where a feature meets anything but weights, or shares its weights with another.
    """
    count = int(np.prod(shape))
    marks = {tensor: np.broadcast_to(FIRST + np.arange(count).reshape(shape), tensor.shape)}
    readers = Readers(count)
    for op in graph.operators:
        if not any(x in marks for x in op.inputs):
            continue
        if layers.is_fixed_move(op):
            given = [marks.get(x, np.full(x.shape, _OTHER)) for x in layers.floats(op.inputs)]
            marks |= dict(zip(op.outputs, layers.moved(op, graph, given), strict=True))
            continue
        x = layers.data_input(op)
        if any(each in marks for each in op.inputs if each is not x):
            return None
        readers.take_offsets &= not (marks[x] == _PADDING).any()
        if layers.kind_of(op) in (*layers.WEIGHTED, layers.LSTM):
            features = _read(op, marks[x], readers)
        else:
            features = _passed(op, marks[x], readers)
            marks |= {} if features is None else {op.output: features}
        if features is None:
            return None
    is_whole = readers.channels and not any(y in marks for y in graph.outputs)
    return readers if is_whole and _shared_alike(graph, readers) else None


def _read(op: Operator, marks: np.ndarray, readers: Readers) -> np.ndarray | None:
    depth = op.inputs[1].shape[1] if op.kind == "FULLY_CONNECTED" else marks.shape[-1]
    features = _common(marks.reshape(-1, depth), (0,))
    repeats = op.options.get("depth_multiplier", 1)
    if features is None or op.inputs[1].shape[-1] != depth * repeats:
        return None
    is_padded = op.options.get("padding") == "SAME" and op.inputs[1].shape[1:3] != (1, 1)
    readers.take_offsets &= not is_padded and op.kind != "TRANSPOSE_CONV"
    readers.channels[op] = features.repeat(repeats)
    return features


def _passed(op: Operator, marks: np.ndarray, readers: Readers) -> np.ndarray | None:
    """The features of a layer's output, where they come out in the units in which they went in."""
    kind, activation = layers.kind_of(op), op.options.get("fused_activation_function", "NONE")
    readers.take_offsets &= kind not in (*_RECTIFIERS, "SUM") and activation == "NONE"
    readers.need_order |= kind not in ("MEAN", "SUM")
    if kind in _RECTIFIERS and op.output.shape == marks.shape:
        return marks
    if kind in _POOLS and activation in ("NONE", "RELU"):
        features = _common(marks, (1, 2))
        return None if features is None else np.broadcast_to(features, op.output.shape)
    if kind in layers.REDUCING and op.output.dtype == "float32":
        features = _common(marks, tuple({n % marks.ndim for n in op.inputs[1].values.flat}))
        return None if features is None else features.reshape(op.output.shape)
    return None


def _common(marks: np.ndarray, axes: tuple[int, ...]) -> np.ndarray | None:
    """The one feature along some axes. Padding goes with any."""
    highest = marks.max(axes, keepdims=True)
    return highest if ((marks == highest) | (marks == _PADDING)).all() else None


def _shared_alike(graph: Graph, readers: Readers) -> bool:
    features = {op.inputs[1]: each for op, each in readers.channels.items()}
    return all(
        np.array_equal(readers.channels.get(op, ()), features[x])
        for op in graph.operators
        for x in op.inputs
        if x in features
    )
