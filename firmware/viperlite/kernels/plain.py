"""Arithmetic on two tensors of plain integers, which wraps around as it does in C."""

from viperlite.kernels.arithmetic import clamp
from viperlite.kernels.broadcast import Broadcast, row_of_a, row_of_b
from viperlite.kernels.elements import load_as, store
from viperlite.kernels.language import inline, int32, ptr8, uint, viper

ADD = 0
SUB = 1
MUL = 2
DIV = 3
MINIMUM = 4
MAXIMUM = 5


class Plain(Broadcast):
    low: int
    high: int


@viper
def run(p: Plain, *, operation: int, width: int, unsigned: bool = False) -> None:
    dst = ptr8(p.dst)
    for plane in range(p.planes):
        for row in range(p.rows):
            a = row_of_a(p, plane, row)
            b = row_of_b(p, plane, row)
            end = p.columns * width + int(dst)
            while int(dst) - end:
                value = load_as(a, width, unsigned)
                value = combine(value, load_as(b, width, unsigned), operation)
                value = clamp(value, p.low, p.high)
                store(dst, value, width)
                a = ptr8(int(a) + p.a_step)
                b = ptr8(int(b) + p.b_step)
                dst = ptr8(int(dst) + width)


@inline
def combine(value: int, other: int, operation: int) -> int:
    if operation == ADD:
        return int32(value + other)
    if operation == SUB:
        return int32(value - other)
    if operation == MUL:
        return int32(value * other)
    if operation == MINIMUM:
        return value if value < other else other
    if operation == MAXIMUM:
        return value if value > other else other
    value = divide(value, other)
    return value


@inline
def divide(value: int, divisor: int) -> int:
    """Rounds towards zero. A division by zero, which C leaves open, gives zero."""
    sign = (value ^ divisor) >> 31
    if value < 0:
        value = 0 - value
    if divisor < 0:
        divisor = 0 - divisor
    # A magnitude can be 2**31, and viper divides only signed numbers: so the last bit comes apart.
    quotient = int(uint(value) >> 1) // divisor << 1 if divisor > 0 else 0
    if divisor and uint(value - quotient * divisor) >= uint(divisor):
        quotient += 1
    return int32((quotient ^ sign) - sign)
