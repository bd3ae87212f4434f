"""From the FFT of real samples taken in pairs to their own, divided by its length.

There is one more bin than there were points. Those of the upper half come out conjugated.
"""

from viperlite.kernels.impulse.fft import POINT_BYTES, TWIDDLE_BYTES, Transform, butterfly, rotate
from viperlite.kernels.language import int32, ptr16, ptr32, viper


@viper
def run(p: Transform) -> None:
    twiddle = ptr16(p.twiddles)
    a = ptr32(p.points)
    b = ptr32(int(a) + p.points_bytes)
    b[0] = a[0]
    b[1] = a[1]
    while int(b) - int(a) > 0:
        # The bin of the odd samples, and in `a` that of the even ones.
        real = int32(a[1] + b[1]) >> 1
        imaginary = int32(b[0] - a[0]) >> 1
        a[0] = int32(a[0] + b[0]) >> 1
        a[1] = int32(a[1] - b[1]) >> 1
        real, imaginary = rotate(real, imaginary, twiddle[0], twiddle[1], twiddle[2], twiddle[3])
        butterfly(a, b, real, imaginary)
        a = ptr32(int(a) + POINT_BYTES)
        b = ptr32(int(b) - POINT_BYTES)
        twiddle = ptr16(int(twiddle) + TWIDDLE_BYTES)
    if int(a) == int(b):
        a[0] = int32(a[0]) >> 1
        a[1] = int32(a[1]) >> 1
