"""The square of the difference of two int16 tensors, which first go to a common scale."""

from viperlite.kernels.arithmetic import rescale, saturate
from viperlite.kernels.broadcast import Broadcast, row_of_a, row_of_b
from viperlite.kernels.elements import load
from viperlite.kernels.language import ptr8, ptr16, viper


class SquaredDifference(Broadcast):
    a_multiplier: int
    a_shift: int
    b_multiplier: int
    b_shift: int
    multiplier: int
    shift: int


@viper
def run(p: SquaredDifference) -> None:
    dst = ptr16(p.dst)
    for plane in range(p.planes):
        for row in range(p.rows):
            a = int(row_of_a(p, plane, row))
            b = int(row_of_b(p, plane, row))
            for column in range(p.columns):
                value = rescale(load(ptr8(column * p.a_step + a), 2), p.a_multiplier, p.a_shift)
                value -= rescale(load(ptr8(column * p.b_step + b), 2), p.b_multiplier, p.b_shift)
                value = rescale(value * value, p.multiplier, p.shift)
                value = saturate(value, 16)
                dst[column] = value
            dst = ptr16(int(dst) + (p.columns << 1))
