"""Float sums in TFLM's own order: the steps of kernels/float32/ordered.py."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from viperlite.kernels.float32.ordered import (
    HEADER_WORDS,
    LANES,
    LANES_BYTES,
    ONE_RUN,
    SEVERAL_RUNS,
)
from viperlite_tools.graph.windows import Axis
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, activation_bounds
from viperlite_tools.lower.weighted.float_filters import (
    ADJACENT,
    BLOCK_WORDS,
    FloatFilters,
    Placement,
    Strides,
)
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, parts

BLOCK_DEPTH = (BLOCK_WORDS - HEADER_WORDS) // LANES
OUTPUT_PRODUCTS = 12  # starting and finishing a sum takes as long as this many products


@dataclass(frozen=True)
class _FilterGroup:
    channel: int  # the first input that it reads
    filters: range
    weights: np.ndarray  # [tap][input channel][filter]


def takes_one_block(filters: FloatFilters) -> bool:
    groups = _groups(filters, ADJACENT)
    return len(groups) <= _in_a_block(groups[0].weights[..., 0].size)


def weigh(program: Program, filters: FloatFilters, at: Placement, scratch: Address | None) -> None:
    window, strides, groups = at.window, at.strides, _groups(filters, at.strides)
    shape = window.rows.taps, window.columns.taps, groups[0].weights.shape[1]
    boxes = list(_boxes(shape))
    is_padded = window.rows.is_padded or window.columns.is_padded
    sums_step = LANES_BYTES * (len(boxes) > 1)
    if scratch is None or window.pixels * sums_step > LANES_BYTES:
        scratch = program.scratch(max(window.pixels * sums_step, LANES_BYTES))
    tiles = parts(len(groups), _in_a_block(groups[0].weights[..., 0].size))
    for tile, batch, box in itertools.product(tiles, range(window.batches), boxes):
        rows, taps, channels = box
        chosen = groups[tile.start : tile.stop]
        block = np.concatenate([_constants(x, filters, strides, shape, box) for x in chosen])
        products = len(chosen) * LANES * (len(rows) * len(taps) * len(channels) + OUTPUT_PRODUCTS)
        tap_step = window.columns.dilation * window.pixel_bytes
        channel_step = strides.channel if len(channels) > 1 else tap_step
        touching = len(taps) == 1 or len(channels) * channel_step == tap_step
        may_run = touching and len(boxes) == 1 and not program.tuning.is_lean
        runs = _runs(filters, at, channel_step) if may_run else 0
        code = kernel(
            "float32.ordered",
            lanewise=_is_lanewise(filters, strides),
            runs=runs,
            padded=is_padded or runs != ONE_RUN,  # the rarer layers share their code
            touching=touching,
            split=len(boxes) > 1,
        )
        cost, weights = products * program.costs.float_product, program.constant(block)
        for pixels in program.tuned_slices(window.pixels, cost):
            fields = window.fields(pixels) | {"tap_rows": len(rows), "taps": len(taps)}
            fields["y"] += rows.start * fields["tap_row_step"]
            for name in ("x", "x_first", "x_end"):
                fields[name] += taps.start * fields["tap_step"]
            program.tuned_step(
                code,
                len(pixels) * cost,
                src=at.source(batch) + channels.start * strides.channel,
                dst=at.destination(batch, pixels.start, chosen[0].filters.start),
                weights=weights,
                sums=scratch + pixels.start * sums_step,
                group_bytes=block.nbytes // len(chosen),
                weights_end=weights + block.nbytes,
                channels=len(channels),
                channel_step=channel_step,
                filter_step=strides.filter,
                dst_gap=strides.row_gap,
                starts=box is boxes[0],
                finishes=box is boxes[-1],
                **activation_bounds(filters.activation),
                **fields,
            )


def _runs(filters: FloatFilters, at: Placement, channel_step: int) -> int:
    """The kernel's `runs`, for whole filters whose taps touch."""
    is_plain = at.strides.filter == FLOAT_BYTES and (
        _is_lanewise(filters, at.strides)
        or (filters.count == filters.weights.shape[2] and channel_step == FLOAT_BYTES)
    )
    if not (is_plain and _meets_inputs(at.window.rows) and _meets_inputs(at.window.columns)):
        return 0
    return ONE_RUN if at.window.rows.taps == 1 else SEVERAL_RUNS


def _meets_inputs(axis: Axis) -> bool:
    """Whether no window lies wholly in the padding."""
    return max(axis.before, axis.after) < axis.reach and axis.dilation <= axis.length


def _is_lanewise(filters: FloatFilters, strides: Strides) -> bool:
    return filters.depthwise and filters.weights.shape[2] == 1 and strides.channel == FLOAT_BYTES


def _groups(filters: FloatFilters, strides: Strides) -> list[_FilterGroup]:
    def fours(count: int) -> list[range]:
        return [range(first, min(first + LANES, count)) for first in range(0, count, LANES)]

    weights = filters.weights
    _, channels, fan = weights.shape  # `fan` is how many filters an input channel feeds
    if not filters.depthwise:
        return [_FilterGroup(0, fed, weights[..., fed]) for fed in fours(fan)]
    if _is_lanewise(filters, strides):
        return [
            _FilterGroup(fed.start, fed, weights[:, fed].swapaxes(1, 2)) for fed in fours(channels)
        ]
    return [
        _FilterGroup(c, range(c * fan + fed.start, c * fan + fed.stop), weights[:, c : c + 1, fed])
        for c in range(channels)
        for fed in fours(fan)
    ]


def _in_a_block(depth: int) -> int:
    return BLOCK_WORDS // (HEADER_WORDS + LANES * depth)


def _boxes(shape: tuple[int, ...], most_weights: int = BLOCK_DEPTH) -> Iterator[tuple[range, ...]]:
    """Boxes of a filter that each fit a block, and that follow each other in TFLM's order."""
    length, *inner = shape
    size = math.prod(inner)
    for part in parts(length, most_weights // size):
        if size <= most_weights:
            yield part, *map(range, inner)
        else:
            yield from ((part, *rest) for rest in _boxes(tuple(inner), most_weights))


def _constants(
    group: _FilterGroup,
    filters: FloatFilters,
    strides: Strides,
    shape: tuple[int, ...],
    box: tuple[range, ...],
) -> np.ndarray:
    count = len(group.filters)
    weights = group.weights.reshape(*shape, count)[np.ix_(*box)].reshape(-1, count)
    floats = np.vstack([filters.biases[group.filters], weights]).astype("<f4")
    header = np.array([group.channel * strides.channel, count], "<i4")
    return np.concatenate(
        [header, np.pad(floats, ((0, 0), (0, LANES - count))).view("<i4").ravel()]
    )
