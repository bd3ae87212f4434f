"""The ESP32-S3's vector unit, PIE. Whatever it cannot take is left to MAC16.

It is a coprocessor, which ESP-IDF turns on at its first use and saves when another task needs it.
No kernel keeps anything in it from one call to the next.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.encoding import InstructionSet
from viperlite_tools.codegen.isa.xtensa import XtensaMac16
from viperlite_tools.codegen.isa.xtensa.forms import BASE, LOOP_MAC16_AND_FPU
from viperlite_tools.codegen.isa.xtensa_pie import (
    copies,
    folded_loops,
    folding,
    lookups,
    products,
    splitting,
    trials,
)
from viperlite_tools.codegen.isa.xtensa_pie.forms import PIE
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.codegen.vector_unit import Folded, Staircases, VectorUnit

_LOOPS = (
    copies.copy_items,
    copies.copy_window,
    copies.largest_of_windows,
    products.multiply_patches,
    folded_loops.fold_patches,
    folded_loops.fold_windows,
    folded_loops.fold_pairs,
    folded_loops.fold_products,
    splitting.split_sums,
    lookups.look_up_vectors,
    trials.try_instructions,
)

# The ESP32's, but that the bus to the flash takes 82 ns less for a byte: 13 cycles at 160 MHz.
_COSTS = replace(
    XtensaMac16.tuning.costs, streamed_byte=XtensaMac16.tuning.costs.streamed_byte - 13
)


class Pie(VectorUnit):
    def patch_bytes(self, depth: int) -> int:
        return aligned(depth, VECTOR if depth <= products.LONGEST_UNROLLED else 2 * VECTOR)

    def pack_filters(self, weights: np.ndarray, headers: np.ndarray) -> np.ndarray:
        depth = weights.shape[1]
        padded = np.pad(weights, ((0, 0), (0, self.patch_bytes(depth) - depth)))
        return np.hstack([headers.view(np.int8), padded.astype(np.int8)])

    def product_costs(self, depth: int) -> tuple[float, float]:
        return products.costs(self.patch_bytes(depth))

    def fold(self, channels: Staircases, lanes: int) -> Folded | None:
        return folding.fold(channels, lanes)

    def fold_pair(self, outputs: np.ndarray, slopes: tuple[float, float]) -> Folded | None:
        return folding.fold_pair(outputs, slopes)

    def known_answers(self) -> dict[str, Any]:
        return trials.known_answers()


class XtensaPie(XtensaMac16):
    instructions = InstructionSet([*BASE, *LOOP_MAC16_AND_FPU, *PIE])
    inner_loops: ClassVar = {**XtensaMac16.inner_loops, **{x.__name__: x for x in _LOOPS}}
    tuning = replace(XtensaMac16.tuning, costs=_COSTS, alignment=VECTOR, vector_unit=Pie())
