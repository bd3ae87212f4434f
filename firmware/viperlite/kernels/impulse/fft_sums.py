"""The second half of a stage of odd radix: each result of a butterfly, with its mirror image."""

from viperlite.kernels.impulse.fft import HALF, LOW, POINT_BYTES, SPLIT, TWIDDLE_BYTES
from viperlite.kernels.impulse.fft_fold import OddStage, scaled
from viperlite.kernels.language import Address, inline, int16, int32, ptr16, ptr32, unroll, viper

FINE_BITS = 4  # below a result's last, for the small parts of its products


class Sums(OddStage):
    roots: Address  # of unity, as twiddles, divided by 2**shift
    first: int  # the results of this step, from 1 up to half the radix
    stop: int


@viper
def run(p: Sums, *, pairs: int) -> None:
    """`pairs` is half the radix where its loops are to be unrolled, and otherwise 0."""
    folded = ptr32(p.folded)
    for column in range(p.columns):
        offset = column * POINT_BYTES
        while offset < p.points_bytes:
            a = ptr32(p.points + offset)
            offset += p.span * p.radix
            b = ptr32(p.points + offset)
            if pairs:
                for result in unroll(pairs):
                    store(p, a, b, folded, result + 1, pairs)
            else:
                for result in range(p.first, p.stop):
                    store(p, a, b, folded, result, 0)
            folded = ptr32(int(folded) + p.radix * POINT_BYTES)


@inline
def store(p: Sums, start: ptr32, end: ptr32, folded: ptr32, result: int, pairs: int) -> None:
    a = ptr32(int(start) + result * p.span)
    b = ptr32(int(end) - result * p.span)
    for part in unroll(2):
        even = products(p, folded, 2 + part, 0, result, pairs) + int32(folded[part])
        odd = products(p, folded, 5 - part, 2, result, pairs)
        a[part] = even - odd if part else even + odd
        b[part] = even + odd if part else even - odd


@inline
def products(p: Sums, folded: ptr32, word: int, piece: int, result: int, pairs: int) -> int:
    """Of one word of each pair, with the cosines or the sines at a result's angles."""
    whole = 0
    fine = 0
    if pairs:
        roots = ptr16(p.roots)
        for pair in unroll(pairs):
            value = int32(folded[4 * pair + word])
            high = int16(roots[(pair + 1) * result % (2 * pairs + 1) * 4 + piece])
            low = roots[(pair + 1) * result % (2 * pairs + 1) * 4 + piece + 1]
            whole, fine = accumulate(whole, fine, value, high, low, 0)
    else:
        angle = 0
        for pair in range(p.radix >> 1):
            angle += result
            if angle >= p.radix:
                angle -= p.radix
            roots = ptr16(p.roots + angle * TWIDDLE_BYTES)
            value = int32(folded[4 * pair + word])
            low = roots[piece + 1]
            rest = ((value & LOW) * low >> SPLIT) + (HALF >> FINE_BITS)  # many of these add up
            whole, fine = accumulate(whole, fine, value, int16(roots[piece]), low, rest)
    return whole + scaled(fine, FINE_BITS)


@inline
def accumulate(
    whole: int, fine: int, value: int, high: int, low: int, rest: int
) -> tuple[int, int]:
    upper = value >> SPLIT
    middle = (value & LOW) * high + upper * low + rest
    return upper * high + whole, (middle >> SPLIT - FINE_BITS) + fine
