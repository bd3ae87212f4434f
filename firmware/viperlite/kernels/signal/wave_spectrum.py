"""The largest power that each bin has in any frame of a centred wave.

Two real frames go through one complex FFT, as its real and its imaginary part. Twiddles have 30
bits, because weak bins count as much as strong ones once their logarithm is taken.
"""

from viperlite.kernels.float32.softfloat import multiply, pack
from viperlite.kernels.signal.wave import EXPONENT, OnWave, size_of, times_q30, values_of
from viperlite.language import Address, Lent, inline, int32, ptr32, unroll, viper

NOISE = 3  # a bin no larger than this holds only rounding errors


class Spectrum(OnWave):
    work: Address  # a real and an imaginary word for each point
    powers: Address  # floats
    cosines: Address  # of a quarter turn, in Q30
    stages: int
    hop: int
    start: int  # the frames of this step begin from here to before `stop`
    stop: int
    factor: int  # a float, for the powers once the last frame is in


@viper
def run(a: ptr32) -> None:
    b = a
    p = Spectrum(a)
    wave = ptr32(p.wave)
    powers = ptr32(p.powers)
    length = 1 << p.stages
    bins = (length >> 1) + 1
    exponent = int32(wave[EXPONENT]) + p.stages - 1
    start = p.start
    if start == 0:
        for index in range(bins):
            powers[index] = 0
    while start < p.stop:
        fill(p, values_of(wave), start, length)
        transform(p, a, b, length)
        for index in range(bins):
            a = ptr32(p.work + (index << 3))
            b = ptr32(p.work + ((length - index & length - 1) << 3))
            for frame in range(2):  # each frame's bin, twice over
                real = int32(a[frame] + b[frame])
                imaginary = int32(a[1 - frame] - b[1 - frame])
                power = squared_size(real, imaginary, exponent)
                if power > powers[index]:
                    powers[index] = power
        start += p.hop << 1
    if start >= p.count:
        for index in range(bins):
            powers[index] = multiply(powers[index], p.factor)


@inline
def fill(p: Spectrum, values: ptr32, start: int, length: int) -> None:
    """Two frames, in the order of their reversed indices."""
    place = 0
    for index in range(start, start + length):
        point = ptr32(p.work + (place << 3))
        point[0] = values[index] if index < p.count else 0
        point[1] = values[index + p.hop] if index + p.hop < p.count else 0
        bit = length >> 1
        while place & bit:
            place ^= bit
            bit >>= 1
        place |= bit


@inline
def transform(p: Spectrum, a: Lent[ptr32], b: Lent[ptr32], length: int) -> None:
    """Radix 2, in place. Each stage halves its results, so they stay within 2**30."""
    cosines = ptr32(p.cosines)
    quarter = length >> 2
    end = p.work + (length << 3)
    span = 8  # in bytes, between the two points of a butterfly
    turn = length >> 1  # between the angles of a stage
    while turn:
        first = p.work
        angle = 0
        while angle < length >> 1:
            if angle <= quarter:
                cosine = int32(cosines[angle])
                sine = int32(cosines[quarter - angle])
            else:
                cosine = 0 - int32(cosines[(quarter << 1) - angle])
                sine = int32(cosines[angle - quarter])
            a = ptr32(first)
            while end - int(a) > 0:
                b = ptr32(int(a) + span)
                butterfly(a, b, cosine, sine)
                a = ptr32(int(b) + span)
            first += 8
            angle += turn
        span <<= 1
        turn >>= 1


@inline
def butterfly(a: ptr32, b: ptr32, cosine: int, sine: int) -> None:
    real = int32(b[0])
    imaginary = int32(b[1])
    if cosine == 0:
        real = imaginary
        imaginary = 0 - int32(b[0])
    elif sine:
        rotated = real
        for part in unroll(2):
            high = (sine if part else cosine) >> 15
            low = (sine if part else cosine) & 0x7FFF
            if part:
                real += times_q30(int32(b[1]), high, low)
                imaginary -= times_q30(rotated, high, low)
            else:
                real = times_q30(real, high, low)
                imaginary = times_q30(imaginary, high, low)
    b[0] = int32(a[0]) - real >> 1
    a[0] = int32(a[0]) + real >> 1
    b[1] = int32(a[1]) - imaginary >> 1
    a[1] = int32(a[1]) + imaginary >> 1


@inline
def squared_size(real: int, imaginary: int, exponent: int) -> int:
    """|(real + i * imaginary) * 2**exponent|**2 as a float."""
    size = size_of(real) | size_of(imaginary)
    if size <= NOISE:
        return 0
    shift = 0
    while size << shift >> 26 == 0:
        shift += 4
    real <<= shift
    imaginary <<= shift
    size = times_q30(real, real >> 16, real >> 1 & 0x7FFF)
    size += times_q30(imaginary, imaginary >> 16, imaginary >> 1 & 0x7FFF)
    size = pack(0, size, (exponent - shift << 1) + 31)
    return size
