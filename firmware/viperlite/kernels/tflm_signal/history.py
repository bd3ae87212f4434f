"""Keeps the latest parts of a stream in order, and ends the run unless it is time to use them."""

from viperlite.kernels.language import ENDED, Address, Record, ptr32, scalars, unroll, viper


class History(Record):
    src: Address
    history: Address
    countdown: Address  # runs until the history is next used
    period: int
    kept_bytes: int  # both are whole words
    new_bytes: int


@viper
def run(p: History) -> int:
    dst = ptr32(p.history)
    src = ptr32(p.history + p.new_bytes)
    end = p.history + p.kept_bytes
    words = scalars(4)
    for _ in range(2):
        stop = end - (end - int(dst) & 15)
        while int(dst) - stop:
            for index in unroll(4):
                words[index] = src[index]
            for index in unroll(4):
                dst[index] = words[index]
            dst = ptr32(int(dst) + 16)
            src = ptr32(int(src) + 16)
        while int(dst) - end:
            dst[0] = src[0]
            dst = ptr32(int(dst) + 4)
            src = ptr32(int(src) + 4)
        src = ptr32(p.src)
        end += p.new_bytes

    dst = ptr32(p.countdown)
    dst[0] = dst[0] - 1
    if dst[0]:
        return ENDED
    dst[0] = p.period
    return 0
