"""What the float32 kernels with weights share: the walk from one output pixel to the next."""

from viperlite.kernels.language import Address, inline, ptr32, uint
from viperlite.kernels.window import Sliding, is_inside, slide


class Pixels(Sliding):
    weights: Address
    channels: int  # of the input, under each tap
    channel_step: int
    filter_step: int  # in the output
    dst_gap: int  # after each row of the output
    low: int
    high: int


class Summed(Pixels):
    sums: Address  # scratch


@inline
def part_inside(p: Pixels, x: int, y: int, padded: bool) -> tuple[int, int, int, int]:
    """Of a window without its padding: the first input, that tap's number, the rows and taps."""
    corner = p.src + y + x
    first = 0
    rows = p.tap_rows
    taps = p.taps
    if padded and not is_inside(p, x, y):
        top, rows = inside(y, p.tap_rows, p.tap_row_step, p.image_bytes)
        left, taps = inside(x, p.taps, p.tap_step, p.row_bytes)
        corner += top * p.tap_row_step + left * p.tap_step
        first = top * p.taps + left
        if taps == 0:
            rows = 0
    return corner, first, rows, taps


@inline
def inside(position: int, taps: int, step: int, size: int) -> tuple[int, int]:
    """Along one axis, the first tap that is not padding, and how many such there are."""
    first = 0
    count = 0
    for _tap in range(taps):
        if uint(position) < uint(size):
            count += 1
        elif position < 0:
            first += 1
        position += step
    return first, count


@inline
def store_pixel(p: Summed, dst: int, end: int, sum_bytes: int) -> None:
    """Each of the sums up to `end` has become an output."""
    s = ptr32(p.sums)
    out = ptr32(dst)
    while int(s) - end:
        out[0] = s[0]
        out = ptr32(int(out) + p.filter_step)
        s = ptr32(int(s) + sum_bytes)


@inline
def next_pixel(p: Pixels, x: int, y: int, dst: int) -> tuple[int, int, int]:
    dst += p.dst_step
    x, y = slide(p, x, y)
    if x == p.x_first:
        dst += p.dst_gap
    return x, y, dst
