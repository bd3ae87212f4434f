"""Quantised convolution of some pixels with some filters.

The pixels go in bands. A band's windows become patches (patches.py); then `lanes` filters at a
time are widened, and multiplied with each `block` of them. So neither side is widened often, the
scratch is as small as the host likes, and the output may overwrite what has been gathered.

An int16 pixel takes the place of two, its planes. A uint8 layer has one more filter, which holds
its weights' zero point, and whose sums are taken from those of all the others.
"""

from viperlite.kernels.arithmetic import Requantized, minimum
from viperlite.kernels.elements import INT8, INT16, UINT8, store, width_of
from viperlite.kernels.int16.requantization import constants_of, output_of_planes
from viperlite.kernels.language import (
    BRANCHLESS,
    FUSED,
    UNROLLED,
    Address,
    inline,
    int32,
    intrinsic,
    ptr8,
    ptr16,
    ptr32,
    scalars,
    unroll,
    viper,
)
from viperlite.kernels.patches import (
    LARGEST_JOINED_BLOCK,
    Patches,
    gather_band,
    is_joined,
    window_step,
)
from viperlite.kernels.products import (
    multiply_and_finish,
    multiply_band,
    widen_filters,
    widen_weight,
)
from viperlite.kernels.requantization import (
    CHANNEL_BYTES,
    LOWEST,
    addend_of,
    as_stored,
    channel_bytes,
    requantize,
    requantize_folded,
)
from viperlite.kernels.widening import fill


class Conv(Patches, Requantized):
    weights: Address  # for each `lanes` filters: [group of 4 inputs][lane] words, then channels
    sums: Address  # scratch for a word for each of a band's pixels and each lane; two for uint8
    filters: int
    weight_zero: int  # the weights' zero point in each byte, as they are stored
    saturated: int  # outputs take the whole range, and no shift is too large to fold
    rectified: int  # and the zero point is the lowest of them


@viper
def run(p: Conv, *, lanes: int, block: int, wide: int, kind: int) -> None:
    """The other choices are made as it runs, so that most networks need one copy of it."""
    x = p.x
    y = p.y
    left = p.left
    dst = p.dst
    pixels = p.pixels
    while pixels:
        band = minimum(pixels, p.band >> width_of(kind) - 1)
        if is_joined(p, block, kind) and p.run < p.columns:
            band = minimum(band, left)
            band = minimum(band, p.run)
        x, y, left = gather_band(p, x, y, left, band, block, kind)

        # The inner loop takes evenly spaced patches: all of them, or a run of joined ones.
        run = band
        overlap = 0
        if is_joined(p, block, kind):
            run = minimum(band, p.run)
            overlap = p.groups * (8 * block) - window_step(p) * (2 * block * block)

        if FUSED and kind == INT8 and not wide and p.saturated:
            apply_fused(p, dst, band, run, overlap)
        else:
            apply_filters(p, dst, band, run, overlap, lanes, block, wide, kind)
        dst += band * p.dst_step
        pixels -= band


@inline
def apply_fused(p: Conv, dst: int, band: int, run: int, overlap: int) -> None:
    weights = p.weights
    for _filter in range(p.filters):
        channel = weights + 4 * p.groups
        widen_filters(ptr32(p.widened), ptr32(weights), channel, 1)
        out = dst
        patch = p.patches
        rest = band
        while True:
            if p.rectified:
                finish_run(p, out, channel, patch, run, overlap, True)
            else:
                finish_run(p, out, channel, patch, run, overlap, False)
            rest -= run
            if not rest:
                break
            patch += run * (8 * p.groups - overlap) + overlap
            out += run * p.dst_step
        weights = channel + CHANNEL_BYTES
        dst += 1


@inline
def finish_run(
    p: Conv, out: int, channel: int, patch: int, run: int, overlap: int, rectified: bool
) -> None:
    zero_point = LOWEST if rectified else p.zero_point
    multiply_and_finish(
        out, p.dst_step, channel, zero_point, p.widened, patch, run, overlap, p.groups, rectified
    )


@inline
def apply_filters(
    p: Conv,
    dst: int,
    band: int,
    run: int,
    overlap: int,
    lanes: int,
    block: int,
    wide: int,
    kind: int,
) -> None:
    if kind == UINT8:
        zeros = widen_weight(p.weight_zero, 0)
        fill(ptr32(p.widened), p.widened + p.groups * (8 * lanes), zeros)
        multiply_runs(p, p.sums, band, run, overlap, lanes, block, kind)

    own_sums = p.sums + p.band * (4 * lanes) if kind == UINT8 else p.sums
    channel = p.weights
    first = 0
    while first < p.filters:
        weights = channel
        channel += p.groups * (4 * lanes)
        widen_filters(ptr32(p.widened), ptr32(weights), channel, lanes)
        multiply_runs(p, own_sums, band, run, overlap, lanes, block, kind)
        sums = own_sums
        last = first + 1 if lanes == 1 else minimum(first + lanes, p.filters)
        while first < last:
            out = dst + (first << 1 if kind >= INT16 else first)
            if kind == INT16:
                finish_int16(p, ptr16(out), ptr32(sums), band, ptr32(channel), lanes, wide)
            elif wide or (FUSED and kind == INT8):
                finish(p, ptr8(out), ptr32(sums), band, ptr32(channel), lanes, wide, kind)
            elif kind == INT8 and p.rectified:
                finish_rectified(out, p.dst_step, sums, band, channel, lanes)
            elif kind == UINT8 and p.rectified:
                finish_saturated(p, out, sums, band, channel, lanes, True, kind)
            elif UNROLLED > 1 and p.saturated:
                finish_saturated(p, out, sums, band, channel, lanes, False, kind)
            else:
                finish(p, ptr8(out), ptr32(sums), band, ptr32(channel), lanes, wide, kind)
            channel += channel_bytes(kind)
            sums += 4
            first += 1


