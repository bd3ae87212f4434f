"""Shifts a frame left as far as its peak allows, so that the FFT keeps its precision.

A sample of -32768 has no int16 magnitude. In TFLM's operator it wraps the peak, which the
samples after it then replace. The older library that microWakeWord uses passes over it.
"""

from viperlite.kernels.arithmetic import maximum, minimum
from viperlite.kernels.language import (
    Address,
    Record,
    inline,
    int16,
    ptr16,
    ptr32,
    scalars,
    unroll,
    viper,
)


class AutoScale(Record):
    src: Address
    dst: Address
    shift: Address
    count: int


@viper
def run(p: AutoScale, *, skips_lowest: bool, unrolled: int) -> None:
    """The count is a multiple of `unrolled`."""
    src = ptr16(p.src)
    end = p.src + 2 * p.count
    peak = 0
    trough = 0
    while int(src) - end:
        for index in unroll(unrolled):
            value = int16(src[index])
            peak = maximum(peak, value)
            trough = minimum(trough, value)
        src = ptr16(int(src) + 2 * unrolled)
    peak = maximum(peak, 0 - trough)
    if trough == -32768:
        peak = peak_in_order(ptr16(p.src), end, skips_lowest)

    shift = 0
    while peak > 0 and peak << shift < 0x4000:
        shift += 1
    if skips_lowest and peak == 0:
        shift = 15
    ptr32(p.shift)[0] = shift

    src = ptr16(p.src)
    dst = ptr16(p.dst)
    values = scalars(unrolled)
    while int(src) - end:
        for index in unroll(unrolled):
            values[index] = src[index] << shift
        for index in unroll(unrolled):
            dst[index] = values[index]
        src = ptr16(int(src) + 2 * unrolled)
        dst = ptr16(int(dst) + 2 * unrolled)


@inline
def peak_in_order(src: ptr16, end: int, skips_lowest: bool) -> int:
    peak = 0
    while int(src) - end:
        value = int16(src[0])
        src = ptr16(int(src) + 2)
        if value > peak:
            peak = value
        elif value + peak < 0 and not (skips_lowest and value == -32768):
            peak = int16(0 - value)
    return peak
