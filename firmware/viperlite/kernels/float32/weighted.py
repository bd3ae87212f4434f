"""Sums of float32 products under a sliding window: dense layers and every kind of convolution.

Each sum is an int32 with an exponent of its own, which rises with the largest term so far. That
is as accurate as float32, though it rounds elsewhere. Where terms cancel so far that the rounding
would show, or an input is not a normal number, the pixel is done again exactly as TFLM does it.
"""

from viperlite.kernels.float32.softfloat import (
    BIAS,
    FRACTION,
    HIDDEN_BIT,
    SPECIAL,
    absolute,
    add,
    exponent_field,
    from_fixed,
    limit,
    multiply,
    sign_bit,
    significand,
)
from viperlite.kernels.window import Window
from viperlite.language import Address, Lent, inline, int32, ptr8, ptr16, ptr32, uint, viper

# A packed weight is a signed 25-bit number above 7 bits of `distance`. Its unit is
# 2**(WEIGHT_EXPONENT - distance).
WEIGHT_EXPONENT = 6
DISTANCE_BITS = 7
MAX_DISTANCE = (1 << DISTANCE_BITS) - 1

# A sum is two words: the total, and a level, which makes its unit 2**(level - LEVEL_BIAS).
SUM_BYTES = 8
PRODUCT_LEVEL = MAX_DISTANCE  # above the input's exponent field; it keeps every level positive
LEVEL_BIAS = BIAS + PRODUCT_LEVEL - WEIGHT_EXPONENT - 19  # a product loses 19 of its 48 bits
HEADROOM = 2  # the bits that a sum gains when its level rises


class Weighted(Window):
    weights: Address  # [tap][input channel][filter that it feeds]
    bias: Address
    largest: Address  # scratch: the largest exponent field in the layer's output so far
    sums: Address  # scratch
    filters: int
    channels: int  # of the input
    channel_step: int
    fan: int  # how many filters an input feeds
    sums_step: int  # from those of one input channel to the next: 0 unless depthwise
    filter_step: int  # in the output
    dst_gap: int  # after each row of the output
    first: int  # whether this is the layer's first step
    resume: int  # whether what is in dst takes the place of the bias
    packed: int  # 0 where the weights are plain floats, which only the exact way can use
    trusted_bits: int  # a total with fewer has cancelled too far
    low: int
    high: int


@viper
def run(w: ptr32) -> None:
    s = w  # the first two variables get registers
    p = Weighted(w)
    largest = ptr32(p.largest)
    if p.first:
        largest[0] = 0
    sums = p.sums
    sums_step = p.sums_step
    channel_step = p.channel_step
    fan_bytes = p.fan << 2
    tap_bytes = fan_bytes * p.channels
    x = p.x
    y = p.y
    dst = p.dst
    remaining = p.pixels
    exact = p.packed ^ 1
    while remaining:
        bias = ptr32(p.bias)
        bias_step = 1
        if p.resume:
            bias = ptr32(dst)
            bias_step = p.filter_step >> 2
        doubt = start_sums(s, p, bias, bias_step, exact)

        weights = p.weights
        line = y
        for _row in range(p.tap_rows):
            column = x
            for _tap in range(p.taps):
                w = ptr32(weights)
                weights += tap_bytes
                if uint(line) < uint(p.image_bytes) and uint(column) < uint(p.row_bytes):
                    source = p.src + line + column
                    fed = sums
                    while int(w) - weights:
                        value = ptr32(source)[0]
                        s = ptr32(fed)
                        end = int(w) + fan_bytes
                        if exact:
                            add_exactly(w, s, end, value, p.packed)
                        elif exponent_field(value) + 1 & SPECIAL - 1:
                            add_quickly(w, s, end, value)
                        else:
                            w = ptr32(end)
                            if absolute(value):
                                doubt = SPECIAL + 1
                        source += channel_step
                        fed += sums_step
                column += p.tap_step
            line += p.tap_row_step

        s = ptr32(sums)
        peak = largest[0]
        for index in range(p.filters):
            value = int32(s[0])
            if exact:
                value = add(value, bias[index * bias_step])
            else:
                if (value >> p.trusted_bits) + 1 >> 1 == 0:
                    doubt = higher(doubt, s[1] + p.trusted_bits + (127 - LEVEL_BIAS))
                value = from_fixed(value, s[1] - LEVEL_BIAS)
            value = limit(value, p.low, p.high)
            peak = higher(peak, exponent_field(value))
            s[0] = value
            s = ptr32(int(s) + SUM_BYTES)
        if doubt > peak:
            exact = 1
            continue

        largest[0] = peak
        s = ptr32(sums)
        w = ptr32(dst)
        for _filter in range(p.filters):
            w[0] = s[0]
            w = ptr32(int(w) + p.filter_step)
            s = ptr32(int(s) + SUM_BYTES)
        exact = p.packed ^ 1
        remaining -= 1
        dst += p.dst_step
        x += p.x_step
        if x == p.x_end:
            x = p.x_first
            y += p.y_step
            dst += p.dst_gap


