"""The bins of a frame's FFT as complex64."""

from viperlite.kernels.float32.softfloat import from_fixed
from viperlite.kernels.impulse.frame import FRAME_EXPONENT
from viperlite.kernels.language import Address, Record, int32, ptr32, viper


class Bins(Record):
    status: Address
    points: Address
    words: int
    conjugated: int  # the word from which on the FFT leaves them so
    exponent: int
    dst: Address


@viper
def run(p: Bins) -> None:
    exponent = int32(ptr32(p.status)[FRAME_EXPONENT]) + p.exponent
    for index in range(p.words):
        value = int32(ptr32(p.points)[index])
        if index & 1 and index >= p.conjugated:
            value = 0 - value
        value = from_fixed(value, exponent)
        ptr32(p.dst)[index] = value
