"""The steps that take the next frame of a window to the logarithms of its powers."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from viperlite.kernels.impulse import fft
from viperlite.kernels.impulse.frame import POINT
from viperlite.kernels.impulse.frame_levels import TABLE_BITS, WEIGHT_BITS
from viperlite_tools.front_ends.edge_impulse.audio_settings import NO_POWER, Frames
from viperlite_tools.graph import Tensor
from viperlite_tools.lower.shared.fft import RealFft
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program

MAX_UNIT = 1 << (fft.TOP_BIT - 16)

# Cycles of viper on a Pico.
_LOAD_CYCLES = {False: (110, 175), True: (200, 450)}  # for PCM and floats; then with pre-emphasis
_INPUT_CYCLES = 50
_WEIGHT_CYCLES, _LOGARITHM_CYCLES = 160, 265


def level(power: float) -> int:
    return round(math.log2(power) * 2**POINT)


@functools.cache
def logarithms(divisor: int = 1) -> np.ndarray:
    """The table that a kernel's `log2` reads."""
    return np.array([level(x / divisor) for x in np.linspace(1, 2, 2**TABLE_BITS + 1)], "<i4")


class FrameSteps:
    """Call `start`, and then `next_levels` for each frame."""

    def __init__(self, program: Program, samples: Tensor, frames: Frames) -> None:
        self._fft = RealFft(program, frames.fft_length)
        self.status, self._points = self._fft.status, self._fft.points
        self._program, self._frames = program, frames
        self._floats = samples.dtype == "float32"
        # PCM is pre-emphasised in whole numbers, so that what cancels in a quiet frame gives zero.
        ratio = Fraction(frames.emphasis).limit_denominator(MAX_UNIT).as_integer_ratio()
        if self._floats:
            ratio = round(frames.emphasis * 2**30), 1
        self._emphasis, self._unit = ratio
        self._sample_count, axes = samples.shape
        self._sample_bytes = samples.nbytes // self._sample_count
        self._window = {
            "status": self.status,
            "samples": program.address(samples) + frames.axis * self._sample_bytes // axes,
            "sample_bytes": self._sample_bytes,
            "window_bytes": samples.nbytes,
        }

    def start(self) -> None:
        self._program.step(
            kernel("impulse.frame_start", floats=self._floats),
            cycles=40 * self._sample_count if self._floats else 0,
            exponent=self._frames.exponent,
            **self._window,
        )

    def next_levels(self, filters: np.ndarray | None, either_sign: bool = False) -> Address:
        """One word for each filter, or with none for each bin.

        With `either_sign`, a frame and its negative give the same levels to the last bit.
        """
        self._next_powers(either_sign)
        return self._take_logarithms(filters)

    def next_energies(self, filters: np.ndarray | None, energies: Address) -> None:
        """In place of `next_levels`: the powers themselves, as floats, in [filters, frames]."""
        assert self._unit == 1, "pre-emphasis leaves a factor in the powers"
        self._next_powers(either_sign=False)
        count, cycles, bands = self._band_fields(filters)
        self._program.step(
            kernel("impulse.frame_energies", filtered=filters is not None),
            cycles=cycles,
            status=self.status,
            powers=self._points,
            count=count,
            bands=bands,
            energies=energies,
            frames=self._frames.count,
        )

    def _next_powers(self, either_sign: bool) -> None:
        self._load()
        if self._frames.spares_small:
            self._spare_small()
        if either_sign:
            length = self._frames.fft_length
            sign = kernel("impulse.frame_sign")
            self._program.step(sign, cycles=20 * length, points=self._points, length=length)
        self._fft.transform()
        self._fft.square(self._fft.bins, self._fft.exponent)

    def _load(self) -> None:
        frames, is_emphasised = self._frames, bool(self._frames.emphasis)
        count = min(frames.length, frames.fft_length)
        self._program.step(
            kernel("impulse.frame_load", floats=self._floats, emphasised=is_emphasised),
            cycles=_LOAD_CYCLES[self._floats][is_emphasised] * count
            + _INPUT_CYCLES * frames.fft_length,
            points=self._points,
            places=self._fft.places,
            count=count,
            length=frames.fft_length,
            hop_bytes=frames.hop * self._sample_bytes,
            delay_bytes=frames.delay % self._sample_count * self._sample_bytes,
            emphasis=self._emphasis,
            unit=self._unit,
            **self._window,
        )

    def _spare_small(self) -> None:
        self._program.step(
            kernel("impulse.frame_spare", floats=self._floats),
            cycles=40 * self._frames.length,
            count=self._frames.length,
            hop_bytes=self._frames.hop * self._sample_bytes,
            exponent=self._frames.exponent,
            **self._window,
        )

    def _band_fields(self, filters: np.ndarray | None) -> tuple[int, int, Address | np.ndarray]:
        """How many there are, the cycles of a step that takes each in turn, and their table."""
        if filters is None:
            return self._frames.bins, _LOGARITHM_CYCLES * self._frames.bins, self._points
        count, weights = len(filters), int(np.count_nonzero(filters)) + len(filters)
        return count, _LOGARITHM_CYCLES * count + _WEIGHT_CYCLES * weights, _bands(filters)

    def _take_logarithms(self, filters: np.ndarray | None) -> Address:
        count, cycles, bands = self._band_fields(filters)
        levels = self._program.scratch(4 * count, "levels")
        self._program.step(
            kernel("impulse.frame_levels", filtered=filters is not None),
            cycles=cycles,
            powers=self._points,
            levels=levels,
            count=count,
            bands=bands,
            logarithms=logarithms(self._unit**2),
            of_zero=level(NO_POWER),
        )
        return levels


def _bands(filters: np.ndarray) -> np.ndarray:
    table = []
    for weights in filters:
        used = np.flatnonzero(weights) if weights.any() else [0]  # the kernels read one at least
        table += [used[0], len(used), *np.round(weights[used] * 2**WEIGHT_BITS)]
    return np.array(table, "<u2")
