"""TFLM's fixed-point arithmetic, exactly. The portable bodies have only 32-bit multiplies."""

from viperlite.kernels.language import Record, inline, int16, int32, intrinsic, uint


class Requantized(Record):
    zero_point: int
    low: int
    high: int


@intrinsic
def multiply_q31(value: int, factor: int) -> int:
    """TFLM's SaturatingRoundingDoublingHighMul, where the two are not both -2**31.

    All four halves are signed, which is what keeps the sum of the middle terms within 32 bits.
    """
    low = int16(factor)
    high = (factor >> 16) - (low >> 31)
    lower = int16(value)
    if lower == value:
        return ((value * low >> 16) + value * high >> 14) + 1 >> 1
    value = (value >> 16) - (lower >> 31)
    middle = (lower * low >> 16) + value * low + lower * high
    return int32(((middle >> 14) + 1 >> 1) + (value * high << 1))


@intrinsic
def high_product(value: int, factor: int, positive: bool) -> int:
    """value * factor / 2**30, rounded down, for a value within +-2**29 and a factor of 0 or more.

    Most values fit 16 bits, and need two of the four multiplies.
    """
    low = factor & 0xFFFF
    high = factor >> 16
    if value >> 16 if positive else int16(value) - value:
        lower = int16(value)
        value = value - lower >> 16
        return ((lower * low >> 16) + lower * high + value * low >> 14) + (value * high << 2)
    return (int(uint(value * low) >> 16) if positive else value * low >> 16) + value * high >> 14


@intrinsic
def high_word(value: int, factor: int, positive: bool) -> int:
    """value * factor / 2**32, rounded down, for a multiple of 4 and a factor of 0 or more."""
    return high_product(value >> 2, factor, positive)


@inline
def shift_rounding(value: int, shift: int) -> int:
    """TFLM's RoundingDivideByPOT: value / 2**shift, with halves rounded away from zero."""
    if shift:
        return ((value >> 31) + value >> shift - 1) + 1 >> 1
    return value


@inline
def rescale(value: int, multiplier: int, shift: int) -> int:
    """TFLM's MultiplyByQuantizedMultiplier. A positive shift is to the left."""
    if shift > 0:
        value = int32(value << shift)
        shift = 0
    value = multiply_q31(value, multiplier)
    value = shift_rounding(value, 0 - shift)
    return value


@intrinsic
def minimum(value: int, limit: int) -> int:
    return limit if value > limit else value


@intrinsic
def maximum(value: int, limit: int) -> int:
    return limit if value < limit else value


@intrinsic
def clamp(value: int, low: int, high: int) -> int:
    if value > high:
        return high
    if value < low:
        return low
    return value


@intrinsic
def saturate(value: int, bits: int) -> int:
    """The nearest number that has this many bits, its sign among them."""
    if value + (1 << bits - 1) >> bits:
        return value >> 31 ^ (1 << bits - 1) - 1
    return value
