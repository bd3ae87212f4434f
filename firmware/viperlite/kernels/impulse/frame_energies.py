"""The power in each bin or band of a frame, as floats. Each one's frames lie together."""

from viperlite.kernels.float32.softfloat import pack
from viperlite.kernels.impulse.frame import ROW
from viperlite.kernels.impulse.frame_levels import Bands, next_power
from viperlite.kernels.language import Address, ptr16, ptr32, viper


class Energies(Bands):
    status: Address
    energies: Address
    frames: int


@viper
def run(p: Energies, *, filtered: bool) -> None:
    energies = ptr32(p.energies + (ptr32(p.status)[ROW] << 2))
    band = ptr16(p.bands)
    for index in range(p.count):
        total, exponent, band = next_power(p, index, band, filtered)
        energies[index * p.frames] = pack(0, total, exponent)
