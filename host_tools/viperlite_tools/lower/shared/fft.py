"""The steps of the wide FFT, for a frame of real samples of any length."""

from __future__ import annotations

import functools
import math

import numpy as np

from viperlite.kernels.impulse.fft import POINT_BYTES, SPLIT, TWIDDLE_BYTES
from viperlite.kernels.impulse.frame import STATUS_WORDS
from viperlite_tools.lower.shared.views import View
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts, slices

_MOST_UNROLLED = 5  # a radix
# Cycles of viper on a Pico.
_BUTTERFLY_CYCLES, _ROTATING_CYCLES, _UNFOLD_CYCLES = 140, 350, 425
_FOLD_CYCLES, _RESULT_CYCLES, _PAIR_CYCLES, _POWER_CYCLES = 330, 100, 380, 315


class RealFft:
    """An even length is a complex FFT of half that, on the samples in pairs."""

    def __init__(self, program: Program, length: int) -> None:
        self._program, self._is_paired = program, length % 2 == 0
        self._count = count = length // 2 if self._is_paired else length
        self._radices = _factors(count)
        self.bins = length // 2 + 1
        self.exponent = (length - 1).bit_length()  # the bins are divided by 2**exponent
        self.first_conjugated = (count + 1) // 2 if self._is_paired else self.bins
        self.status = program.scratch(4 * STATUS_WORDS, "status")
        self.points = program.scratch(POINT_BYTES * max(count, self.bins), "spectrum")
        self._folded = self.points
        if count & count - 1:
            self._folded = program.scratch(POINT_BYTES * count, "folded")

    @functools.cached_property
    def places(self) -> np.ndarray:
        """The word of each sample, then of any zeros. Points go to their reversed digits."""
        points = np.zeros(1, int)
        for radix in self._radices:
            points = np.add.outer(points, len(points) * np.arange(radix)).ravel()
        return np.stack([2 * points, 2 * points + 1], int(self._is_paired)).astype("<u2")

    def load(self, samples: View, taper: np.ndarray, with_peak: bool = False) -> None:
        """A line of PCM or floats, times weights up to 1. Further samples count for the peak."""
        is_float = samples.width == 4
        self._program.step(
            kernel("impulse.frame_taper", floats=is_float, with_peak=with_peak),
            cycles=30 * samples.size + (190 if is_float else 110) * len(taper) + 60 * self._count,
            status=self.status,
            samples=samples.address,
            step=samples.strides[0],
            span=samples.size,
            count=len(taper),
            length=2 * self._count,
            weights=q30(taper),
            points=self.points,
            places=self.places,
        )

    def transform(self) -> None:
        span = 2 ** self._radices.count(2)
        self._take_even_stages(span)
        for radix in (each for each in self._radices if each > 2):
            self._take_odd_stage(radix, span)
            span *= radix
        if self._is_paired:
            self._program.step(
                kernel("impulse.fft_unfold"),
                cycles=_UNFOLD_CYCLES * self._count // 2,
                points=self.points,
                points_bytes=POINT_BYTES * self._count,
                twiddles=twiddles(2 * self._count),
            )

    def square(self, bins: int, exponent: int) -> None:
        """Replace so many bins by their powers, times 2**exponent."""
        self._program.step(
            kernel("impulse.frame_power"),
            cycles=_POWER_CYCLES * bins,
            status=self.status,
            points=self.points,
            bins=bins,
            exponent=exponent,
        )

    def _take_even_stages(self, size: int) -> None:
        """Transform each block of `size` points."""
        count, plain, rotating = self._count, _BUTTERFLY_CYCLES, _ROTATING_CYCLES
        for stages in slices(int(math.log2(size)), rotating * count // 2):
            rotations = sum(count // 2 - (count >> stage) for stage in stages if stage)
            self._program.step(
                kernel("impulse.fft_stages"),
                cycles=plain * len(stages) * count // 2 + (rotating - plain) * rotations,
                points=self.points,
                points_bytes=POINT_BYTES * count,
                twiddles=twiddles(2 * size),
                span=POINT_BYTES << stages.start,
                turn=TWIDDLE_BYTES * size >> stages.start,
                stages=len(stages),
            )

    def _take_odd_stage(self, radix: int, span: int) -> None:
        """Join each `radix` blocks of `span` points. A large prime is as slow as a plain DFT."""
        program, pairs, size = self._program, radix // 2, radix * span
        shift = (size - 1).bit_length() - (span - 1).bit_length()  # no more than it must be
        table = _odd_twiddles(radix, span)
        for columns in parts(span, BLOCK_BYTES // table[0].nbytes):
            butterflies = len(columns) * self._count // size
            stage = {
                "points": self.points + POINT_BYTES * columns.start,
                "points_bytes": POINT_BYTES * (self._count - columns.start),
                "folded": self._folded,
                "radix": radix,
                "span": POINT_BYTES * span,
                "columns": len(columns),
                "shift": shift,
            }
            program.step(
                kernel("impulse.fft_fold"),
                cycles=_FOLD_CYCLES * butterflies * radix,
                twiddles=table[columns],
                **stage,
            )
            is_small = radix <= _MOST_UNROLLED
            cycles = butterflies * (_RESULT_CYCLES + _PAIR_CYCLES * pairs)
            for results in [range(pairs)] if is_small else slices(pairs, cycles):
                program.step(
                    kernel("impulse.fft_sums", pairs=pairs if is_small else 0),
                    cycles=cycles * len(results),
                    roots=_twiddles_of(np.arange(radix) / radix, 2.0**-shift),
                    first=results.start + 1,
                    stop=results.stop + 1,
                    **stage,
                )


@functools.cache
def twiddles(length: int) -> np.ndarray:
    """Those of the first quarter turn, for a spectrum of this length."""
    return _twiddles_of(np.arange((length + 2) // 4) / length)


def q30(values: np.ndarray) -> np.ndarray:
    return np.rint(values * 2**30).astype("<i4")


@functools.cache
def _odd_twiddles(radix: int, span: int) -> np.ndarray:
    mirrored = [(point, radix - point) for point in range(1, radix // 2 + 1)]
    return _twiddles_of(np.outer(np.arange(span), mirrored) / (radix * span))


def _twiddles_of(turns: np.ndarray, size: float = 1) -> np.ndarray:
    angles = 2 * np.pi * turns
    scaled = np.round(np.stack([np.cos(angles), np.sin(angles)], axis=-1) * size * 4**SPLIT)
    return np.stack(np.divmod(scaled, 2**SPLIT), axis=-1).astype("<i2")


def _factors(number: int) -> list[int]:
    factors, prime = [], 2
    while number > 1:
        if number % prime:
            prime += 1
        else:
            factors.append(prime)
            number //= prime
    return factors
