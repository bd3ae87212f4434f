"""Float depthwise sums, for chips with no FPU: the steps of kernels/float32/depthwise.py."""

from __future__ import annotations

import itertools

import numpy as np

from viperlite.kernels.float32.depthwise import HEADER_BYTES, NO_LEVEL, TERM_BITS, UNIT_BIAS
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, activation_bounds
from viperlite_tools.lower.weighted.fixed_sums import trusted_bits
from viperlite_tools.lower.weighted.float_filters import FloatFilters, Placement
from viperlite_tools.lower.weighted.quick_sums import pack
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts, slices, words

MOST_TAPS = 62  # with more, the room for their sum would leave a term too few digits
LEAST_PRODUCTS = 2000
PIXEL_CYCLES, PRODUCT_CYCLES, SUM_CYCLES = 300, 160, 350


def suits(program: Program, filters: FloatFilters) -> bool:
    """By the whole layer, so that its bands have the same bits."""
    taps, _, fan = filters.weights.shape
    is_plain = filters.depthwise and fan == 1 and taps <= MOST_TAPS
    is_worth_the_code = program.operator.output.size * taps >= LEAST_PRODUCTS
    return is_plain and is_worth_the_code and bool(np.isfinite(filters.biases).all())


def takes_one_block(filters: FloatFilters) -> bool:
    return filters.count * _filter_bytes(filters) <= BLOCK_BYTES


def weigh(program: Program, filters: FloatFilters, at: Placement, _: Address | None) -> None:
    window, strides, taps = at.window, at.strides, len(filters.weights)
    input_shift = min(31 - (taps + 1).bit_length() - TERM_BITS, 6)
    fractions, powers = np.frexp(filters.biases.astype(float))
    levels = np.where(filters.biases == 0, NO_LEVEL, powers - TERM_BITS + UNIT_BIAS)
    totals = np.ldexp(fractions, TERM_BITS + input_shift)
    packed = words(totals, levels, *pack(filters.weights[..., 0]))
    tiles = parts(filters.count, BLOCK_BYTES // _filter_bytes(filters))
    for tile, batch in itertools.product(tiles, range(window.batches)):
        cycles = PIXEL_CYCLES + len(tile) * (taps * PRODUCT_CYCLES + SUM_CYCLES)
        for pixels in slices(window.pixels, cycles):
            program.step(
                kernel("float32.depthwise"),
                cycles=len(pixels) * cycles,
                src=at.source(batch) + tile.start * strides.channel,
                dst=at.destination(batch, pixels.start, tile.start),
                weights=packed[tile.start : tile.stop],
                channels=len(tile),
                channel_step=strides.channel,
                filter_step=strides.filter,
                dst_gap=strides.row_gap,
                filter_bytes=_filter_bytes(filters),
                input_shift=input_shift,
                trusted_bits=trusted_bits(taps),
                **activation_bounds(filters.activation),
                **window.fields(pixels),
            )


def _filter_bytes(filters: FloatFilters) -> int:
    return HEADER_BYTES + FLOAT_BYTES * len(filters.weights)
