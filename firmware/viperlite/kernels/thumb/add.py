"""kernels/add.py in assembler, for one int8 row with no broadcasting and a shift of 1 or more."""

from viperlite.kernels.add import INT8_FRACTION_BITS, Add
from viperlite.kernels.thumb.assembler import HIGH, LOW, Thumb
from viperlite.kernels.thumb.common import multiply_halves, shift_rounding


def run(a: Thumb, p: Add) -> None:
    index, a_end, b_end, value, first, second, third, fourth = LOW
    slots = (p.b_zero_point, p.b_whole, p.b_fraction, p.a_bias, p.low, p.high)
    b_zero_point, b_whole, b_fraction, a_bias, low, high = HIGH
    for register, slot in zip(HIGH, slots):
        a.load(value, slot)
        a.mov(register, value)

    # The index counts up to zero, from the ends of the three rows.
    a.load(index, p.columns)
    for end, slot in ((a_end, p.a), (b_end, p.b), (value, p.dst)):
        a.load(end, slot)
        a.adds(end, end, index)
    a.store(value, p.dst)
    a.negs(index, index)

    with a.repeat_while("ne"):
        a.ldrsb(first, b_end, index)
        a.mov(second, b_zero_point)
        a.subs(first, first, second)
        a.mov(value, b_whole)
        a.muls(value, first)
        a.mov(second, b_fraction)
        a.muls(first, second)
        a.asrs(first, first, INT8_FRACTION_BITS)
        a.adcs(value, first)
        a.load(first, p.b_sign)
        a.muls(value, first)

        a.ldrsb(second, a_end, index)
        a.load(first, p.a_factor)
        a.muls(second, first)
        a.add(second, a_bias)
        a.load(first, p.b_shift)
        shift_rounding(a, value, first, second, third)

        a.load(first, p.multiplier_high)
        a.load(second, p.multiplier_low)
        multiply_halves(a, value, first, second, third, fourth)
        a.load(first, p.shift)
        a.load(second, p.zero_point)
        shift_rounding(a, value, first, second, third)
        for limit, beyond in ((low, "lt"), (high, "gt")):
            a.cmp(value, limit)
            with a.when(beyond):
                a.mov(value, limit)
        a.load(first, p.dst)
        a.strb(value, first, index)
        a.adds(index, 1)
