"""How far each feature may go on new rows. A few rows show less of that for one than for all."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import ACTIVATION, Operator, Tensor
from viperlite_tools.graph.fixed_point import ACTIVATION_RANGES
from viperlite_tools.kinds import bias_of, weights_of
from viperlite_tools.model import Model
from viperlite_tools.quantizer.features import FIRST, FeatureReaders
from viperlite_tools.quantizer.ranges import Range
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.quantizer.simulation import simulate

# A feature gets this many times its width as room at each end, divided by the square root of the
# number of values that showed that width.
_ROOM = 2


class Reach(NamedTuple):
    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray


def with_room(
    low: np.ndarray, mean: np.ndarray, high: np.ndarray, count: np.ndarray | float
) -> Reach:
    room = (high.astype(float) - low) * _ROOM / np.sqrt(np.maximum(count, _ROOM**2))
    return Reach(low - room, mean, high + room)


def reaches_of(graph: Model, rows: Rows, layers: Collection[Operator]) -> dict[Tensor, Reach]:
    """For each channel of these layers, whose activation is a RELU or none.

    They are watched before it. A unit that seldom fires shows only the tip of its range, and how
    far it may rise has to be judged from how far it swings below zero.
    """
    sums = {op: replace(op.output) for op in layers}
    floors = {tensor: ACTIVATION_RANGES[op.activation][0] for op, tensor in sums.items()}
    operators = []
    for op in graph.operators:
        if op in sums:
            linear = replace(op, outputs=[sums[op]], options=op.options | {ACTIVATION: "NONE"})
            kind = "RELU" if op.activation == "RELU" else "RESHAPE"
            operators += [linear, Operator(kind, [sums[op]], op.outputs)]
        else:
            operators.append(op)
    seen: dict[Tensor, list[np.ndarray]] = {tensor: [] for tensor in floors}

    def watch(tensor: Tensor, values: np.ndarray) -> None:
        if tensor in seen:
            x = values.reshape(-1, tensor.shape[-1])
            passes = x > floors[tensor]
            seen[tensor].append(np.stack([x.min(0), x.max(0), passes.sum(0), (x * passes).sum(0)]))

    simulate(replace(graph, operators=operators), rows, watch)
    reaches = {}
    for op, tensor in sums.items():
        lows, highs, counts, totals = np.stack(seen[tensor], 1)
        mean = totals.sum(0) / (len(rows) * tensor.size // tensor.shape[-1])
        reach = with_room(lows.min(0), mean, highs.max(0), counts.sum(0))
        reaches[op.output] = Reach(*np.maximum(reach, floors[tensor]))
    return reaches


def passed_on(reach: Reach, readers: FeatureReaders) -> Iterator[tuple[Tensor, Range]]:
    """What the next dense layers give when any one feature is at an end, and the rest are usual.

    Room for a feature would be of no use if they clipped its effect.
    """
    for op, features in readers.channels.items():
        if op.kind == "FULLY_CONNECTED" and (features >= FIRST).all() and (bias := bias_of(op)):
            weights = weights_of(op).values
            low, mean, high = (each[features - FIRST] for each in reach)
            usual = weights @ mean + bias.values.ravel()
            effects = np.hstack([weights * (low - mean), weights * (high - mean)])
            ends = (usual + effects.min(1)).min(), (usual + effects.max(1)).max()
            yield op.output, tuple(np.clip(ends, *ACTIVATION_RANGES[op.activation]))
