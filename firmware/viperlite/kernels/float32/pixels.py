"""What the float32 kernels with weights share: the walk from one output pixel to the next."""

from viperlite.kernels.language import Address, inline, ptr32
from viperlite.kernels.window import Sliding, slide


class Pixels(Sliding):
    weights: Address
    sums: Address  # scratch
    channels: int  # of the input, under each tap
    channel_step: int
    filter_step: int  # in the output
    dst_gap: int  # after each row of the output
    low: int
    high: int


@inline
def store_pixel(p: Pixels, dst: int, end: int, sum_bytes: int) -> None:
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
