"""Sums of float32 products under a sliding window, for a chip that has no FPU.

A pixel is computed with the quick sums of sums.py. Where terms cancel so far that their rounding
would show, or an input is not a normal number, it is computed again exactly as TFLM does it.
No pixel's result depends on another's, so the bits are the same in bands, and on two cores.
"""

from viperlite.kernels.float32.pixels import Summed, next_pixel, store_pixel
from viperlite.kernels.float32.softfloat import (
    SPECIAL,
    absolute,
    add,
    exponent_field,
    from_fixed,
    limit,
    multiply,
)
from viperlite.kernels.float32.sums import (
    LEVEL_BIAS,
    SUM_BYTES,
    add_products,
    start_sum,
    total_of,
    unpack_weight,
)
from viperlite.kernels.language import Address, inline, ptr32, uint, viper

# A step's `status`: the exponent field that an output of the pixel must reach, for all to be good.
DOUBT = 0
STATUS_BYTES = 4
CERTAIN_DOUBT = 256


class Weighted(Summed):
    """The weights are [tap][input channel][filter that it feeds]."""

    bias: Address
    status: Address  # scratch
    filters: int
    fan: int  # how many filters an input feeds
    sums_step: int  # from those of one input channel to the next: 0 unless depthwise
    resume: int  # whether what is in dst takes the place of the bias
    trusted_bits: int  # a total with fewer has cancelled too far


@viper
def run(p: Weighted) -> None:
    status = ptr32(p.status)
    x = p.x
    y = p.y
    dst = p.dst
    remaining = p.pixels
    exact = 0
    while remaining:
        bias = p.bias
        bias_step = 4
        if p.resume:
            bias = dst
            bias_step = p.filter_step
        end = (p.filters << 3) + p.sums

        s = ptr32(p.sums)
        w = ptr32(bias)
        doubt = 0
        while int(s) - end:
            value = w[0]
            if exact:
                s[0] = 0
            else:
                start_sum(s, value)
                doubt = exponent_field(value) + 1 & CERTAIN_DOUBT | doubt
            s = ptr32(int(s) + SUM_BYTES)
            w = ptr32(int(w) + bias_step)
        status[DOUBT] = doubt

        add_window(p, x, y, exact)

        s = ptr32(p.sums)
        w = ptr32(bias)
        peak = 0
        while int(s) - end:
            if exact:
                value = add(s[0], w[0])
                w = ptr32(int(w) + bias_step)
            else:
                value = finish_sum(s, p, status)
            value = limit(value, p.low, p.high)
            if exponent_field(value) > peak:
                peak = exponent_field(value)
            s[0] = value
            s = ptr32(int(s) + SUM_BYTES)
        if status[DOUBT] > peak:
            exact = 1
            continue

        store_pixel(p, dst, end, SUM_BYTES)
        x, y, dst = next_pixel(p, x, y, dst)
        exact = 0
        remaining -= 1


@inline
def add_window(p: Weighted, x: int, y: int, exact: int) -> None:
    """Add each input under the window to the sums that it feeds. Padding and zeros add nothing."""
    fan_bytes = p.fan << 2
    tap_bytes = fan_bytes * p.channels
    quick_exponents = exact - 1 & SPECIAL - 1  # one more than 0 or SPECIAL has none of these bits
    tap_end = p.weights
    for _row in range(p.tap_rows):
        column = x
        for _tap in range(p.taps):
            w = ptr32(tap_end)
            tap_end += tap_bytes
            if uint(y) < uint(p.image_bytes) and uint(column) < uint(p.row_bytes):
                source = p.src + y + column
                fed = p.sums
                while int(w) - tap_end:
                    value = ptr32(source)[0]
                    end = int(w) + fan_bytes
                    if exponent_field(value) + 1 & quick_exponents:
                        add_products(w, ptr32(fed), end, value)
                    elif exact:
                        add_exactly(w, ptr32(fed), end, value)
                    elif absolute(value):
                        ptr32(p.status)[DOUBT] = CERTAIN_DOUBT
                    w = ptr32(end)
                    source += p.channel_step
                    fed += p.sums_step
            column += p.tap_step
        y += p.tap_row_step


@inline
def add_exactly(w: ptr32, s: ptr32, end: int, value: int) -> None:
    while int(w) - end:
        term = unpack_weight(w[0])
        term = multiply(term, value)
        term = add(term, s[0])
        s[0] = term
        w = ptr32(int(w) + 4)
        s = ptr32(int(s) + SUM_BYTES)


@inline
def finish_sum(s: ptr32, p: Weighted, status: ptr32) -> int:
    """A sum as a float. One that has cancelled is good enough only beside larger outputs."""
    total = total_of(s)
    if (total >> p.trusted_bits) + 1 >> 1 == 0:
        doubt = s[1] + p.trusted_bits + (127 - LEVEL_BIAS)
        if doubt > status[DOUBT]:
            status[DOUBT] = doubt
    if total < 0 and p.low == 0:  # about half of a rectified layer's sums
        return 0
    total = from_fixed(total, s[1] - LEVEL_BIAS)
    return total
