"""The int8 dense layers of an unrolled recurrent layer.

Every time step has the same weights, and scales of its own. With those in a step apart, the
weights are stored once. That step starts a chain, which the cell's gates then join.
"""

from __future__ import annotations

import numpy as np

from viperlite.kernels import chain
from viperlite_tools.graph import Operator
from viperlite_tools.kinds import data_of, weights_of
from viperlite_tools.lower.shared.chaining import add_link, may_chain
from viperlite_tools.lower.weighted.integer_filters import filters_of
from viperlite_tools.lower.weighted.integer_sums import dense
from viperlite_tools.table.program import BLOCK_BYTES, Program, words

CYCLES = 150
LEAST_WEIGHTS = 256  # fewer are not worth a step of their own
MOST_FILTERS = BLOCK_BYTES // 8


def share_weights(op: Operator, program: Program) -> bool:
    """Says whether it took the layer."""
    x, weights, y = data_of(op), weights_of(op), op.output
    saved = (len(program.wiring.readers(weights)) - 1) * weights.size
    is_time_step = saved > 0 and y.size == weights.shape[0]
    is_worth_it = weights.size >= LEAST_WEIGHTS and y.size <= MOST_FILTERS
    if not (is_time_step and y.dtype == "int8" and is_worth_it) or program.tuning.is_lean:
        return False
    filters = filters_of(op, weights.values)
    biases, multipliers, shifts = filters.packed_for_a_vector(program.tuning)[1].astype(np.int64).T
    fits = filters.saturated and np.abs(biases).max() < 2 ** (31 - chain.SHIFT_BITS)
    if not (fits and program.address(x).offset % 4 == 0 and may_chain(program, y, saved)):
        return False
    program.count_macs(weights.size)
    add_link(
        program,
        chain.Rescaling,
        y,
        CYCLES,
        operation=chain.RESCALE,
        a=dense(program, filters, program.address(x), None),
        b=program.constant(words(multipliers, biases << chain.SHIFT_BITS | shifts)),
        zero_point=y.zero_point,
    )
    return True
