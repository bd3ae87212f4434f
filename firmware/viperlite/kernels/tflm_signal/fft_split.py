"""Turns the transform of paired samples into the spectrum of the real signal, in place."""

from viperlite.kernels.language import Address, Record, int16, ptr16, ptr32, viper
from viperlite.kernels.tflm_signal.complex import divided, rotated


class Split(Record):
    data: Address  # the spectrum is one point longer than the transform
    twiddles: Address  # a cosine and a sine for each bin from 1 to the middle
    data_bytes: int


@viper
def run(p: Split) -> None:
    low = ptr16(p.data)
    high = ptr16(p.data + p.data_bytes)
    real = divided(low[0], 2)
    imaginary = divided(low[1], 2)
    low[0] = real + imaginary
    low[1] = 0
    high[0] = real - imaginary
    high[1] = 0

    w = ptr32(p.twiddles)
    for _ in range(p.data_bytes >> 3):
        low = ptr16(int(low) + 4)
        high = ptr16(int(high) - 4)
        mirror = divided(high[0], 2)
        real = divided(low[0], 2)
        even_real = real + mirror
        odd_real = real - mirror
        mirror = divided(0 - high[1], 2)
        imaginary = divided(low[1], 2)
        even_imaginary = imaginary + mirror
        odd_imaginary = imaginary - mirror
        real, imaginary = rotated(odd_real, odd_imaginary, w, 0)
        real = int16(real)
        imaginary = int16(imaginary)
        low[0] = even_real + real >> 1
        low[1] = even_imaginary + imaginary >> 1
        high[0] = even_real - real >> 1
        high[1] = imaginary - even_imaginary >> 1
        w = ptr32(int(w) + 8)
