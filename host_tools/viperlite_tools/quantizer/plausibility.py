"""Tells data that a model cannot have been trained on. Ranges from it would ruin the model.

A float model states no range for its input, so the evidence is in what it makes of the rows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.kinds.weighted import LSTM
from viperlite_tools.model import Model
from viperlite_tools.passes.fusion import affine_chain
from viperlite_tools.passes.tensors import floats
from viperlite_tools.quantizer.loss import classes_in
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.quantizer.simulation import simulate

LEAST_ROWS = 10
_LEAST_LABELLED = 30  # rows, for an accuracy to be evidence
# A model's mistakes, as a share of those of the best constant answer.
_RIGHT = 0.35  # with fewer it has learnt these labels
_GUESSING = 0.8  # with more it has not
_SCALES = (1000, 255, 100, 10)
# A standardised feature is suspect if its median is this large, or its width this small.
_FAR_OFF, _SQUEEZED = 4, 0.02
_HUGE_LEAD = 200  # of the best logit over the next, where 20 is certainty
_STUCK = 25  # a sigmoid's argument beyond this gives exactly 0 or 1, as far as matters
_GATES_WATCHED = 16
_FAINT = 0.02  # a deviation from row to row, in the outputs of the first weights


def check_variety(graph: Graph, rows: Rows) -> None:
    for x, values in zip(graph.inputs, rows.arrays, strict=True):
        if len(rows) >= LEAST_ROWS and x.dtype == "float32" and (values == values[0]).all():
            raise DataError(
                f"the input {x.name!r} is constant: it is the same in all {len(rows):,} rows, "
                "which shows nothing of its range. Give rows like those that the model will meet"
            )
    count = len(
        {b"".join(part.tobytes() for part in row) for row in zip(*rows.arrays, strict=True)}
    )
    if count < LEAST_ROWS:
        raise DataError(
            f"too few rows: the data has {count} that differ, and finding a model's ranges takes "
            f"at least {LEAST_ROWS}. Give a few hundred, such as some of the training data"
        )


def check_finite(rows: Rows, outputs: list[np.ndarray]) -> None:
    for values in outputs:
        if not (is_finite := np.isfinite(values).reshape(len(rows), -1).all(1)).all():
            raise DataError(
                f"{rows.sources[is_finite.argmin()]}: the float model's output is not a finite "
                "number. Scale the values as the model's training data was"
            )


def check_scale(graph: Model, rows: Rows) -> None:
    if evidence := next(_evidence(graph, rows), None):
        raise DataError(
            f"the data is on the wrong scale: {evidence}. Scale the values as the model's "
            "training data was (for pictures, with --pixel-range), or give --no-check if they are"
        )


def is_guessing(graph: Graph, rows: Rows, output: np.ndarray) -> bool:
    return _mistakes(graph, rows, output) > _GUESSING


def _evidence(graph: Model, rows: Rows) -> Iterator[str]:
    for x, values in zip(graph.inputs, rows.arrays, strict=True):
        yield from _against_normalisation(x, values, Wiring.of(graph))

    weighted = [op.output for op in graph.operators if Trait.WEIGHTED in kind_of(op).traits]
    softmaxes = [op.inputs[0] for op in graph.operators if Trait.SOFTMAX in kind_of(op).traits]
    gates = [op for op in graph.operators[:-1] if Trait.GATE in kind_of(op).traits]
    gates = gates[:: len(gates) // _GATES_WATCHED + 1]
    watched = [*weighted[:1], *softmaxes[-1:], *(op.inputs[0] for op in gates)]
    seen: dict[Tensor, list[np.ndarray]] = {x: [] for x in watched}
    output, *_ = simulate(graph, rows, lambda x, values: seen.get(x, []).append(values))
    if is_guessing(graph, rows, output):
        for change, arrays in _rescaled(rows):
            if _mistakes(graph, rows, simulate(graph, replace(rows, arrays=arrays))[0]) < _RIGHT:
                yield f"the float model gets its labels wrong, and right if it is {change}"
    span = f"its values run from {rows.arrays[0].min():.4g} to {rows.arrays[0].max():.4g}"
    if softmaxes and softmaxes[-1].shape[-1] > 1:
        logits = np.sort(np.concatenate(seen[softmaxes[-1]]))
        if (lead := np.median(logits[..., -1] - logits[..., -2])) > _HUGE_LEAD:
            yield f"{span}, so large that the model's best logit leads by {lead:,.0f}"
    stuck = [_stuck_share(op, np.concatenate(seen[op.inputs[0]])) for op in gates]
    if stuck and np.mean(stuck) > 0.3 and not _mistakes(graph, rows, output) < _RIGHT:
        yield f"{span}, so large that the model's sigmoids are stuck at their ends"
    if weighted and floats(graph.inputs) and (output.std(0) < _FAINT).all():
        is_faint = np.concatenate(seen[weighted[0]]).std(0).max() < _FAINT
        if is_faint and (softmaxes or output.std(0).max() < _FAINT * abs(output).max()):
            yield f"{span}, and differ so little that the model gives one answer for all rows"


def _stuck_share(gate: Operator, x: np.ndarray) -> float:
    arguments = x @ gate.inputs[1].values.T if gate.kind == LSTM else x
    return float(np.mean(abs(arguments) > _STUCK))


def _against_normalisation(x: Tensor, values: np.ndarray, wiring: Wiring) -> Iterator[str]:
    _, (_, scale, offset) = affine_chain(x, wiring)
    if np.ptp(scale) == 0 or not offset.any():  # it does not scale each feature
        return
    normal = (values * scale + offset).reshape(len(values), -1)
    medians, widths = np.median(normal, 0), np.ptp(normal, 0)
    is_off = (abs(medians) > _FAR_OFF) | ((widths < _SQUEEZED) & (widths > 0))
    if is_off.mean() > 0.25 or abs(medians).max() > _FAR_OFF**3:
        worst = int(np.argmax(abs(medians) * is_off))
        usual = np.broadcast_to(-offset / scale, x.shape).flat[worst]
        found = np.median(values.reshape(len(values), -1)[:, worst])
        yield (
            f"value {worst + 1} of a row is typically {found:.4g}, and the model's own "
            f"normalisation expects about {usual:.4g}"
        )


def _mistakes(graph: Graph, rows: Rows, output: np.ndarray) -> float:
    """As a multiple of those of the best constant answer. NaN where the labels cannot tell."""
    truths = rows.truths
    if truths is None or len(truths) < _LEAST_LABELLED or (truths == truths[0]).all():
        return np.nan
    if truths.ndim == 1:
        of_a_constant = 1 - np.bincount(truths).max() / len(truths)
        return (classes_in(graph, output) != truths).mean() / of_a_constant
    if np.isin(truths, (0, 1)).all():  # the outputs may be logits
        return np.nan
    return np.sqrt(((output.reshape(truths.shape) - truths) ** 2).mean() / truths.var(0).mean())


def _rescaled(rows: Rows) -> Iterator[tuple[str, list[np.ndarray]]]:
    changes = {f"divided by {n}": lambda x, n=n: x / n for n in _SCALES}
    changes |= {f"multiplied by {n}": lambda x, n=n: x * n for n in _SCALES}
    changes["standardised"] = lambda x, n=0: (x - x.mean(0)) / np.where(x.std(0), x.std(0), 1)
    for name, change in changes.items():
        yield name, [change(x) if x.dtype == "float32" else x for x in rows.arrays]
