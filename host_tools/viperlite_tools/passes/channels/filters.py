"""What an int8 layer with weights can give, and which channels of its input it needs for that."""

from __future__ import annotations

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import activation_range, quantize_multiplier, rescale
from viperlite_tools.graph.windows import Axis, window_axes
from viperlite_tools.kinds import Trait, bias_of, channel_scales, data_of, has, weights_of

_LARGEST_SUM = 2**31 - 257  # beyond it TFLM's 32 bits may wrap, once the zero point is added


class Filters:
    def __init__(self, op: Operator, x_range: np.ndarray) -> None:
        """`x_range` has the least value of each channel of the input, and then the greatest."""
        y, weights, bias = op.output, weights_of(op).values, bias_of(op)
        count, centred = y.shape[-1], x_range - data_of(op).zero_point
        # By filter, tap and channel. A depthwise filter has one channel, which is its own.
        if has(op, Trait.CHANNELWISE):
            weights = weights.reshape(-1, count).T[..., None]
            self._low, self._high = centred.repeat(count // centred.shape[1], 1)[..., None]
        else:
            weights = weights.reshape(count, -1, centred.shape[1])
            self._low, self._high = centred[:, None]
        always, ever = _taps_on_the_input(op, weights.shape[1])
        self._inner, self._outer = weights[:, always], weights[:, ever & ~always]
        self._bias = bias.values.ravel().astype(np.int64) if bias else np.zeros(count, np.int64)

        # Padding is a real zero, so the taps that may meet it may also add nothing.
        inner = _sums(self._inner, self._low, self._high)
        outer = _sums(self._outer, np.minimum(self._low, 0), np.maximum(self._high, 0))
        self._sums = self._bias + inner + outer
        multipliers, shifts = np.array([quantize_multiplier(x) for x in channel_scales(op)]).T
        self._may_wrap = np.abs(self._sums).max(0) > _LARGEST_SUM >> np.maximum(shifts, 0)

        # Short of a wrap, rescaling is monotonic: the extreme sums give the extreme outputs.
        ends = np.empty_like(self._sums)
        for shift in np.unique(shifts).tolist():
            alike = shifts == shift
            ends[:, alike] = rescale(self._sums[:, alike], multipliers[alike], shift)
        ends = np.where(self._may_wrap, [[-128], [127]], np.sort(ends, 0) + y.zero_point)
        self.range: np.ndarray = ends.clip(*activation_range(op.activation, y))
        self.is_constant: np.ndarray = self.range[0] == self.range[1]

    def reads(self) -> np.ndarray:
        """By filter and channel: whether the one needs the other to be computed."""
        varies = self._low != self._high
        # A constant adds the same to every sum, unless padding sometimes takes its place.
        reads = self._inner.any(1) & varies | self._outer.any(1) & (varies | (self._low != 0))
        return (reads | self._may_wrap[:, None]) & ~self.is_constant[:, None]

    def bias_without(self, dropped: np.ndarray) -> np.ndarray:
        """With what those channels add. That of a constant filter does without any weights."""
        added = (self._inner.sum(1, np.int64) * self._low)[:, dropped].sum(1)
        return np.where(self.is_constant, self._sums[0], self._bias + added)


def _sums(weights: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The least and the greatest sum of each filter, for channels within these bounds."""
    above, below = (part(weights, 0).sum(1, np.int64) for part in (np.maximum, np.minimum))
    return np.array([(above * low + below * high).sum(1), (above * high + below * low).sum(1)])


def _taps_on_the_input(op: Operator, taps: int) -> tuple[np.ndarray, np.ndarray]:
    """Those that every output uses, and those that some output does."""
    if not has(op, Trait.WINDOWED):  # a dense layer uses them all; of others, assume nothing
        return np.full(taps, has(op, Trait.LAST_AXIS)), np.full(taps, True)
    rows, columns = map(_is_inside, window_axes(op))
    always, ever = (np.outer(test(rows, 0), test(columns, 0)).ravel() for test in (np.all, np.any))
    return always, ever


def _is_inside(axis: Axis) -> np.ndarray:
    """By output and tap."""
    places = axis.starts()[:, None] + axis.dilation * np.arange(axis.taps)
    return (places >= 0) & (places < axis.length)
