"""kernels/depthwise.py in assembler, for whole words of channels and a multiplier of 1.

Here the weights are stored as they are, and the inputs are used as they are.
"""

from viperlite.kernels.arithmetic import CHANNEL_BYTES
from viperlite.kernels.depthwise import Depthwise
from viperlite.kernels.thumb.assembler import HIGH, LOW, Register, Thumb
from viperlite.kernels.thumb.common import advance, requantize, row_limit, slide


def run(a: Thumb, p: Depthwise, *, unrolled_taps: int, rectified: bool, amplifies: bool) -> None:
    w, first, source, inputs, weights, value, factor, spare = LOW
    *totals, sources_end, _ = HIGH

    def tap() -> None:
        a.ldm(source, inputs)
        a.ldr(inputs, inputs, first)
        a.ldm(w, weights)
        for lanes in ((0, 3), (1, 2)):
            if lanes[0]:  # swap each byte with its neighbour, to bring these two to the ends
                a.rev16(inputs, inputs)
                a.rev16(weights, weights)
            a.sxtb(value, inputs)
            a.sxtb(factor, weights)
            a.muls(value, factor)
            a.add(totals[lanes[0]], value)
            a.asrs(value, inputs, 24)
            a.asrs(factor, weights, 24)
            a.muls(value, factor)
            a.add(totals[lanes[1]], value)

    with a.repeat_while("ne"):
        list_sources(a, p, sources_end)
        a.load(w, p.weights)
        a.mov(first, 0)
        with a.repeat_while("ne"):
            a.mov(value, 0)
            for total in totals:
                a.mov(total, value)
            a.load(source, p.sources)
            with a.repeat_while("ne"):
                for _ in range(unrolled_taps):
                    tap()
                a.cmp(source, sources_end)

            out, spares = source, (inputs, weights, factor, spare)
            a.load(out, p.dst)
            a.adds(out, out, first)
            for lane, total in enumerate(totals):
                a.mov(value, total)
                requantize(a, p, value, (w, lane * CHANNEL_BYTES), spares, rectified, amplifies)
                a.strb(value, out, lane)
            a.adds(w, len(totals) * CHANNEL_BYTES)
            a.adds(first, len(totals))
            a.load(value, p.filters)
            a.cmp(first, value)
        advance(a, p.dst, p.dst_step, value, spare)
        slide(a, p, value, spare)
        a.count_down(p.pixels, value)


def list_sources(a: Thumb, p: Depthwise, end: Register) -> None:
    """Store the address of each tap's pixel, and leave the list's end in `end`."""
    source, row, column, limit, pixel, line, rows_left, taps_left = LOW
    step, padding = HIGH[:2]
    for register, slot in ((step, p.tap_step), (padding, p.padding)):
        a.load(pixel, slot)
        a.mov(register, pixel)
    a.load(source, p.sources)
    a.load(row, p.y)
    a.load(rows_left, p.tap_rows)
    with a.repeat_while("ne"):
        row_limit(a, p, limit, row)
        a.load(line, p.src)
        a.adds(line, line, row)
        a.load(column, p.x)
        a.load(taps_left, p.taps)
        with a.repeat_while("ne"):
            a.adds(pixel, line, column)
            a.cmp(column, limit)
            with a.when("cs"):
                a.mov(pixel, padding)
            a.stm(source, pixel)
            a.add(column, step)
            a.subs(taps_left, 1)
        a.load(pixel, p.tap_row_step)
        a.adds(row, row, pixel)
        a.subs(rows_left, 1)
    a.mov(end, source)
