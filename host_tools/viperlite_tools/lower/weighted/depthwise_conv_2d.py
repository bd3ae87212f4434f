"""DEPTHWISE_CONV_2D, in which each filter sees one channel of the input."""

from __future__ import annotations

import numpy as np

from viperlite.kernels.depthwise import IN_FOURS, IN_FOURS_OF_NINE, ONE_BY_ONE
from viperlite.kernels.elements import INT8
from viperlite_tools.codegen import packing
from viperlite_tools.graph import Operator
from viperlite_tools.kinds import data_of, weights_of
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.windows import window_of
from viperlite_tools.lower.weighted import vector_sums
from viperlite_tools.lower.weighted.conv_2d import convolve
from viperlite_tools.lower.weighted.float_filters import FloatFilters
from viperlite_tools.lower.weighted.float_sums import convolve_floats
from viperlite_tools.lower.weighted.integer_filters import INPUT_OFFSET, filters_of
from viperlite_tools.lower.weighted.layer_rules import (
    CONVOLUTION_OPTIONS,
    CONVOLUTION_RULES,
    INT8_RULES,
    INT16_RULES,
    UINT8_RULES,
    short_filters,
    short_windows,
)
from viperlite_tools.lower.weighted.over_time import OverTime
from viperlite_tools.lower.weighted.sliding_depthwise import Slide
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts

WORTH_A_KERNEL = 10  # calls: a layer that would gain less keeps to the code that all shapes share
_RELATIVE_COST = {IN_FOURS_OF_NINE: 1, IN_FOURS: 1.4, ONE_BY_ONE: 2.5}


def light_filters(op: Operator) -> str | None:
    """The sizes of a 16x8 depthwise filter's weights add up to less than 65,536, as 511 always do.

    Fix: Use a smaller window.
    """
    largest = np.abs(weights_of(op).values.astype(np.int64)).sum((0, 1, 2)).max()
    return f"they add up to {largest:,}" if largest >= 2**16 and data_of(op).shape[3] > 1 else None


OPTIONS = (*CONVOLUTION_OPTIONS, "depth_multiplier")


def multiplier_matches(op: Operator) -> str | None:
    """There are `depth_multiplier` filters for each input channel."""
    x, weights = data_of(op), weights_of(op)
    count = x.shape[3] * op.options["depth_multiplier"]
    if (weights.shape[0], weights.shape[3], op.output.shape[3]) != (1, count, count):
        multiplier = op.options["depth_multiplier"]
        return f"weights {weights} take {x} to {op.output}, with a multiplier of {multiplier}"
    return None


RULES = (*CONVOLUTION_RULES, multiplier_matches, short_filters)


@lowering(
    "DEPTHWISE_CONV_2D",
    "uint8 uint8 int32? -> uint8",
    rules=(*RULES, *UINT8_RULES),
    options=OPTIONS,
)
@lowering(
    "DEPTHWISE_CONV_2D",
    "int16 int8 int32|int64? -> int16",
    rules=(*RULES, *INT16_RULES, light_filters),
    options=OPTIONS,
)
@lowering(
    "DEPTHWISE_CONV_2D", "int8 int8 int32? -> int8", rules=(*RULES, *INT8_RULES), options=OPTIONS
)
def lower_quantized(op: Operator, program: Program) -> None:
    x, y, window = data_of(op), op.output, window_of(op)
    weights = weights_of(op).values.reshape(window.taps, -1)
    if x.shape[3] == 1:  # every filter sees the whole input, as in a plain convolution
        convolve(op, program, weights.T, window)
        return

    count, multiplier, costs = y.shape[3], op.options["depth_multiplier"], program.costs
    filters = filters_of(op, weights.T)
    grouping = ONE_BY_ONE
    if multiplier == 1 and count % 4 == 0:
        grouping = IN_FOURS_OF_NINE if window.taps == 9 else IN_FOURS
    program.count_macs(y.size * window.taps)
    if vector_sums.depthwise(program, filters, window, x, y):
        return
    output_cost = (
        window.taps * costs.depthwise * _RELATIVE_COST[grouping] + costs.row_output * filters.width
    )
    ways = filter(None, (way.of(program, filters, window) for way in (Slide, OverTime)))
    best = min(ways, key=lambda way: way.cost(program), default=None)
    if best and best.cost(program) + WORTH_A_KERNEL * costs.call < y.size * output_cost:
        best.lower(op, program)
        return

    code = kernel(
        "depthwise",
        grouping=grouping,
        rectified=filters.rectified,
        wide=filters.wide,
        kind=filters.kind,
    )
    is_int8 = filters.kind == INT8
    stored = packing.pack_depthwise(
        program.tuning, filters.weights, in_fours=grouping != ONE_BY_ONE, is_int8=is_int8
    )
    # This kernel reads uint8 and int16 inputs as they are, with no offset to make up for.
    channels = filters.channels(0 if is_int8 else INPUT_OFFSET * filters.weights.sum(1))

    filter_bytes = stored.nbytes // count + filters.channel_bytes + filters.width
    tiles = list(parts(count, BLOCK_BYTES // filter_bytes, 4 * multiplier))
    if len(tiles) == 1:
        program.overwrite(y, x, window.lead())
    sources, sums = program.scratch(4 * window.taps), program.scratch(4 * len(tiles[0]))
    for tile in tiles:
        part = slice(tile.start, tile.stop)
        constants = {
            "weights": program.constant(stored[part]),
            "channels": program.constant(channels[part]),
            "padding": program.constant(np.full(len(tile) // multiplier, x.zero_point, x.dtype)),
            "offsets": program.constant(window.tap_offsets()),
        }
        cost = len(tile) * output_cost + 2 * costs.tap
        cuts = program.tuned_slices(window.pixels, cost)
        for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
            program.tuned_step(
                code,
                len(pixels) * cost,
                src=src + tile.start // multiplier * filters.width,
                dst=dst + tile.start * filters.width,
                sources=sources,
                sums=sums,
                filters=len(tile),
                multiplier=multiplier,
                **constants,
                **window.fields(pixels),
                **filters.scaling.fields(),
            )


@lowering(
    "DEPTHWISE_CONV_2D",
    "float32 float32 float32? -> float32",
    rules=(*CONVOLUTION_RULES, multiplier_matches, short_windows),
    options=OPTIONS,
)
def lower_float32(op: Operator, program: Program) -> None:
    window = window_of(op)
    weights = weights_of(op).values.reshape(window.taps, data_of(op).shape[3], -1)
    convolve_floats(op, program, FloatFilters.of(op, weights, depthwise=True), window)
