"""An FFT with a wide range.

Weak bins count as much as strong ones once their logarithm is taken, so points have 29 bits and
twiddles 28, where TFLM's audio FFT has 15 of each. Each stage of radix 2 halves its
results. Odd factors of a length come after those: see fft_fold.py.
"""

from viperlite.kernels.language import Address, Record, inline, int32, ptr16, ptr32, unroll

TOP_BIT = 29  # each part of a point starts within +-2**29
SPLIT = 14  # a product is made of pieces that are cut at this bit
LOW = (1 << SPLIT) - 1
HALF = 1 << SPLIT - 1
POINT_BYTES = 8  # a real and an imaginary word
TWIDDLE_BYTES = 8  # four halfwords: a cosine's high and low piece, then a sine's


class Transform(Record):
    points: Address
    points_bytes: int
    twiddles: Address  # of the first quarter turn, one for each bin


@inline
def take_stages(p: Transform, stages: int, span: int, turn: int) -> None:
    """Radix 2, in place, on points in the order of their reversed indices.

    In the first stage, a butterfly's points are `span` bytes apart, and twiddles `turn` bytes.
    """
    end = p.points + p.points_bytes
    for _ in range(stages):
        twiddle = ptr16(p.twiddles)
        offset = 0
        while offset << 1 < span:
            cosine_high = twiddle[0]
            cosine_low = twiddle[1]
            sine_high = twiddle[2]
            sine_low = twiddle[3]
            # The second half of a group has the same twiddles, and a quarter turn more.
            for quarter in unroll(2):
                if not quarter or span > POINT_BYTES:
                    a = ptr32(p.points + offset + (span >> 1 if quarter else 0))
                    while int(a) < end:
                        b = ptr32(int(a) + span)
                        real = int32(b[0])
                        imaginary = int32(b[1])
                        if offset:
                            real, imaginary = rotate(
                                real, imaginary, cosine_high, cosine_low, sine_high, sine_low
                            )
                        if quarter:
                            butterfly(a, b, imaginary, 0 - real)
                        else:
                            butterfly(a, b, real, imaginary)
                        a = ptr32(int(b) + span)
            twiddle = ptr16(int(twiddle) + turn)
            offset += POINT_BYTES
        span <<= 1
        turn >>= 1


@inline
def rotate(
    real: int, imaginary: int, cos_high: int, cos_low: int, sin_high: int, sin_low: int
) -> tuple[int, int]:
    """Multiply a point by cos - i sin. Zero stays zero."""
    x = real >> SPLIT
    y = imaginary >> SPLIT
    x_low = real & LOW
    y_low = imaginary & LOW
    real = x_low * cos_high + y_low * sin_high + x * cos_low + y * sin_low + HALF >> SPLIT
    imaginary = y_low * cos_high - x_low * sin_high + y * cos_low - x * sin_low + HALF >> SPLIT
    real = real + x * cos_high + y * sin_high
    imaginary = imaginary + y * cos_high - x * sin_high
    return real, imaginary


@inline
def butterfly(a: ptr32, b: ptr32, real: int, imaginary: int) -> None:
    """Half of `a` plus a point goes to `a`, and half of `a` less that point to `b`."""
    for part in unroll(2):
        value = int32(a[part])
        b[part] = value - (imaginary if part else real) >> 1
        a[part] = value + (imaginary if part else real) >> 1