@inline
def higher(a: int, b: int) -> int:
    if b > a:
        a = b
    return a


@inline
def start_sums(s: Lent[ptr32], p: Weighted, bias: ptr32, bias_step: int, exact: int) -> int:
    """Start from the bias, or from 0 if it comes last, as in TFLM. Gives the doubt so far."""
    doubt = 0
    s = ptr32(p.sums)
    for index in range(p.filters):
        start = bias[index * bias_step] & exact - 1
        total = significand(start) << 4
        if sign_bit(start):
            total = 0 - total
        s[0] = total
        s[1] = exponent_field(start) + (LEVEL_BIAS - BIAS - 4)
        doubt |= exponent_field(start) + 1 & SPECIAL + 1
        s = ptr32(int(s) + SUM_BYTES)
    return doubt


@inline
def add_quickly(w: Lent[ptr32], s: Lent[ptr32], end: int, value: int) -> None:
    """Add a normal number times each weight to its sum. The factors split at bit 9."""
    level = exponent_field(value) + PRODUCT_LEVEL
    low = value & FRACTION | HIDDEN_BIT
    if sign_bit(value):
        low = 0 - low
    high = low >> 9
    low &= 511
    while int(w) - end:
        shift = (ptr8(w)[0] & MAX_DISTANCE) - level + s[1]
        if (int32(s[0]) >> 30) + 1 >> 1 | shift >> 5:
            shift = make_room(s, shift)
        upper = int32(w[0]) >> 16
        middle = (ptr16(w)[0] >> DISTANCE_BITS) * high
        s[0] = (((upper * low + middle >> 9) + upper * high >> shift) + 1 >> 1) + s[0]
        w = ptr32(int(w) + 4)
        s = ptr32(int(s) + SUM_BYTES)


@inline
def make_room(s: ptr32, shift: int) -> int:
    """Raise the level of a sum that is nearly full or is below its next term. Gives the shift."""
    total = int32(s[0])
    if (total >> 30) + 1 >> 1 | shift >> 31:
        rise = HEADROOM - (shift >> 31 & shift)
        s[1] += rise
        shift += rise
        if rise > 31:
            rise = 31
        s[0] = (total >> rise - 1) + 1 >> 1
    if shift > 31:
        shift = 31
    return shift


@inline
def add_exactly(w: Lent[ptr32], s: Lent[ptr32], end: int, value: int, packed: int) -> None:
    while int(w) - end:
        term = int32(w[0])
        if packed:
            term = from_fixed(term >> DISTANCE_BITS, WEIGHT_EXPONENT - (term & MAX_DISTANCE))
        term = multiply(term, value)
        term = add(term, s[0])
        s[0] = term
        w = ptr32(int(w) + 4)
        s = ptr32(int(s) + SUM_BYTES)
