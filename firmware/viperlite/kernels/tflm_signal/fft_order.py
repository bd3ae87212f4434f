"""Puts pairs of samples, as complex numbers, where the butterflies want them. Zeros follow."""

from viperlite.kernels.language import Address, Record, ptr16, ptr32, viper


class Order(Record):
    src: Address
    dst: Address
    places: Address  # uint16, for each point
    pairs: int
    points: int


@viper
def run(p: Order) -> None:
    dst = ptr32(p.dst)
    src = ptr32(p.src)
    places = ptr16(p.places)
    for _ in range(p.pairs):
        dst[places[0]] = src[0]
        src = ptr32(int(src) + 4)
        places = ptr16(int(places) + 2)
    for _ in range(p.points - p.pairs):
        dst[places[0]] = 0
        places = ptr16(int(places) + 2)
