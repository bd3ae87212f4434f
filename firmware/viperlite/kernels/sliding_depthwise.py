"""Int8 depthwise convolution of some rows, for a layer that is `saturated`.

It slides along a row one channel at a time, so that channel's weights stay in registers. Each
input is loaded once, and added to the sums of all the windows that it lies in. Padding is inputs
that equal the zero point: constants at the ends of a row, and a row of them above and below.

The window's shape is a constant. For a short row its length may be too, which leaves no loop along
it and no pointer to advance.
"""

from viperlite.kernels.language import (
    Address,
    Record,
    inline,
    int8,
    int16,
    int32,
    intrinsic,
    ptr8,
    ptr16,
    ptr32,
    scalars,
    uint,
    unroll,
    viper,
)
from viperlite.kernels.requantization import requantize_folded
from viperlite.kernels.widening import fill

HEADER_WORDS = 3  # a filter starts with its bias, multiplier and addend


class SlidingDepthwise(Record):
    src: Address
    dst: Address
    filters: Address  # each has a header, and then halfwords. Its bias and weights are times 4
    blank: Address  # scratch for a row of padding
    blank_bytes: int  # 0 if these rows need none
    padding: int  # the input's zero point in each byte
    channels: int
    rows: int  # of the output
    inner: int  # a row's outputs that do not reach the padding after it
    dst_row_bytes: int
    y: int  # of the first window's top, in bytes
    y_step: int
    tap_row_step: int
    image_bytes: int


@inline
def filter_bytes(taps: int) -> int:
    return 4 * (HEADER_WORDS + (taps + 2 >> 1))


@inline
def place_of(row: int, tap: int, height: int, width: int) -> int:
    """Two rows' weights share a word. The shift follows those, and then an odd row's weights."""
    if row < height & -2:
        return (row >> 1) * 2 * width + 2 * tap + (row & 1)
    return shift_place(height, width) + 1 + tap


@inline
def shift_place(height: int, width: int) -> int:
    return (height & -2) * width


@intrinsic
def halfword(words: ptr32, index: int) -> int:
    """A chip may give the whole word that it is in, if its shifts ignore the upper half."""
    return int16(ptr16(words)[index])


@intrinsic
def pair_of(first: int, second: int) -> int:
    """What `add_two` takes in place of `first`."""
    return first


@intrinsic
def add_two(total: int, first: int, second: int, weight: int, next_weight: int) -> int:
    return first * weight + total + second * next_weight


@intrinsic
def add_one(total: int, value: int, weight: int, even_weight: int, odd: int) -> int:
    """`even_weight` is the halfword before `weight` if that is at an `odd` place, or else it."""
    return value * weight + total


@viper
def run(
    p: SlidingDepthwise,
    *,
    height: int,
    width: int,
    stride: int,
    before: int,
    after: int,
    rectified: bool,
    channels: int,
    inner: int,
) -> None:
    """`before` and `after` are the columns of padding that windows reach.

    `channels` and `inner` repeat those fields for a kernel that has the row's length, or are 0.
    """
    fill(ptr32(p.blank), p.blank + p.blank_bytes, p.padding)
    lines = scalars(height)
    y = p.y
    dst = p.dst
    for _row in range(p.rows):
        top = y
        for row in unroll(height):
            lines[row] = p.src + top if uint(top) < uint(p.image_bytes) else p.blank
            top += p.tap_row_step
        if not channels:  # one pointer moves, and the other rows are at a distance from it
            for row in unroll(height - 1):
                lines[row + 1] -= lines[0]
        if height == 3 and width == 3 and stride < 3 and not channels:
            slide_channels(
                dst,
                p.filters,
                lines[0],
                lines[1],
                lines[2],
                p.channels,
                p.inner,
                p.padding,
                stride,
                before,
                after,
                rectified,
            )
        else:
            out = dst
            head = ptr32(p.filters)
            last = out + (channels or p.channels)
            while True:
                slide(
                    out,
                    head,
                    lines,
                    channels or p.channels,
                    p.inner,
                    p.padding,
                    height,
                    width,
                    stride,
                    before,
                    after,
                    rectified,
                    inner,
                )
                for row in unroll(height if channels else 1):
                    lines[row] += 1
                head = ptr32(int(head) + filter_bytes(height * width))
                out += 1
                if out == last:
                    break
        y += p.y_step
        dst += p.dst_row_bytes


