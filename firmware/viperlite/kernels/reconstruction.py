"""An autoencoder's input or output in the units that a program gives: before --mean and --std.

An input's values are kept. An output's are compared with those, for the sum of squared errors.
"""

from viperlite.kernels.float32.softfloat import add, from_fixed, multiply, subtract
from viperlite.kernels.language import Address, Record, int32, ptr8, ptr16, ptr32, viper

# The record's words that the caller sets.
TENSOR = 0
FLOATS = 1
TOTAL = 2
SCALING = 3


class Reconstruction(Record):
    tensor: Address
    floats: Address  # the kept input
    total: Address
    scaling: Address  # floats: the mean and the deviation of each channel, if training had them
    channels: int
    run: int  # the values of one channel that follow each other
    count: int
    compares: int
    sign: int  # the bit that is an item's sign; 0 for an unsigned type
    zero_point: int
    scale: int


@viper
def run(p: Reconstruction, *, item_bytes: int, normalises: int) -> None:
    floats = ptr32(p.floats)
    total = 0
    channel = 0
    left = p.run
    for index in range(p.count):
        if item_bytes == 4:
            value = ptr32(p.tensor)[index]
        else:
            value = ptr8(p.tensor)[index] if item_bytes == 1 else ptr16(p.tensor)[index]
            value = from_fixed(int32((value ^ p.sign) - p.sign - p.zero_point), 0)
            value = multiply(value, p.scale)
        if normalises:
            value = multiply(value, ptr32(p.scaling)[2 * channel + 1])
            value = add(value, ptr32(p.scaling)[2 * channel])
            left -= 1
            if left == 0:
                left = p.run
                channel = 0 if channel + 1 == p.channels else channel + 1
        if p.compares:
            value = subtract(floats[index], value)
            value = multiply(value, value)
            total = add(total, value)
        else:
            floats[index] = value
    ptr32(p.total)[0] = total
