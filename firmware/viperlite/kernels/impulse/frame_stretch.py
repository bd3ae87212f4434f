"""A wave of all the frames' powers to features: each less its sliding mean, then from 0 to 1."""

from viperlite.kernels.float32.softfloat import ONE, divide, from_fixed, literal, to_fixed
from viperlite.kernels.impulse.frame import POINT, Features, store_feature
from viperlite.kernels.impulse.wave import EXPONENT, TOP_BIT, bit_length, times_q30, values_of
from viperlite.kernels.language import Address, inline, int32, ptr16, ptr32, viper

LEAST_SPREAD = 0x3A83126F  # 0.001. Values that are closer together are not stretched
STEADY_BITS = 19  # values within 2**-19 of the largest power of each other differ only by rounding


class Stretch(Features):
    wave: Address
    row_size: int
    frames: int
    means: Address  # a word for each frame
    mirrored: Address  # halfwords: the frames in order, mirrored at both ends
    width: int  # of the sliding window


@viper
def run(p: Stretch, *, sliding: bool, quantized: bool) -> None:
    wave = ptr32(p.wave)
    values = values_of(wave)
    if sliding:
        for column in range(p.row_size):
            subtract_means(p, ptr32(int(values) + (column * p.frames << 2)))
    least = most = int32(values[0])
    for index in range(p.row_size * p.frames):
        value = int32(values[index])
        if value < least:
            least = value
        if value > most:
            most = value

    spread = most - least
    up = 30 - bit_length(spread)
    gain = 0
    if spread >> TOP_BIT - STEADY_BITS:
        highest = from_fixed(spread, int32(wave[EXPONENT]))
        if highest >= literal(LEAST_SPREAD):
            highest = ONE
        gain = from_fixed(spread << up, -30)
        gain = divide(highest, gain)
        gain = to_fixed(gain, POINT)
    for column in range(p.row_size):
        for row in range(p.frames):
            value = int32(values[column * p.frames + row]) - least << up
            value = times_q30(value, gain >> 15, gain & 0x7FFF)
            store_feature(p, row * p.row_size + column, value, quantized)


@inline
def subtract_means(p: Stretch, series: ptr32) -> None:
    mirrored = ptr16(p.mirrored)
    means = ptr32(p.means)
    width = p.width
    # The window starts full of zeros. Its values, less `mean`, sum to `rest`.
    mean = rest = 0
    for position in range(p.frames + width - 1):
        rest += int32(series[mirrored[position]])
        if position >= width:
            rest -= int32(series[mirrored[position - width]])
        move = rest // width
        mean += move
        rest -= move * width
        if position + 1 >= width:
            means[position + 1 - width] = mean
    for row in range(p.frames):
        series[row] = series[row] - means[row]
