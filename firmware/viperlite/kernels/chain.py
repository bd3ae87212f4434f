"""Several elementwise layers on short vectors, as a recurrent cell has them, in one call.

A call takes as long as such a layer does. The record is a list of links, one for each layer, and
each writes its whole output. Their addresses count from the start of the record.
"""

from viperlite.kernels.arithmetic import clamp
from viperlite.kernels.float32.operations import MUL, combine_row
from viperlite.kernels.float32.unary import LOGISTIC, TANH, evaluate
from viperlite.kernels.language import Record, inline, int8, int32, ptr8, ptr32, unroll, viper
from viperlite.kernels.requantization import addend_of, requantize_folded

# A link's operation is ADD, SUB or MUL, or one of these.
CURVES = 8  # plus LOGISTIC or TANH
LOOKUP = 16
RESCALE = 17

UNARY_BYTES = 20
BINARY_BYTES = 36
PRODUCT_BYTES = 48
LINE_BYTES = 52
RESCALING_BYTES = 24
SHIFT_BITS = 5


class Chain(Record):
    links: int


class Unary(Record):
    operation: int
    count: int
    dst: int
    a: int
    b: int  # the table, where there is no second operand


class Binary(Unary):
    a_step: int
    b_step: int
    low: int
    high: int


class Product(Unary):
    """Its outputs take the whole range of int8."""

    a_step: int
    b_step: int
    a_zero_point: int
    b_zero_point: int
    multiplier: int
    addend: int
    places: int


class Line(Binary):
    """ADD or SUB of int8, as linear.py has it."""

    a_factor: int
    b_factor: int
    addend: int
    shift: int


class Rescaling(Unary):
    """From a dense layer's sums at `a` to outputs that take the whole range of int8.

    At `b` are two words for each: its multiplier, and its bias above SHIFT_BITS of its shift.
    """

    zero_point: int


@viper
def run(p: Chain, *, pieces: int) -> None:
    """`pieces` is their form in a chain of floats, and 0 in one of bytes."""
    link = Binary(int(p) + 4)
    for _ in range(p.links):
        dst = link.dst + int(p)
        a = link.a + int(p)
        b = link.b + int(p)
        size = UNARY_BYTES
        if not pieces:
            if link.operation == LOOKUP:
                for _index in range(link.count):
                    ptr8(dst)[0] = ptr8(b)[ptr8(a)[0]]
                    a += 1
                    dst += 1
            elif link.operation == RESCALE:
                rescaling = Rescaling(int(link))
                rescale_sums(rescaling, dst, a, b)
                size = RESCALING_BYTES
            elif link.operation == MUL:
                product = Product(int(link))
                multiply_bytes(product, dst, a, b)
                size = PRODUCT_BYTES
            else:
                line = Line(int(link))
                add_bytes(line, dst, a, b)
                size = LINE_BYTES
        elif link.operation == CURVES + LOGISTIC:
            follow_curve(link, dst, a, b, LOGISTIC, pieces)
        elif link.operation == CURVES + TANH:
            follow_curve(link, dst, a, b, TANH, pieces)
        else:
            for operation in unroll(MUL + 1):
                if link.operation == operation:
                    combine_floats(link, dst, a, b, operation)
            size = BINARY_BYTES
        link = Binary(int(link) + size)


@inline
def follow_curve(link: Unary, dst: int, a: int, middle: int, function: int, pieces: int) -> None:
    end = (link.count << 2) + dst
    while dst - end:
        value = evaluate(ptr32(a)[0], function, pieces, middle)
        ptr32(dst)[0] = value
        a += 4
        dst += 4


@inline
def combine_floats(link: Binary, dst: int, a: int, b: int, operation: int) -> None:
    a_step = link.a_step
    b_step = link.b_step
    low = link.low
    high = link.high
    combine_row(dst, a, a_step, b, b_step, link.count, low, high, operation)


# These three copy the link's fields first, since a loop would load them again at every turn.


@inline
def multiply_bytes(link: Product, dst: int, a: int, b: int) -> None:
    a_step = link.a_step
    b_step = link.b_step
    a_zero_point = link.a_zero_point
    b_zero_point = link.b_zero_point
    multiplier = link.multiplier
    addend = link.addend
    places = link.places
    end = link.count + dst
    while dst - end:
        value = (int8(ptr8(a)[0]) - a_zero_point) * (int8(ptr8(b)[0]) - b_zero_point)
        value = requantize_folded(value, multiplier, addend, places, False, False)
        ptr8(dst)[0] = value
        a += a_step
        b += b_step
        dst += 1


@inline
def add_bytes(link: Line, dst: int, a: int, b: int) -> None:
    a_step = link.a_step
    b_step = link.b_step
    a_factor = link.a_factor
    b_factor = link.b_factor
    addend = link.addend
    shift = link.shift
    low = link.low
    high = link.high
    end = link.count + dst
    while dst - end:
        value = int32(int8(ptr8(a)[0]) * a_factor + int8(ptr8(b)[0]) * b_factor + addend) >> shift
        value = clamp(value, low, high)
        ptr8(dst)[0] = value
        a += a_step
        b += b_step
        dst += 1


@inline
def rescale_sums(link: Rescaling, dst: int, a: int, b: int) -> None:
    zero_point = link.zero_point
    end = link.count + dst
    while dst - end:
        word = int32(ptr32(b)[1])
        value = int32(ptr32(a)[0] + (word >> SHIFT_BITS))
        word &= (1 << SHIFT_BITS) - 1
        addend = addend_of(zero_point, word)
        value = requantize_folded(value, ptr32(b)[0], addend, word + 1, False, False)
        ptr8(dst)[0] = value
        a += 4
        b += 8
        dst += 1
