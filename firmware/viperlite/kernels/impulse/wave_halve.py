"""One side of a wavelet transform's level: every second value of a filtered wave, as floats.

The wave is mirrored at both ends.
"""

from viperlite.kernels.float32.softfloat import absolute, from_fixed, multiply
from viperlite.kernels.impulse.wave import EXPONENT, OnWave, times_q30, values_of
from viperlite.kernels.language import Address, int32, ptr32, viper

NOISE = 3  # a sum no larger than this holds only rounding errors


class Halve(OnWave):
    taps: Address  # in Q30, and no more than 2 together. The first is for the newest value
    tap_count: int
    gain: int  # a float
    least: int  # a float: any smaller result is zero
    dst: Address
    start: int  # the results of this step
    stop: int


@viper
def run(p: Halve) -> None:
    wave = ptr32(p.wave)
    values = values_of(wave)
    taps = ptr32(p.taps)
    count = p.count
    for index in range(p.start, p.stop):
        total = 0
        for position in range(p.tap_count):
            at = index + index + 1 - position
            if at < 0:
                at = -1 - at
            elif at >= count:
                at = count + count - 1 - at
            tap = int32(taps[position])
            total += times_q30(int32(values[at]), tap >> 15, tap & 0x7FFF)
        if total <= NOISE and total >= -NOISE:
            total = 0
        total = from_fixed(total, int32(wave[EXPONENT]))
        total = multiply(total, p.gain)
        ptr32(p.dst)[index] = total if absolute(total) >= p.least else 0
