"""Products of matrices that are both in RAM. `a` and `b` point at the start of each sum's terms.

Floats are added in TFLM's order, and so give its bits.
"""

from viperlite.kernels.arithmetic import Requantized
from viperlite.kernels.broadcast import Broadcast, row_of_a, row_of_b
from viperlite.kernels.elements import load, store
from viperlite.kernels.float32.softfloat import SPECIAL, absolute, add, exponent_field, multiply
from viperlite.kernels.int16.requantization import wide_output
from viperlite.kernels.language import inline, int8, ptr8, ptr32, viper
from viperlite.kernels.requantization import requantize


class Terms(Requantized):
    depth: int
    a_term: int  # from one term of a sum to the next
    b_term: int
    a_zero_point: int  # these and the rest are for integers
    b_zero_point: int
    multiplier: int
    shift: int  # to the right


class Matmul(Broadcast, Terms):
    rounding: int  # for int16: half of what the shift divides by, over 2**16


@viper
def run(p: Matmul, *, width: int) -> None:
    dst = ptr8(p.dst)
    for plane in range(p.planes):
        for row in range(p.rows):
            a = int(row_of_a(p, plane, row))
            b = int(row_of_b(p, plane, row))
            for _ in range(p.columns):
                if width == 2:
                    total = int16_output(p, a, b)
                else:
                    total = sum_of_products(p, a, b, width, False)
                if width == 1:
                    total = requantize(total, p.multiplier, p.shift, p, False, True)
                store(dst, total, width)
                a += p.a_step
                b += p.b_step
                dst = ptr8(int(dst) + width)


@inline
def sum_of_products(p: Terms, a: int, b: int, width: int, sparse: bool) -> int:
    """For `sparse` floats, it pays to look for terms that are 0."""
    total = 0
    for _term in range(p.depth):
        if width == 1:
            total += (int8(ptr8(a)[0]) - p.a_zero_point) * (int8(ptr8(b)[0]) - p.b_zero_point)
        else:
            left = ptr32(a)[0]
            right = ptr32(b)[0]
            if not sparse or may_count(left, right):
                product = multiply(left, right)
                total = add(total, product)
        a += p.a_term
        b += p.b_term
    return total


@inline
def may_count(a: int, b: int) -> bool:
    """Whether a product may be other than 0. If one factor is 0, `a | b` is the other."""
    return (absolute(a) != 0 and absolute(b) != 0) or exponent_field(a | b) == SPECIAL


@inline
def int16_output(p: Matmul, a: int, b: int) -> int:
    """The products' halves have a sum each."""
    lower = 0
    upper = 0
    for _term in range(p.depth):
        product = load(ptr8(a), 2) * load(ptr8(b), 2)
        lower += product & 0xFFFF
        upper += product >> 16
        a += p.a_term
        b += p.b_term
    half = 1 << p.shift - 1 if p.shift <= 16 else 0
    lower = wide_output(
        lower, upper, p.multiplier, p.shift, half, p.rounding & 0xFFFF, p.rounding >> 16, p
    )
    return lower
