"""A detector's precision, recall and mAP, on pictures with YOLO's text labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viperlite_tools.api import matching
from viperlite_tools.api.matching import Outcome
from viperlite_tools.api.session import Session, check_scale
from viperlite_tools.data.boxes import Truths, read_truths
from viperlite_tools.data.inputs import Inputs
from viperlite_tools.data.labels import folded
from viperlite_tools.data.picture_sets import is_picture
from viperlite_tools.data.results import DetectedObject
from viperlite_tools.data.rows import Row
from viperlite_tools.errors import DataError, plural
from viperlite_tools.graph.detection import Decoding, Scoring
from viperlite_tools.model import Model
from viperlite_tools.model.views import View, view_of

LOWEST_SCORE = 0.01  # mAP ranks the boxes from here up


@dataclass(frozen=True)
class Counts:
    """At the detector's threshold. A share of nothing is None."""

    objects: int
    correct: int
    false: int
    missed: int
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class ClassScore(Counts):
    label: str
    average_precision: float | None
    precisions: list[float]  # at each of matching.RECALLS


@dataclass(frozen=True)
class Detection(Counts):
    mean_average_precision: float  # of the classes that have objects
    classes: list[ClassScore]
    by_centre: bool  # as for FOMO, or else by overlap
    threshold: float
    pictures: int
    backgrounds: int  # pictures without any object
    cut_off: int  # objects that are mostly outside the crop, which count for nothing
    left_out: list[str]  # classes that only the model has, or only the data set
    saturated: int = 0

    @property
    def measure(self) -> str:
        return "mAP by centre" if self.by_centre else "mAP at 0.5"

    @property
    def notes(self) -> Iterator[str]:
        yield f"The counts, precision and recall are for scores from {self.threshold:g}."
        if self.by_centre:
            yield (
                "FOMO's boxes are judged as Edge Impulse does: one is correct if its centre is "
                f"within {matching.FARTHEST_CENTRE:.0%} of the picture from an object's."
            )
        if self.backgrounds:
            yield f"Pictures with no labelled object, taken for background: {self.backgrounds:,}."
        if self.cut_off:
            yield f"Objects left out, since the crop hides over half of each: {self.cut_off:,}."
        if self.left_out:
            names = ", ".join(self.left_out[:8]) + ", ..." * (len(self.left_out) > 8)
            yield f"Classes left out, since the model and the data set do not share them: {names}."

    def __str__(self) -> str:
        return (
            f"{self.measure} {share(self.mean_average_precision)}, precision "
            f"{share(self.precision)}, recall {share(self.recall)} ({self.objects:,} "
            f"{plural('object', self.objects)} in {self.pictures:,} "
            f"{plural('picture', self.pictures)})"
        )


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


class Class(NamedTuple):
    name: str
    label: str  # in the model's results
    number: int  # in the data set's labels


class Labelled(NamedTuple):
    objects: list[np.ndarray]  # as in Truths
    classes: list[Class]
    left_out: list[str]


class Sighting(NamedTuple):
    """What was found in one picture."""

    size: tuple[int, int]  # its width and height
    objects: Sequence[DetectedObject]


def is_for_objects(inputs: Inputs) -> bool:
    """With arrays in the place of pictures, a detector's outputs are numbers like any others."""
    has_pictures = any(is_picture(path) for path, _ in inputs.files)
    return has_pictures and inputs.model.decoder is not None


def evaluate_detector(session: Session, inputs: Inputs, truths: Labelled) -> Detection:
    rows = session.track("evaluating", inputs, check_scale(inputs))
    return score(session.graph, truths, [_sighting(session, row) for row in rows])


def _sighting(session: Session, row: Row) -> Sighting:
    """The objects that `run` gives, and then those that only a lower threshold shows."""
    assert row.size
    threshold = _decoding(session.graph).threshold
    session.set_threshold(min(LOWEST_SCORE, threshold))
    found = session.run_row(row).objects or ()
    session.set_threshold(threshold)
    if finds_cells(session.graph):  # which join up as the threshold falls, so it runs twice
        weaker = [each for each in found if each.score < threshold]
        found = [*(session.run_row(row).objects or ()), *weaker]
    return Sighting(row.size, found)


