"""The logarithm of softmax over rows of int8. The host has tabulated the exponentials."""

from viperlite.kernels.arithmetic import clamp, multiply_q31, shift_rounding
from viperlite.kernels.float32.softfloat import literal, shifted
from viperlite.kernels.language import Address, inline, int32, ptr8, ptr32, viper
from viperlite.kernels.softmax import (
    SUM_BITS,
    Softmax,
    largest_of,
    reciprocal,
    sum_of_exponentials,
)

POINT = 26  # the bits below it, in a logarithm
OUTPUT_POINT = 4

# In Q31. The last four are the coefficients of TFLM's rational function.
LN2 = 1488522236
ROOT_OF_HALF = 1518500250
FOURTH_ROOT_OF_HALF = 1805811301
CUBIC = 117049297
QUADRATIC = 127690142
LINEAR = 638450708
CONSTANT = 1057819769


class LogSoftmax(Softmax):
    powers: Address  # what `exponentials` are the exponentials of


@viper
def run(p: LogSoftmax) -> None:
    src = ptr8(p.src)
    dst = ptr8(p.dst)
    exponentials = ptr32(p.exponentials)
    powers = ptr32(p.powers)
    depth = p.depth
    for _ in range(p.rows):
        largest = largest_of(src, depth, 128)
        total = sum_of_exponentials(src, depth, exponentials, largest, 128)
        total = logarithm(total)
        for index in range(depth):
            value = int32(powers[largest - (src[index] ^ 128)]) - total
            value = shift_rounding(value, POINT - OUTPUT_POINT)
            value = clamp(value + 127, -128, 127)
            dst[index] = value
        src = ptr8(int(src) + depth)
        dst = ptr8(int(dst) + depth)


@inline
def logarithm(x: int) -> int:
    """Of a sum of 1 or more: quarters of an octave, and a rational function for the rest."""
    lower = multiply_q31(x, literal(ROOT_OF_HALF))
    quarters = 4 * SUM_BITS - 1
    while x >> 30 == 0:
        x <<= 1
        lower <<= 1
        quarters -= 4
    if lower >> 30 == 0:
        x = multiply_q31(x, literal(ROOT_OF_HALF))
        x <<= 1
        quarters -= 2

    offset = x - literal(FOURTH_ROOT_OF_HALF)
    middle = x - (offset >> 1)
    offset <<= 1
    square = multiply_q31(offset, offset)
    above = multiply_q31(offset, square)
    above = multiply_q31(above, literal(CUBIC))
    above += multiply_q31(offset, x)
    above = shift_rounding(above, 32 - POINT)
    below = multiply_q31(square, literal(QUADRATIC))
    below = multiply_q31(middle, below + offset + CONSTANT)
    below += multiply_q31(offset, literal(LINEAR))
    below = reciprocal((below >> 1) + shifted(1, 30))
    x = multiply_q31(quarters << POINT - 3, literal(LN2))
    x += multiply_q31(above, below)
    return x << 1
