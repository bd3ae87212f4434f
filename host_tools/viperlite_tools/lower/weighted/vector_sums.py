"""int8 layers with weights, on a vector unit. Each function says whether it took the layer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from viperlite.kernels.elements import INT8
from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.codegen.vector_unit import HIGHEST, LOWEST, Folding, Staircases, VectorUnit
from viperlite_tools.graph import Tensor
from viperlite_tools.lower.shared.strips import Strips
from viperlite_tools.lower.shared.vectors import repays, widest_unit
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted.integer_filters import IntegerFilters
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts, words

BAND_BYTES = range(4096, 8192)  # a band is read for each filter, so it should stay in a cache
DEEPEST_FOLDED = 2 * VECTOR  # inputs of a filter: with more, folding saves nothing
MOST_UNROLLED_ITEMS = 96  # in a window that has code of its own
GATHER_COST, CLIPPED_ROW_COST = 20, 15  # for a window, and for a row of one that has no such code


def staircases(filters: IntegerFilters) -> Staircases:
    """TFLM's two roundings, undone. The filters are not `wide`."""
    scaling = filters.scaling
    multipliers, shifts = scaling.multipliers[:, None], -scaling.shifts[:, None]
    levels = np.arange(scaling.low + 1, scaling.high + 1) - scaling.zero_point
    # The second rounding takes halves away from zero, and the first takes them up.
    products = (levels << shifts) - (1 << shifts - 1) + (levels <= 0)
    sums = -(((1 << 30) - (products << 31)) // np.maximum(multipliers, 1))
    drops = 2.0**scaling.shifts
    return Staircases(
        filters.weights,
        sums - filters.bias[:, None],
        scaling.multipliers * drops / 2**31,
        drops,
        **scaling.fields(),
    )


def _unit_for(program: Program, filters: IntegerFilters) -> VectorUnit | None:
    return program.tuning.vector_unit if filters.kind == INT8 and filters.is_foldable else None


def depthwise(
    program: Program, filters: IntegerFilters, window: SlidingWindow, x: Tensor, y: Tensor
) -> bool:
    unit, costs = _unit_for(program, filters), program.costs
    strips = unit and Strips.of(program, window, x, y)
    folded = unit and strips and unit.fold(staircases(filters), VECTOR)
    if not (strips and folded):
        return False
    more_bytes = folded.tables.size - y.shape[3] * (2 * window.taps + filters.channel_bytes)
    ordinary = y.size * (window.taps * costs.depthwise + costs.row_output)
    if not repays(program, strips.cost(folded), more_bytes, ordinary):
        return False
    strips.lower(folded, x.zero_point)
    return True


@dataclass(frozen=True)
class _Packed:
    """A layer's filters in groups, which the kernel takes one at a time."""

    groups: np.ndarray  # a row of bytes for each
    lanes: int  # the filters in one
    folding: Folding
    patch_bytes: int
    start_cost: float  # for a group, on each band
    pixel_cost: float  # for a group

    def cost(self, program: Program, pixels: int) -> float:
        reading = self.groups.size * program.tuning.weight_byte
        return reading + len(self.groups) * (self.start_cost + pixels * self.pixel_cost)


def convolve(
    program: Program, filters: IntegerFilters, window: SlidingWindow, x: Tensor, y: Tensor
) -> bool:
    unit, (count, depth) = _unit_for(program, filters), filters.weights.shape
    if not unit or depth + 2 * VECTOR > BLOCK_BYTES:
        return False
    is_placed = y in program.addresses  # as a band of rows is
    packed, pixels = _as_they_are(unit, filters), window.batches * window.pixels
    lanes = widest_unit(count, program.address(y).offset)
    may_pay = depth <= DEEPEST_FOLDED and lanes >= VECTOR // 2 and pixels > VECTOR
    if may_pay and (folded := unit.fold(staircases(filters), lanes)):
        # Half a vector can be loaded too, which spares such pixels their gathering.
        is_half = depth == VECTOR // 2 and _lies_as_patches(program, window, x, depth)
        patch_bytes = depth if is_half else aligned(depth, VECTOR)
        other = _Packed(folded.tables, lanes, folded.folding, patch_bytes, VECTOR, folded.cost)
        packed = min(packed, other, key=lambda each: each.cost(program, pixels))
    _lower(program, filters, packed, window, x, y, is_placed)
    return True


def _as_they_are(unit: VectorUnit, filters: IntegerFilters) -> _Packed:
    scaling, depth = filters.scaling, filters.weights.shape[1]
    headers = words(4 * filters.bias, scaling.multipliers, scaling.addends, 1 - scaling.shifts)
    is_clamped = (scaling.low, scaling.high) != (LOWEST, HIGHEST)
    return _Packed(
        unit.pack_filters(filters.weights, headers),
        1,
        Folding(0, 0, scaling.low < scaling.zero_point, is_clamped),
        unit.patch_bytes(depth),
        *unit.product_costs(depth),
    )


def _lies_as_patches(program: Program, window: SlidingWindow, x: Tensor, patch_bytes: int) -> bool:
    axes = window.rows, window.columns
    return (
        all(axis.taps == axis.stride == 1 and axis.outputs == axis.length for axis in axes)
        and window.pixel_bytes == patch_bytes
        and program.address(x).offset % min(patch_bytes, VECTOR) == 0
    )


def _lower(
    program: Program,
    filters: IntegerFilters,
    packed: _Packed,
    window: SlidingWindow,
    x: Tensor,
    y: Tensor,
    is_placed: bool,
) -> None:
    rows, columns, patch_bytes = window.rows, window.columns, packed.patch_bytes
    src, dst, depth = program.address(x), program.address(y), filters.weights.shape[1]
    taps = 1 if columns.dilation == 1 else columns.taps  # those that touch are gathered as one
    tap_bytes = columns.taps * window.pixel_bytes // taps
    unit = widest_unit(window.pixel_bytes, src.offset)
    is_unrolled = taps == 1 and depth // unit <= MOST_UNROLLED_ITEMS
    gathering = GATHER_COST + 2 * depth // unit
    if _lies_as_patches(program, window, x, patch_bytes):
        unit, is_unrolled, gathering = 0, False, 0
    elif not is_unrolled:
        gathering += rows.taps * taps * CLIPPED_ROW_COST + 2 * depth // unit
    code = kernel(
        "vector.conv",
        patch_bytes=patch_bytes,
        unit=unit,
        height=rows.taps * is_unrolled,
        run_bytes=tap_bytes * is_unrolled,
        lanes=packed.lanes,
        depth=depth if packed.folding.digits else 0,
        **packed.folding._asdict(),
    )

    group_bytes = packed.groups.shape[1]
    tiles = list(parts(len(packed.groups), BLOCK_BYTES // group_bytes))
    # Without gathering, a band costs memory only as the distance by which the output trails.
    allowance = min(program.scratch_allowance(BAND_BYTES), BAND_BYTES.stop)
    if not unit and (len(tiles) > 1 or is_placed):
        allowance = BAND_BYTES.stop
    band = len(next(parts(window.pixels, allowance // patch_bytes)))
    if len(tiles) == 1:
        widths = window.pixel_bytes, window.output_pixel_bytes
        trailing = 0 if unit else band * min(widths) + window.output_pixel_bytes
        program.overwrite(y, x, window.lead(gathered=True) + trailing)
    scratch = program.scratch(band * patch_bytes) if unit else None

    for tile in tiles:
        weights = program.constant(packed.groups[tile.start : tile.stop])
        cost = gathering + len(tile) * (packed.pixel_cost + packed.start_cost / band)
        for image, out, pixels in window.walk(src, dst, program.tuned_slices(window.pixels, cost)):
            program.tuned_step(
                code,
                len(pixels) * cost,
                src=image,
                dst=out + tile.start * packed.lanes,
                patches=scratch or image + pixels.start * patch_bytes,
                band=band,
                weights=weights,
                padding=np.full(VECTOR, filters.input_zero_point, np.int8),
                tap_bytes=tap_bytes,
                groups=len(tile),
                group_bytes=group_bytes,
                low=filters.scaling.low,
                high=filters.scaling.high,
                **window.fields(pixels) | {"taps": taps},
            )
