"""A camera's frame into an input tensor. Each pixel is the mean of a box, through a table."""

from viperlite.kernels.language import (
    Address,
    Record,
    inline,
    ptr8,
    ptr16,
    ptr32,
    unroll,
    viper,
)

# Fixed point, as the host's model/camera.py has it.
GAIN_BITS = 22
POSITION_BITS = 16

# The record's words that the caller sets.
FRAME = 0
PICTURE = 1
STORED = 2
FIRST = 3
STOP = 4


class TakeFrame(Record):
    frame: Address
    picture: Address
    stored: Address  # what the tensor holds for each level from 0 to 255
    first: int  # the rows to make
    stop: int
    top: int  # in the frame: where the first box is, and how far apart they are
    left: int
    down: int
    right: int
    row_bytes: int  # of those rows
    frame_row: int  # steps, in bytes
    box_rows: int
    picture_row: int
    picture_pixel: int
    picture_channel: int
    margin: int  # the bytes before the first pixel, if bars pad the picture
    rows: int  # between the bars
    plane_bytes: int  # from the picture's first pixel to beyond its last
    bar: int  # their level, in fixed point
    red_gain: int  # grey frames have only this one
    green_gain: int
    blue_gain: int


@inline
def put(at: int, level: int, table: int, p: TakeFrame, item_bytes: int) -> None:
    level = level + (1 << GAIN_BITS - 1) >> GAIN_BITS
    if table:
        level += table
    if item_bytes == 1:
        ptr8(at)[0] = ptr8(p.stored)[level]
    elif item_bytes == 2:
        ptr16(at)[0] = ptr16(p.stored)[level]
    else:
        ptr32(at)[0] = ptr32(p.stored)[level]


@inline
def put_bars(p: TakeFrame, grey: int, item_bytes: int, table_step: int) -> None:
    at = p.picture
    inside = at + p.margin
    rows = p.rows
    while at - p.picture - p.plane_bytes:
        if rows and at == inside:
            at += p.row_bytes
            inside += p.picture_row
            rows -= 1
        else:
            put(at, p.bar, 0, p, item_bytes)
            if not grey:
                put(at + p.picture_channel, p.bar, table_step, p, item_bytes)
                put(at + 2 * p.picture_channel, p.bar, 2 * table_step, p, item_bytes)
            at += p.picture_pixel


@viper
def run(
    p: TakeFrame,
    *,
    pixel_bytes: int,
    high_byte: int,
    across: int,
    grey: int,
    item_bytes: int,
    table_step: int,  # in `stored`, from one channel's levels to the next's
    padded: int,
) -> None:
    if padded and p.first == 0:
        put_bars(p, grey, item_bytes, table_step)
    for row in range(p.first, p.stop):
        line = p.frame + (p.top + row * p.down >> POSITION_BITS) * p.frame_row
        dst = p.picture + p.margin + row * p.picture_row
        row_end = dst + p.row_bytes
        position = p.left
        while dst - row_end:
            src = ptr8(line + (position >> POSITION_BITS) * pixel_bytes)
            position += p.right
            end = int(src) + p.box_rows
            red = 0
            green = 0
            blue = 0
            highs = 0
            while int(src) - end:
                for x in unroll(across):
                    if pixel_bytes == 1:
                        red += src[x]
                    elif pixel_bytes == 3:
                        red += src[3 * x]
                        green += src[3 * x + 1]
                        blue += src[3 * x + 2]
                    else:  # sums of whole bytes and of their tops, which need no masks
                        byte = src[2 * x + high_byte]
                        highs += byte
                        red += byte >> 3
                        byte = src[2 * x + 1 - high_byte]
                        blue += byte
                        green += byte >> 5
                src = ptr8(int(src) + p.frame_row)
            if pixel_bytes == 2:
                blue -= green << 5
                green += highs - (red << 3) << 3
            red *= p.red_gain
            if pixel_bytes == 1:
                green = red
                blue = red
            else:
                green *= p.green_gain
                blue *= p.blue_gain
            if grey:
                put(dst, red if pixel_bytes == 1 else red + green + blue, 0, p, item_bytes)
            else:
                put(dst, red, 0, p, item_bytes)
                put(dst + p.picture_channel, green, table_step, p, item_bytes)
                put(dst + 2 * p.picture_channel, blue, 2 * table_step, p, item_bytes)
            dst += p.picture_pixel
