"""The magnitudes of complex64 numbers."""

from viperlite.kernels.float32.elementary import sqrt
from viperlite.kernels.float32.softfloat import add, multiply
from viperlite.kernels.language import Address, Record, ptr32, viper


class Modulus(Record):
    src: Address
    dst: Address
    count: int


@viper
def run(p: Modulus) -> None:
    src = ptr32(p.src)
    for index in range(p.count):
        total = 0
        for part in range(2):
            square = multiply(src[part], src[part])
            total = add(total, square)
        total = sqrt(total)
        ptr32(p.dst)[index] = total
        src = ptr32(int(src) + 8)
