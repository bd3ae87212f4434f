"""One pass of a complex int16 FFT, in place: it joins shorter transforms in fours."""

from viperlite.kernels.language import (
    Address,
    Record,
    inline,
    ptr16,
    ptr32,
    scalars,
    unroll,
    viper,
)
from viperlite.kernels.tflm_signal.complex import divided, rotated


class Butterflies(Record):
    data: Address
    twiddles: Address  # for each point of a part: a cosine and a sine for parts 1, 2 and 3
    data_bytes: int
    part_bytes: int  # of each transform that is joined


@viper
def run(p: Butterflies, *, first: bool) -> None:
    """The `first` pass joins single points, and its twiddle changes no value that can occur."""
    x = ptr16(p.data)
    end = p.data + p.data_bytes
    stride = p.part_bytes
    real = scalars(4)
    imaginary = scalars(4)
    while int(x) - end:
        if first:
            for part in unroll(4):
                real[part] = divided(x[2 * part], 4)
                imaginary[part] = divided(x[2 * part + 1], 4)
            join_four(x, 4, real, imaginary)
            x = ptr16(int(x) + 16)
        else:
            w = ptr32(p.twiddles)
            for _ in range(stride >> 2):
                point = x
                for part in unroll(3):
                    point = ptr16(int(point) + stride)
                    a = divided(point[0], 4)
                    b = divided(point[1], 4)
                    a, b = rotated(a, b, w, 2 * part)
                    real[part + 1] = a
                    imaginary[part + 1] = b
                real[0] = divided(x[0], 4)
                imaginary[0] = divided(x[1], 4)
                join_four(x, stride, real, imaginary)
                x = ptr16(int(x) + 4)
                w = ptr32(int(w) + 24)
            x = ptr16(int(x) + 3 * stride)


@inline
def join_four(x: ptr16, stride: int, real: list[int], imaginary: list[int]) -> None:
    """Store a butterfly's results."""
    for part in unroll(2):
        total = real[part] + real[part + 2]
        real[part + 2] = real[part] - real[part + 2]
        real[part] = total
        total = imaginary[part] + imaginary[part + 2]
        imaginary[part + 2] = imaginary[part] - imaginary[part + 2]
        imaginary[part] = total
    x[0] = real[0] + real[1]
    x[1] = imaginary[0] + imaginary[1]
    x = ptr16(int(x) + stride)
    x[0] = real[2] + imaginary[3]
    x[1] = imaginary[2] - real[3]
    x = ptr16(int(x) + stride)
    x[0] = real[0] - real[1]
    x[1] = imaginary[0] - imaginary[1]
    x = ptr16(int(x) + stride)
    x[0] = real[2] - imaginary[3]
    x[1] = imaginary[2] + real[3]
