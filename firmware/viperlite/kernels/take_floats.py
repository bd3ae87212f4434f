"""A program's floats into an input tensor, with a tally of those that do not fit it.

The result is QUANTIZE's to the bit, but no float is divided. The number of half steps in a value
comes from the scale's reciprocal, and an exact remainder corrects it.
"""

from viperlite.kernels.arithmetic import Requantized, clamp
from viperlite.kernels.float32.softfloat import (
    FRACTION,
    HIDDEN_BIT,
    absolute,
    divide,
    infinity,
    sign_bit,
    subtract,
)
from viperlite.kernels.language import Address, inline, ptr8, ptr16, ptr32, unroll, viper

# The tally's words.
CLIPPED = 0
FAR = 1
ZEROS = 2
NOT_FINITE = 3  # these are stored as 0

# The record's words that the caller sets.
SRC = 3
DST = 4
TALLY = 5
FIRST = 6
COUNT = 7
STEP = 8
NORMS = 9
KEPT = 10
BOX = 11


class TakeFloats(Requantized):
    src: Address
    dst: Address
    tally: Address
    first: int  # of the tensor's values to make; the tally starts with the value 0
    count: int
    step: int  # in floats, from one of `src` to the next
    norms: Address  # floats: the mean and the deviation of each channel, if training had them
    kept: Address  # for an autoencoder: the floats as they are, in the tensor's order
    box: int  # if `src` has a list's items: the address of the type float
    channels: int
    run: int  # the values of one channel that follow each other
    near_below: int  # floats: the magnitudes beyond which a value is clipped,
    near_above: int
    far_below: int  # and is far out
    far_above: int
    scale: int


@inline
def steps_in(size: int, exponent: int, step: int, reciprocal: int) -> int:
    """round(size / scale), where the quotient is first rounded to a float.

    `exponent` and `step` are half the scale, and `reciprocal` is just under 2**38 / step.
    """
    places = (size >> 23) - exponent
    if places < 0:
        return 0
    size = size & FRACTION | HIDDEN_BIT
    halves = (size >> 8) * reciprocal >> 30 - places
    short = (halves + 1) * step - (size << places)  # of the next half step
    while short <= 0:
        halves += 1
        short += step
    if short <= halves:  # so little that, as a float, the quotient may reach it
        size = 25
        while halves >> 25 - size:
            size -= 1
        if short <= step >> size:
            halves += 1
    return halves + 1 >> 1


@viper
def run(p: TakeFloats, *, item_bytes: int, normalises: int, keeps: int) -> None:
    if p.first == 0:
        for word in unroll(4):
            ptr32(p.tally)[word] = 0
    exponent = (p.scale >> 23) - 1
    step = p.scale & FRACTION | HIDDEN_BIT
    reciprocal = (1 << 29) // ((step >> 9) + 1)
    src = ptr32(p.src)
    dst = p.dst + p.first * item_bytes
    end = dst + p.count * item_bytes
    kept = 0
    if keeps:
        kept = p.kept + 4 * p.first
    norm = 0
    left = 0
    if normalises:
        norm = p.first // p.run
        left = (norm + 1) * p.run - p.first
        norm -= norm // p.channels * p.channels
    while dst - end:
        value = src[0]
        if p.box:  # an item that is no float counts as not finite
            if value & 3 == 0 and ptr32(value)[0] == p.box:
                value = ptr32(value)[1]
            else:
                value = infinity()
        if keeps:
            ptr32(kept)[0] = value
            kept += 4
        if normalises:
            value = subtract(value, ptr32(p.norms)[2 * norm])
            value = divide(value, ptr32(p.norms)[2 * norm + 1])
            left -= 1
            if left == 0:
                left = p.run
                norm = 0 if norm + 1 == p.channels else norm + 1
        size = absolute(value)
        near = p.near_below if sign_bit(value) else p.near_above
        if size == 0:
            ptr32(p.tally)[ZEROS] = ptr32(p.tally)[ZEROS] + 1
        elif size > near:
            tally = ptr32(p.tally)
            tally[CLIPPED] = tally[CLIPPED] + 1
            if size >= infinity():
                tally[NOT_FINITE] = tally[NOT_FINITE] + 1
                size = 0
            else:
                if size > (p.far_below if sign_bit(value) else p.far_above):
                    tally[FAR] = tally[FAR] + 1
                if item_bytes < 4:  # a float stays as it is, as in TFLM
                    size = near
        if item_bytes == 4:
            ptr32(dst)[0] = sign_bit(value) << 31 | size
        else:
            steps = steps_in(size, exponent, step, reciprocal)
            if sign_bit(value):
                steps = 0 - steps
            steps = clamp(steps + p.zero_point, p.low, p.high)
            if item_bytes == 1:
                ptr8(dst)[0] = steps
            else:
                ptr16(dst)[0] = steps
        src = ptr32(int(src) + (p.step << 2))
        dst += item_bytes
