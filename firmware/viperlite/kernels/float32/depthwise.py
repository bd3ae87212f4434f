"""A float32 depthwise layer with one filter for each channel, on a chip that has no FPU.

Each sum stays in registers, as an integer and a level that rises with its largest term. One that
is left with too few digits, or has an input that is not a normal number, is done again as TFLM
does it. A filter is its bias as such a sum, and then its weights, packed as sums.py has them.
"""

from viperlite.kernels.float32.pixels import Pixels, next_pixel, part_inside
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
    upper_product,
)
from viperlite.kernels.float32.sums import MAX_DISTANCE, unpack_weight
from viperlite.kernels.language import inline, int32, ptr32, uint, viper

HEADER_BYTES = 8
UNIT_BIAS = 118  # a sum counts units of 2**(its level - UNIT_BIAS - input_shift)
TERM_BITS = 22  # and input_shift more
NO_LEVEL = -1024  # of nothing but zeros
SPOILT = 1024


class Depthwise(Pixels):
    filter_bytes: int
    input_shift: int  # 6 at most, and so little that no sum overflows
    trusted_bits: int  # a total with fewer may have cancelled too far


@viper
def run(p: Depthwise) -> None:
    x = p.x
    y = p.y
    dst = p.dst
    for _ in range(p.pixels):
        src, first, rows, taps = part_inside(p, x, y, True)
        own = p.weights
        out = dst
        for _channel in range(p.channels):
            w = (first << 2) + own + HEADER_BYTES
            total, level = sum_quickly(p, ptr32(own), w, src, rows, taps)
            is_rough = (total >> p.trusted_bits) + 1 >> 1 == 0 and level != NO_LEVEL
            if is_rough or level == SPOILT:
                total = sum_exactly(p, ptr32(own), w, src, rows, taps)
            elif total < 0 and p.low == 0:  # about half of a rectified layer's sums
                total = 0
            else:
                total = from_fixed(total, level - p.input_shift - UNIT_BIAS)
            total = limit(total, p.low, p.high)
            ptr32(out)[0] = total
            own += p.filter_bytes
            src += p.channel_step
            out += p.filter_step
        x, y, dst = next_pixel(p, x, y, dst)


@inline
def sum_quickly(
    p: Depthwise, own: ptr32, w: int, src: int, rows: int, taps: int
) -> tuple[int, int]:
    total = int32(own[0])
    level = int32(own[1])
    for _row in range(rows):
        source = src
        weight_at = w
        while weight_at - ((taps << 2) + w):
            value = ptr32(source)[0]
            size = exponent_field(value)
            if uint(size - 1) < uint(SPECIAL - 1):
                weight = int32(ptr32(weight_at)[0])
                places = (weight & MAX_DISTANCE) + level - size
                if uint(places) > uint(31):
                    total, level, places = make_room(total, level, places)
                digits = (value & FRACTION | HIDDEN_BIT) << p.input_shift
                if int32(value) < 0:
                    digits = 0 - digits
                digits = upper_product(weight & -1 - MAX_DISTANCE, digits)
                total += (digits >> places) + 1 >> 1
            elif absolute(value):
                level = SPOILT
            source += p.tap_step
            weight_at += 4
        src += p.tap_row_step
        w += p.taps << 2
    return total, level


@inline
def make_room(total: int, level: int, places: int) -> tuple[int, int, int]:
    """For a term that is above the level, or too far below it to count."""
    if places > 0:
        places = 31
    else:
        level -= places
        total = (total >> -1 - places) + 1 >> 1 if places > -32 else 0
        places = 0
    return total, level, places


@inline
def sum_exactly(p: Depthwise, own: ptr32, w: int, src: int, rows: int, taps: int) -> int:
    total = 0
    for row in range(rows):
        for tap in range(taps):
            value = ptr32(row * p.tap_row_step + tap * p.tap_step + src)[0]
            if absolute(value):
                term = unpack_weight(ptr32(w)[row * p.taps + tap])
                term = multiply(term, value)
                total = add(total, term)
    term = from_fixed(int32(own[0]), int32(own[1]) - p.input_shift - UNIT_BIAS)
    total = add(total, term)
    return total
