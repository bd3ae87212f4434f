"""From a sum of up to 48 bits to an int16 output: TFLM's (sum * multiplier + addend) >> shift.

The multiplier has 15 bits, so the product is built from 16 bits of the sum at a time. The addend
is the bias and the rounding. The host gives it in three parts, of which the first has 16 bits.
"""

from viperlite.kernels.arithmetic import Requantized, clamp
from viperlite.kernels.language import inline, int32, ptr32, uint

LONG_CHANNEL_BYTES = 20


@inline
def constants_of(channel: ptr32) -> tuple[int, int, int, int, int]:
    """The multiplier, the shift and the addend's parts."""
    return channel[0], channel[1], channel[2], channel[3], int32(channel[4])


@inline
def narrow_output(
    total: int, multiplier: int, shift: int, first: int, second: int, whole: int, p: Requantized
) -> int:
    """For a sum of 32 bits, and a shift of 16 or more, which is given less 16.

    The addend's last part is what is left of it after the shift.
    """
    second += ((total & 0xFFFF) * multiplier + first >> 16) + (total >> 16) * multiplier
    second = clamp(int32((second >> shift) + whole), p.low, p.high)
    return second


@inline
def wide_output(
    lower: int,
    upper: int,
    multiplier: int,
    shift: int,
    first: int,
    second: int,
    third: int,
    p: Requantized,
) -> int:
    """For the sum lower + (upper << 16), and any shift. The addend's second part has 16 bits."""
    upper += lower >> 16
    first += (lower & 0xFFFF) * multiplier
    second += (upper & 0xFFFF) * multiplier + (first >> 16)
    third = int32((upper >> 16) * multiplier + (second >> 16) + third)
    if shift >= 32:
        third >>= shift - 32
    else:
        first = (second & 0xFFFF) << 16 | first & 0xFFFF
        third = int32(third << 32 - shift | int(uint(first) >> shift))
    third = clamp(third, p.low, p.high)
    return third


@inline
def output_of_planes(
    low: int,
    high: int,
    multiplier: int,
    shift: int,
    first: int,
    second: int,
    third: int,
    p: Requantized,
    wide: int,
) -> int:
    """For the sum low + (high << 8)."""
    if wide:
        low = int32(low) + ((high & 255) << 8)
        low = wide_output(low, int32(high) >> 8, multiplier, shift, first, second, third, p)
    else:
        low = narrow_output(int32((high << 8) + low), multiplier, shift, first, second, third, p)
    return low
