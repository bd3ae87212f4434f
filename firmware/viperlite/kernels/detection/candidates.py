"""The list of candidates that the kernels share, and how they read a detector's outputs.

Scores are compared as they are stored. Only a candidate's values become floats.
"""

from viperlite.kernels.float32.calls import adder, call, multiplier
from viperlite.kernels.float32.elementary import exp
from viperlite.kernels.float32.sigmoid import logistic
from viperlite.kernels.float32.softfloat import (
    add,
    is_nan,
    literal,
    multiply,
    negate,
    rank,
    subtract,
    to_fixed,
)
from viperlite.kernels.language import HAS_FPU, Address, Record, inline, ptr8, ptr16, ptr32, viper

# The words before the list. The first two are the cell in which floats go to a subroutine.
COUNT = 2
UNSORTED = 3  # the candidates that have yet to find their place in the heap
KEPT = 4  # -1 until the results have been cleared
HEAD_BYTES = 20

# A candidate's words.
KEY = 0  # the `rank` of its score, before any sigmoid
NAME = 1  # its label, above its row
BOX = 2  # four floats: two of the low corner, and two of the high one
WORDS = 6
ROW_BITS = 18
ROW_MASK = (1 << ROW_BITS) - 1

COUNTS_IN_ONES = 0x4B400000  # 1.5 * 2**23


class Scores(Record):
    """Rows of scores, with one for each class. Steps are in bytes."""

    head: Address
    least: Address  # the float that a key must reach
    classes: Address
    class_count: int
    class_step: int
    row_step: int
    flip: int  # the sign bit of a signed integer, which is read as an unsigned one
    zero: int  # the zero point, read in that way
    scale: int
    steps_in_one: int  # a float: the stored steps in a score of 1


@inline
def ordered(address: int, width: int, flip: int) -> int:
    """A stored value, as an integer that compares as it does. A width of 4 is float32."""
    if width == 1:
        return ptr8(address)[0] ^ flip
    if width == 2:
        return ptr16(address)[0] ^ flip
    return rank(ptr32(address)[0])


@inline
def real(head: ptr32, value: int, width: int, zero: int, scale: int) -> int:
    """The float that an `ordered` value stands for."""
    if width == 4:
        return rank(value)  # which is its own inverse
    return times(head, as_float(head, value - zero), scale)


@inline
def floor_of(head: ptr32, least: int, width: int, zero: int, steps_in_one: int) -> int:
    """No `ordered` value below this can reach `least`, however the floats round."""
    steps = times(head, least, steps_in_one)
    if width == 4:
        return rank(steps) - 4
    return to_fixed(steps, 0) + zero


@inline
def falls_short(score: int, least: int) -> bool:
    return rank(score) < rank(least) or is_nan(score)


@inline
def start_list(head: ptr32) -> None:
    head[COUNT] = 0
    head[UNSORTED] = 0
    head[KEPT] = -1


@inline
def append(head: ptr32, score: int, label: int, row: int) -> int:
    """Gives the address of the new candidate's box."""
    entry = ptr32(int(head) + HEAD_BYTES + head[COUNT] * (4 * WORDS))
    entry[KEY] = rank(score)
    entry[NAME] = label << ROW_BITS | row
    head[COUNT] = head[COUNT] + 1
    head[UNSORTED] = head[COUNT] >> 1  # the later half are leaves
    return int(entry) + 4 * BOX


# Without an FPU each of these is long, so it is there once, as a subroutine.


@inline
def plus(head: ptr32, a: int, b: int) -> int:
    if HAS_FPU:
        return add(a, b)
    return call(adder, head, a, b)


@inline
def minus(head: ptr32, a: int, b: int) -> int:
    if HAS_FPU:
        return subtract(a, b)
    return call(adder, head, a, negate(b))


@inline
def times(head: ptr32, a: int, b: int) -> int:
    if HAS_FPU:
        return multiply(a, b)
    return call(multiplier, head, a, b)


@inline
def as_float(head: ptr32, whole: int) -> int:
    """For up to 22 bits, which fit in the last places of a float that counts in ones."""
    return minus(head, literal(COUNTS_IN_ONES) + whole, literal(COUNTS_IN_ONES))


@viper
def exponential(address: int) -> None:
    cell = ptr32(address << 2)
    cell[0] = exp(cell[0])


@viper
def sigmoid(address: int) -> None:
    cell = ptr32(address << 2)
    cell[0] = logistic(cell[0])
