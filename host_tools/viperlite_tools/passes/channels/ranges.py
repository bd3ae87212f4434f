"""Bounds on each channel of an int8 layer with no weights, whatever the model's input is.

A range is an array of two rows: each channel's least stored value, and its greatest.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import activation_range
from viperlite_tools.kinds import Trait, data_of, has, kind_of, operand
from viperlite_tools.passes.channels.links import Link, channels_of

_EVERY_VALUE = np.arange(-128, 128)


class Ranges(dict[Tensor, np.ndarray]):
    def __missing__(self, tensor: Tensor) -> np.ndarray:
        if tensor.data is None:
            return np.repeat([[-128], [127]], channels_of(tensor), 1)
        rows = tensor.data.reshape(-1, channels_of(tensor))
        return np.array([rows.min(0), rows.max(0)], np.int64)

    def follow(self, op: Operator, links: list[Link]) -> None:
        """Bound its output, if its record says enough for that."""
        if kind_of(op).stored:
            found = self._computed(op)
        elif has(op, Trait.SELECTION | Trait.AVERAGE) and not has(op, Trait.ELEMENTWISE):
            found = self._among_inputs(op, links)
        else:
            return
        if found is not None:
            self[op.output] = found.clip(*activation_range(op.activation, op.output))

    def _computed(self, op: Operator) -> np.ndarray | None:
        stored, y = kind_of(op).stored, op.output
        assert stored
        operands = op.inputs if has(op, Trait.ELEMENTWISE) else [data_of(op)]
        ranges = [np.broadcast_to(self[x], (2, y.shape[-1])) for x in operands]
        if len(op.inputs) == 1:  # any curve will do
            (low, high), table = ranges[0][..., None], stored(op, _EVERY_VALUE).clip(-128, 127)
            is_met = (low <= _EVERY_VALUE) & (high >= _EVERY_VALUE)
            least, most = np.where(is_met, table, 127), np.where(is_met, table, -128)
            return np.array([least.min(1), most.max(1)])
        if _may_wrap(operands, y):
            return None
        corners = stored(op, *np.array([*itertools.product(*ranges)]).swapaxes(0, 1))
        return np.array([corners.min(0), corners.max(0)])

    def _among_inputs(self, op: Operator, links: list[Link]) -> np.ndarray:
        y = op.output
        low, high = found = np.repeat([[127], [-128]], y.shape[-1], 1)
        for x, sources, targets in links:
            np.minimum.at(low, targets, self[x][0, sources])
            np.maximum.at(high, targets, self[x][1, sources])
        if has(op, Trait.PAD):
            filler = operand(op, "filler")
            value = filler.values.item() if filler else y.zero_point
            is_margin = (low > high) | op.inputs[1].values[:-1].any()
            low[is_margin] = np.minimum(low[is_margin], value)
            high[is_margin] = np.maximum(high[is_margin], value)
        if "explicit_padding" in op.options:  # a window may then have nothing else
            low[:] = -128
        return found


def _may_wrap(operands: list[Tensor], y: Tensor) -> bool:
    """Whether a product of the operands, or a sum along one, may outgrow 32 bits when rescaled."""
    gain = max(1, math.prod(x.scale for x in operands) / y.scale)
    return 256 ** len(operands) * max(1, operands[0].size // y.size) * gain >= 2**30
