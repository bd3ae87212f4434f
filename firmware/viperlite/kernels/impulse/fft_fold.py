"""The first half of an FFT's stage of any odd radix. fft_sums.py has the second.

A butterfly's points are turned by their twiddles. Each and its mirror image are then kept as a sum
and a difference, which leaves a quarter of the products. The butterfly's first result needs
none, and is made here.
"""

from viperlite.kernels.impulse.fft import POINT_BYTES, TWIDDLE_BYTES, rotate
from viperlite.kernels.language import Address, Record, inline, int16, int32, ptr16, ptr32, viper


class OddStage(Record):
    points: Address
    points_bytes: int
    folded: Address  # the points of one butterfly after another, column by column
    radix: int
    span: int  # the bytes between a butterfly's points
    columns: int  # of butterflies that have the same twiddles
    shift: int  # the results are divided by 2**shift


class Fold(OddStage):
    twiddles: Address  # for each column: those of each point after the first, and of its image


@viper
def run(p: Fold) -> None:
    folded = ptr32(p.folded)
    twiddles = p.twiddles
    for column in range(p.columns):
        offset = column * POINT_BYTES
        while offset < p.points_bytes:
            first = ptr32(p.points + offset)
            offset += p.span * p.radix
            a = ptr32(int(first) + p.span)
            b = ptr32(p.points + offset - p.span)
            first[0] = scaled(int32(first[0]), p.shift)
            first[1] = scaled(int32(first[1]), p.shift)
            folded[0] = first[0]
            folded[1] = first[1]
            folded = ptr32(int(folded) + POINT_BYTES)
            twiddle = ptr16(twiddles)
            while int(b) - int(a) > 0:
                real, imaginary = turned(a, twiddle)
                folded[0] = real
                folded[1] = imaginary
                real, imaginary = turned(b, ptr16(int(twiddle) + TWIDDLE_BYTES))
                folded[2] = folded[0] - real
                folded[3] = folded[1] - imaginary
                real += int32(folded[0])
                imaginary += int32(folded[1])
                folded[0] = real
                folded[1] = imaginary
                first[0] += scaled(real, p.shift)
                first[1] += scaled(imaginary, p.shift)
                folded = ptr32(int(folded) + 2 * POINT_BYTES)
                twiddle = ptr16(int(twiddle) + 2 * TWIDDLE_BYTES)
                a = ptr32(int(a) + p.span)
                b = ptr32(int(b) - p.span)
        twiddles += (p.radix - 1) * TWIDDLE_BYTES


@inline
def scaled(value: int, shift: int) -> int:
    """Rounded, or a large radix would add up the errors in its first result."""
    return (value >> shift - 1) + 1 >> 1


@inline
def turned(point: ptr32, twiddle: ptr16) -> tuple[int, int]:
    real = int32(point[0])
    imaginary = int32(point[1])
    cosine = int16(twiddle[0])
    sine = int16(twiddle[2])
    real, imaginary = rotate(real, imaginary, cosine, twiddle[1], sine, twiddle[3])
    return real, imaginary
