"""A quantised matrix times one vector. Each weight is widened as it is used.

A long vector comes in several steps, which add to the same sums. The last one requantises.
"""

from viperlite.kernels.arithmetic import Requantized
from viperlite.kernels.elements import INT16, UINT8, width_of
from viperlite.kernels.language import Address, inline, ptr8, ptr16, ptr32, viper
from viperlite.kernels.overlaid import multiply_overlaid, overlay_inputs
from viperlite.kernels.products import multiply_band, multiply_vector
from viperlite.kernels.requantization import requantize_int16_row, requantize_row
from viperlite.kernels.widening import fill, widen_words


class Dense(Requantized):
    src: Address
    dst: Address
    weights: Address  # [filter][group of 4 inputs], a word each
    channels: Address
    patch: Address  # scratch for the widened inputs; twice that unless they are int8
    sums: Address  # scratch for a word per filter
    apart: int  # from the sums of an int16 vector's low plane to those of its high one
    filters: int
    groups: int  # of 4 inputs, in this part of the vector
    weight_zero: int  # the weights' zero point in each byte, as they are stored
    widen: int  # 0 where an earlier step left the same inputs in the patch
    resume: int  # -1 to add to the sums, 0 to start them
    finish: int
    rectified: int


@viper
def run(p: Dense, *, widened: bool, wide: int, kind: int, overlaid: bool = False) -> None:
    if overlaid:
        if p.widen:
            overlay_inputs(ptr32(p.patch), ptr32(p.src), p.groups)
    elif p.widen:
        src_end = p.src + (p.groups << 1 + width_of(kind))
        widen_words(ptr32(p.patch), ptr32(p.src), src_end, p.groups, 1, kind)
    end = p.sums + (p.filters << 2)
    out = p.dst
    if kind >= INT16:
        for plane in range(2):
            multiply(p, p.sums + plane * p.apart, p.patch + plane * (p.groups << 3), widened)
        if p.finish:
            requantize_int16_row(
                ptr16(out), ptr32(p.sums), end, p.apart, ptr32(p.channels), p, wide, kind
            )
    else:
        if overlaid:
            multiply_overlaid(ptr32(p.sums), end, ptr32(p.weights), p.patch, p.groups, p.resume)
        else:
            multiply(p, p.sums, p.patch, widened)
        if kind == UINT8:
            remove_zero_point(p, end)
        if not wide and p.rectified:
            requantize_row(
                ptr8(out), ptr32(p.sums), end, ptr32(p.channels), p, 1, True, False, kind
            )
        elif p.finish:
            requantize_row(
                ptr8(out), ptr32(p.sums), end, ptr32(p.channels), p, 1, False, wide, kind
            )


@inline
def multiply(p: Dense, sums: int, patch: int, widened: bool) -> None:
    """A small layer's weights may be stored `widened`, as if each two filters were a block of
    pixels. The vector then plays the part of their one filter.
    """
    if widened:
        multiply_band(ptr32(sums), patch, ptr32(p.weights), p.filters + 1 >> 1, 0, p.groups, 1, 2)
    else:
        end = sums + (p.filters << 2)
        multiply_vector(ptr32(sums), end, ptr32(p.weights), patch, p.groups, p.resume)


@inline
def remove_zero_point(p: Dense, end: int) -> None:
    """After the patch come a filter that holds the weights' zero point, and then its sum."""
    row = p.patch + (p.groups << 3)
    total = row + (p.groups << 2)
    if p.widen:
        fill(ptr32(row), total, p.weight_zero)
        multiply_vector(ptr32(total), total + 4, ptr32(row), p.patch, p.groups, 0)
    sums = ptr32(p.sums)
    while int(sums) - end:
        sums[0] = sums[0] - ptr32(total)[0]
        sums = ptr32(int(sums) + 4)
