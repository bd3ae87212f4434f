"""The logistic function and tanh for a chip with an FPU, as a polynomial for each piece of them.

The pieces are centred on multiples of a step, and the host fits them. They end at 9 for the
logistic function and at half of that for tanh, whose steps are half as long.
"""

from viperlite.kernels.float32.softfloat import absolute, add, literal, multiply, subtract
from viperlite.kernels.language import inline, int8, ptr32

TERMS = 6
LAST_PIECE = 18  # on either side of the middle one
LOGISTIC_END = 0x41100000
HALVES = 0x4AC00000  # 1.5 * 2**22. A sum with it is rounded to halves, which its low bits count
OCTAVE = 1 << 23  # a float's word is this much less for half of its value


@inline
def is_in_a_piece(x: int, halved: bool) -> bool:
    return absolute(x) < literal(LOGISTIC_END - halved * OCTAVE)


@inline
def piecewise(x: int, middle: int, halved: bool) -> int:
    """`middle` is the address of the terms for the piece around 0."""
    rounder = literal(HALVES - halved * OCTAVE)
    centre = add(x, rounder)
    c = ptr32(int8(centre) * (4 * TERMS) + middle)
    x = subtract(x, subtract(centre, rounder))
    # As one expression, Horner's rule stays in the FPU's registers.
    return term(term(term(term(term(c[5], x, c[4]), x, c[3]), x, c[2]), x, c[1]), x, c[0])


@inline
def term(higher: int, x: int, factor: int) -> int:
    return add(multiply(higher, x), factor)
