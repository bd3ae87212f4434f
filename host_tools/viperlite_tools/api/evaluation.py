"""Accuracy and a confusion matrix over labelled rows, or the error of a regression."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from viperlite_tools.api.anomalies import (
    Normal,
    Separation,
    check_both_kinds,
    evaluate_anomalies,
    is_of_anomalies,
)
from viperlite_tools.api.detection import Detection, evaluate_detector, is_for_objects, labelled
from viperlite_tools.api.regression import Regression, numbers_in, target_of
from viperlite_tools.api.session import Session, as_inputs, check_scale
from viperlite_tools.data.inputs import Inputs, InputSource
from viperlite_tools.data.labels import class_count, class_index
from viperlite_tools.data.rows import Row
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph
from viperlite_tools.graph.fixed_point import dequantize
from viperlite_tools.model import Model
from viperlite_tools.model.outputs import is_measurement, is_vector
from viperlite_tools.quantizer.loss import classes_in

MAX_CLASSES = 2048

_POSITIVE = ("positive", "positives", "pos")
_NEGATIVE = ("negative", "negatives", "neg", "other")


@dataclass(frozen=True)
class Evaluation:
    labels: list[str]
    confusion: np.ndarray  # rows counted by [true class, predicted class]
    not_ready: int  # rows that ended early, which count for nothing
    saturated: int

    @property
    def correct(self) -> int:
        return int(self.confusion.trace())

    @property
    def total(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float:
        return self.correct / self.total

    def __str__(self) -> str:
        text = f"accuracy {self.accuracy:.1%} ({self.correct} of {self.total})"
        return text + f"; {self.not_ready} more rows ended early" * bool(self.not_ready)


def evaluate(
    session: Session,
    data: InputSource | Inputs,
    *,
    raw: bool = False,
    reset_each_row: bool = False,
    normal: Normal = (),
) -> Detection | Evaluation | Regression | Separation:
    """Compare the model's first output with each row's label: as objects, a class or numbers.

    An anomaly score is compared with whether the label is among the `normal` ones.
    """
    inputs = as_inputs(session.graph, data, raw)
    return prepare_evaluation(session.graph, inputs, normal, reset_each_row)(session)


def prepare_evaluation(
    graph: Model, inputs: Inputs, normal: Normal, reset_each_row: bool
) -> Callable[[Session], Detection | Evaluation | Regression | Separation]:
    """Refuse what cannot be scored, with no board involved, and give the rest of `evaluate`."""
    if is_for_objects(inputs):
        truths = labelled(inputs)
        return lambda session: evaluate_detector(session, inputs, truths)
    if is_of_anomalies(graph, inputs, normal):
        check_both_kinds(graph, inputs, normal)
        return lambda session: evaluate_anomalies(session, inputs, normal, reset_each_row)
    if graph.front_end and graph.front_end.detected:
        _check_wake_word_folders(graph, inputs)
        return lambda session: _evaluate_wake_word(session, inputs)
    check: Callable[[Graph, Row], object] | None = None
    for row in () if inputs.is_live else inputs:
        check = check or (target_of if _is_regression(graph, row) else _true_class)
        check(graph, row)
    return lambda session: _evaluate_rows(session, inputs, reset_each_row)


def _evaluate_rows(
    session: Session, inputs: Inputs, reset_each_row: bool
) -> Evaluation | Regression:
    graph = session.graph
    truths, outputs = [], []
    not_ready = saturated = 0
    is_regression = None
    session.reset()
    for row in session.track("evaluating", inputs, check_scale(inputs)):
        is_regression = _is_regression(graph, row) if is_regression is None else is_regression
        truth = target_of(graph, row) if is_regression else _true_class(graph, row)
        if reset_each_row:
            session.reset()
        result = session.run_row(row, raw=inputs.options.raw)
        saturated += row.saturated
        if result.ready:
            output = result.output.ravel()
            truths.append(truth)
            outputs.append(dequantize(output, graph.outputs[0]) if inputs.options.raw else output)
        elif row.time is None:  # most hops of a recording are not meant to give a result
            not_ready += 1
    if not truths:
        raise DataError(f"the model ended early on all {not_ready} rows. Give it more")
    found = np.array(outputs)
    return score(graph, settled(graph, np.array(truths), found), found, not_ready, saturated)


def truths_of(graph: Graph, rows: Sequence[Row]) -> np.ndarray:
    """The class of each row, or in a second dimension its numbers."""
    truth_of = target_of if _is_regression(graph, rows[0]) else _true_class
    return np.array([truth_of(graph, row) for row in rows])


def settled(graph: Graph, truths: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Targets of 0 and 1 become classes, if the model's one number is a logit.

    It is none if it stays near the targets, as a regression does, or if it is never negative for
    class 0, as a distance is.
    """
    if graph.labels or not is_measurement(graph) or not np.isin(truths, (0, 1)).all():
        return truths
    is_logit = (abs(outputs - 0.5) > 1).any() and (truths.all() or (outputs < 0).any())
    return truths.ravel().astype(int) if is_logit else truths


