"""The sum of the squares of each row. No terms cancel, so without an FPU integers will do."""

from viperlite.kernels.float32.softfloat import (
    BIAS,
    add,
    exponent_field,
    infinity,
    multiply,
    pack,
    significand,
)
from viperlite.kernels.impulse.frame_levels import add_term
from viperlite.kernels.impulse.frame_power import square
from viperlite.kernels.language import Address, Record, ptr32, viper

SPARE_BITS = 6


class Squares(Record):
    src: Address
    dst: Address
    rows: int
    length: int


@viper
def run(p: Squares, *, in_integers: bool) -> None:
    for row in range(p.rows):
        src = ptr32(p.src + (row * p.length << 2))
        total = infinity()
        if in_integers:
            total = 0
            exponent = 0
            for index in range(p.length):
                value = src[index]
                term = significand(value)
                term = square(term << SPARE_BITS)
                total, exponent = add_term(total, exponent, term, exponent_field(value) << 1)
            total = pack(0, total, exponent + (32 - 2 * (BIAS + SPARE_BITS)))
        if total == infinity():  # as it also is after a NaN: then in TFLM's own order
            total = 0
            for index in range(p.length):
                term = multiply(src[index], src[index])
                if term == infinity():
                    term -= 1
                total = add(total, term)
        ptr32(p.dst)[row] = total
