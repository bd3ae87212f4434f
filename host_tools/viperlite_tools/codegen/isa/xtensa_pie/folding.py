"""Folds a layer's multiplier into its weights, and proves that no output changes.

On each side of the zero point, TFLM's two roundings are one floor of a straight line in the sum.
So each weight is multiplied by that line's slope and a large power of two, and the bias and the
zero points become one constant. The board multiplies the inputs by the lowest base-256 digits of
those numbers, shifts its lanes down by 8 bits, and goes on with the next digits. The last shift
leaves 16 outputs.

A group of channels has a table of vectors: -128s, by which its constant's digits are multiplied;
the last shift; a row of digits for each product of `stages`; and the lowest and highest output.
"""

from __future__ import annotations

import functools
import itertools
import pickle
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.lines import exact_lines
from viperlite_tools.codegen.vector_unit import HIGHEST, LOWEST, Folded, Folding, Staircases

CONSTANT, SIGN = -1, -2  # inputs beside the taps: -128, and -1 if the output is negative or else 0
HEADER_ROWS = 2
SIGN_DIGITS = 2
LANE_BITS = 20

_DIGITS = range(2, 6)
_LAST_SHIFTS = range(11)
_MOST_CONSTANTS = 8
_RESIDENT_TAPS = 5  # that stay in registers from one stage to the next
_TURN_COST = 9  # instructions, beside the products, the shifts and the loads of taps
# The proof has these bits beyond the board's. With these limits, all its numbers fit in 63 bits.
_FINER = 10
_MOST_TAPS = 49
_FAR = 1 << 62


class _Line(NamedTuple):
    """The integers of some channels: an output is their weighted sum, shifted right."""

    weights: np.ndarray  # [channel][tap]
    signs: np.ndarray  # the weight of SIGN
    constants: np.ndarray  # and of CONSTANT


def stages(taps: int, folding: Folding) -> list[list[int]]:
    """The inputs that are multiplied between each two shifts. Those that find SIGN come first.

    They go back and forth, so that most are still in registers.
    """

    def of_digits(digits: int, inputs: list[int]) -> list[list[int]]:
        counts = [1] * (digits - 1) + [folding.constants]
        return [[*inputs, *[CONSTANT] * count] for count in counts]

    inputs = list(range(taps))
    found = of_digits(SIGN_DIGITS, inputs) * folding.signed
    found += of_digits(folding.digits, inputs + [SIGN] * folding.signed)
    return [stage[:: -1 if index % 2 else 1] for index, stage in enumerate(found)]


def _remembered(function: Callable[..., Folded | None]) -> Callable[..., Folded | None]:
    """By the value of its arrays: a layer is lowered again for each plan and each band."""
    call = functools.lru_cache(512)(lambda key: function(*pickle.loads(key)))
    return lambda *arguments: call(pickle.dumps(arguments))


@_remembered
def fold(channels: Staircases, lanes: int) -> Folded | None:
    count, taps = channels.weights.shape
    if taps > _MOST_TAPS or channels.low == channels.high:
        return None
    # The last channel fills the last group, and each group's channels fill a vector.
    groups = np.arange(0, count, lanes)[:, None] + np.arange(VECTOR) % lanes
    groups = np.minimum(groups, count - 1)
    proof = _Proof(channels)
    for digits in _DIGITS:
        lines = _Line(*(np.zeros(shape, np.int64) for shape in ((count, taps), count, count)))
        shifts = np.full(len(groups), -1)
        for shift in _LAST_SHIFTS:  # the least gives the smallest constant
            # The top digit of a weight has to be a byte.
            is_open = (shifts < 0) & (proof.steepest[groups].max(1) * 2**shift < HIGHEST)
            if not is_open.any():
                break
            chosen = np.unique(groups[is_open])
            line, is_exact = proof.line(chosen, 8 * (digits - 1) + shift)
            for whole, part in zip(lines, line, strict=True):
                whole[chosen] = part
            shifts[is_open & ~np.isin(groups, chosen[~is_exact]).any(1)] = shift
        if shifts.min() >= 0:
            limits = channels.low, channels.high
            return _pack(lines, proof.sign_line, groups, shifts, digits, limits)
    return None


