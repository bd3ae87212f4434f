"""Softmax over rows of int16. Both the exponential and the reciprocal are read from a table."""

from viperlite.kernels.arithmetic import minimum, rescale, saturate
from viperlite.kernels.language import Address, Record, inline, int16, int32, ptr16, viper

STEP_BITS = 7  # of a table's argument, between one entry and the next


class Softmax(Record):
    src: Address
    dst: Address
    exponentials: Address  # of -10 to 0
    reciprocals: Address  # of 1 to 2
    rows: int
    depth: int
    multiplier: int  # from the input's steps to those of the exponential's argument
    shift: int


@viper
def run(p: Softmax) -> None:
    src = ptr16(p.src)
    dst = ptr16(p.dst)
    for _ in range(p.rows):
        largest = -32768
        for index in range(p.depth):
            value = int16(src[index])
            if value > largest:
                largest = value

        total = 0
        for index in range(p.depth):
            value = rescale(int16(src[index]) - largest, p.multiplier, p.shift)
            value = interpolate(ptr16(p.exponentials), int32(value + 32767))
            dst[index] = value
            total += value

        shift = 30
        while total >> 30 == 0:
            total <<= 1
            shift -= 1
        scale = interpolate(ptr16(p.reciprocals), ((total >> 13) + 1 >> 1) - (3 << 15))

        for index in range(p.depth):
            value = minimum((dst[index] * scale >> shift - 1) + 1 >> 1, 32767)
            dst[index] = value
        src = ptr16(int(src) + (p.depth << 1))
        dst = ptr16(int(dst) + (p.depth << 1))


@inline
def interpolate(table: ptr16, value: int) -> int:
    """The table spans the range of an int16, and has no negative entry."""
    value = saturate(value, 16)
    entry = ptr16(int(table) + (value + 32768 >> STEP_BITS << 1))
    rise = (entry[1] - entry[0]) * (value & (1 << STEP_BITS) - 1)
    return (rise + (1 << STEP_BITS - 1) >> STEP_BITS) + entry[0]
