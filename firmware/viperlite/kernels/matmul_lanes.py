"""Products of int8 or float32 matrices that are both in RAM, LANES columns at a time.

Those columns of `b` are first copied to a panel, as [term][lane], in the form that the inner loop
takes. Every row of `a` then goes by it.
"""

from viperlite.kernels.float32.ordered import LANES, LANES_BYTES, add_in_order
from viperlite.kernels.float32.softfloat import (
    SPECIAL,
    exponent_field,
    from_fixed,
    truncated,
    upper_product,
)
from viperlite.kernels.language import (
    Address,
    inline,
    int8,
    int32,
    ptr8,
    ptr32,
    scalars,
    unroll,
    viper,
)
from viperlite.kernels.matmul import Terms, sum_of_products
from viperlite.kernels.requantization import addend_of, requantize_folded

# How the sums are made.
INT8 = 0
ORDERED = 1  # floats, in TFLM's order
FIXED = 2  # floats in fixed point, for a chip with no FPU. One that has few digits is done again

HEADER_BYTES = 2 * LANES_BYTES  # of the scratch: each lane's sum, and its column's point
WHOLE_WORD = 157  # a float whose exponent field is n has 31 bits when its point is at this - n
NOT_FINITE = -1024  # as a point
LEAST_POINTS = -65  # of both factors together: with fewer, a term or a sum may be beyond float32


class Lanes(Terms):
    planes: int
    rows: int
    columns: int  # LANES or more
    a: Address
    a_plane: int  # steps are in bytes
    a_row: int
    b: Address
    b_plane: int
    b_step: int
    dst: Address
    dst_plane: int
    dst_row: int
    dst_step: int
    scratch: Address  # the header, and then the panel
    headroom: int  # for FIXED: the bits that `a` gives up, so that no sum overflows
    trusted_bits: int  # a total with fewer is too rough, or may have cancelled too far


@viper
def run(p: Lanes, *, method: int) -> None:
    for plane in range(p.planes):
        done = 0
        while done < p.columns:
            if done > p.columns - LANES:  # the last lanes overlap those before
                done = p.columns - LANES
            a = plane * p.a_plane + p.a
            b = plane * p.b_plane + done * p.b_step + p.b
            dst = plane * p.dst_plane + done * p.dst_step + p.dst
            fill_panel(p, b, method)
            for _row in range(p.rows):
                if method == INT8:
                    int8_row(p, a, dst)
                elif method == ORDERED:
                    ordered_row(p, a, dst)
                else:
                    fixed_row(p, a, b, dst)
                a += p.a_row
                dst += p.dst_row
            done += LANES


@inline
def fill_panel(p: Lanes, b: int, method: int) -> None:
    for lane in range(LANES):
        w = ptr32(p.scratch + HEADER_BYTES + (lane << 2))
        src = lane * p.b_step + b
        point = 0
        if method == FIXED:
            point = point_of(src, p.b_term, p.depth)
            ptr32(p.scratch + LANES_BYTES)[lane] = point
        for term in range(p.depth):
            if method == INT8:
                value = int8(ptr8(src)[0]) - p.b_zero_point
            else:
                value = ptr32(src)[0]
            if method == FIXED and value != 0:
                value = truncated(value, point)
                if (p.depth - term) & 1 == 0:  # see `fixed_row`
                    value = 0 - value
            w[0] = value
            w = ptr32(int(w) + LANES_BYTES)
            src += p.b_term


@inline
def int8_row(p: Lanes, a: int, dst: int) -> None:
    totals = scalars(LANES)
    for lane in unroll(LANES):
        totals[lane] = 0
    w = ptr32(p.scratch + HEADER_BYTES)
    while int(w) - (p.depth * LANES_BYTES + p.scratch + HEADER_BYTES):
        value = int8(ptr8(a)[0]) - p.a_zero_point
        for lane in unroll(LANES):
            totals[lane] += int32(w[lane]) * value
        w = ptr32(int(w) + LANES_BYTES)
        a += p.a_term
    multiplier = p.multiplier
    addend = addend_of(p.zero_point, p.shift)
    for lane in unroll(LANES):
        value = requantize_folded(totals[lane], multiplier, addend, p.shift + 1, False, False)
        ptr8(dst)[0] = value
        dst += p.dst_step


@inline
def ordered_row(p: Lanes, a: int, dst: int) -> None:
    sums = ptr32(p.scratch)
    for lane in unroll(LANES):
        sums[lane] = 0
    add_in_order(sums, ptr32(p.scratch + HEADER_BYTES), ptr32(a), p.a_term, p.depth, False)
    for lane in unroll(LANES):
        ptr32(dst)[0] = sums[lane]
        dst += p.dst_step


@inline
def fixed_row(p: Lanes, a: int, b: int, dst: int) -> None:
    """Each term is rounded down. The totals change sign at every one, so those errors cancel."""
    point = point_of(a, p.a_term, p.depth)
    point -= p.headroom
    totals = scalars(LANES)
    for lane in unroll(LANES):
        totals[lane] = 0
    w = ptr32(p.scratch + HEADER_BYTES)
    src = a
    while int(w) - (p.depth * LANES_BYTES + p.scratch + HEADER_BYTES):
        value = ptr32(src)[0]
        if value:
            value = truncated(value, point)
        for lane in unroll(LANES):
            term = upper_product(int32(w[lane]), value)
            totals[lane] = term - totals[lane]
        w = ptr32(int(w) + LANES_BYTES)
        src += p.a_term
    sums = ptr32(p.scratch)
    for lane in unroll(LANES):
        sums[lane] = totals[lane]
    for index in range(LANES):
        value = int32(sums[index])
        points = int32(sums[index + LANES]) + point
        if (value >> p.trusted_bits) + 1 >> 1 == 0 or points < LEAST_POINTS:
            value = sum_of_products(p, a, index * p.b_step + b, 4, True)
        else:
            value = from_fixed(value, 32 - points)
        ptr32(dst)[0] = value
        dst += p.dst_step


@inline
def point_of(src: int, step: int, count: int) -> int:
    """Where the point of these floats lies, if the largest is to fill a word."""
    largest = 0
    for _float in range(count):
        size = exponent_field(ptr32(src)[0])
        if size > largest:
            largest = size
        src += step
    return NOT_FINITE if largest == SPECIAL else WHOLE_WORD - largest
