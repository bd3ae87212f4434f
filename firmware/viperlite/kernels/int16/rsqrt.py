"""The reciprocal square root of int16 values, by TFLM's five steps of Newton's method."""

from viperlite.kernels.arithmetic import minimum, multiply_q31, rescale
from viperlite.kernels.language import Address, Record, inline, int16, ptr16, viper

ROOT_BITS = 20  # below the point, in the reciprocal root of a stored value
QUARTER_ROOT_2 = 759250125  # in Q31


class Rsqrt(Record):
    src: Address
    dst: Address
    count: int
    multiplier: int
    shift: int


@viper
def run(p: Rsqrt) -> None:
    for index in range(p.count):
        value = int16(ptr16(p.src)[index])
        if value > 0:
            value = reciprocal_root(value)
            value = rescale(value, p.multiplier, p.shift)
            value = minimum(value, 32767)
        else:  # TFLM stops at a negative value
            value = 32767
        ptr16(p.dst)[index] = value


@inline
def reciprocal_root(value: int) -> int:
    """The steps have 28 bits below the point."""
    if value == 1:
        return 1 << ROOT_BITS
    shift = ROOT_BITS - 11
    while value >> 27 == 0:
        value <<= 2
        shift += 1
    root = 1 << 28
    for _step in range(5):
        cube = multiply_q31(root, root)
        cube = multiply_q31(cube, root) << 6
        cube = multiply_q31(cube, value >> 2)
        root = multiply_q31(root, 3 << 27) - cube << 3
    root = multiply_q31(root, int(QUARTER_ROOT_2) << 1)
    if shift > ROOT_BITS:
        root <<= shift - ROOT_BITS
        shift = ROOT_BITS
    return (root >> 30 - shift) + 1 >> 1
