"""Adds a floor to the power of each bin, and raises that to an exponent: a half for magnitudes."""

from viperlite.kernels.impulse.fft import POINT_BYTES
from viperlite.kernels.impulse.frame import POINT
from viperlite.kernels.impulse.frame_levels import TABLE_BITS, add_term, log2
from viperlite.kernels.impulse.wave import times_q30
from viperlite.kernels.language import Address, Record, int32, ptr32, viper

RESULT_BITS = 28
SHARE_BITS = POINT - 1 - TABLE_BITS  # of a place between two entries of `octave`


class Raise(Record):
    points: Address  # as frame_power.py leaves them
    bins: int
    floor: int
    floor_exponent: int
    half_exponent: int  # in Q30
    logarithms: Address  # as in frame_levels.py
    octave: Address  # 2**RESULT_BITS to twice that, in 2**TABLE_BITS steps of one ratio


@viper
def run(p: Raise) -> None:
    point = ptr32(p.points)
    for _ in range(p.bins):
        total, exponent = add_term(point[0], int32(point[1]), p.floor, p.floor_exponent)
        if total:
            level = log2(total, exponent, ptr32(p.logarithms))
            level = times_q30(level, p.half_exponent >> 15, p.half_exponent & 0x7FFF)
            entry = ptr32(p.octave + ((level >> SHARE_BITS & (1 << TABLE_BITS) - 1) << 2))
            share = level & (1 << SHARE_BITS) - 1
            point[0] = ((entry[1] - entry[0] >> 2) * share >> SHARE_BITS - 2) + entry[0]
            point[1] = (level >> POINT - 1) - RESULT_BITS
        point = ptr32(int(point) + POINT_BYTES)
