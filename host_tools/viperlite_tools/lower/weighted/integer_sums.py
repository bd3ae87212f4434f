"""Quantised matrix products: what convolutions and dense layers both come down to."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from viperlite.kernels.elements import INT8
from viperlite_tools.codegen import packing
from viperlite_tools.codegen.tuning import Tuning
from viperlite_tools.graph import Tensor
from viperlite_tools.kinds import weights_of
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted import vector_sums
from viperlite_tools.lower.weighted.integer_filters import IntegerFilters
from viperlite_tools.lower.weighted.patches import Bands, Lines, quickest
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts

SCRATCH_BYTES = range(5120, 32768)  # for a band: more is faster, if the arena has it to spare
DENSE_DEPTH = 1024  # a longer vector is taken in parts


def multiply_windows(
    program: Program, filters: IntegerFilters, window: SlidingWindow, x: Tensor, y: Tensor
) -> None:
    """y = each window of x times the filters."""
    rows, columns = window.rows, window.columns
    program.count_macs(y.size * filters.weights.shape[1])
    whole_input = all(
        axis.taps == axis.length == axis.reach and not axis.before for axis in (rows, columns)
    )
    is_dense = whole_input and window.batches * window.pixels == 1
    tied = is_dense and len(program.wiring.readers(weights_of(program.operator))) > 1
    if not tied and vector_sums.convolve(program, filters, window, x, y):
        return
    if is_dense and program.address(x).offset % 4 == 0:
        dense(program, filters, program.address(x), program.address(y), tied)
    else:
        _convolve(program, filters, window, x, y)


def dense(
    program: Program,
    filters: IntegerFilters,
    src: Address,
    dst: Address | None,
    tied: bool = False,
) -> Address:
    """One vector, which starts on a whole word, times the filters.

    With no `dst`, the result is at the address returned: a word for each filter, without its bias.
    Weights are `tied` if other layers have them too, as in an unrolled recurrent layer.
    On two cores, each takes half of the filters of every step.
    """
    costs = program.costs
    stored, channels = filters.packed_for_a_vector(program.tuning)
    (count, groups, _), planes = stored.shape, filters.width
    widened = packing.is_stored_widened(program.tuning, stored)
    overlaid = filters.is_overlaid(program.tuning)
    code = kernel(
        "dense", widened=widened, overlaid=overlaid, wide=filters.wide, kind=filters.kind
    )
    depths = list(parts(groups, DENSE_DEPTH // 4))
    if tied and groups > 1 and count * (4 * groups + filters.channel_bytes) > BLOCK_BYTES:
        # Each layer has scales of its own. With one group beside them, the rest is stored once.
        depths = [*parts(groups - 1, DENSE_DEPTH // 4), range(groups - 1, groups)]
    keeps_sums = len(depths) > 1 or dst is None
    # Sums that outlive a step need a word for every filter. Otherwise one tile's are enough.
    held = count if keeps_sums else len(_tiles(filters, groups, with_channels=True)[0])
    tile_weights = (
        len(_tiles(filters, len(depths[0]), with_channels=True)[-1]) * 4 * len(depths[0])
    )
    is_shared = not widened and program.is_worth_sharing(tile_weights * costs.dense / 2)
    cores = 2 if is_shared else 1
    patch_bytes = 8 * len(depths[0]) * filters.sums_each + 4 * overlaid
    patches = [program.scratch(patch_bytes) for _ in range(cores)]
    if widened:  # such filters go two at a time
        held += held % 2
    plane_bytes = 4 * held
    sums = program.scratch(plane_bytes * planes)
    for depth in depths:
        finish = depth is depths[-1] and dst is not None
        for tile in _tiles(filters, len(depth), finish):
            weights = stored[tile.start : tile.stop, depth.start : depth.stop]
            weights = program.constant(
                packing.widen(program.tuning, weights) if widened else weights
            )
            scales = program.constant(channels[tile.start : tile.stop if finish else tile.start])
            shares = list(parts(len(tile), -(-len(tile) // cores)))
            for own, patch in zip(shares, patches, strict=False):
                first = tile.start + own.start
                # Fields that a step does not use are all alike, so tied layers can share steps.
                program.tuned_step(
                    code,
                    planes * len(own) * (4 * len(depth) * costs.dense + costs.row_output)
                    + planes * 4 * len(depth) * costs.input,
                    src=patch if tile.start else src + 4 * depth.start * planes,
                    dst=dst + first * planes if dst and finish else sums,
                    weights=weights + own.start * 4 * len(depth),
                    channels=scales + own.start * filters.channel_bytes * finish,
                    patch=patch,
                    sums=sums + 4 * (first if keeps_sums else own.start),
                    apart=plane_bytes,
                    filters=len(own),
                    groups=len(depth),
                    weight_zero=filters.zero_weights(program.tuning),
                    widen=tile.start == 0,
                    resume=0 if depth is depths[0] else -1,
                    finish=finish,
                    rectified=finish and filters.rectified,
                    **{name: n * finish for name, n in filters.scaling.fields().items()},
                )
            if len(shares) > 1:
                program.pair_last_steps()
    return sums


def _tiles(filters: IntegerFilters, groups: int, with_channels: bool) -> list[range]:
    """The filters of a dense layer, a block at a time."""
    filter_bytes = 4 * groups + filters.channel_bytes * with_channels
    return list(parts(len(filters.weights), BLOCK_BYTES // filter_bytes))


def _convolve(
    program: Program, filters: IntegerFilters, window: SlidingWindow, x: Tensor, y: Tensor
) -> None:
    costs, tuning, planes = program.costs, program.tuning, filters.width
    lines, count = Lines.of(window, planes), len(filters.weights)
    allowance = program.scratch_allowance(SCRATCH_BYTES)
    lanes, block = _tile_for(tuning, count, window.pixels * planes, allowance // (2 * lines.depth))
    code = kernel("conv", lanes=lanes, block=block, wide=filters.wide, kind=filters.kind)

    def tiles_of(lines: Lines) -> list[range]:
        return list(parts(count, BLOCK_BYTES // (lines.depth + filters.channel_bytes), lanes))

    plain = Bands(lines, lanes, block, filters.sums_each)
    bands = quickest(plain, allowance, costs, len(tiles_of(lines)[0]))
    tiles, weights = tiles_of(bands.lines), bands.lines.ordered(filters.weights)
    stored, channels = replace(filters, weights=weights).packed(tuning)
    if len(tiles) == 1:
        program.overwrite(y, x, window.lead(gathered=True))
    widened, patches = program.scratch(bands.shared_bytes), program.scratch(bands.patch_bytes)
    saturated = filters.saturated and _can_fuse(tuning, filters)
    for tile in tiles:
        weights = program.constant(packing.interleave(stored[tile], channels[tile], lanes))
        cost = bands.cost(costs, len(tile))
        # A step takes whole bands, or less where one band would take too long.
        together = bands.pixels
        if together * cost > costs.longest_step:
            together = bands.run if bands.joined else bands.together
        cuts = program.tuned_slices(window.pixels, cost, together)
        for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
            program.tuned_step(
                code,
                len(pixels) * cost,
                src=src,
                dst=dst + tile.start * planes,
                weights=weights,
                widened=widened,
                sums=widened + bands.filter_bytes,
                patches=patches,
                saturated=saturated,
                rectified=saturated and filters.rectified,
                filters=len(tile),
                padding=(filters.input_zero_point & 0xFF) * 0x01010101,
                weight_zero=filters.zero_weights(tuning),
                **bands.fields(pixels),
                **filters.scaling.fields(),
            )


def _can_fuse(tuning: Tuning, filters: IntegerFilters) -> bool:
    """Whether the sums are small enough, where the inner loop requantises them too."""
    if tuning.largest_fused_sum is None or filters.kind != INT8:
        return True
    largest = max(np.maximum(sign * filters.weights, 0).sum(1).max() for sign in (1, -1))
    return 255 * largest <= tuning.largest_fused_sum


def _tile_for(tuning: Tuning, filters: int, pixels: int, most_vectors: int) -> tuple[int, int]:
    """The filters and the pixels that the inner loop takes at once.

    Larger tiles are faster, until they are mostly padding. Scratch holds `most_vectors` widened
    filters and patches, and a tile must leave enough of those for the band.
    """
    suitable = (
        (lanes, block)
        for lanes, block in tuning.tiles
        if lanes // 2 < filters
        and block // 2 < pixels
        and lanes + max(lanes, block) <= most_vectors
    )
    return next(suitable, tuning.tiles[-1])
