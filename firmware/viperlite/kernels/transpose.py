"""Transposes a matrix where it lies, by carrying each element to its place and the next one on.

In a matrix of `rows`, the element at i belongs at i * rows, modulo the index of the last. That
leads round in circles, and the host lists one element of each.
"""

from viperlite.kernels.elements import load, store
from viperlite.kernels.language import Address, Record, ptr8, ptr32, viper


class Transpose(Record):
    """Places are counted in bytes."""

    matrix: Address
    rows: int
    last: int
    reciprocal: int  # of the columns: with `shift` it gives a place's row, or the one before
    shift: int
    starts: Address  # of this step's circles
    circles: int
    at: int  # how far the first has got. The element that is being carried waits at its start
    stop: int  # where this step leaves the last


@viper
def run(p: Transpose, *, width: int) -> None:
    matrix = int(p.matrix)
    last = p.last
    rows = p.rows
    reciprocal = p.reciprocal
    shift = p.shift
    for circle in range(p.circles):
        start = ptr32(p.starts)[circle]
        at = start
        stop = start
        if circle == 0:
            at = p.at
        if circle == p.circles - 1:
            stop = p.stop
        carried = load(ptr8(matrix + start), width)
        while True:
            at = at * rows - (at * reciprocal >> shift) * last
            if at >= last:
                at -= last
            place = ptr8(matrix + at)
            displaced = load(place, width)
            store(place, carried, width)
            carried = displaced
            if at == stop:
                break
        if at != start:
            store(ptr8(matrix + start), carried, width)
