"""The squared magnitude of a range of bins. The bins outside it are zero."""

from viperlite.kernels.language import Address, Record, int16, ptr16, ptr32, viper


class Energy(Record):
    src: Address
    dst: Address
    start: int
    end: int
    count: int


@viper
def run(p: Energy) -> None:
    index = 0
    dst = ptr32(p.dst)
    start = p.start
    while index - start:
        dst[index] = 0
        index += 1
    index = p.count
    while index - p.end:
        index -= 1
        dst[index] = 0
    src = ptr16(p.src + (start << 2))
    dst = ptr32(p.dst + (start << 2))
    while int(dst) - (p.dst + (p.end << 2)):
        real = int16(src[0])
        imaginary = int16(src[1])
        src = ptr16(int(src) + 4)
        dst[0] = real * real + imaginary * imaginary
        dst = ptr32(int(dst) + 4)
