"""The names of a model's classes, and the class that an output stands for."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph
from viperlite_tools.kinds import Trait
from viperlite_tools.model.outputs import is_measurement, is_vector, source_of
from viperlite_tools.model.values import is_quantized


class Position(str):
    """A label from a one-hot row. It counts the classes, even where their names are numbers."""


@dataclass(frozen=True)
class Prediction:
    index: int
    label: str  # the index as text where there are no labels
    score: float | None  # None where the model gives only the index

    def __str__(self) -> str:
        name = f"class {self.label}" if self.label == str(self.index) else self.label
        return name if self.score is None else f"{name} ({self.score:.3f})"


def class_count(graph: Graph) -> int | None:
    """How many classes the first output tells apart. None where it is itself a class number."""
    output = graph.outputs[0]
    if output.size > 1:
        return output.size
    return 2 if is_quantized(output) or np.dtype(output.dtype).kind == "f" else None


def is_classifier(graph: Graph) -> bool:
    """Whether naming the best class makes sense without being asked for."""
    output = graph.outputs[0]
    is_softmax = len(graph.outputs) == 1 and Trait.SOFTMAX in source_of(graph, output).traits
    return is_vector(output) and (bool(graph.labels) or is_softmax)


def check_labels(graph: Graph, labels: Sequence[str], source: str) -> None:
    output = graph.outputs[0]
    if is_measurement(graph) and len(labels) > 1:
        raise DataError(
            f"{source} has {len(labels)} labels, but the model's output is one number that is no "
            "probability, as a regression gives. Leave the labels out, or if the model is a "
            "classifier, end it with a sigmoid"
        )
    if class_count(graph) not in (None, len(labels)) and output.shape[-1:] != (len(labels),):
        raise DataError(
            f"{source} has {len(labels)} labels, but the model's output is {output}. "
            "Give one label for each class"
        )


def predict_class(scores: np.ndarray, labels: Sequence[str]) -> Prediction:
    """The best class of real outputs. A single score is the probability of class 1."""
    scores = scores.ravel()
    if len(scores) > 1:
        index = int(scores.argmax())
        score = float(scores[index])
    elif scores.dtype.kind != "f":
        index, score = int(scores[0]), None
    elif len(labels) == 1:
        index, score = 0, float(scores[0])
    else:
        index = int(scores[0] > 0.5)
        score = float(scores[0] if index else 1 - scores[0])
    return Prediction(index, labels[index] if 0 <= index < len(labels) else str(index), score)


def class_index(label: str, labels: Sequence[str], classes: int, source: str) -> int:
    """The class that a row's label means: a name from `labels`, or else a number from 0."""
    if isinstance(label, Position) and int(label) < classes:
        return int(label)
    for key in (str, folded):
        names = [key(name) for name in labels]
        if names.count(key(label)) == 1:
            return names.index(key(label))
    number, numbers = _whole_number(label), list(map(_whole_number, labels))
    if labels and None not in numbers:  # classes such as 1, 2 and 3, whose numbers are their names
        if number in numbers:
            return numbers.index(number)
    elif number is not None and 0 <= number < classes:
        return number
    if labels:
        raise DataError(f"{source}: {label!r} is none of the labels: {', '.join(labels)}")
    raise DataError(
        f"{source}: {label!r} is not a class number from 0 to {classes - 1}. "
        "To use names, give --labels FILE with one to a line, in the model's order"
    )


def _whole_number(label: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"(-?\d{1,9})([.,]0*)?", label)) else None


def folded(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().strip()
