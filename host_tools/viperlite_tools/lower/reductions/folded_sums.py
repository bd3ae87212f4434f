"""Any rising function of each channel's sum over a window, on a vector unit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.vector_unit import HIGHEST, LOWEST
from viperlite_tools.graph import Tensor
from viperlite_tools.lower.shared import vectors
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program

CHUNK_TAPS = 128  # whose sum has 15 bits
MOST_CHUNKS = 24
# For a vector of channels, with both of the passes:
TAP_COST, ROW_COST, CHUNK_COST, OUTPUT_COST = 6, 14, vectors.SPLIT_COST + 20, 15


def fold_window_sums(
    program: Program,
    window: SlidingWindow,
    x: Tensor,
    y: Tensor,
    function: Callable[[np.ndarray], np.ndarray],
    line: tuple[float, float, int],
    ordinary_cycles: float,
) -> bool:
    """Says whether it took the layer. `line` is the function's slope, drop and zero point."""
    rows, columns, channels = window.rows, window.columns, window.pixel_bytes
    if not program.tuning.vector_unit or x.dtype != "int8" or x.data is not None:
        return False
    is_padded = any(n.before or n.reached(n.outputs) > n.length for n in (rows, columns))
    unit = vectors.widest_unit(channels, *(program.address(each).offset for each in (x, y)))
    chunk = CHUNK_TAPS // rows.taps
    if is_padded or unit < VECTOR // 2 or columns.taps > chunk * MOST_CHUNKS:
        return False
    chunks = -(-columns.taps // chunk)
    sums = np.arange(LOWEST * window.taps, HIGHEST * window.taps + 1)
    weights, least = [*vectors.SPLIT_WEIGHTS] * chunks, sums[0] - vectors.SPLIT_REST * chunks
    if not (folded := vectors.fold_sums(program, weights, least, function(sums), *line)):
        return False
    adding = window.taps * TAP_COST + chunks * (rows.taps * ROW_COST + CHUNK_COST)
    cost = channels // unit * (adding + folded.cost + folded.loading_cost + OUTPUT_COST)
    ordinary = ordinary_cycles * program.costs.other_kernels
    if not vectors.repays(program, y.size / channels * cost, folded.tables.size, ordinary):
        return False
    program.overwrite(y, x, window.lead())
    scratch = program.scratch(len(weights) * VECTOR)
    cuts = program.tuned_slices(window.pixels, cost)
    for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
        program.tuned_step(
            kernel("vector.sums", unit=unit, chunks=chunks, **folded.folding._asdict()),
            len(pixels) * cost,
            src=src,
            dst=dst,
            chunk=chunk,
            table=folded.tables,
            factors=vectors.SPLIT_FACTORS,
            scratch=scratch,
            **window.fields(pixels),
        )
    return True
