"""The base 2 logarithm of the power in each bin, or in each band of a filter bank."""

from viperlite.kernels.impulse.fft import POINT_BYTES
from viperlite.kernels.impulse.frame import POINT
from viperlite.kernels.impulse.frame_power import OF_ZERO
from viperlite.kernels.language import Address, Record, inline, int32, ptr16, ptr32, viper

WEIGHT_BITS = 15
TABLE_BITS = 8
TOP = 29  # the highest bit of a sum


class Bands(Record):
    powers: Address
    count: int
    bands: Address  # halfwords: for each its first bin, its number of bins, and their weights


class Levels(Bands):
    levels: Address
    logarithms: Address  # of 1 to 2, in 2**TABLE_BITS steps, plus that of a factor for all powers
    of_zero: int  # the level of no power


@viper
def run(p: Levels, *, filtered: bool) -> None:
    levels = ptr32(p.levels)
    logarithms = ptr32(p.logarithms)
    band = ptr16(p.bands)
    for index in range(p.count):
        total, exponent, band = next_power(p, index, band, filtered)
        if total:
            total = log2(total, exponent, logarithms)
            levels[index] = total
        else:
            levels[index] = p.of_zero


@inline
def next_power(p: Bands, index: int, band: ptr16, filtered: bool) -> tuple[int, int, ptr16]:
    """A bin's or a band's, as total * 2**exponent, and the band after it."""
    if filtered:
        power = ptr32(p.powers + band[0] * POINT_BYTES)
        total = 0
        exponent = OF_ZERO
        for position in range(2, band[1] + 2):
            total, exponent = add_weighted(total, exponent, power, band[position])
            power = ptr32(int(power) + POINT_BYTES)
        band = ptr16(int(band) + (band[1] + 2 << 1))
    else:
        power = ptr32(p.powers + index * POINT_BYTES)
        total = power[0]
        exponent = int32(power[1])
    return total, exponent, band


@inline
def add_weighted(total: int, exponent: int, power: ptr32, weight: int) -> tuple[int, int]:
    total, exponent = add_term(total, exponent, weighted(power[0], weight), int32(power[1]))
    return total, exponent


@inline
def weighted(word: int, weight: int) -> int:
    return ((word & 0x7FFF) * weight >> WEIGHT_BITS) + (word >> WEIGHT_BITS) * weight


@inline
def add_term(total: int, exponent: int, term: int, term_exponent: int) -> tuple[int, int]:
    """Add to total * 2**exponent, which stays below 2**(TOP + 1)."""
    distance = exponent - term_exponent
    if distance < 0:
        exponent -= distance
        total = (total >> 0 - distance) + term if distance > -31 else term
    elif distance < 31:
        total += term >> distance
    if total >> TOP + 1:
        total >>= 1
        exponent += 1
    return total, exponent


@inline
def log2(value: int, exponent: int, table: ptr32) -> int:
    """Of value * 2**exponent, by linear interpolation."""
    while value >> TOP == 0:
        value <<= 1
        exponent -= 1
    entry = value >> TOP - TABLE_BITS & (1 << TABLE_BITS) - 1
    value = (value >> TOP - TABLE_BITS - 16 & 0xFFFF) * (table[entry + 1] - table[entry]) >> 16
    return (exponent + TOP << POINT) + table[entry] + value