@intrinsic
def slide_channels(
    out: int,
    filters: int,
    top: int,
    middle: int,
    bottom: int,
    channels: int,
    count: int,
    padding: int,
    stride: int,
    before: int,
    after: int,
    rectified: bool,
) -> None:
    """A row with the usual window, for a chip that would rather keep its inputs than its sums."""
    last = out + channels
    while True:
        slide_nine_taps(
            out,
            ptr32(filters),
            top,
            middle,
            bottom,
            channels,
            count,
            padding,
            stride,
            before,
            after,
            rectified,
        )
        top += 1
        filters += filter_bytes(9)
        out += 1
        if out == last:
            break


@intrinsic
def slide_nine_taps(
    out: int,
    head: ptr32,
    top: int,
    middle: int,
    bottom: int,
    step: int,
    count: int,
    padding: int,
    stride: int,
    before: int,
    after: int,
    rectified: bool,
) -> None:
    """The same for one channel."""
    lines = scalars(3)
    lines[0] = top
    lines[1] = middle
    lines[2] = bottom
    slide(out, head, lines, step, count, padding, 3, 3, stride, before, after, rectified, 0)


@inline
def slide(
    out: int,
    head: ptr32,
    lines: list[int],
    step: int,
    count: int,
    padding: int,
    height: int,
    width: int,
    stride: int,
    before: int,
    after: int,
    rectified: bool,
    unrolled: int,
) -> None:
    """One channel of one row: `count` inner outputs in a loop, or else so many `unrolled`.

    `sums` are those of the next output, and of the ones after it.
    """
    weights = scalars(height * width + 1)
    sums = scalars(width)
    values = scalars(height)
    for index in unroll(height * width + 1):
        weights[index] = halfword(ptr32(int(head) + 4 * HEADER_WORDS), index)
    x = lines[0]
    for column in unroll(width - stride):
        x = read(
            values, x, lines, column - before, step, column < before, padding, height, unrolled
        )
        add_column(column, head, weights, sums, values, height, width, stride)
    if not unrolled:
        for _output in range(count):
            for column in unroll(stride):
                x = read(values, x, lines, 0, step, False, padding, height, 0)
                add_column(
                    width - stride + column, head, weights, sums, values, height, width, stride
                )
            ptr8(out)[0] = finish(head, weights, sums, height, width, stride, rectified)
            out += step
    for output in unroll(unrolled + (after + stride - 1) // stride):
        for column in unroll(stride):
            x = read(
                values,
                x,
                lines,
                (output - 1) * stride + width + column - before,
                step,
                (output - unrolled) * stride + column >= (0 - after) % stride,
                padding,
                height,
                unrolled,
            )
            add_column(width - stride + column, head, weights, sums, values, height, width, stride)
        ptr8(out + output * step)[0] = finish(
            head, weights, sums, height, width, stride, rectified
        )


@inline
def read(
    values: list[int],
    x: int,
    lines: list[int],
    column: int,
    step: int,
    is_padding: bool,
    padding: int,
    height: int,
    unrolled: int,
) -> int:
    """The next column's inputs. Gives the place of the one after."""
    for row in unroll(height):
        if is_padding:
            values[row] = int8(padding)
        elif unrolled:
            values[row] = int8(ptr8(lines[row] + column * step)[0])
        else:
            values[row] = int8(ptr8(x + lines[row] if row else x)[0])
    for row in unroll(height >> 1):
        values[2 * row] = pair_of(values[2 * row], values[2 * row + 1])
    return x if is_padding or unrolled else x + step


@inline
def add_column(
    column: int,
    head: ptr32,
    weights: list[int],
    sums: list[int],
    values: list[int],
    height: int,
    width: int,
    stride: int,
) -> None:
    """To each window that has it. It is this `column` of the first of them."""
    for window in unroll(column // stride + 1):
        for row in unroll(height + 1 >> 1):
            sums[window] = add_rows(
                sums[window] if row or column - window * stride else int32(head[0]),
                2 * row,
                place_of(2 * row, column - window * stride, height, width),
                weights,
                values,
                height,
            )


@inline
def add_rows(
    total: int, row: int, place: int, weights: list[int], values: list[int], height: int
) -> int:
    if row + 1 < height:
        return add_two(total, values[row], values[row + 1], weights[place], weights[place + 1])
    return add_one(total, values[row], weights[place], weights[place & -2], place & 1)


@inline
def finish(
    head: ptr32,
    weights: list[int],
    sums: list[int],
    height: int,
    width: int,
    stride: int,
    rectified: bool,
) -> int:
    places = weights[shift_place(height, width)]
    value = requantize_folded(sums[0], head[1], int32(head[2]), places, rectified, True)
    for window in unroll((width - 1) // stride):
        sums[window] = sums[window + 1]
    return value
