"""The steps that work on a wave: one axis of a window, as integers that share an exponent."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy  # which loads its slow submodules only when they are used

from viperlite.kernels.impulse.fft import POINT_BYTES
from viperlite.kernels.impulse.wave import HEADER_WORDS, TOP_BIT
from viperlite_tools.lower.shared.fft import twiddles
from viperlite_tools.lower.shared.float_words import bits
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, slices

MAX_SAMPLES = 65535  # sums of 15-bit halves must fit 31 bits
STATISTICS = ("average", "minimum", "maximum", "rms", "stdev", "skewness", "kurtosis")


@dataclass(frozen=True)
class Wave:
    """Scratch laid out as kernels/impulse/wave.py says. Each method adds steps to the program."""

    program: Program
    address: Address
    count: int = 0
    gain: float = 1.0  # a constant factor that the steps so far have left out

    @classmethod
    def scratch(cls, program: Program, count: int) -> Wave:
        return cls(program, program.scratch(4 * (HEADER_WORDS + count), "wave"))

    @property
    def values(self) -> Address:
        return self.address + 4 * HEADER_WORDS

    def load(self, src: Address, count: int, stride: int = 1, scale: float = 1.0) -> Wave:
        """Take every `stride`th float."""
        if scale != 1:
            gather(self.program, src, stride, self.values, 1, count, scale)
            src, stride = self.values, 1
        self.program.step(
            kernel("impulse.wave_load"),
            cycles=500 + 190 * count,
            src=src,
            stride=4 * stride,
            wave=self.address,
            count=count,
        )
        return replace(self, count=count, gain=1.0)

    def filter(self, sections: np.ndarray, settled: bool = False, keep: int = 1) -> Wave:
        """As scipy's sosfilt, for sections whose zeros are all at 1 or all at -1.

        A `settled` low-pass starts as if its first value had always been there. Of the result,
        every `keep`th value stays.
        """
        gain, count = self.gain, self.count
        for position, (b0, b1, _, _, a1, a2) in enumerate(np.asarray(sections, float), 1):
            stiffness, damping = 1 + a1 + a2, 1 - a2
            whole, fraction = divmod(round(stiffness / damping * 2**30), 2**30)
            self.program.step(
                kernel("impulse.wave_filter", high_pass=int(b1 < 0)),
                cycles=800 + 260 * count,
                wave=self.address,
                count=count,
                keep=keep if position == len(sections) else 1,
                settled=settled,
                top_bit=TOP_BIT - _growth_bits(a1, a2, count),
                damping=round(damping * 2**30),
                whole=whole,
                fraction=fraction,
            )
            gain *= b0 if b1 < 0 else 4 * b0 / stiffness
        return replace(self, count=-(-count // keep), gain=gain)

    def centre(self, **statistics: Address) -> None:
        """Subtract the mean, and store any of the STATISTICS."""
        step = kernel("impulse.wave_statistics")
        unwanted = self.address + 4 * (HEADER_WORDS - 1)

        self.program.step(
            step,
            cycles=22_000 + 430 * self.count,
            wave=self.address,
            count=self.count,
            gain=bits(self.gain),
            **dict.fromkeys(STATISTICS, unwanted) | statistics,
        )

    def halve(self, taps: np.ndarray, dst: Address, least: float) -> None:
        """Store one side of PyWavelets' `dwt` of a centred wave, with zeros below `least`."""
        scale = 2 ** math.ceil(math.log2(abs(taps).sum() / 2))
        cycles = 900 + 150 * len(taps)
        for part in slices((self.count + len(taps) - 1) // 2, cycles):
            self.program.step(
                kernel("impulse.wave_halve"),
                cycles=len(part) * cycles,
                wave=self.address,
                count=self.count,
                taps=np.round(taps / scale * 2**30).astype("<i4"),
                tap_count=len(taps),
                gain=bits(self.gain * scale),
                least=bits(least),
                dst=dst,
                start=part.start,
                stop=part.stop,
            )

    def hold_powers(
        self, powers: Address, work: Address, length: int, hop: int | None, factor: float
    ) -> None:
        """For each bin of a real FFT, `factor` times its largest squared size in any frame.

        Frames start `hop` apart, or there is only the first, and are padded with zeros. `work`
        has two words for each point.
        """
        count, hop = (self.count, hop) if hop else (min(self.count, length), length)
        stages = length.bit_length() - 1
        cycles = length * (450 + stages * (300 if stages > 4 else 200))
        for pairs in slices(math.ceil(count / hop / 2), cycles):
            self.program.step(
                kernel("impulse.wave_spectrum"),
                cycles=len(pairs) * cycles + 400 * length,
                wave=self.address,
                count=count,
                points=work,
                points_bytes=POINT_BYTES * length,
                powers=powers,
                twiddles=twiddles(length),
                stages=stages,
                hop=hop,
                start=2 * hop * pairs.start,
                stop=2 * hop * pairs.stop,
                factor=bits(factor * self.gain**2),
            )


def gather(
    program: Program,
    src: Address,
    src_stride: int,
    dst: Address,
    dst_stride: int,
    count: int,
    scale: float,
) -> None:
    """Copy floats, times `scale`. Strides count floats."""
    cycles = 60 if scale == 1 else 400
    for part in slices(count, cycles):
        program.step(
            kernel("impulse.gather", scaled=int(scale != 1)),
            cycles=len(part) * cycles,
            src=src + 4 * src_stride * part.start,
            src_stride=4 * src_stride,
            dst=dst + 4 * dst_stride * part.start,
            dst_stride=4 * dst_stride,
            count=len(part),
            scale=bits(scale),
        )


def _growth_bits(a1: float, a2: float, count: int) -> int:
    """The bits by which any value inside a filter section can exceed its largest input."""
    impulse = scipy.signal.unit_impulse(count)
    numerators = ([1, -2, 1], [1 - a2, a2 - 1], [1 + a1 + a2])
    largest = max(np.abs(scipy.signal.lfilter(b, [1, a1, a2], impulse)).sum() for b in numerators)
    return max(0, math.ceil(math.log2(2 * largest + 1)) - 1)  # a settled start doubles the swing
