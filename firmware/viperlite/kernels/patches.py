"""Gathers a convolution's windows, and widens them to the patches that its inner loop takes.

Neighbours in a row are gathered together, as a run. Each row of taps reads one line of the input.
The lines are copied with their padding, and interleaved: a word or an element of each in turn.
Every window of the run then lies in one piece, with the next a little further on.

Windows that overlap there can be widened as one, too. Their patches are then `joined`.
"""

from viperlite.kernels.arithmetic import clamp, minimum
from viperlite.kernels.elements import INT8, INT16, element, store, width_of, word_at
from viperlite.kernels.language import (
    LOADS_ANYWHERE,
    Address,
    inline,
    ptr8,
    ptr32,
    scalars,
    uint,
    unroll,
)
from viperlite.kernels.products import ready_inputs, widen_input
from viperlite.kernels.widening import put_word, widen_run
from viperlite.kernels.window import Windows

COPIED_AT_ONCE = 4
LARGEST_JOINED_BLOCK = 2  # pixels: in a larger one, few windows reach the next block's


class Patches(Windows):
    widened: Address  # scratch for a run's lines, and later for filters
    patches: Address  # scratch for a band
    band: int  # pixels, or planes
    run: int  # the most pixels
    columns: int  # pixels in a row of the output
    left: int  # in the first one
    groups: int  # of 4 inputs, in a window
    tap_bytes: int  # neighbouring taps are gathered as one long tap
    padding: int  # the input's zero point in each byte
    lines: int  # any beyond those of the taps only align the windows, and have weights of 0
    unit: int  # the bytes that are taken from each line in turn; 0 if the input is the only line
    joined: int  # and then a band is one run, or whole rows


@inline
def is_joined(p: Patches, block: int, kind: int) -> bool:
    return block <= LARGEST_JOINED_BLOCK and kind < INT16 and p.joined != 0


@inline
def window_step(p: Patches) -> int:
    """From one window to the next, in the interleaved lines."""
    return p.x_step * p.lines


@inline
def gather_band(
    p: Patches, x: int, y: int, left: int, band: int, block: int, kind: int
) -> tuple[int, int, int]:
    """Gives the corner of the next window, and the pixels left in its row."""
    end = p.patches
    patch = 0
    pixel = 0
    while band:
        run = minimum(band, left)
        run = minimum(run, p.run)
        src = p.src + y + x
        if p.unit:
            copy_lines(p, x, y, (run - 1) * p.x_step + p.tap_bytes, kind)
            src = p.widened
        step = window_step(p)
        size = p.groups * (4 * width_of(kind))
        pieces = run
        if is_joined(p, block, kind):
            size += (run - 1 & 0 - block) * step
            pieces = block
        elif block > 1 and kind == INT8 and are_whole_blocks(pixel, run, band, src | step, block):
            end = widen_blocks(ptr32(end), src, step, run, p.groups, block)
            pieces = 0
        for _piece in range(pieces):
            patch += 4 * width_of(kind)
            if block <= width_of(kind) or pixel & block // width_of(kind) - 1 == 0:
                patch = end
                end += size * (2 if block == 1 else 2 * block // width_of(kind))
            widen_piece(ptr32(patch), src, src + size, p.groups, block, kind)
            src += step
            pixel += 1
        band -= run
        left -= run
        x += run * p.x_step
        if not left:
            x = p.x_first
            y += p.y_step
            left = p.columns
    return x, y, left


@inline
def are_whole_blocks(pixel: int, run: int, band: int, places: int, block: int) -> bool:
    """Whether a run starts a block, ends one or else the band, and can be loaded in words."""
    return (pixel | (0 if run == band else run)) & block - 1 == 0 and (
        LOADS_ANYWHERE != 0 or places & 3 == 0
    )


@inline
def widen_piece(pair: ptr32, src: int, end: int, groups: int, block: int, kind: int) -> None:
    if not LOADS_ANYWHERE and src & 3:
        while src - end:
            put_word(pair, word_at(src), groups, block, kind)
            src += 4
            pair = ptr32(int(pair) + 8 * block // width_of(kind))
    else:
        widen_run(pair, ptr32(src), end, groups, block, kind)


@inline
def widen_blocks(pair: ptr32, src: int, step: int, pixels: int, groups: int, block: int) -> int:
    """Gives the end of their patches. A last block that is not full has its last pixel again."""
    last = src + (pixels - 1) * step
    rows = scalars(block)
    words = scalars(block)
    while src <= last:
        for pixel in unroll(block):
            rows[pixel] = minimum(src, last)
            src += step
        for _group in range(groups):
            for pixel in unroll(block):
                words[pixel] = ready_inputs(ptr32(rows[pixel])[0])
                rows[pixel] += 4
            for pixel in unroll(block):
                for odd in unroll(2):
                    pair[odd * block + pixel] = widen_input(words[pixel], odd)
            pair = ptr32(int(pair) + 8 * block)
    return int(pair)


@inline
def copy_lines(p: Patches, x: int, y: int, length: int, kind: int) -> None:
    to = p.widened
    step = p.unit * p.lines
    for _row in range(p.tap_rows):
        limit = p.row_bytes if uint(y) < uint(p.image_bytes) else 0
        column = x
        for _tap in range(p.taps):
            start = clamp(0 - column, 0, length)
            stop = clamp(limit - column, start, length)
            src = p.src + y + column
            if p.unit == 4:
                copy_line(to, step, src, start, stop, length, p.padding, 4)
            else:
                copy_line(to, step, src, start, stop, length, p.padding, width_of(kind))
            to += p.unit
            column += p.tap_step
        y += p.tap_row_step


@inline
def copy_line(
    to: int, step: int, src: int, start: int, stop: int, length: int, padding: int, unit: int
) -> None:
    """What lies before `start` or from `stop` is padding. It may copy a few units too many."""
    rest = to + (stop >> (unit >> 1)) * step
    to = pad(to, step, start, padding, unit)
    values = scalars(COPIED_AT_ONCE)
    src += start
    for _ in range(stop - start + (COPIED_AT_ONCE * unit - 1) >> 2 + (unit >> 1)):
        for index in unroll(COPIED_AT_ONCE):
            values[index] = element(src, index, unit)
        src += COPIED_AT_ONCE * unit
        for index in unroll(COPIED_AT_ONCE):
            store(ptr8(to), values[index], unit)
            to += step
    rest = pad(rest, step, length - stop, padding, unit)


@inline
def pad(to: int, step: int, count: int, padding: int, unit: int) -> int:
    while count:
        store(ptr8(to), padding, unit)
        to += step
        count -= unit
    return to
