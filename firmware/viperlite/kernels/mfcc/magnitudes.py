"""Replaces each bin by its magnitude: a word below 2**29, and that word's exponent.

No mel filter reads bin 0, so the frame's peak goes there, to have its logarithm taken with theirs.
"""

from viperlite.kernels.impulse.fft import POINT_BYTES
from viperlite.kernels.impulse.frame import FRAME_EXPONENT
from viperlite.kernels.impulse.frame_power import OF_ZERO
from viperlite.kernels.impulse.frame_taper import PEAK
from viperlite.kernels.impulse.wave import size_of
from viperlite.kernels.language import Address, Record, inline, int32, ptr32, unroll, viper
from viperlite.kernels.tflm_signal.unsigned import top_bit

BITS = 14  # of a bin's larger part, when it is squared


class Magnitudes(Record):
    status: Address
    points: Address
    bins: int
    exponent: int  # of a factor for all magnitudes


@viper
def run(p: Magnitudes) -> None:
    status = ptr32(p.status)
    point = ptr32(p.points)
    point[0] = status[PEAK] << BITS
    point[1] = 0 - BITS
    exponent = p.exponent + int32(status[FRAME_EXPONENT]) + 2
    for _ in range(1, p.bins):
        point = ptr32(int(point) + POINT_BYTES)
        real = int32(point[0])
        imaginary = int32(point[1])
        if real | imaginary:
            shift = 2 * BITS + 1 - top_bit(size_of(real) | size_of(imaginary))
            real = (real << shift >> BITS + 1) + 1 >> 1
            imaginary = (imaginary << shift >> BITS + 1) + 1 >> 1
            size = square_root(real * real + imaginary * imaginary)
            point[0] = size << BITS
            point[1] = exponent - shift
        else:
            point[1] = OF_ZERO


@inline
def square_root(value: int) -> int:
    """To the nearest, for a value below 2**30."""
    root = 0
    for digit in unroll(BITS + 1):
        trial = root + (1 << 2 * (BITS - digit))
        root >>= 1
        if value >= trial:
            value -= trial
            root += 1 << 2 * (BITS - digit)
    return root + 1 if value > root else root
