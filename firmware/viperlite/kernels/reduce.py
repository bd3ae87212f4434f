"""One output for each line of inputs: their rescaled sum, their extreme, or its position."""

from viperlite.kernels.arithmetic import Requantized, clamp, rescale
from viperlite.kernels.elements import load_as, store
from viperlite.kernels.language import Address, int32, ptr8, ptr32, viper

SUM = 0
EXTREME = 1
POSITION = 2


class Reduce(Requantized):
    dst: Address
    planes: int  # of outputs
    rows: int
    columns: int
    src: Address
    src_plane: int  # from one line's start to the next, in bytes
    src_row: int
    src_step: int
    length: int  # of a line
    stride: int  # along it
    flip: int  # -1 to seek the least value, which is the largest with its bits flipped
    bias: int
    multiplier: int
    shift: int


@viper
def run(p: Reduce, *, operation: int, width: int, dst_width: int, unsigned: bool = False) -> None:
    dst = ptr8(p.dst)
    stride = p.stride
    flip = p.flip
    for plane in range(p.planes):
        for row in range(p.rows):
            line = p.src + plane * p.src_plane + row * p.src_row
            for _ in range(p.columns):
                cell = ptr8(line)
                end = p.length * stride + line
                value = p.bias if operation == SUM else load_as(cell, width, unsigned) ^ flip
                best = line
                while int(cell) - end:
                    if operation == SUM:
                        value = load_as(cell, width, unsigned) + value
                    elif load_as(cell, width, unsigned) ^ flip > value:
                        value = load_as(cell, width, unsigned) ^ flip
                        best = int(cell)
                    cell = ptr8(int(cell) + stride)

                if operation == SUM:
                    value = rescale(int32(value), p.multiplier, p.shift)
                    value = clamp(int32(p.zero_point + value), p.low, p.high)
                elif operation == EXTREME:
                    value ^= flip
                else:
                    value = (best - line) // stride
                store(dst, value, dst_width)
                if dst_width == 8:
                    ptr32(dst)[1] = 0
                dst = ptr8(int(dst) + dst_width)
                line += p.src_step
