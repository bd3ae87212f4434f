"""Int8 depthwise convolution along one axis, such as time, for a layer that is `saturated`.

One channel's inputs are widened to a row of pairs, which all of its windows then read. With an odd
stride every other window starts within a pair, so a channel has a second filter with a 0 in front.
"""

from viperlite.kernels.language import (
    Address,
    Record,
    inline,
    int32,
    intrinsic,
    ptr8,
    ptr32,
    scalars,
    unroll,
    viper,
)
from viperlite.kernels.products import EMPTY_SUM, add_pair, ready_inputs, widen_input
from viperlite.kernels.requantization import requantize_folded
from viperlite.kernels.widening import fill

HEADER_WORDS = 4  # a filter starts with 4 * bias + EMPTY_SUM, its multiplier, addend and places


class OverTime(Record):
    src: Address
    dst: Address
    filters: Address
    row: Address  # scratch
    row_bytes: int
    padding: int  # the input's zero point, as a byte
    before: int  # how many of the row's values are padding,
    inputs: int  # and how many then come from `src`: 1 or more
    step: int  # between them, and between outputs
    channels: int
    outputs: int  # 2 or more
    stride: int


@viper
def run(p: OverTime, *, pairs: int, rectified: bool) -> None:
    fill(ptr32(p.row), p.row + p.row_bytes, pair_of(p.padding, p.padding))
    odd = p.stride & 1
    head = p.filters
    for channel in range(p.channels):
        widen_channel(p, ptr8(p.src + channel))
        for phase in range(odd + 1):
            out = phase * p.step + p.dst + channel
            row = phase * (p.stride >> 1 << 2) + p.row
            count = p.outputs + odd - phase >> odd
            weigh_row(out, p.step << odd, row, p.stride << odd + 1, head, count, pairs, rectified)
            head += 4 * (HEADER_WORDS + pairs)


@inline
def pair_of(first: int, second: int) -> int:
    return widen_input(ready_inputs(second << 16 | first), 0)


@inline
def widen_channel(p: OverTime, src: ptr8) -> None:
    row = ptr32((p.before >> 1 << 2) + p.row)
    left = p.inputs
    if p.before & 1:
        row[0] = pair_of(p.padding, src[0])
        row = ptr32(int(row) + 4)
        src = ptr8(int(src) + p.step)
        left -= 1
    for _ in range(left >> 1):
        first = src[0]
        src = ptr8(int(src) + p.step)
        row[0] = pair_of(first, src[0])
        src = ptr8(int(src) + p.step)
        row = ptr32(int(row) + 4)
    if left & 1:
        row[0] = pair_of(src[0], p.padding)


@intrinsic
def add_both(total: int, inputs: int, weights: int, mend: int) -> int:
    """Four times both products. See products.py."""
    return add_pair(total, inputs * weights, mend)


@intrinsic
def weigh_row(
    out: int, step: int, x: int, x_step: int, head: int, count: int, pairs: int, rectified: bool
) -> None:
    """`count` outputs of the filter at `head`. There is one at least."""
    words = scalars(HEADER_WORDS + pairs)
    for index in unroll(HEADER_WORDS + pairs):
        words[index] = int32(ptr32(head)[index])
    for _ in range(count):
        total = words[0]
        for index in unroll(pairs):
            total = add_both(
                total,
                ptr32(x)[index],
                words[HEADER_WORDS + index],
                (pairs - 1 - index) % 3 == 0,
            )
        total -= EMPTY_SUM
        total = requantize_folded(total, words[1], words[2], words[3], rectified, True)
        ptr8(out)[0] = total
        out += step
        x += x_step
