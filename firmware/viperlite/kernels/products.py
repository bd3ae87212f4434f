"""The inner loops of int8 layers. A chip may replace each, and say how it wants its weights.

The portable ones get two products from one multiply. With X = x0 + (x1 << 16) and
W = w1 + (w0 << 16), the upper half of X * W, rounded, is x0 * w0 + x1 * w1. A word of four bytes
widens to two such pairs, its even and its odd bytes.

x0 is widened as x0 + 1, and the host takes the extra w0 out of the bias. That keeps the upper half
within 16 bits, and the lower half from -2**14 to below 2**14. So the product over 2**14 is four
times the two terms, or one less. A sum is kept as 4 * sum + 3, and setting its two low bits again
undoes up to three such errors: no product needs rounding of its own.
"""

from viperlite.kernels.language import (
    UNROLLED,
    inline,
    int8,
    int32,
    intrinsic,
    ptr8,
    ptr32,
    scalars,
    unroll,
)

EVEN_BYTES = 0x00FF00FF
SIGN_BITS = 0x00800080
WEIGHT_OFFSETS = 0x00800080
INPUT_OFFSETS = 0x0080007F
EMPTY_SUM = 3
DENSE_UNROLLED = 4


@intrinsic
def ready_inputs(word: int) -> int:
    """What `widen_input` takes: here, the bytes with 128 added."""
    return word ^ (int(SIGN_BITS) << 8 | SIGN_BITS)


@intrinsic
def widen_input(word: int, odd: int) -> int:
    return (word >> 8 * odd & EVEN_BYTES) - INPUT_OFFSETS


@intrinsic
def widen_weight(word: int, odd: int) -> int:
    return (word >> 8 * odd & EVEN_BYTES) - WEIGHT_OFFSETS


@inline
def put_inputs(pair: ptr32, word: int, block: int) -> None:
    """Store a word as two pairs, among those of `block` pixels."""
    word = ready_inputs(word)
    for odd in unroll(2):
        pair[odd * block] = widen_input(word, odd)


@intrinsic
def widen_inputs(pair: ptr32, src: ptr32, end: int, block: int) -> None:
    """There is a word at least."""
    while int(src) - end:
        put_inputs(pair, src[0], block)
        src = ptr32(int(src) + 4)
        pair = ptr32(int(pair) + 8 * block)