@inline
def multiply_runs(
    p: Conv, sums: int, band: int, run: int, overlap: int, lanes: int, block: int, kind: int
) -> None:
    """A run's sums replace those of any pixels that only filled the last block before it."""
    blocks = run * width_of(kind) + (block - 1) >> (block >> 1)
    patch = p.patches
    while True:
        multiply_band(
            ptr32(sums), p.widened, ptr32(patch), blocks, overlap, p.groups, lanes, block
        )
        band -= run
        if block > LARGEST_JOINED_BLOCK or kind >= INT16 or not band:
            break
        patch += blocks * (p.groups * (8 * block) - overlap) + overlap
        sums += run * (4 * lanes)


@inline
def finish(
    p: Conv, out: ptr8, sums: ptr32, band: int, channel: ptr32, lanes: int, wide: int, kind: int
) -> None:
    """One filter's outputs for the whole band, so that its constants stay in registers."""
    bias = channel[0]
    multiplier = channel[1]
    shift = int32(channel[2])
    end = int(sums) + band * (4 * lanes * width_of(kind))
    while int(sums) - end:
        value = int32(sum_at(sums, p.band, 0, lanes, kind) + bias)
        value = requantize(value, multiplier, shift, p, False, wide)
        store(out, as_stored(value, kind), width_of(kind))
        sums = ptr32(int(sums) + 4 * lanes * width_of(kind))
        out = ptr8(int(out) + p.dst_step)


@intrinsic
def finish_rectified(out: int, step: int, sums: int, band: int, channel: int, lanes: int) -> None:
    finish_folded(ptr8(out), step, ptr32(sums), 0, band, ptr32(channel), LOWEST, lanes, True, INT8)


@inline
def finish_saturated(
    p: Conv, out: int, sums: int, band: int, channel: int, lanes: int, rectified: bool, kind: int
) -> None:
    finish_folded(
        ptr8(out),
        p.dst_step,
        ptr32(sums),
        p.band,
        band,
        ptr32(channel),
        LOWEST if rectified else p.zero_point,
        lanes,
        rectified,
        kind,
    )


@inline
def finish_folded(
    out: ptr8,
    step: int,
    sums: ptr32,
    longest: int,
    band: int,
    channel: ptr32,
    zero_point: int,
    lanes: int,
    rectified: bool,
    kind: int,
) -> None:
    bias = channel[0] << 2 * BRANCHLESS  # those chips shift and add in one instruction
    multiplier = channel[1]
    addend = addend_of(zero_point, channel[2])
    places = channel[2] + 1
    totals = scalars(UNROLLED)
    start = int(sums)
    for rest in unroll(2 if UNROLLED > 1 else 1):
        end = start + (band if rest else band & 0 - UNROLLED) * (4 * lanes)
        while int(sums) - end:
            for pixel in unroll(1 if rest else UNROLLED):
                totals[pixel] = sum_at(sums, longest, pixel * lanes, lanes, kind)
            sums = ptr32(int(sums) + 4 * lanes * (1 if rest else UNROLLED))
            for pixel in unroll(1 if rest else UNROLLED):
                value = int32((totals[pixel] << 2 * BRANCHLESS) + bias)
                value = requantize_folded(value, multiplier, addend, places, rectified, BRANCHLESS)
                out[0] = as_stored(value, kind)
                out = ptr8(int(out) + step)


@inline
def sum_at(sums: ptr32, longest: int, index: int, lanes: int, kind: int) -> int:
    """The sums of a uint8 layer's extra filter come first, with room for the `longest` band."""
    if kind == UINT8:
        return sums[index] - ptr32(int(sums) - longest * (4 * lanes))[index]
    return (sums[index + lanes] << 8) + sums[index] if kind >= INT16 else sums[index]


@inline
def finish_int16(
    p: Conv, out: ptr16, sums: ptr32, band: int, channel: ptr32, lanes: int, wide: int
) -> None:
    multiplier, shift, first, second, third = constants_of(channel)
    end = int(sums) + band * (8 * lanes)
    while int(sums) - end:
        value = output_of_planes(
            sums[0], sums[lanes], multiplier, shift, first, second, third, p, wide
        )
        out[0] = value
        sums = ptr32(int(sums) + 8 * lanes)
        out = ptr16(int(out) + p.dst_step)
