"""A frame of PCM times a window, in the order and at the size that the FFT wants."""

from viperlite.kernels.impulse.fft import TOP_BIT
from viperlite.kernels.impulse.wave import bit_length, size_of, times_q30
from viperlite.kernels.language import Address, Record, int16, ptr16, ptr32, viper

SHIFT = 0  # the word of `status` that says how far the samples were shifted up
PEAK = 1  # and the one for the highest sample, or 0 if none is positive


class Taper(Record):
    status: Address
    samples: Address
    span: int  # the samples that the peak is taken from
    count: int  # those that the window covers; zeros follow them
    length: int
    weights: Address  # in Q30
    points: Address
    places: Address  # for each sample, its word in `points`


@viper
def run(p: Taper) -> None:
    samples = ptr16(p.samples)
    peak = 0
    size = 0
    for index in range(p.span):
        value = int16(samples[index])
        size |= size_of(value)
        if value > peak:
            peak = value

    points = ptr32(p.points)
    places = ptr16(p.places)
    weights = ptr32(p.weights)
    before = TOP_BIT - 1 - bit_length(size)
    size = 0
    for index in range(p.count):
        weight = weights[index]
        value = times_q30(int16(samples[index]) << before, weight >> 15, weight & 0x7FFF)
        points[places[index]] = value
        size |= size_of(value)
    for index in range(p.count, p.length):
        points[places[index]] = 0

    # What is loud at a frame's edges is now faint, and must not cost the FFT its range.
    after = TOP_BIT - bit_length(size)
    for index in range(p.length):
        points[index] <<= after
    status = ptr32(p.status)
    status[SHIFT] = before + after
    status[PEAK] = peak
