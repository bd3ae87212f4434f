"""Scales each row of int8 to a length of 1, which is 128 steps of the output."""

from viperlite.kernels.arithmetic import clamp, multiply_q31, rescale
from viperlite.kernels.float32.softfloat import literal
from viperlite.kernels.language import Address, Record, inline, int8, ptr8, viper

OUTPUT_POINT = 7
ROOT_OF_HALF = 1518500250  # in Q31
ALMOST_ONE = 0x7FFFFFFF


class L2Normalization(Record):
    src: Address
    dst: Address
    rows: int
    depth: int
    zero_point: int


@viper
def run(p: L2Normalization) -> None:
    src = ptr8(p.src)
    dst = ptr8(p.dst)
    for _ in range(p.rows):
        total = 0
        for index in range(p.depth):
            value = int8(src[index]) - p.zero_point
            total += value * value
        multiplier = literal(ALMOST_ONE)
        shift = 0
        if total > 1:
            multiplier, shift = reciprocal_root(total)
        for index in range(p.depth):
            value = rescale(int8(src[index]) - p.zero_point, multiplier, shift + OUTPUT_POINT)
            value = clamp(value, -128, 127)
            dst[index] = value
        src = ptr8(int(src) + p.depth)
        dst = ptr8(int(dst) + p.depth)


@inline
def reciprocal_root(x: int) -> tuple[int, int]:
    """For x below 2**29, a multiplier and a shift, by TFLM's five steps of Newton's method."""
    places = -11
    while x >> 27 == 0:
        x <<= 2
        places += 1
    half = (x >> 1) + 1 >> 1
    root = 1 << 28
    for _step in range(5):
        cube = multiply_q31(root, root)
        cube = multiply_q31(cube, root)
        cube = multiply_q31(half, cube << 6)
        root = multiply_q31(root, 3 << 27)
        root = root - cube << 3
    root = multiply_q31(root, literal(ROOT_OF_HALF))
    if places > 0:
        root <<= places
        places = 0
    return root, places
