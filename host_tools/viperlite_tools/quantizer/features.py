"""Follows a tensor's features to the weights that read them, which can undo a change of units."""

import math
from dataclasses import dataclass, field

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.kinds import Trait, data_of, has, kind_of, position_of
from viperlite_tools.kinds.weighted import LSTM
from viperlite_tools.passes.tensors import along, by_channel, constant, floats
from viperlite_tools.quantizer import layers

# Features are numbered from FIRST. The numbers below mark values that keep their units.
_PADDING, _OTHER, FIRST = 0, 1, 2


@dataclass
class FeatureReaders:
    """The layers with weights at which all of a tensor's values end."""

    count: int  # of features
    channels: dict[Operator, np.ndarray] = field(default_factory=dict)  # the feature in each
    take_offsets: bool = True  # whether their biases can make up for a shift
    need_positive_scales: bool = False  # as when a maximum or a rectifier is on the way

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
                    along(each[features], axis, len(weights.shape)) for each in (scales, offsets)
                )
                output_axis, _ = kind_of(op).weight_axes
                shifts = by_channel(weights.values * offset, output_axis).sum(1)
                new = constant(weights.name, weights.values * scale)
                op.inputs[position] = changed.setdefault(weights, new)
                op.inputs[bias_position] = constant(bias.name, bias.values.ravel() + shifts)


def _matrices(op: Operator) -> list[tuple[int, int, int]]:
    """For the weights that meet the input: their position, their axis for it, and their bias's."""
    if op.kind == LSTM:
        return [(gate, 1, gate + 8) for gate in range(1, 5)]
    _, input_axis = kind_of(op).weight_axes
    return [(position_of(op, "weights"), input_axis, position_of(op, "bias"))]


def follow(graph: Graph, tensor: Tensor, shape: tuple[int, ...]) -> FeatureReaders | None:
    """The readers of features that have `shape`, and broadcast to the tensor's.

    None where a feature meets anything but weights, or shares its weights with another.
    """
    count = math.prod(shape)
    marks = {tensor: np.broadcast_to(FIRST + np.arange(count).reshape(shape), tensor.shape)}
    readers = FeatureReaders(count)
    for op in graph.operators:
        if not any(x in marks for x in op.inputs):
            continue
        if layers.is_fixed_move(op):
            given = [marks.get(x, np.full(x.shape, _OTHER)) for x in floats(op.inputs)]
            marks |= dict(zip(op.outputs, layers.moved(op, graph, given), strict=True))
            continue
        x = data_of(op)
        if any(each in marks for each in op.inputs if each is not x):
            return None
        readers.take_offsets &= not (marks[x] == _PADDING).any()
        if has(op, Trait.WEIGHTED) or (op.kind == LSTM and not op.lowering):
            features = _read(op, marks[x], readers)
        else:
            features = _passed(op, marks[x], readers)
            if features is not None:
                marks[op.output] = features
        if features is None:
            return None
    is_whole = readers.channels and not any(y in marks for y in graph.outputs)
    return readers if is_whole and _shared_alike(graph, readers) else None


def _read(op: Operator, marks: np.ndarray, readers: FeatureReaders) -> np.ndarray | None:
    """Note which feature meets each input channel of a layer's weights, if only one does."""
    depth = op.inputs[1].shape[1] if op.kind == "FULLY_CONNECTED" else marks.shape[-1]
    features = _common(marks.reshape(-1, depth), (0,))
    repeats = op.options.get("depth_multiplier", 1)
    if features is None or op.inputs[1].shape[-1] != depth * repeats:
        return None
    is_padded = op.options.get("padding") == "SAME" and op.inputs[1].shape[1:3] != (1, 1)
    readers.take_offsets &= not is_padded and op.kind != "TRANSPOSE_CONV"
    readers.channels[op] = features.repeat(repeats)
    return features


def _passed(op: Operator, marks: np.ndarray, readers: FeatureReaders) -> np.ndarray | None:
    """The features of a layer's output, where they come out in the units in which they went in."""
    is_reduction = has(op, Trait.REDUCTION)
    is_linear = is_reduction and has(op, Trait.SUMS)
    is_total = is_linear and not has(op, Trait.AVERAGE)  # which would count an offset many times
    is_pool = has(op, Trait.WINDOWED | Trait.AVERAGE) and not is_reduction
    if has(op, Trait.RECTIFIER) or is_total or op.activation != "NONE":
        readers.take_offsets = False
    if not is_linear:
        readers.need_positive_scales = True
    if has(op, Trait.RECTIFIER) and op.output.shape == marks.shape:
        return marks
    if is_pool and op.activation in ("NONE", "RELU"):
        features = _common(marks, (1, 2))
        return None if features is None else np.broadcast_to(features, op.output.shape)
    if is_reduction and has(op, Trait.SUMS | Trait.SELECTION) and op.output.dtype == "float32":
        features = _common(marks, tuple({n % marks.ndim for n in op.inputs[1].values.flat}))
        return None if features is None else features.reshape(op.output.shape)
    return None


def _common(marks: np.ndarray, axes: tuple[int, ...]) -> np.ndarray | None:
    """The one feature along some axes. Padding goes with any."""
    highest = marks.max(axes, keepdims=True)
    return highest if ((marks == highest) | (marks == _PADDING)).all() else None


def _shared_alike(graph: Graph, readers: FeatureReaders) -> bool:
    """Whether all layers that share weights meet the same features with them."""
    features = {op.inputs[1]: each for op, each in readers.channels.items()}
    return all(
        np.array_equal(readers.channels.get(op, ()), features[x])
        for op in graph.operators
        for x in op.inputs
        if x in features
    )
