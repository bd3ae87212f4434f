"""Blends four pixels into each one of an image, in TFLM's order. uint8 ones are blended as floats.

The host lists two taps for each row and each column: an offset in bytes, and then its weight.
"""

from viperlite.kernels.arithmetic import shift_rounding
from viperlite.kernels.elements import store
from viperlite.kernels.float32.softfloat import add, from_fixed, multiply, truncated
from viperlite.kernels.language import Address, Record, inline, int8, int32, ptr8, ptr32, viper

WEIGHT_BITS = 10  # below the point, for int8
TAPS_BYTES = 16
HALF = 0x3F000000


class Bilinear(Record):
    src: Address
    dst: Address
    row_taps: Address
    column_taps: Address
    rows: int
    columns: int
    depth: int


@viper
def run(p: Bilinear, *, width: int, floats: bool) -> None:
    dst = ptr8(p.dst)
    for row in range(p.rows):
        down = ptr32(p.row_taps + row * TAPS_BYTES)
        for column in range(p.columns):
            across = ptr32(p.column_taps + column * TAPS_BYTES)
            for channel in range(p.depth):
                total = blend(p.src + channel * width, down, across, width, floats)
                store(dst, total, width)
                dst = ptr8(int(dst) + width)


@inline
def blend(src: int, down: ptr32, across: ptr32, width: int, floats: bool) -> int:
    total = 0
    for corner in range(4):
        y = (corner & 1) << 1
        x = corner & 2
        at = src + down[y] + across[x]
        if not floats:
            total += int8(ptr8(at)[0]) * int32(down[y + 1]) * int32(across[x + 1])
        else:
            if width == 1:
                term = from_fixed(ptr8(at)[0], 0)
            else:
                term = ptr32(at)[0]
            term = multiply(term, down[y + 1])
            term = multiply(term, across[x + 1])
            total = add(total, term)
    if not floats:
        total = shift_rounding(total, 2 * WEIGHT_BITS)
    elif width == 1:
        total = add(total, HALF)
        total = truncated(total, 0)
    return total
