"""Sums of float32 products under a sliding window, in TFLM's order and so with TFLM's bits.

Filters go in groups of LANES. A group's constants are the distance of its inputs from `src`, how
many of its lanes count, their biases, and then their weights as [tap][input channel][lane].
"""

from viperlite.kernels.float32.pixels import Summed, next_pixel, part_inside
from viperlite.kernels.float32.softfloat import add, limit, multiply
from viperlite.kernels.language import Address, inline, intrinsic, ptr32, unroll, viper

LANES = 4
LANES_BYTES = 4 * LANES
HEADER_WORDS = 2 + LANES
ONE_RUN = 1
SEVERAL_RUNS = 2


class Ordered(Summed):
    """The sums are a group's, for each pixel if its weights take several steps."""

    group_bytes: int
    weights_end: Address
    starts: int  # whether this step has a group's first weights
    finishes: int


@viper
def run(
    p: Ordered, *, lanewise: bool, runs: int, padded: bool, touching: bool, split: bool
) -> None:
    """`lanewise`: each lane has an input of its own, beside its neighbour's.

    `touching`: the taps of a row are one run of inputs. `split`: a filter takes several steps.
    `runs` is ONE_RUN or SEVERAL_RUNS for the usual layer, whose sums stay in registers throughout.
    """
    x = p.x
    y = p.y
    dst = p.dst
    sums = ptr32(p.sums)
    for _ in range(p.pixels):
        corner, first, rows, taps = part_inside(p, x, y, padded)
        skipped = first * p.channels * LANES_BYTES + 4 * HEADER_WORDS
        if runs:
            weigh_runs(p, dst, corner, skipped, rows, taps * p.channels, lanewise, runs)
        else:
            weigh_window(p, sums, dst, corner, skipped, rows, taps, lanewise, touching, split)
        if split:
            sums = ptr32(int(sums) + LANES_BYTES)
        x, y, dst = next_pixel(p, x, y, dst)


@inline
def weigh_runs(
    p: Ordered, dst: int, src: int, skipped: int, rows: int, count: int, lanewise: bool, runs: int
) -> None:
    """The window has an input, each of its rows is a run, and the outputs lie end to end."""
    step = p.channel_step if lanewise else 4
    src_gap = p.tap_row_step - count * step
    w_gap = (p.taps * p.channels - count) * LANES_BYTES
    sums = ptr32(p.sums)
    group = ptr32(p.weights)
    while True:
        biases = ptr32(int(group) + 8)
        w = ptr32(int(group) + skipped)
        first = ptr32(src + group[0] if lanewise else src)
        if runs == ONE_RUN:
            sum_in_order(sums, biases, w, first, step, count, 1, 0, 0, lanewise)
        else:
            sum_in_order(sums, biases, w, first, step, count, rows, src_gap, w_gap, lanewise)
        finish_group(p, sums, group, ptr32(dst), 4, True)
        dst += LANES_BYTES
        group = ptr32(int(group) + p.group_bytes)
        if int(group) == p.weights_end:
            break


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
def weigh_window(
    p: Ordered,
    sums: ptr32,
    dst: int,
    corner: int,
    skipped: int,
    rows: int,
    taps: int,
    lanewise: bool,
    touching: bool,
    split: bool,
) -> None:
    tap_bytes = p.channels * LANES_BYTES
    group = ptr32(p.weights)
    while int(group) - p.weights_end:
        if not split or p.starts != 0:
            for lane in unroll(LANES):
                sums[lane] = 0
        line = corner + group[0]
        weights = int(group) + skipped
        for _row in range(rows):
            if touching:
                length = taps * p.channels
                add_in_order(sums, ptr32(weights), ptr32(line), p.channel_step, length, lanewise)
            else:
                for tap in range(taps):
                    w = ptr32(weights + tap * tap_bytes)
                    src = ptr32(line + tap * p.tap_step)
                    add_in_order(sums, w, src, p.channel_step, p.channels, lanewise)
            line += p.tap_row_step
            weights += p.taps * tap_bytes
        if not split or p.finishes != 0:
            finish_group(p, sums, group, ptr32(dst), p.filter_step, False)
            dst += group[1] * p.filter_step
        group = ptr32(int(group) + p.group_bytes)


@intrinsic
def add_in_order(sums: ptr32, w: ptr32, src: ptr32, step: int, count: int, lanewise: bool) -> None:
    """`count` is 1 or more."""
    for _input in range(count):
        for lane in range(LANES):
            term = multiply(src[lane if lanewise else 0], w[lane])
            term = add(sums[lane], term)
            sums[lane] = term
        w = ptr32(int(w) + LANES_BYTES)
        src = ptr32(int(src) + step)


@intrinsic
def sum_in_order(
    sums: ptr32,
    biases: ptr32,
    w: ptr32,
    src: ptr32,
    step: int,
    count: int,
    rows: int,
    src_gap: int,
    w_gap: int,
    lanewise: bool,
) -> None:
    """Whole sums: from 0, of one or more rows that have gaps between them, and then the biases."""
    for lane in range(LANES):
        sums[lane] = 0
    for _row in range(rows):
        add_in_order(sums, w, src, step, count, lanewise)
        w = ptr32(int(w) + count * LANES_BYTES + w_gap)
        src = ptr32(int(src) + count * step + src_gap)
    for lane in range(LANES):
        term = add(sums[lane], biases[lane])
        sums[lane] = term
