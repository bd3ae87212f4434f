"""What the lowerings for a vector unit share."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.vector_unit import LOWEST, Folded, Staircases
from viperlite_tools.graph import Tensor
from viperlite_tools.table.program import Program

# For `split_sums`: its factors, the weights of its two bytes, and what is left of the sum.
SPLIT_FACTORS = np.repeat(np.array([1, LOWEST], np.int8), VECTOR)
SPLIT_WEIGHTS, SPLIT_REST = (128, 1), 128
SPLIT_COST = 16


def widest_unit(*amounts: int) -> int:
    """In which the vector kernels can copy, given the offsets and the steps."""
    unit = math.gcd(VECTOR, *amounts)
    return 1 if unit == 2 else unit


def start_on_vectors(program: Program, *tensors: Tensor) -> bool:
    return not any(program.address(x).offset % VECTOR for x in tensors)


def repays(program: Program, cost: float, more_bytes: int, ordinary_cost: float) -> bool:
    """A vector kernel's constants are larger, and may come from flash or through a cache."""
    return cost + more_bytes * program.tuning.weight_byte < ordinary_cost


def line_of(multiplier: int, shift: int) -> tuple[float, float]:
    """The slope and the drop of TFLM's rescaling, whose second rounding is away from zero."""
    return multiplier * 2.0 ** (shift - 31), 2.0**shift if shift < 0 else 0


def fold_sums(
    program: Program,
    weights: list[int],
    least_sum: int,
    outputs: np.ndarray,
    slope: float,
    drop: float,
    zero_point: int,
) -> Folded | None:
    """One filter for all lanes. `outputs` rise, and are for each sum that can come about.

    The last three are those of `Staircases`.
    """
    unit, low, high = program.tuning.vector_unit, int(outputs[0]), int(outputs[-1])
    assert unit
    thresholds = least_sum + np.searchsorted(outputs, np.arange(low + 1, high + 1))
    drop *= low < zero_point <= high  # or else they all lie on one side
    channel = Staircases(
        np.array([weights]),
        thresholds[None],
        np.array([slope]),
        np.array([drop]),
        zero_point,
        low,
        high,
    )
    return unit.fold(channel, VECTOR)
