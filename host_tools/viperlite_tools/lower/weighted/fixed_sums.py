"""Float sums in fixed point, for chips with no FPU: the steps of kernels/float32/fixed.py."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.float32.fixed import FILTER_BYTES, LEAST_BITS, NO_LEVEL
from viperlite.kernels.float32.fixed_sums import FULL_BITS, MAX_PLACES, UNIT_BIAS, UNROLLED
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, activation_bounds
from viperlite_tools.lower.weighted.float_filters import FloatFilters, Placement
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts, slices, words

LEAST_IN_A_BLOCK = 3  # filters
SPARSE = 0.02  # of its weights are 0, in a layer where many sums may have no term
MOST_IF_SPARSE = 32  # filters in a step: a word has a bit for each
NO_EXPONENT = -1000  # a zero's
LEAST_EXPONENT = -255  # of a filter, and of a channel
FAR = 16  # places: a weight that is shifted further counts for no more in the choice of exponents
PIXEL_CYCLES, TAP_CYCLES, INPUT_CYCLES, PRODUCT_CYCLES, SUM_CYCLES = 400, 120, 240, 64, 440


def suits(filters: FloatFilters) -> bool:
    """Whether a block holds enough whole filters on the same inputs to repay converting those."""
    is_dense = not filters.depthwise or filters.weights.shape[1] == 1
    is_enough = filters.count >= UNROLLED and _in_a_block(filters) >= LEAST_IN_A_BLOCK
    return is_dense and is_enough and bool(np.isfinite(filters.biases).all())


def takes_one_block(filters: FloatFilters) -> bool:
    return len(_tiles(filters)) == 1


def weigh(program: Program, filters: FloatFilters, at: Placement, scratch: Address | None) -> None:
    window, strides, (taps, channels, _) = at.window, at.strides, filters.weights.shape
    tiles = _tiles(filters)
    scratch = scratch or program.scratch(FLOAT_BYTES * max(map(len, tiles)))
    is_sparse = _is_sparse(filters)
    for tile in tiles:
        packed, exponents, drops = _pack(filters.weights[..., tile])
        if is_sparse:
            reached = (filters.weights[..., tile] != 0) @ (1 << np.arange(len(tile)))
            packed = np.dstack([packed, words(reached)])
        constants = {
            "weights": program.constant(packed),
            "filters": program.constant(_describe(filters.biases[tile], exponents)),
            "drops": program.constant(drops),
        }
        tap_cycles = TAP_CYCLES + channels * (INPUT_CYCLES + len(tile) * PRODUCT_CYCLES)
        cycles = PIXEL_CYCLES + taps * tap_cycles + len(tile) * SUM_CYCLES
        for batch in range(window.batches):
            for pixels in slices(window.pixels, cycles):
                program.step(
                    kernel("float32.fixed"),
                    cycles=len(pixels) * cycles,
                    src=at.source(batch),
                    dst=at.destination(batch, pixels.start, tile.start),
                    sums=scratch,
                    count=len(tile),
                    input_bytes=FLOAT_BYTES * packed.shape[2],
                    reached=0 if is_sparse else -1,
                    channels=channels,
                    channel_step=strides.channel,
                    filter_step=strides.filter,
                    dst_gap=strides.row_gap,
                    trusted_bits=trusted_bits(taps * channels),
                    **constants,
                    **activation_bounds(filters.activation),
                    **window.fields(pixels),
                )


def _is_sparse(filters: FloatFilters) -> bool:
    """A sum with no term looks like one that has cancelled, and would be done again."""
    return bool((filters.weights == 0).mean() > SPARSE)


def _in_a_block(filters: FloatFilters) -> int:
    taps, channels, _ = filters.weights.shape
    most = (BLOCK_BYTES - aligned(channels)) // (taps * channels * FLOAT_BYTES + FILTER_BYTES)
    return min(most - 1, MOST_IF_SPARSE) if _is_sparse(filters) else most


def _tiles(filters: FloatFilters) -> list[range]:
    most = _in_a_block(filters)
    return list(parts(filters.count, most, UNROLLED if most >= UNROLLED else 1))


def _pack(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The words, the filters' exponents, and the channels' drops."""
    exponents = np.where(weights == 0, NO_EXPONENT, np.frexp(weights)[1])

    def fitted(channels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each filter, and then each channel, gets the least exponent that holds its weights."""
        filters = (exponents - channels).max((0, 1)).clip(LEAST_EXPONENT)
        channels = (exponents - filters).max((0, 2)).clip(LEAST_EXPONENT)[:, None]
        places = (filters + channels - exponents) * (weights != 0)
        return places.clip(0, MAX_PLACES), filters, channels

    # Dead filters call for the filters first, and features in different units for the channels.
    largest = exponents.max((0, 2))[:, None]
    starts = np.zeros_like(largest), (largest - largest.max()).clip(LEAST_EXPONENT)
    places, filters, channels = min(map(fitted, starts), key=lambda x: x[0].clip(0, FAR).sum())
    digits = np.rint(np.ldexp(weights.astype(float), 26 + places - filters - channels))
    rounded_floats = weights.astype("<f4").view("<i4") + 16 >> 5
    packed = np.where(places == MAX_PLACES, rounded_floats, digits).astype(np.int64) << 5 | places
    return packed.astype("<i4"), filters, (-channels).astype(np.uint8)


def _describe(biases: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    fractions, powers = np.frexp(biases.astype(float))
    levels = np.where(biases == 0, NO_LEVEL, powers - FULL_BITS - exponents + UNIT_BIAS)
    return words(np.ldexp(fractions, FULL_BITS), levels << 16 | exponents & 0xFFFF)


def trusted_bits(terms: int) -> int:
    """TFLM rounds each term by up to some 9 of a total's units, which add up as their root."""
    return LEAST_BITS + math.ceil(math.log2(terms + 1) / 2)