class _Proof:
    """A line gives a channel's outputs if it passes between the two sums at each of its steps."""

    def __init__(self, channels: Staircases) -> None:
        weights = channels.weights.astype(np.int64)
        extremes = weights * LOWEST, weights * HIGHEST
        least, most = np.minimum(*extremes).sum(1)[:, None], np.maximum(*extremes).sum(1)[:, None]
        self._thresholds = thresholds = np.clip(channels.thresholds, least, most + 1)
        self._reaches, self._misses = thresholds <= most, thresholds > least
        self._levels = np.arange(channels.low + 1, channels.high + 1)
        self._is_negative = self._levels <= channels.zero_point

        varies = (self._reaches & self._misses).any(1)
        self._weights, self._drops = weights * varies[:, None], channels.drops * varies
        self._slopes = self._best_slopes(channels.slopes * varies)
        self.steepest = np.maximum(self._slopes * np.abs(self._weights).max(1), self._drops)

        self.sign_line = None
        if self._is_negative.any() and self._drops.any():
            # 128 times the amount by which the sum passes the zero point's threshold.
            threshold = thresholds[:, channels.zero_point - channels.low - 1] * varies
            self.sign_line = _Line(-LOWEST * self._weights, 0 * threshold, threshold)

    def _best_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """Those that leave the most room. It is concave in the slope, so bisection finds them."""
        sums, levels = self._thresholds, self._levels + self._drops[:, None] * self._is_negative
        above = np.where(self._reaches, levels, -np.inf)
        below = np.where(self._misses, levels, np.inf)
        rows, step = np.arange(len(sums)), np.minimum(slopes, 1) * slopes * 2.0**-11
        for _ in range(12):
            rises = slopes[:, None] * sums
            lowest, highest = (above - rises).argmax(1), (below - rises).argmin(1)
            slopes = slopes + step * np.sign(sums[rows, lowest] - (sums[rows, highest] - 1))
            step = step / 2
        return slopes

    def line(self, chosen: np.ndarray, bits: int) -> tuple[_Line, np.ndarray]:
        """With `bits` after the point, and whether each channel is exact for every input."""
        slopes = np.rint(self._slopes[chosen] * 2.0 ** (bits + _FINER)).astype(np.int64)[:, None]
        fine = self._weights[chosen] * slopes
        weights = fine + (1 << _FINER - 1) >> _FINER
        # No input takes the rounded weights' sum further than this from the slope times the sum.
        error = -LOWEST * np.abs((weights << _FINER) - fine).sum(1)
        signs = np.rint(self._drops[chosen] * 2.0**bits).astype(np.int64)
        levels = (self._levels << bits) + signs[:, None] * self._is_negative << _FINER

        # At a threshold the line has to reach its level, and at the sum before it may not.
        gaps = levels - slopes * self._thresholds[chosen]
        least = np.where(self._reaches[chosen], gaps, -_FAR).max(1) + error
        most = np.where(self._misses[chosen], gaps + slopes, _FAR).min(1) - error - 1
        unit = -LOWEST << _FINER
        least, most = -(-least // unit), most // unit
        return _Line(weights, signs, -np.clip(0, least, most)), least <= most


@_remembered
def fold_pair(outputs: np.ndarray, slopes: tuple[float, float]) -> Folded | None:
    limits = int(outputs.min()), int(outputs.max())
    values, one_group = np.arange(LOWEST, HIGHEST + 1), np.zeros((1, VECTOR), int)
    shifts = [x for x in _LAST_SHIFTS if max(map(abs, slopes)) * 2**x < HIGHEST]
    for digits, shift in itertools.product((3, 4), shifts[::-2]):
        for *weights, least, most in exact_lines(
            outputs, values, slopes, 8 * (digits - 1) + shift
        ):
            least, most = -(-least // -LOWEST), most // -LOWEST  # CONSTANT is a multiple of 128
            line = _Line(np.array([weights]), np.zeros(1, int), -np.clip([0], least, most))
            folded = _pack(line, None, one_group, np.array([shift]), digits, limits)
            if folded and least <= most:
                return folded
    return None


def _pack(
    line: _Line,
    sign_line: _Line | None,
    groups: np.ndarray,
    shifts: np.ndarray,
    digits: int,
    limits: tuple[int, int],
) -> Folded | None:
    """None if a digit is not a byte, or a lane could saturate."""
    lines = [(sign_line, SIGN_DIGITS)] if sign_line else []
    lines.append((line, digits))
    tops = (np.abs(_digits_of(each.constants, count)[-1]).max() for each, count in lines)
    constants = max(1, -(-int(max(tops)) // HIGHEST))
    if constants > _MOST_CONSTANTS:
        return None
    folding = Folding(digits, constants, sign_line is not None, limits != (LOWEST, HIGHEST))
    order, rows = iter(stages(line.weights.shape[1], folding)), []
    for each, count in lines:
        largest = 0
        for weights, signs, constant in zip(*(_digits_of(x, count) for x in each), strict=True):
            stage = next(order)
            parts = stage.count(CONSTANT)
            columns = {tap: iter([column]) for tap, column in enumerate(weights.T)}
            columns[SIGN] = iter([signs])
            columns[CONSTANT] = iter([(constant + part) // parts for part in range(parts)])
            block = np.array([next(columns[name]) for name in stage])
            largest = (largest >> 8) + 1 - LOWEST * np.abs(block).sum(0)
            if block.min() < LOWEST or block.max() > HIGHEST or largest.max() >> LANE_BITS - 1:
                return None
            rows += list(block)

    tables = np.zeros((len(groups), HEADER_ROWS + len(rows) + len(limits), VECTOR), np.int8)
    tables[:, 0], tables[:, 1, 0] = LOWEST, shifts
    tables[:, HEADER_ROWS:-2] = np.array(rows)[:, groups].swapaxes(0, 1)
    tables[:, -2], tables[:, -1] = limits
    taps, stage_count = line.weights.shape[1], sum(count for _, count in lines)
    loads = taps + max(0, taps - _RESIDENT_TAPS) * (stage_count - 1)
    cost = len(rows) + stage_count + _TURN_COST
    return Folded(folding, tables.reshape(len(groups), -1), cost, loads)


def _digits_of(numbers: np.ndarray, count: int) -> list[np.ndarray]:
    """Signed bytes, from the lowest. The last has all that is left."""
    digits = []
    for _ in range(count - 1):
        digits.append((numbers - LOWEST & 255) + LOWEST)
        numbers = numbers - digits[-1] >> 8
    return [*digits, numbers]
