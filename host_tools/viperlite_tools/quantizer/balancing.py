"""A scale for each feature, in a format that has one scale for each tensor.

Features are put in units in which one scale suits them all, and the weights that read them make up
for it. Between layers that is free, as the weights before can make the change. A model's input
needs a subtraction and a multiplication in float32.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, weights_of
from viperlite_tools.model import Model
from viperlite_tools.passes.fusion import scale_outputs
from viperlite_tools.passes.tensors import along, constant
from viperlite_tools.quantizer.features import FeatureReaders, follow
from viperlite_tools.quantizer.ranges import Bounds, Range, widen
from viperlite_tools.quantizer.reach import Reach, passed_on, reaches_of, with_room
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.tflite_schema import default_options

# By how much the noise of rounding has to shrink. Less may be the luck of the rows.
_GAIN_BETWEEN_LAYERS = 1.25
_GAIN_AT_AN_INPUT = 4
# A feature that hardly varies in these rows may do so in others. So each is taken to have at least
# this share of the strongest feature's effect.
_LEAST_SHARE = 0.02


def balance(graph: Model, rows: Rows) -> tuple[list[Operator], Bounds]:
    """Change a prepared graph in place.

    Gives the layers that were put before its inputs, and the range of each tensor in new units.
    The rows cannot show that: the units are fitted to them, so their extremes look like limits.
    """
    wiring, bounds = Wiring.of(graph), Bounds()
    sources = {
        op.output: op
        for op in graph.operators
        if has(op, Trait.WEIGHTED) and len(wiring.readers(weights_of(op))) == 1
        if op.activation in ("NONE", "RELU")
    }
    reaches = reaches_of(graph, rows, sources.values())
    # From the end, since a change to a layer's outputs changes how much each input matters.
    for tensor, op in reversed(sources.items()):
        if found := follow(graph, tensor, tensor.shape[-1:]):
            for y, ends in passed_on(reaches[tensor], found):
                widen(bounds, y, ends)
            units = _units(found, reaches[tensor], may_shift=op.activation == "NONE")
            if units.gain > _GAIN_BETWEEN_LAYERS:
                found.absorb(units.scales, units.offsets)
                scale_outputs(op, 1 / units.scales, -units.offsets / units.scales)
                bounds[tensor] = units.range
    pairs = zip(graph.inputs, rows.arrays, strict=True)
    added = [op for x, values in pairs for op in _balance_input(graph, x, values, bounds)]
    graph.operators[:0] = added
    return added, bounds


def _balance_input(graph: Model, x: Tensor, values: np.ndarray, bounds: Bounds) -> list[Operator]:
    if x.dtype != "float32" or graph.options.pixel_range:
        return []
    # Each value is a feature, or else each position along some axis is, or else all are one.
    rank = len(x.shape)
    shapes = [x.shape, *(along(np.empty(x.shape[n]), n, rank).shape for n in range(rank))]
    for shape in [*sorted(shapes, key=np.prod, reverse=True), (1,) * rank]:
        if readers := follow(graph, x, shape):
            break
    else:
        return []
    axes = (0, *(n + 1 for n in range(rank) if shape[n] == 1))
    low, mean, high = (each(values, axes).ravel() for each in (np.min, np.mean, np.max))
    gain, scales, offsets, ends = _units(
        readers, with_room(low, mean, high, values.size / low.size)
    )
    if not gain > _GAIN_AT_AN_INPUT:
        return []
    readers.absorb(scales, offsets)
    steps = [("SUB", "centre", offsets)] if offsets.any() else []
    steps.append(("MUL", "scale", 1 / scales))
    added, last = [], x
    for kind, name, numbers in steps:
        operands = [last, constant(f"{name} of each feature", numbers.reshape(shape))]
        last = replace(x, name=f"{x.name}/{name}")
        added.append(Operator(kind, operands, [last], default_options(kind)))
    for op in graph.operators:
        op.inputs = [last if each is x else each for each in op.inputs]
    bounds[last] = ends
    return added


class _Units(NamedTuple):
    gain: float  # how many times less noise they bring
    scales: np.ndarray
    offsets: np.ndarray
    range: Range  # of all features, in these units


@np.errstate(all="ignore")
def _units(readers: FeatureReaders, reach: Reach, may_shift: bool = True) -> _Units:
    """The units in which rounding does the least harm.

    A feature's effect is its width times its weights. Its values share one scale with the other
    features' values, and its weights with their weights. So the new units split the effect evenly:
    the width and the weights each become its square root.
    """
    low, high, weights = reach.low, reach.high, readers.importance()
    offsets = ((low + high) / 2).astype(np.float32) * (may_shift and readers.take_offsets)
    widths = np.maximum(high - offsets, 0) - np.minimum(low - offsets, 0)
    effects = np.maximum(widths * weights, _LEAST_SHARE * (widths * weights).max())
    if may_shift:  # nothing bounds a feature that never varied, so it gets the most room
        effects[low == high] = effects.max()
    scales = np.where(weights > 0, np.sqrt(effects) / weights, widths / np.sqrt(effects))
    scales = np.where(scales > 0, scales, 1)

    def ends(scales: np.ndarray | float, offsets: np.ndarray | float) -> np.ndarray:
        return np.r_[0, (low - offsets) / scales, (high - offsets) / scales]

    old, new = ends(1, 0), ends(scales, offsets)
    gain = np.ptp(old) * np.linalg.norm(weights) / (np.ptp(new) * np.linalg.norm(weights * scales))
    return _Units(float(gain), scales, offsets, (new.min(), new.max()))
