"""The Q15 arithmetic of TFLM's int16 FFT. Every product is rounded, so order matters."""

from viperlite.kernels.language import inline, int16, int32, ptr32

HALF = 1 << 14
ONE = 32767


@inline
def divided(sample: int, divisor: int) -> int:
    """A stored int16 over 2 or 4, which is how a butterfly avoids overflow."""
    return int16(sample) * (ONE // divisor) + HALF >> 15


@inline
def rotated(real: int, imaginary: int, twiddles: ptr32, index: int) -> tuple[int, int]:
    """`twiddles` has a cosine at this index and a sine after it."""
    cosine = twiddles[index]
    sine = twiddles[index + 1]
    across = int32(cosine * real - sine * imaginary) + HALF >> 15
    up = int32(cosine * imaginary + sine * real) + HALF >> 15
    return across, up