def labelled(inputs: Inputs) -> Labelled:
    """Classes are paired by name where both sides have names, and otherwise by number."""
    model, truths = inputs.model, read_truths(inputs)
    labels = model.labels or list(map(str, _decoding(model).numbers))
    if model.labels and truths.names:
        return _paired_by_name(labels, truths)
    count = len(truths.names) or 1 + max(int(x[:, 0].max(initial=0)) for x in truths.objects)
    if count > len(labels) or (truths.names and count < len(labels)):
        raise DataError(
            f"the data set has {count} classes and the model {len(labels)}, so they cannot be "
            "paired by number. Name the model's with --labels, and the data set's in classes.txt"
        )
    names = truths.names or model.labels or map(str, range(len(labels)))
    return Labelled(truths.objects, list(map(Class, names, labels, range(len(labels)))), [])


def _paired_by_name(labels: Sequence[str], truths: Truths) -> Labelled:
    """One side may have more classes. If both have, a name is more likely to be misspelt."""
    numbers = {folded(name): number for number, name in enumerate(truths.names)}
    classes = [Class(x, x, numbers[folded(x)]) for x in labels if folded(x) in numbers]
    unlabelled = [x for x in labels if folded(x) not in numbers]
    unknown = [x for x in truths.names if folded(x) not in map(folded, labels)]
    if len(numbers) < len(truths.names):
        raise DataError(f"the data set has a name twice: {', '.join(truths.names)}")
    if unlabelled and unknown:
        raise DataError(
            f"the data set has {', '.join(unknown[:8])}, where the model has "
            f"{', '.join(unlabelled[:8])}. Give the model the data set's names, with --labels"
        )
    return Labelled(truths.objects, classes, unlabelled or unknown)


def score(model: Model, truths: Labelled, sightings: Sequence[Sighting]) -> Detection:
    threshold, by_centre = _decoding(model).threshold, finds_cells(model)
    judge = matching.by_centre if by_centre else matching.by_overlap
    views = [view_of(model, each.size) for each in sightings]
    scores, cut_off = [], 0
    for kind in truths.classes:
        judged: list[tuple[float, Outcome]] = []
        objects = 0
        for (size, found), view, true in zip(sightings, views, truths.objects, strict=True):
            found = sorted((x for x in found if x.label == kind.label), key=lambda x: -x.score)
            corners = [(x.x, x.y, x.x + x.width, x.y + x.height) for x in found]
            boxes = _within_view(np.reshape(corners, (-1, 4)), view)
            true = _within_view(true[true[:, 0] == kind.number, 1:] * np.tile(size, 2), view)
            judged += zip((x.score for x in found), judge(boxes, true), strict=True)
            hidden = int(matching.is_cut_off(true).sum())
            objects, cut_off = objects + len(true) - hidden, cut_off + hidden
        scores.append(_class_score(kind.name, judged, objects, threshold))
    averages = [x.average_precision for x in scores if x.average_precision is not None]
    if not averages:
        raise DataError("no labelled object is of the model's classes and within its crop")
    return Detection(
        *_counts(*np.sum([(x.objects, x.correct, x.false, x.missed) for x in scores], 0).tolist()),
        mean_average_precision=float(np.mean(averages)),
        classes=[x for x in scores if x.objects or x.false],
        by_centre=by_centre,
        threshold=threshold,
        pictures=len(sightings),
        backgrounds=sum(not len(each) for each in truths.objects),
        cut_off=cut_off,
        left_out=truths.left_out,
    )


def _within_view(pixels: np.ndarray, view: View) -> np.ndarray:
    """Corners as fractions of the part of the picture that the model sees."""
    starts = [max(0, each.start) for each in view]
    lengths = [min(each.length, each.end) for each in view]
    return (pixels - np.tile(starts, 2)) / np.tile(lengths, 2)


def _class_score(
    name: str, judged: list[tuple[float, Outcome]], objects: int, threshold: float
) -> ClassScore:
    shown = [outcome for score, outcome in judged if score >= threshold]
    hits, again, false = map(shown.count, (Outcome.HIT, Outcome.AGAIN, Outcome.FALSE))
    curve = matching.precision_curve(judged, objects).tolist() if objects else []
    counts = _counts(objects, hits + again, false, objects - hits)
    return ClassScore(*counts, name, float(np.mean(curve)) if curve else None, curve)


def _counts(
    objects: int, correct: int, false: int, missed: int
) -> tuple[int, int, int, int, float | None, float | None]:
    precision = correct / (correct + false) if correct + false else None
    recall = correct / (correct + missed) if objects else None
    return objects, correct, false, missed, precision, recall


def finds_cells(model: Model) -> bool:
    """Whether it is FOMO, whose boxes are only the cells round an object's centre."""
    return _decoding(model).scoring is Scoring.GRID


def _decoding(model: Model) -> Decoding:
    assert model.decoder
    return model.decoder.options["decoding"]
