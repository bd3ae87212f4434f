"""What a FrameSpectra layer computes: the way from samples to bands, a frame at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import Operator

KIND = "FrameSpectra"
ZERO = -1  # in place of a sample's index: padding
MAX_POWER = 4


@dataclass(frozen=True, eq=False)
class Spectra:
    """For each frame: filters @ (abs(rfft(samples * taper, length))**2 + floor)**(power / 2).

    The offsets are added to that. Neither they nor the filters are ever negative.
    """

    samples: np.ndarray  # [frames, taps]: indices into the input
    taper: np.ndarray
    length: int
    floor: float
    power: float
    filters: np.ndarray  # [bands, bins]
    offsets: np.ndarray
    places: np.ndarray  # [frames, bands]: indices into the output, in even steps along a frame
    layers: tuple[Operator, ...] = ()  # the file's own, which it stands for
    kept: int = 0  # in a stream, so many earlier samples count as lying before the input


class Run(NamedTuple):
    """Some of a frame's taps, whose samples are evenly spaced."""

    taps: range
    first: int
    step: int


def spectra_of(op: Operator) -> Spectra | None:
    return op.options.get("spectra") if op.kind == KIND else None


def runs_of(samples: np.ndarray) -> list[Run]:
    """A frame is one run, unless it reaches into a margin."""
    runs, start, is_zero = [], 0, samples == ZERO
    while start < len(samples):
        steps = np.diff(samples[start:])
        goes_on = (steps == steps[:1]) & (is_zero[start + 1 :] == is_zero[start])
        count = 1 + int(np.argmin(np.append(goes_on, False)))
        step = int(steps[0]) if count > 1 else 0
        runs.append(Run(range(start, start + count), int(samples[start]), step))
        start += count
    return runs