@intrinsic
def widen_filters(widened: ptr32, src: ptr32, end: int, lanes: int) -> None:
    """From [group of 4][lane] words to [group][even or odd][lane] pairs."""
    words = scalars(words_at_once(lanes, 0))
    for rest in unroll(2 if lanes < UNROLLED else 1):
        stop = end if rest or lanes >= UNROLLED else end - (end - int(src) & 4 * UNROLLED - 1)
        while int(src) - stop:
            for index in unroll(words_at_once(lanes, rest)):
                words[index] = src[index]
            for index in unroll(words_at_once(lanes, rest)):
                for odd in unroll(2):
                    widened[(index // lanes * 2 + odd) * lanes + index % lanes] = widen_weight(
                        words[index], odd
                    )
            src = ptr32(int(src) + 4 * words_at_once(lanes, rest))
            widened = ptr32(int(widened) + 8 * words_at_once(lanes, rest))


@inline
def words_at_once(lanes: int, rest: int) -> int:
    return lanes if rest or lanes > UNROLLED else UNROLLED


@inline
def add_pair(total: int, product: int, mend: int) -> int:
    return (int32(product) >> 14) + total | EMPTY_SUM if mend else (int32(product) >> 14) + total


@inline
def pairs_at_once(rest: int) -> int:
    """Three, after which a sum is mended, and then the rest singly. Two need half the code."""
    return 1 if rest else 3 if UNROLLED > 1 else 2


@intrinsic
def multiply_band(
    sums: ptr32,
    widened: int,
    x: ptr32,
    blocks: int,
    overlap: int,
    groups: int,
    lanes: int,
    block: int,
) -> None:
    """Widened filters times `blocks` of widened pixels, to [pixel][lane] sums.

    A block starts `overlap` bytes before the end of the one before. There is one at least.
    """
    totals = scalars(block * lanes)
    inputs = scalars(block)
    end = widened + groups * (8 * lanes)
    for _ in range(blocks):
        for index in unroll(block * lanes):
            totals[index] = EMPTY_SUM
        w = ptr32(widened)
        for rest in unroll(2 if UNROLLED > 1 else 1):
            stop = end - 4 * lanes * (pairs_at_once(rest) - 1)
            while int(w) < stop:
                for step in unroll(pairs_at_once(rest)):
                    for pixel in unroll(block):
                        inputs[pixel] = x[step * block + pixel]
                    for lane in unroll(lanes):
                        pair = w[step * lanes + lane]
                        for pixel in unroll(block):
                            totals[pixel * lanes + lane] = add_pair(
                                totals[pixel * lanes + lane],
                                pair * inputs[pixel],
                                not rest and step == pairs_at_once(rest) - 1,
                            )
                w = ptr32(int(w) + 4 * lanes * pairs_at_once(rest))
                x = ptr32(int(x) + 4 * block * pairs_at_once(rest))
        for index in unroll(block * lanes):
            sums[index] = totals[index] >> 2
        sums = ptr32(int(sums) + 4 * block * lanes)
        x = ptr32(int(x) - overlap)


@intrinsic
def multiply_and_finish(
    out: int,
    out_step: int,
    channel: int,
    zero_point: int,
    widened: int,
    x: int,
    pixels: int,
    overlap: int,
    groups: int,
    rectified: bool,
) -> None:
    """`multiply_band` for one filter, then `requantize_folded`. Only a FUSED back end has it."""


@intrinsic
def multiply_vector(
    sums: ptr32, sums_end: int, w: ptr32, patch: int, groups: int, resume: int
) -> None:
    """Rows of weights, as they are stored, times a widened vector. `resume` masks the old sums."""
    while int(sums) - sums_end:
        total = EMPTY_SUM
        x = ptr32(patch)
        for single in unroll(2):
            end = patch + ((groups if single else groups & 0 - DENSE_UNROLLED) << 3)
            while int(x) - end:
                for group in unroll(1 if single else DENSE_UNROLLED):
                    word = w[group]
                    for odd in unroll(2):
                        total = add_pair(total, widen_weight(word, odd) * x[2 * group + odd], odd)
                w = ptr32(int(w) + (4 if single else 4 * DENSE_UNROLLED))
                x = ptr32(int(x) + (8 if single else 8 * DENSE_UNROLLED))
        sums[0] = (sums[0] & resume) + (total >> 2)
        sums = ptr32(int(sums) + 4)


@intrinsic
def multiply_taps(
    sums: ptr32, sums_end: int, w: ptr8, src: int, sources: ptr32, taps: int
) -> None:
    """A depthwise pixel. `sources` says how far each tap is from `src`, in whole words.

    The weights are int8, as [four channels][tap][channel].
    """
    sum_taps(sums, sums_end, w, src, sources, taps, 1)


@intrinsic
def multiply_nine_taps(sums: ptr32, sums_end: int, w: ptr8, src: int, sources: ptr32) -> None:
    sum_taps(sums, sums_end, w, src, sources, 9, 9)


@inline
def sum_taps(
    sums: ptr32, sums_end: int, w: ptr8, src: int, sources: ptr32, taps: int, unrolled: int
) -> None:
    totals = scalars(4)
    end = int(sources) + 4 * taps
    while int(sums) - sums_end:
        for lane in unroll(4):
            totals[lane] = 0
        source = sources
        while True:
            for tap in unroll(unrolled):
                pixel = ptr8(int32(source[tap]) + src)
                for lane in unroll(4):
                    totals[lane] = int8(pixel[lane]) * int8(w[4 * tap + lane]) + totals[lane]
            w = ptr8(int(w) + 4 * unrolled)
            source = ptr32(int(source) + 4 * unrolled)
            if unrolled == 9 or int(source) == end:
                break
        for lane in unroll(4):
            sums[lane] = totals[lane]
        sums = ptr32(int(sums) + 16)
        src += 4
