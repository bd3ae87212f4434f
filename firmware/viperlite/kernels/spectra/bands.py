"""A frame's bands as floats: each is an offset, and a weighted sum of the powers of some bins.

Weights have exponents of their own. At the foot of a filter, a small one may meet a strong tone.
"""

from viperlite.kernels.float32.softfloat import pack
from viperlite.kernels.impulse.frame_levels import WEIGHT_BITS, add_term, weighted
from viperlite.kernels.language import Address, Record, int16, int32, ptr16, ptr32, viper

ENTRY_BYTES = 6
OFFSET_SHIFT = 13  # which leaves the bits for small terms below an offset's own


class Bands(Record):
    powers: Address  # as frame_power.py leaves them
    # Entries of three halfwords, which end in a number's digits and exponent. A band has one with
    # its count of bins and its offset, and then one with each bin's place in bytes and its weight.
    entries: Address
    count: int
    dst: Address
    step: int  # in bytes


@viper
def run(p: Bands) -> None:
    entry = ptr16(p.entries)
    for band in range(p.count):
        total = entry[1] << OFFSET_SHIFT
        exponent = int16(entry[2]) - (OFFSET_SHIFT + WEIGHT_BITS)
        last = int(entry) + entry[0] * ENTRY_BYTES
        while int(entry) - last:
            entry = ptr16(int(entry) + ENTRY_BYTES)
            power = ptr32(p.powers + entry[0])
            term = weighted(power[0], entry[1])
            total, exponent = add_term(total, exponent, term, int32(power[1]) + int16(entry[2]))
        entry = ptr16(int(entry) + ENTRY_BYTES)
        total = pack(0, total, exponent)
        ptr32(p.dst + band * p.step)[0] = total
