"""Finds the straight lines that give every output of a function of two bytes, such as ADD."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

_NUDGES = sorted(itertools.product((0, 1, -1), repeat=2), key=np.count_nonzero)
_FAR = 1 << 62


class PairLine(NamedTuple):
    """An output is `a_factor * a + b_factor * b + addend >> bits`, within the outputs' range."""

    a_factor: int
    b_factor: int
    least: int  # of the addends with which that holds
    most: int


def exact_lines(
    outputs: np.ndarray, values: np.ndarray, slopes: Sequence[float], bits: int
) -> Iterator[PairLine]:
    """Those next to `slopes`. The proof is to try all: `outputs` is by a's value and by b's."""
    outputs = outputs.astype(np.int64)
    is_raised, is_lowered = outputs > outputs.min(), outputs < outputs.max()
    for nudge in _NUDGES:
        a_factor, b_factor = map(int, np.rint(np.multiply(slopes, 2.0**bits)) + nudge)
        gaps = (outputs << bits) - np.add.outer(a_factor * values, b_factor * values)
        least = int(gaps.max(initial=-_FAR, where=is_raised))
        most = int(gaps.min(initial=_FAR, where=is_lowered)) + (1 << bits) - 1
        if least <= most:
            yield PairLine(a_factor, b_factor, least, most)
