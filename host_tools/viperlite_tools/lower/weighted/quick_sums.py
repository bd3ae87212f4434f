"""Float sums in integers, for chips with no FPU: the steps of kernels/float32/weighted.py."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from viperlite.kernels.float32.sums import DISTANCE_BITS, MAX_DISTANCE, SUM_BYTES, WEIGHT_EXPONENT
from viperlite.kernels.float32.weighted import STATUS_BYTES
from viperlite_tools.lower.shared.float_words import activation_bounds
from viperlite_tools.lower.weighted.float_filters import BLOCK_WORDS, FloatFilters, Placement
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, parts, slices

SPLIT_FILTERS = 8  # in a step, where a block holds only some of each filter's weights
SIGNIFICAND_BITS = 24
PIXEL_CYCLES, TAP_CYCLES, INPUT_CYCLES, PRODUCT_CYCLES, SUM_CYCLES = 400, 200, 140, 112, 500


@dataclass(frozen=True)
class _Tile:
    """The weights that one step has in RAM."""

    channels: range
    filters: range
    weights: np.ndarray
    starts: bool = True  # these filters' sums
    finishes: bool = True


def takes_one_block(filters: FloatFilters) -> bool:
    return len(_tiles(filters)) == 1


def weigh(program: Program, filters: FloatFilters, at: Placement, scratch: Address | None) -> None:
    tiles, window, strides = _tiles(filters), at.window, at.strides
    depth, most = filters.weights.size // filters.count, max(len(x.filters) for x in tiles)
    scratch = scratch or program.scratch(STATUS_BYTES + SUM_BYTES * most)
    for tile in tiles:
        weights = program.constant(pack(tile.weights))
        bias = program.constant(filters.biases[tile.filters.start : tile.filters.stop])
        fan, cycles = tile.weights.shape[2], _pixel_cycles(tile)
        for batch in range(window.batches):
            for pixels in slices(window.pixels, cycles):
                program.step(
                    kernel("float32.weighted"),
                    cycles=len(pixels) * cycles,
                    src=at.source(batch) + tile.channels.start * strides.channel,
                    dst=at.destination(batch, pixels.start, tile.filters.start),
                    weights=weights,
                    bias=bias,
                    status=scratch,
                    sums=scratch + STATUS_BYTES,
                    filters=len(tile.filters),
                    channels=len(tile.channels),
                    channel_step=strides.channel,
                    fan=fan,
                    sums_step=fan * SUM_BYTES * filters.depthwise,
                    filter_step=strides.filter,
                    dst_gap=strides.row_gap,
                    resume=not tile.starts,
                    trusted_bits=_trusted_bits(depth),
                    **activation_bounds(filters.activation if tile.finishes else None),
                    **window.fields(pixels),
                )


def _tiles(filters: FloatFilters) -> list[_Tile]:
    """Whole filters where a block holds one: only those can be summed in TFLM's order."""
    weights = filters.weights
    taps, channels, fan = weights.shape
    if filters.depthwise:
        return [
            _Tile(
                group,
                range(group.start * fan + fed.start, (group.stop - 1) * fan + fed.stop),
                weights[:, group.start : group.stop, fed.start : fed.stop],
            )
            for group in parts(channels, BLOCK_WORDS // ((taps + 1) * fan))
            for fed in parts(fan, BLOCK_WORDS // (taps + 1))
        ]
    whole_filters = BLOCK_WORDS // (taps * channels + 1)
    count = whole_filters or max(1, min(fan, SPLIT_FILTERS, BLOCK_WORDS // (taps + 1)))
    return [
        _Tile(
            group,
            fed,
            weights[:, group.start : group.stop, fed.start : fed.stop],
            starts=group.start == 0,
            finishes=group.stop == channels,
        )
        for fed in parts(fan, count)
        for group in parts(channels, (BLOCK_WORDS // count - 1) // taps)
    ]


def can_pack(weights: np.ndarray) -> bool:
    """Whether the packed form holds the largest weight, and those far below it, in full."""
    ceiling = 2.0 ** (WEIGHT_EXPONENT + SIGNIFICAND_BITS)
    largest = np.abs(weights).max()
    return bool(largest == 0 or ceiling / 2.0 ** (MAX_DISTANCE // 2) <= largest < ceiling)


def pack(weights: np.ndarray) -> np.ndarray:
    exponents = np.frexp(weights)[1] - SIGNIFICAND_BITS
    distances = np.minimum(WEIGHT_EXPONENT - exponents, MAX_DISTANCE)
    distances[weights == 0] = MAX_DISTANCE
    whole = np.rint(np.ldexp(weights.astype(float), distances - WEIGHT_EXPONENT)).astype(np.int64)
    return (whole << DISTANCE_BITS | distances).astype("<i4")


def _trusted_bits(terms: int) -> int:
    """TFLM rounds each term by some 18 of a total's units, which add up as their root."""
    return min(19 + math.ceil(math.log2(terms + 1) / 2), 25)


def _pixel_cycles(tile: _Tile) -> int:
    """Where no input is zero. The kernel skips those that are."""
    taps, channels, fan = tile.weights.shape
    tap = TAP_CYCLES + channels * (INPUT_CYCLES + fan * PRODUCT_CYCLES)
    return PIXEL_CYCLES + taps * tap + len(tile.filters) * SUM_CYCLES
