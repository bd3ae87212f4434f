"""Sums of float32 products under a sliding window, for a chip that has no FPU and several filters.

A pixel is computed with the sums of fixed_sums.py. An output that they leave with too few digits
is done again exactly as TFLM does it. So is the whole pixel where terms cancel so far that their
rounding would show, or an input is not a normal number. No pixel's result depends on another's.
"""

from viperlite.kernels.float32.fixed_sums import (
    FULL_BITS,
    INPUT_BITS,
    RUN,
    UNIT_BIAS,
    add_levelled,
    add_products,
    negate_sums,
    shift_sums,
    unpack_weight,
)
from viperlite.kernels.float32.pixels import Summed, next_pixel, store_pixel
from viperlite.kernels.float32.softfloat import (
    FRACTION,
    HIDDEN_BIT,
    SPECIAL,
    absolute,
    add,
    exponent_field,
    from_fixed,
    limit,
    multiply,
)
from viperlite.kernels.language import Address, inline, int16, int32, ptr8, ptr32, uint, viper

LEAST_BITS = 17  # a total with fewer is too rough, however large its neighbours are
NO_LEVEL = -1024  # of nothing but zeros
SPOILT = 1024  # the level of a pixel that has to be done exactly
FILTER_BYTES = 8


class Fixed(Summed):
    """The weights have a row for each tap and input channel, with a word for each filter.

    A sparse layer's rows end with one more word, which has a bit for each weight that is not 0.
    """

    filters: Address  # two words each: its bias as a sum; that one's level << 16 | its exponent
    drops: Address  # a byte for each input channel: minus its exponent
    count: int  # of filters
    input_bytes: int  # of a row of the weights
    reached: int  # the filters that always count as having a term: -1, or 0 in a sparse layer
    trusted_bits: int  # a total with fewer may have cancelled too far


@viper
def run(p: Fixed) -> None:
    x = p.x
    y = p.y
    dst = p.dst
    end = (p.count << 2) + p.sums
    for _ in range(p.pixels):
        s = ptr32(p.sums)
        while int(s) - end:
            s[0] = 0
            s = ptr32(int(s) + 4)
        level, reached = add_window(p, x, y, end)
        while True:
            doubt = finish_sums(p, x, y, level, reached, end)
            s = ptr32(p.sums)
            while doubt != 0 and int(s) != end:
                if exponent_field(s[0]) >= doubt:
                    doubt = 0
                s = ptr32(int(s) + 4)
            if doubt == 0:
                break
            level = SPOILT
            reached = -1

        store_pixel(p, dst, end, 4)
        x, y, dst = next_pixel(p, x, y, dst)


@inline
def add_window(p: Fixed, x: int, y: int, end: int) -> tuple[int, int]:
    """Add each input under the window to the sums. Zeros add nothing.

    Gives their level, and a bit for each that has a term.
    """
    reached = p.reached
    level = NO_LEVEL
    sign = 0  # -1 while the sums are negated
    room = RUN
    w = p.weights
    for _row in range(p.tap_rows):
        column = x
        for _tap in range(p.taps):
            if uint(y) < uint(p.image_bytes) and uint(column) < uint(p.row_bytes):
                source = p.src + y + column
                for drop in range(p.drops, p.drops + p.channels):
                    value = ptr32(source)[0]
                    size = exponent_field(value)
                    if uint(size - 1) < uint(SPECIAL - 1):
                        size -= ptr8(drop)[0]
                        reached |= int32(ptr32(p.input_bytes - 4 + w)[0])
                        room -= 1
                        if (level - size | room) < 0:
                            level, sign, room = make_room(p, end, level, sign, room, size)
                        if level - size < INPUT_BITS:
                            digits = (value & FRACTION | HIDDEN_BIT) << INPUT_BITS - 24
                            digits >>= level - size
                            if int32(value ^ sign) < 0:
                                digits = 0 - digits
                            add_products(ptr32(w), ptr32(p.sums), p.count, digits)
                    elif absolute(value):
                        level = SPOILT
                        reached = -1
                    w += p.input_bytes
                    source += p.channel_step
            else:
                w += p.input_bytes * p.channels
            column += p.tap_step
        y += p.tap_row_step
    if level == NO_LEVEL:
        reached = 0
    if sign:
        sign = negate_sums(ptr32(p.sums), end)
    return level, reached


@inline
def make_room(
    p: Fixed, end: int, level: int, sign: int, room: int, size: int
) -> tuple[int, int, int]:
    """For an input of this size, and for another run of terms if the last is over."""
    if room < 0:
        room = RUN - 1
        sign ^= -1
        is_full = negate_sums(ptr32(p.sums), end)
        if is_full != 0 and size < level + 2:
            size = level + 2
    if size > level:
        if level != NO_LEVEL:
            shift_sums(ptr32(p.sums), end, size - level)
        level = size
    return level, sign, room


@inline
def finish_sums(p: Fixed, x: int, y: int, level: int, reached: int, end: int) -> int:
    """Turn the sums into outputs. One that has cancelled is good enough only beside larger ones.

    Gives the exponent field that some output must reach, for all to be good.
    """
    doubt = 0
    s = ptr32(p.sums)
    own = ptr32(p.filters)
    least = -1 if level >= SPOILT else 1 << LEAST_BITS
    while int(s) - end:
        total, exponent = add_levelled(int32(s[0]), level, int32(own[0]), int32(own[1]) >> 16)
        size = total >> 31 ^ total
        if uint(size) < uint(least) and reached >> (int(s) - p.sums >> 2 & 31) & 1 == 0:
            # It has no term, and so is its bias to the last digit.
            total = int32(own[0])
            exponent = int32(own[1]) >> 16
            size = (1 << FULL_BITS) - 1
        exponent += int16(own[1]) - UNIT_BIAS
        if uint(size) < uint(least):
            value = sum_exactly(p, x, y, p.weights + int(s) - p.sums, own)
        elif total < 0 and p.low == 0:  # about half of a rectified layer's sums
            value = 0
        else:
            if size >> p.trusted_bits == 0 and total != 0:
                if exponent + p.trusted_bits + 127 > doubt:
                    doubt = exponent + p.trusted_bits + 127
            value = from_fixed(total, exponent)
        value = limit(value, p.low, p.high)
        s[0] = value
        s = ptr32(int(s) + 4)
        own = ptr32(int(own) + FILTER_BYTES)
    return doubt


@inline
def sum_exactly(p: Fixed, x: int, y: int, w: int, own: ptr32) -> int:
    """One filter's output. `w` is its first weight."""
    total = 0
    for _row in range(p.tap_rows):
        column = x
        for _tap in range(p.taps):
            for channel in range(p.channels):
                if uint(y) < uint(p.image_bytes) and uint(column) < uint(p.row_bytes):
                    value = ptr32(channel * p.channel_step + p.src + y + column)[0]
                    term = ptr32(w)[0]
                    if absolute(value) != 0 and (term != 0 or exponent_field(value) == SPECIAL):
                        term = unpack_weight(term, int16(own[1]) - ptr8(p.drops)[channel])
                        term = multiply(term, value)
                        total = add(total, term)
                w += p.input_bytes
            column += p.tap_step
        y += p.tap_row_step
    term = from_fixed(int32(own[0]), (int32(own[1]) >> 16) + int16(own[1]) - UNIT_BIAS)
    total = add(total, term)
    return total
