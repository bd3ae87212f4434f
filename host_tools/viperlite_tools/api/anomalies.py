"""How well an anomaly score tells abnormal rows from normal ones, and where to put the alarm."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from viperlite_tools.api.regression import numbers_in
from viperlite_tools.api.session import Session, check_scale
from viperlite_tools.data.inputs import Inputs
from viperlite_tools.data.normal_labels import is_plus_or_minus_one, is_telling, normal_labels
from viperlite_tools.data.rows import Row
from viperlite_tools.errors import DataError, UsageError
from viperlite_tools.graph.fixed_point import dequantize
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import has_anomaly_score
from viperlite_tools.model.outputs import is_measurement

Normal = str | int | Sequence[str | int]
"""The label of normal rows, or several."""


@dataclass(frozen=True)
class Alarm:
    """What `m.anomaly > threshold` does."""

    threshold: float
    false_alarms: int  # normal rows
    caught: int  # abnormal rows
    false_alarm_rate: float
    caught_rate: float


@dataclass(frozen=True)
class Separation:
    normal_labels: list[str]
    abnormal_labels: list[str]
    normal_scores: np.ndarray
    abnormal_scores: np.ndarray
    not_ready: int  # rows that ended early, which count for nothing
    saturated: int  # values of normal rows; those of abnormal ones are meant to

    @property
    def auc(self) -> float:
        """The area under the ROC curve: the chance that the abnormal row of a pair scores more."""
        _, false_alarms, caught = self.curve()
        return float(np.diff(false_alarms) @ (caught[1:] + caught[:-1]) / 2)

    @property
    def alarm(self) -> Alarm:
        """With the most between the share that it catches and its share of false alarms."""
        _, false_alarms, caught = self.curve()
        return self._alarm(int(np.round(caught - false_alarms, 12).argmax()))

    def alarm_within(self, false_alarm_rate: float) -> Alarm:
        """The one that catches most, with false alarms on no more than this share of rows."""
        _, false_alarms, caught = self.curve()
        return self._alarm(int(np.where(false_alarms <= false_alarm_rate, caught, -1).argmax()))

    def curve(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each score from the highest down, with the shares of either kind of row above it."""
        kinds = self.normal_scores, self.abnormal_scores
        levels = np.append(np.unique(np.concatenate(kinds))[::-1], -np.inf)
        above = [(len(x) - np.sort(x).searchsorted(levels, "right")) / len(x) for x in kinds]
        return levels, above[0], above[1]

    def _alarm(self, point: int) -> Alarm:
        levels = self.curve()[0]
        threshold = _between(levels[point], levels[point - 1] if point else np.inf)
        normal, abnormal = self.normal_scores > threshold, self.abnormal_scores > threshold
        rates = float(normal.mean()), float(abnormal.mean())
        return Alarm(threshold, int(normal.sum()), int(abnormal.sum()), *rates)

    def __str__(self) -> str:
        alarm = self.alarm
        text = (
            f"area under the curve {self.auc:.4f}; a score above {alarm.threshold} catches "
            f"{alarm.caught} of {len(self.abnormal_scores)} abnormal rows, with false alarms on "
            f"{alarm.false_alarms} of {len(self.normal_scores)} normal ones"
        )
        return text + f"; {self.not_ready} more rows ended early" * bool(self.not_ready)


def _between(low: float, high: float) -> float:
    """A short number in the middle half, so that it does as reported when it is typed in."""
    gap = high - low if high < np.inf else abs(low) / 100
    rounded = (float(f"{low + gap / 2:.{digits}g}") for digits in range(1, 18))
    return next(x for x in rounded if abs(x - (low + gap / 2)) <= gap / 4)


def is_of_anomalies(model: Model, inputs: Inputs, normal: Normal) -> bool:
    """An export that also classifies is judged on that, unless the labels speak of anomalies.

    Any model of one number, such as an error that it computes itself, is one if `normal` is given.
    """
    if _names(normal):
        if not has_anomaly_score(model) and not is_measurement(model):
            raise UsageError(
                f"{model.name} gives no anomaly score: leave out --normal, or give --autoencoder "
                "if it is one"
            )
        return True
    if not (model.front_end and model.front_end.anomaly and len(model.outputs) > 1):
        return has_anomaly_score(model)
    labels = set() if inputs.is_live else {row.label or "" for row in inputs}
    classes = {name.casefold() for name in model.labels}
    return any(is_telling(label) and label.casefold() not in classes for label in labels)


def check_both_kinds(model: Model, inputs: Inputs, normal: Normal) -> None:
    if not inputs.is_live:
        _normal_among(model, inputs, set(map(_label_of, inputs)), normal)


def evaluate_anomalies(
    session: Session, inputs: Inputs, normal: Normal, reset_each_row: bool
) -> Separation:
    graph, labels, results, not_ready = session.graph, [], [], 0
    session.reset()
    for row in session.track("evaluating", inputs, check_scale(inputs)):
        if reset_each_row:
            session.reset()
        label, result = _label_of(row), session.run_row(row, raw=inputs.options.raw)
        if not result.ready:
            not_ready += row.time is None  # most hops of a recording are not meant to give one
            continue
        if (score := result.anomaly) is None:
            output = result.output
            score = (dequantize(output, graph.outputs[0]) if inputs.options.raw else output).item()
        if not np.isfinite(score):
            raise DataError(f"{row.source} has the anomaly score {score}. Leave it out")
        labels.append(label)
        results.append((score, row.saturated))
    if not labels:
        raise DataError("no row gave a score. Give the model more")
    usual = _normal_among(graph, inputs, set(labels), normal)
    is_normal = np.array([label in usual for label in labels])
    scores, saturated = np.transpose(results)
    return Separation(
        sorted(usual),
        sorted(set(labels) - usual),
        scores[is_normal],
        scores[~is_normal],
        not_ready,
        int(saturated[is_normal].sum()),
    )


def _names(normal: Normal) -> list[str]:
    return [str(normal)] if isinstance(normal, str | int) else list(map(str, normal))


def _normal_among(
    model: Model, inputs: Inputs, labels: Collection[str], normal: Normal
) -> set[str]:
    named = _names(normal)
    if not named and model.normality is not None and is_plus_or_minus_one(labels):
        named = ["1"]  # as the model's own first output has it
    # An export that only scores anomalies may list labels that it never learnt.
    classes = model.labels if model.front_end and len(model.outputs) > 1 else ()
    return normal_labels(labels, named, classes, inputs.options.label_column)


def _label_of(row: Row) -> str:
    if row.label is None:
        raise DataError(
            f"{row.source} has no label. Give a folder with `normal` and `abnormal` in it, a "
            "table with a column named `label` (or use --label-column), or an .npz with `labels`"
        )
    if len(numbers_in(row.label)) > 1:
        raise DataError(f"{row.source} has several numbers as its label: give it one, or a name")
    return row.label
