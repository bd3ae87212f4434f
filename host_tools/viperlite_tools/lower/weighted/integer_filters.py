"""The filters of a layer with int8, uint8 or int16 activations, and their requantisation.

All three types share the inner loops. Those take signed bytes, so they see a uint8 or an int16 as
`INPUT_OFFSET` less than it is. kernels/requantization.py reads the constants that are made here.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from viperlite.kernels.elements import INT8, INT16, INT16_SHORT_SUMS, UINT8, width_of
from viperlite.kernels.requantization import (
    LARGEST_FOLDED_SHIFT,
    LOWEST,
    NARROW_BITS,
    ROUNDED_ONCE,
    addend_of,
    channel_bytes,
)
from viperlite_tools.codegen import packing
from viperlite_tools.codegen.tuning import Tuning
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import (
    activation_range,
    for_long_sums,
    quantize_multiplier,
    rescale,
    round_half_away,
)
from viperlite_tools.kinds import bias_of, channel_scales, data_of, weights_of
from viperlite_tools.table.program import words

INPUT_OFFSET = 128
LARGEST_INT16 = 0x10100  # the largest size of an input, with the loops' offsets on both planes


@dataclass(frozen=True)
class Requantization:
    multipliers: np.ndarray  # by output channel
    shifts: np.ndarray
    zero_point: int
    low: int
    high: int

    @classmethod
    def of(cls, scales: np.ndarray, output: Tensor, activation: str) -> Requantization:
        """`scales` take each channel's sum to the output's steps."""
        multipliers, shifts = np.array([quantize_multiplier(scale) for scale in scales]).T
        shifts[multipliers == 0] = -1  # any shift gives 0, and this one suits the fast path
        return cls(multipliers, shifts, output.zero_point, *activation_range(activation, output))

    def outputs(self, sums: np.ndarray) -> np.ndarray:
        scaled = [rescale(*each) for each in zip(sums, self.multipliers, self.shifts, strict=True)]
        return np.clip(np.array(scaled) + self.zero_point, self.low, self.high)

    @property
    def addends(self) -> list[int]:
        """What `requantize_folded` adds to each channel before its shift."""
        return [addend_of(self.zero_point, -shift) for shift in self.shifts.tolist()]

    def fields(self) -> dict[str, int]:
        return {"zero_point": self.zero_point, "low": self.low, "high": self.high}


@dataclass(frozen=True)
class IntegerFilters:
    """A layer's weights, and what takes each filter's sum to its output."""

    weights: np.ndarray  # a row for each filter
    bias: np.ndarray  # with the input's zero point taken out, as the inner loops see that
    scaling: Requantization
    input_zero_point: int
    wide: int  # whether sums need the slower, full-range rescaling; or else ROUNDED_ONCE
    kind: int = INT8
    weight_zero_point: int = 0  # subtracted from `weights`, and added back when they are packed

    @classmethod
    def of(
        cls, weights: np.ndarray, bias: np.ndarray, input_zero_point: int, scaling: Requantization
    ) -> IntegerFilters:
        # A negative scale needs the wide path, unless the channel's weights can be negated.
        weights = weights.astype(np.int64)
        flips = (scaling.multipliers > -(2**31)) & (scaling.multipliers < 0)
        signs = np.where(flips & (weights.min(1) > -128), -1, 1)
        weights, bias = weights * signs[:, None], bias * signs
        scaling = replace(scaling, multipliers=scaling.multipliers * signs)
        # sum(w * (x - zero)) is sum(w * x) - zero * sum(w), and the last term is known now.
        bias = bias - input_zero_point * weights.sum(1)
        reach = 128 * np.abs(weights).sum(1)
        is_large = np.abs(bias) + reach >= 1 << NARROW_BITS
        is_faint = scaling.shifts < -LARGEST_FOLDED_SHIFT
        if (is_large | is_faint).any():
            # A filter that died in training has a tiny scale and so a huge bias. Where its output
            # cannot vary, a small bias alone gives the same, and keeps the layer narrow.
            least, most = (scaling.outputs(bias + sign * reach) for sign in (-1, 1))
            dead = (
                (is_large | is_faint)
                & (least == most)
                & (np.abs(bias) + reach < 2**31)
                & (scaling.shifts < 0)
            )
            weights = np.where(dead[:, None], 0, weights)
            bias = np.where(dead, 4 * (least - scaling.zero_point), bias)
            multipliers, shifts = np.where(
                dead, [[2**30], [-1]], [scaling.multipliers, scaling.shifts]
            )
            scaling = replace(scaling, multipliers=multipliers, shifts=shifts)
            is_large &= ~dead
        wide = bool((is_large | (scaling.shifts >= 0) | (scaling.multipliers < 0)).any())
        return cls(weights, bias, scaling, input_zero_point, wide)

    @property
    def is_foldable(self) -> bool:
        """Whether TFLM's two roundings can be made as one."""
        return bool(not self.wide and self.scaling.shifts.min() >= -LARGEST_FOLDED_SHIFT)

    @property
    def saturated(self) -> bool:
        """Whether its outputs take the whole range, and `requantize_folded` can make them."""
        return self.is_foldable and (self.scaling.low, self.scaling.high) == (LOWEST, 127)

    @property
    def rectified(self) -> bool:
        return self.saturated and self.scaling.zero_point == LOWEST

    @property
    def width(self) -> int:
        """The bytes in an activation, and so the planes that the inner loops take it in."""
        return width_of(self.kind)

    @property
    def sums_each(self) -> int:
        """The sums behind one output: int16 adds its high plane's, and uint8 its zero point's."""
        return 1 if self.kind == INT8 else 2

    @property
    def channel_bytes(self) -> int:
        return channel_bytes(self.kind)

    def packed(self, tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
        """The weights as a chip's loops take them, and the `channels` that go with those."""
        stored, excess = packing.pack_filters(
            tuning, self.weights, self.weight_zero_point, self.width
        )
        return stored, self.channels(excess)

    def is_overlaid(self, tuning: Tuning) -> bool:
        return tuning.overlays and self.kind == INT8

    def packed_for_a_vector(self, tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
        """`packed`, for the dense kernel."""
        if not self.is_overlaid(tuning):
            return self.packed(tuning)
        stored, excess = packing.pack_overlaid(self.weights)
        return stored, self.channels(excess)

    def zero_weights(self, tuning: Tuning) -> int:
        """A word of four stored weights of 0."""
        return packing.stored_zero(tuning, self.weight_zero_point) * 0x01010101

    def channels(self, excess: np.ndarray | int = 0) -> np.ndarray:
        """A row of constants for each output channel: its bias, multiplier and shift.

        `excess` is what the kernel's sums have beyond the products of weights and inputs.
        """
        return words(self.bias - excess, self.scaling.multipliers, -self.scaling.shifts)


def _bias_values(op: Operator) -> np.ndarray:
    bias = bias_of(op)
    return (
        bias.values.ravel().astype(np.int64) if bias else np.zeros(op.output.shape[-1], np.int64)
    )


@dataclass(frozen=True)
class LongSumFilters(IntegerFilters):
    """Those of a 16x8 layer whose sums have 64 bits in TFLM."""

    def channels(self, excess: np.ndarray | int = 0) -> np.ndarray:
        """What `constants_of` in kernels/int16/requantization.py reads."""
        multipliers, shifts = for_long_sums(self.scaling.multipliers, self.scaling.shifts)
        addends = (self.bias - excess) * multipliers + (1 << (shifts - 1))
        if self.wide:
            parts = addends & 0xFFFF, addends >> 16 & 0xFFFF, addends >> 32
            return words(multipliers, shifts, *parts)
        rest = addends & ((1 << shifts) - 1)
        return words(multipliers, shifts - 16, rest & 0xFFFF, rest >> 16, addends >> shifts)


def filters_of(op: Operator, weights: np.ndarray) -> IntegerFilters:
    """`weights` has a row for each output channel, or several sets of such rows."""
    x, y = data_of(op), op.output
    sets = len(weights) // y.shape[-1]
    bias = np.tile(_bias_values(op), sets)
    scaling = Requantization.of(np.tile(channel_scales(op), sets), y, op.activation)
    if x.dtype == "int8":
        return IntegerFilters.of(weights, bias, x.zero_point, scaling)

    weights = weights.astype(np.int64) - weights_of(op).zero_point
    if x.dtype == "uint8":
        return _for_uint8(op, weights, bias, scaling)

    bias = bias + INPUT_OFFSET * weights.sum(1)
    if _has_short_sums(op):
        return IntegerFilters(weights, bias, scaling, 0, True, INT16_SHORT_SUMS)
    wide = (LARGEST_INT16 * np.abs(weights).sum(1) >= 2**31) | (scaling.shifts >= 0)
    return LongSumFilters(weights, bias, scaling, 0, bool(wide.any()), INT16)


def _for_uint8(
    op: Operator, weights: np.ndarray, bias: np.ndarray, scaling: Requantization
) -> IntegerFilters:
    x = data_of(op)
    # The kernels clamp in int8's range, so the zero point and both bounds move down to it.
    scaling = replace(scaling, **{name: n - 128 for name, n in scaling.fields().items()})
    if op.kind == "FULLY_CONNECTED":
        multipliers = np.full(len(weights), _nearest_in_effect(channel_scales(op)[0]))
        bias = bias - (x.zero_point - INPUT_OFFSET) * weights.sum(1)
        filters = IntegerFilters(
            weights, bias, replace(scaling, multipliers=multipliers), 0, ROUNDED_ONCE
        )
    else:
        filters = IntegerFilters.of(weights, bias, x.zero_point - INPUT_OFFSET, scaling)
    return replace(
        filters,
        kind=UINT8,
        input_zero_point=x.zero_point,
        weight_zero_point=weights_of(op).zero_point - 128,
    )


def _nearest_in_effect(real: float) -> int:
    """The Q31 multiplier that best rounds sums as `real` does, which LiteRT holds as a double."""
    nearest, shift = quantize_multiplier(real)
    if not nearest:
        return 0
    edges = np.floor(np.arange(0.5, 256) / real).astype(np.int64)
    sums = np.clip([edges, edges + 1], 0, 2**31 - 1)

    def misses(multiplier: int) -> int:
        outputs = (((sums * multiplier) >> (30 - shift)) + 1) >> 1
        return (outputs != round_half_away(sums * real)).sum()

    return min(nearest, min(nearest + 1, 2**31 - 1), nearest - 1, key=misses)


def _has_short_sums(op: Operator) -> bool:
    """Whether TFLM keeps a 16x8 layer's sums in 32 bits."""
    bias = bias_of(op)
    dtype = bias.dtype if bias else op.options.get("quantized_bias_type", "").lower()
    return dtype == "int32" and op.kind in ("CONV_2D", "FULLY_CONNECTED")
