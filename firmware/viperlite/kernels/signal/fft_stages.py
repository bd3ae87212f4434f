"""Stages of a complex FFT: radix 2, in place, on points in the order of their reversed indices."""

from viperlite.kernels.signal.fft import POINT_BYTES, Transform, butterfly, rotate
from viperlite.language import int32, ptr16, ptr32, unroll, viper


class Stages(Transform):
    span: int  # the bytes between the two points of a butterfly, in the first of these stages
    turn: int  # the bytes from one of its twiddles to the next
    stages: int


@viper
def run(a: ptr32) -> None:
    b = a
    p = Stages(a)
    end = p.points + p.points_bytes
    span = p.span
    turn = p.turn
    for _ in range(p.stages):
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
                    while end - int(a) > 0:
                        b = ptr32(int(a) + span)
                        real = int32(b[0])
                        imaginary = int32(b[1])
                        if offset:
                            rotate(real, imaginary, cosine_high, cosine_low, sine_high, sine_low)
                        if quarter:
                            butterfly(a, b, imaginary, 0 - real)
                        else:
                            butterfly(a, b, real, imaginary)
                        a = ptr32(int(b) + span)
            twiddle = ptr16(int(twiddle) + turn)
            offset += POINT_BYTES
        span <<= 1
        turn >>= 1
