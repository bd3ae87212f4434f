"""Copies the rows of a table that indices name, in each of some planes.

A step may hold only a part of the table. It leaves the indices of other rows to other steps.
"""

from viperlite.kernels.elements import move
from viperlite.kernels.language import Address, Record, inline, int32, ptr8, ptr32, uint, viper


class TakeRows(Record):
    src: Address
    dst: Address
    plane_bytes: int  # in the output
    planes: int
    indices: Address
    start: int  # the indices that this step visits
    stop: int
    first: int  # the rows that are at `src`
    rows: int
    length: int  # of the whole table
    row_bytes: int
    fault: Address  # scratch: the position of the first index that is out of range, or -1


@inline
def index_at(indices: ptr32, position: int, words: int) -> int:
    """An int64 beyond int32 gives one that is out of range."""
    if words == 2:
        if indices[2 * position + 1]:
            return -1
    return int32(indices[position * words])


@viper
def run(p: TakeRows, *, width: int, words: int) -> None:
    indices = ptr32(p.indices)
    fault = ptr32(p.fault)
    if p.start == 0:
        fault[0] = -1
    for position in range(p.start, p.stop):
        index = index_at(indices, position, words)
        if uint(index) >= uint(p.length) and int32(fault[0]) < 0:
            fault[0] = position
        index -= p.first
        if uint(index) < uint(p.rows):
            for plane in range(p.planes):
                src = ptr8(p.src + (plane * p.rows + index) * p.row_bytes)
                dst = ptr8(p.dst + plane * p.plane_bytes + position * p.row_bytes)
                end = p.row_bytes + int(dst)
                while int(dst) - end:
                    move(dst, src, 0, width)
                    src = ptr8(int(src) + width)
                    dst = ptr8(int(dst) + width)