def score(
    graph: Graph, truths: np.ndarray, outputs: np.ndarray, not_ready: int = 0, saturated: int = 0
) -> Evaluation | Regression:
    """`outputs` has the real values of the first output, by row."""
    if truths.ndim == 2:
        return Regression(
            truths, outputs.reshape(truths.shape).astype(float), not_ready, saturated
        )
    answers = classes_in(graph, outputs).tolist()
    return Evaluation(*_confusion(graph, truths.tolist(), answers), not_ready, saturated)


def _is_regression(graph: Graph, first: Row) -> bool:
    """Several outputs may be the logits of classes or numbers: the labels show which."""
    return is_measurement(graph) or len(numbers_in(first.label)) == graph.outputs[0].size > 1


def _confusion(
    graph: Graph, truths: list[int], answers: list[int]
) -> tuple[list[str], np.ndarray]:
    seen = truths + answers
    if min(seen) < 0 or max(seen) >= MAX_CLASSES:
        raise DataError(f"the model's output is not a class number from 0 to {MAX_CLASSES - 1}")
    classes = max(class_count(graph) or len(graph.labels), max(seen) + 1)
    confusion = np.zeros((classes, classes), np.int64)
    np.add.at(confusion, (truths, answers), 1)
    return [*graph.labels, *map(str, range(len(graph.labels), classes))], confusion


def _evaluate_wake_word(session: Session, inputs: Inputs) -> Evaluation:
    """Count whole recordings: by whether their label is the wake word, and whether it fired."""
    graph, outcomes = session.graph, []
    for row in session.track("evaluating", inputs, inputs.check()):
        if row.time == 0 or not outcomes:
            outcomes.append([_is_wake_word(graph, row.label or ""), False])
        outcomes[-1][1] |= bool(session.run_row(row).detections)
    confusion = np.zeros((2, 2), np.int64)
    for is_wake_word, has_fired in outcomes:
        confusion[int(is_wake_word), int(has_fired)] += 1
    return Evaluation(["other", graph.labels[0]], confusion, 0, 0)


def _is_wake_word(graph: Graph, label: str) -> bool:
    return _letters(label) in map(_letters, (graph.labels[0], graph.name, *_POSITIVE))


def _check_wake_word_folders(graph: Graph, inputs: Inputs) -> None:
    labels = {row.label or "" for row in inputs}
    is_clear = any(_is_wake_word(graph, label) for label in labels)
    if "" in labels or not (is_clear or all(_letters(label) in _NEGATIVE for label in labels)):
        found = f"none of {', '.join(sorted(labels)[:8])} names the word: " * ("" not in labels)
        raise DataError(
            f"{found}give a folder of recordings, with those of {graph.labels[0]!r} in a "
            "subfolder of that name or `positive`, and the others in one such as `negative`"
        )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _true_class(graph: Graph, row: Row) -> int:
    output, classes = graph.outputs[0], class_count(graph)
    if not is_vector(output) or output.size > MAX_CLASSES:
        raise DataError(
            f"the model's output is {output}, not one score for each of its classes. For its "
            "error, give the true outputs as `y` in an .npz"
        )
    if graph.labels and classes not in (None, len(graph.labels)):
        raise DataError("a model with one score needs two labels: the low class, then the high")
    if row.label is None:
        raise DataError(
            f"{row.source} has no label. Give a table with a column named `label` (or use "
            "--label-column), an .npz with `labels`, or a folder with a subfolder for each class"
        )
    classes = classes or len(graph.labels) or MAX_CLASSES
    return class_index(row.label, graph.labels, classes, row.source)
