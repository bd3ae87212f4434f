"""Sums of float32 products under a sliding window, in TFLM's order and so with TFLM's bits.

Filters go in groups of LANES. A group's constants are the distance of its inputs from `src`, how
many of its lanes count, their biases, and then their weights as [tap][input channel][lane].
"""

from viperlite.kernels.float32.pixels import Pixels, next_pixel
from viperlite.kernels.float32.softfloat import add, limit, multiply
from viperlite.kernels.language import inline, intrinsic, ptr32, uint, unroll, viper
from viperlite.kernels.window import is_inside, slide

LANES = 4
LANES_BYTES = 4 * LANES
HEADER_WORDS = 2 + LANES


class Ordered(Pixels):
    """The sums are a group's, for each pixel if its weights take several steps."""

    groups: int
    starts: int  # whether this step has a group's first weights
    finishes: int


@viper
def run(p: Ordered, *, lanewise: bool, pointwise: bool, touching: bool, split: bool) -> None:
    """`lanewise`: each lane has an input of its own, beside its neighbour's.

    `touching`: the taps of a row are one run of inputs. `split`: a filter takes several steps.
    """
    if pointwise:
        weigh_pixels(p)
    else:
        weigh_windows(p, lanewise, touching, split)


@inline
def weigh_pixels(p: Ordered) -> None:
    """Each window is one pixel, and each filter is whole, with inputs and outputs end to end."""
    x = p.x
    y = p.y
    dst = p.dst
    sums = ptr32(p.sums)
    for _ in range(p.pixels):
        group = ptr32(p.weights)
        out = ptr32(dst)
        src = ptr32(p.src + y + x)
        for _group in range(p.groups):
            weights = int(group) + 4 * HEADER_WORDS
            add_in_order(sums, ptr32(weights), src, 4, p.channels, False, True)
            finish_group(p, sums, group, out, 4, True)
            out = ptr32(int(out) + LANES_BYTES)
            group = ptr32(weights + p.channels * LANES_BYTES)
        dst += p.dst_step
        x, y = slide(p, x, y)


@inline
def finish_group(
    p: Ordered, sums: ptr32, group: ptr32, out: ptr32, step: int, biased: bool
) -> None:
    count = group[1]
    for lane in unroll(LANES):
        if lane == 0 or count > lane:
            if biased:
                value = sums[lane]
            else:
                value = add(sums[lane], group[lane + 2])
            value = limit(value, p.low, p.high)
            ptr32(int(out) + lane * step)[0] = value


@inline
def weigh_windows(p: Ordered, lanewise: bool, touching: bool, split: bool) -> None:
    x = p.x
    y = p.y
    dst = p.dst
    sums = ptr32(p.sums)
    tap_bytes = p.channels * LANES_BYTES
    row_bytes = p.taps * tap_bytes
    for _ in range(p.pixels):
        corner = p.src + y + x
        skipped = 4 * HEADER_WORDS
        rows = p.tap_rows
        taps = p.taps
        if not is_inside(p, x, y):
            top, rows = inside(y, p.tap_rows, p.tap_row_step, p.image_bytes)
            left, taps = inside(x, p.taps, p.tap_step, p.row_bytes)
            corner += top * p.tap_row_step + left * p.tap_step
            skipped += top * row_bytes + left * tap_bytes
            if taps == 0:
                rows = 0
        group = ptr32(p.weights)
        out = ptr32(dst)
        for _group in range(p.groups):
            if not split or p.starts != 0:
                for lane in unroll(LANES):
                    sums[lane] = 0
            line = corner + group[0]
            weights = int(group) + skipped
            for _row in range(rows):
                if touching:
                    length = taps * p.channels
                    add_in_order(
                        sums, ptr32(weights), ptr32(line), p.channel_step, length, lanewise, False
                    )
                else:
                    for tap in range(taps):
                        w = ptr32(weights + tap * tap_bytes)
                        src = ptr32(line + tap * p.tap_step)
                        add_in_order(sums, w, src, p.channel_step, p.channels, lanewise, False)
                line += p.tap_row_step
                weights += row_bytes
            if not split or p.finishes != 0:
                finish_group(p, sums, group, out, p.filter_step, False)
                out = ptr32(group[1] * p.filter_step + int(out))
            group = ptr32(int(group) + 4 * HEADER_WORDS + p.tap_rows * row_bytes)

        if split:
            sums = ptr32(int(sums) + LANES_BYTES)
        x, y, dst = next_pixel(p, x, y, dst)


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


@intrinsic
def add_in_order(
    sums: ptr32, w: ptr32, src: ptr32, step: int, count: int, lanewise: bool, whole: bool
) -> None:
    """`count` is 1 or more. `whole` sums start at 0, and end with the biases that precede `w`."""
    biases = ptr32(int(w) - LANES_BYTES)
    if whole:
        for lane in range(LANES):
            sums[lane] = 0
    for _input in range(count):
        for lane in range(LANES):
            term = multiply(src[lane if lanewise else 0], w[lane])
            term = add(sums[lane], term)
            sums[lane] = term
        w = ptr32(int(w) + LANES_BYTES)
        src = ptr32(int(src) + step)
    if whole:
        for lane in range(LANES):
            term = add(sums[lane], biases[lane])
            sums[lane] = term
