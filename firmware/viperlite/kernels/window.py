"""The record of a window that slides over an image, as convolutions and pools have it."""

from viperlite.kernels.language import Address, Record, inline, uint


class Windows(Record):
    """Positions are in bytes: x within a row, y from the first row. Padding lies outside."""

    src: Address
    dst: Address
    pixels: int  # how many this step computes
    dst_step: int
    x: int  # the corner of the first window
    y: int
    x_first: int
    x_step: int
    y_step: int
    row_bytes: int
    image_bytes: int
    tap_rows: int
    tap_row_step: int
    taps: int  # in each row
    tap_step: int


class Sliding(Windows):
    """For a kernel that takes one window at a time."""

    x_end: int
    x_inside: int  # windows from 0 to before here have no padding
    y_inside: int


@inline
def is_inside(p: Sliding, x: int, y: int) -> bool:
    return uint(x) < uint(p.x_inside) and uint(y) < uint(p.y_inside)


@inline
def slide(p: Sliding, x: int, y: int) -> tuple[int, int]:
    """The corner of the next window."""
    x += p.x_step
    if x == p.x_end:
        x = p.x_first
        y += p.y_step
    return x, y
