"""The features of a band of wavelet coefficients that a wave's statistics do not give.

Coefficients of whole-numbered samples often lie just on the mean, or on the edge of a bin. So
this is float32 arithmetic, operation for operation that of Edge Impulse's SDK.
"""

from viperlite.kernels.float32.calls import adder, call, converter, divider, multiplier
from viperlite.kernels.float32.elementary import log
from viperlite.kernels.float32.softfloat import ONE, negate, rank, truncated
from viperlite.kernels.language import Address, Record, inline, ptr32, viper

BINS = 100
RANKS = 5


class Band(Record):
    src: Address
    count: int
    ordered: Address  # scratch for as many floats
    cell: Address  # scratch for `call`
    ranks: Address  # the places of the percentiles among the ordered values
    entropy: Address
    crossings: Address  # of zero, then of the mean
    percentiles: Address
    stdev: Address  # which is there already
    variance: Address
    unbiased: int  # a float: count / (count - 1)


@viper
def run(p: Band) -> None:
    src = ptr32(p.src)
    ordered = ptr32(p.ordered)
    cell = ptr32(p.cell)
    count = p.count
    length = call(converter, cell, count, 0)
    total = 0
    for index in range(count):
        ordered[index] = src[index]
        total = call(adder, cell, total, src[index])
    level = 0
    for index in range(2):
        value = count_crossings(src, count, level)
        value = call(converter, cell, value, 0)
        ptr32(p.crossings)[index] = call(divider, cell, value, length)
        level = call(divider, cell, total, length)
        level = rank(level)

    sort(ordered, count)
    for index in range(RANKS):
        ptr32(p.percentiles)[index] = ordered[ptr32(p.ranks)[index]]
    ptr32(p.entropy)[0] = entropy_of(ordered, count, length, cell)
    value = ptr32(p.stdev)[0]
    value = call(multiplier, cell, value, value)
    ptr32(p.variance)[0] = call(multiplier, cell, value, p.unbiased)


@inline
def count_crossings(values: ptr32, count: int, level: int) -> int:
    """A value that is on the level is on neither side of it."""
    crossings = 0
    for index in range(1, count):
        before = rank(values[index - 1])
        after = rank(values[index])
        if (before < level and after > level) or (before > level and after < level):
            crossings += 1
    return crossings


@inline
def sort(values: ptr32, count: int) -> None:
    """Shell's method, which needs neither room nor recursion."""
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for index in range(gap, count):
            value = values[index]
            key = rank(value)
            place = index
            while place >= gap:
                other = values[place - gap]
                if rank(other) <= key:
                    break
                values[place] = other
                place -= gap
            values[place] = value


@inline
def entropy_of(ordered: ptr32, count: int, length: int, cell: ptr32) -> int:
    """Of a histogram from the least value to the largest. Each bin's values lie together."""
    origin = negate(ordered[0])
    width = call(adder, cell, ordered[count - 1], origin)
    width = call(divider, cell, width, call(converter, cell, BINS, 0))
    if width == 0:
        width = ONE
    entropy = first = filling = 0
    for index in range(1, count + 1):
        place = BINS  # which ends the last bin
        if index < count:
            place = call(adder, cell, ordered[index], origin)
            place = call(divider, cell, place, width)
            place = truncated(place, 0)
            if place >= BINS:
                place = BINS - 1
        if place != filling:
            share = call(divider, cell, call(converter, cell, index - first, 0), length)
            term = log(share)
            term = call(multiplier, cell, term, negate(share))
            entropy = call(adder, cell, entropy, term)
            first = index
            filling = place
    return entropy
