"""Cepstra as floats, from rows of levels: the logarithm of a frame's peak, then of each band."""

from viperlite.kernels.float32.softfloat import from_fixed
from viperlite.kernels.impulse.frame import POINT
from viperlite.kernels.impulse.wave import times_q30
from viperlite.kernels.language import Address, Record, inline, int32, ptr32, viper

BANDS = 40
ROW_BYTES = 4 * (1 + BANDS)
KNEE_BITS = 3  # the knee's table has 2**KNEE_BITS steps to an octave
FRACTION = POINT - KNEE_BITS


class Cepstra(Record):
    levels: Address
    frames: int
    first: int  # the frame at which this step starts,
    stop: int  # and that before which it stops
    least_peak: int  # levels count from this, or from the highest peak of all frames
    floor: int
    knee: Address  # what the floor adds to a level, by the distance between them
    knee_steps: int
    floored: Address  # room for one frame's bands
    matrix: Address  # in Q30
    count: int
    dst: Address


@viper
def run(p: Cepstra) -> None:
    peak = p.least_peak
    for frame in range(p.frames):
        level = int32(ptr32(p.levels + frame * ROW_BYTES)[0])
        if level > peak:
            peak = level

    floored = ptr32(p.floored)
    for frame in range(p.first, p.stop):
        bands = ptr32(p.levels + frame * ROW_BYTES + 4)
        for band in range(BANDS):
            level = above_floor(p, int32(bands[band]) - peak)
            floored[band] = level
        weights = ptr32(p.matrix)
        for index in range(p.count):
            total = 0
            for band in range(BANDS):
                weight = int32(weights[band])
                total += times_q30(int32(floored[band]), weight >> 15, weight & 0x7FFF)
            ptr32(p.dst)[frame * p.count + index] = from_fixed(total, -POINT)
            weights = ptr32(int(weights) + 4 * BANDS)


@inline
def above_floor(p: Cepstra, level: int) -> int:
    """The level of a band plus the floor; or with no knee, of the greater of the two."""
    distance = level - p.floor
    if distance < 0:
        level = p.floor
        distance = 0 - distance
    if distance >> FRACTION < p.knee_steps:
        entry = ptr32(p.knee + (distance >> FRACTION << 2))
        share = (distance & (1 << FRACTION) - 1) >> FRACTION - 12
        level += entry[0] - ((entry[0] - entry[1]) * share >> 12)
    return level
