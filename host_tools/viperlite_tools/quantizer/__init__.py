"""A float32 network and rows in, an int8 network out.

1. `preparation` fuses layers, so that fewer values are rounded.
2. `balancing` rescales features, so that one scale suits all those of a tensor.
3. `distances` finds scores that have to rise beyond what the rows show.
4. `ranges` measures each tensor on the rows.
5. `search` finds the layers that need more than 8 bits.
6. `conversion` writes the integer graph.

Then every row is run through both networks. If one has lost its answer, all is done again with it.
`flags` makes up further rows for this, and for the ranges.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.model import Model
from viperlite_tools.model.state import is_stream
from viperlite_tools.quantizer.balancing import balance
from viperlite_tools.quantizer.conversion import LayerTypes, Quantizer
from viperlite_tools.quantizer.distances import room_for_distances
from viperlite_tools.quantizer.flags import with_rare_flags
from viperlite_tools.quantizer.loss import Loss
from viperlite_tools.quantizer.preparation import prepare
from viperlite_tools.quantizer.ranges import Ranges
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.quantizer.search import search
from viperlite_tools.quantizer.simulation import simulate

Reason = Literal["accuracy", "distance", "feature scales", "features", "no int8 form"]
Progress = Callable[[str, int, int | None], None]


@dataclass(frozen=True)
class KeptLayer:
    """A layer that computes in more than 8 bits."""

    index: int  # in the quantised network
    kind: str
    dtype: str
    reason: Reason


@dataclass(frozen=True)
class Outcome:
    network: Model
    kept: list[KeptLayer]
    is_calibrated: np.ndarray  # for each row
    is_recalled: np.ndarray  # whether it was set aside at first, and its kind of row needs it


def quantize_network(
    network: Model,
    rows: Rows,
    is_held: np.ndarray,
    is_far: np.ndarray,
    trial_rows: int,
    progress: Progress,
) -> Outcome:
    """Calibrates without the rows that are held out or far out, unless that changes their answers.

    Each choice of types is tried on about `trial_rows` of them.
    """
    judge, streams = Loss(network, rows, is_far), is_stream(network)
    is_usual, is_recalled = ~is_held & ~is_far, judge.far_classes()
    flagged, donors = with_rare_flags(network, rows, is_usual)
    flag_judge = Loss(network, flagged, np.zeros(len(flagged), bool)) if len(flagged) else None
    is_used, is_tried = is_usual | is_recalled, is_recalled.copy()
    is_tried[is_usual] = rows.where(is_usual).choose(trial_rows, streams)
    while True:
        trial = rows.where(is_tried)
        loss = Loss(network, trial, is_far[is_tried])
        used = rows.where(is_used) + flagged.where(is_used[donors])
        quantized, kept = _attempt(network, used, trial, loss, progress)
        is_lost = judge.changed(simulate(quantized, rows))
        if flag_judge:
            is_lost[donors[flag_judge.changed(simulate(quantized, flagged))]] = True
        is_lost &= ~is_tried
        if streams:  # a row alone lacks the state that it had, so the report has to show its loss
            is_lost &= ~is_held
        if not is_lost.any():
            return Outcome(quantized, kept, is_used, is_recalled)
        is_recalled |= is_lost & ~is_used
        is_used, is_tried = is_used | is_lost, is_tried | is_lost


def _attempt(
    network: Model, rows: Rows, trial: Rows, loss: Loss, progress: Progress
) -> tuple[Model, list[KeptLayer]]:
    progress("calibrating", 0, 2)
    graph = prepare(network)
    scalers, bounds = balance(graph, rows)
    progress("calibrating", 1, 2)
    wide = room_for_distances(graph, trial, bounds)
    quantizer = Quantizer(graph, Ranges(graph, rows, bounds))
    progress("calibrating", 2, 2)
    trials = itertools.count()

    def loss_of(types: LayerTypes) -> float:
        progress("choosing types", next(trials), None)
        return loss(simulate(quantizer.convert(types)[0], trial))

    types = search(quantizer, {**wide, **dict.fromkeys(scalers, "float32")}, loss_of)
    quantized, origins = quantizer.convert(types)

    def reason(op: Operator) -> Reason:
        if op in scalers:
            return "feature scales"
        if op in wide and types[op] == wide[op]:
            return "distance"
        return "accuracy" if quantizer.type_of(op, "int8") == "int8" else "no int8 form"

    kept = [
        KeptLayer(op.index, op.kind, op.output.dtype, reason(origin))
        for op, origin in zip(quantized.operators, origins, strict=True)
        if origin and op.outputs and op.output.dtype in ("int16", "float32")
        if Trait.SELECTION not in kind_of(op).traits or quantizer.type_of(origin, "int8") != "int8"
    ]
    return quantized, kept
