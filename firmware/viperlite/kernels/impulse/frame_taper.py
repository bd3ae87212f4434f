"""A frame of PCM or floats times a window, in the order and at the size that the FFT wants."""

from viperlite.kernels.float32.softfloat import BIAS, absolute, exponent_field
from viperlite.kernels.impulse.fft import TOP_BIT
from viperlite.kernels.impulse.frame import FRAME_EXPONENT, SAMPLE_BITS
from viperlite.kernels.impulse.frame_load import aligned
from viperlite.kernels.impulse.wave import bit_length, size_of, times_q30
from viperlite.kernels.language import Address, Record, int16, int32, ptr16, ptr32, unroll, viper

PEAK = 1  # the word of `status` for the highest sample of PCM, or 0 if none is positive


class Taper(Record):
    status: Address
    samples: Address
    step: int  # in bytes
    span: int  # the samples that the peak is taken from
    count: int  # those that the window covers; zeros follow them
    length: int  # the words of `points`
    weights: Address  # in Q30
    points: Address
    places: Address  # for each sample, its word in `points`


@viper
def run(p: Taper, *, floats: bool, with_peak: bool) -> None:
    status = ptr32(p.status)
    step = p.step
    src = ptr16(p.samples)
    peak = 0
    size = 0
    for _ in range(p.span):
        if floats:
            value = absolute(ptr32(src)[0])
            if value > size:
                size = value
        else:
            value = int16(src[0])
            size |= size_of(value)
            if with_peak:
                if value > peak:
                    peak = value
        src = ptr16(int(src) + step)
    status[PEAK] = peak
    if floats:
        before = exponent_field(size)
        exponent = before - (BIAS + SAMPLE_BITS - 24)
    else:
        before = SAMPLE_BITS - bit_length(size)
        exponent = 0 - before

    points = ptr32(p.points)
    places = ptr16(p.places)
    weights = ptr32(p.weights)
    src = ptr16(p.samples)
    size = 0
    for index in range(p.count):
        if floats:
            value = aligned(ptr32(src)[0], before)
        else:
            value = int16(src[0]) << before
        weight = int32(weights[index])
        value = times_q30(value, weight >> 15, weight & 0x7FFF)
        points[places[index]] = value
        size |= size_of(value)
        src = ptr16(int(src) + step)
    for index in range(p.count, p.length):
        points[places[index]] = 0

    # What is loud at a frame's edges is now faint, and must not cost the FFT its range.
    after = TOP_BIT - bit_length(size)
    status[FRAME_EXPONENT] = exponent - after
    end = p.points + (p.length << 2)
    while int(points) - end:
        for index in unroll(2):
            points[index] <<= after
        points = ptr32(int(points) + 8)
