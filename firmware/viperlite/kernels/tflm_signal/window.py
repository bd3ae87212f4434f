"""A frame of int16 samples times a window."""

from viperlite.kernels.arithmetic import clamp
from viperlite.kernels.language import Address, Record, int16, ptr16, scalars, unroll, viper


class Taper(Record):
    src: Address
    dst: Address
    weights: Address
    count: int
    shift: int


@viper
def run(p: Taper, *, attenuates: bool, unrolled: int) -> None:
    """A window that `attenuates` has weights from 0 to 1, so nothing can overflow.

    The count is a multiple of `unrolled`.
    """
    src = ptr16(p.src)
    dst = ptr16(p.dst)
    weights = ptr16(p.weights)
    values = scalars(unrolled)
    while int(src) - (p.src + 2 * p.count):
        for index in unroll(unrolled):
            values[index] = int16(src[index]) * int16(weights[index]) >> p.shift
        for index in unroll(unrolled):
            if not attenuates:
                values[index] = clamp(values[index], -32768, 32767)
            dst[index] = values[index]
        src = ptr16(int(src) + 2 * unrolled)
        dst = ptr16(int(dst) + 2 * unrolled)
        weights = ptr16(int(weights) + 2 * unrolled)
