"""How a detector's tensors become boxes, in the same terms for every family."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.custom_options import read_options

MOST_OBJECTS = 50


class Scoring(enum.Enum):
    """A row's score. Its label is its best class, except in the last two."""

    BEST_CLASS = enum.auto()
    OBJECTNESS = enum.auto()
    PRODUCT = enum.auto()  # of those two
    SOFTMAX = enum.auto()  # the sigmoid of the objectness, times the softmax of the best class
    LISTED = enum.auto()  # the objectness, and the one "class" is the label's number
    GRID = enum.auto()  # a row is a cell with no box, and an object is the cells that touch


class Coding(enum.Enum):
    """What the two values of a box along an axis are, once multiplied by their factors."""

    CORNERS = enum.auto()
    CENTRES = enum.auto()  # and sizes
    SHIFTS = enum.auto()  # the distance from the anchor and the size, both in the anchor's size
    OFFSETS = enum.auto()  # the same, with the logarithm of the size
    CELLS = enum.auto()  # that logarithm, and before its factor the logit of the distance


class Rivals(enum.Enum):
    """The boxes that suppress each other."""

    NONE = enum.auto()
    ALL = enum.auto()
    SAME_CLASS = enum.auto()
    EVERY_CLASS = enum.auto()  # the same, and a row is a candidate in each class that it reaches


@dataclass(frozen=True, eq=False)
class Columns:
    """Some of a tensor's elements as a table: their places in it, by row and column."""

    tensor: Tensor
    places: np.ndarray

    @classmethod
    def of(cls, tensor: Tensor, rows: int) -> Columns:
        return cls(tensor, np.arange(tensor.size).reshape(rows, -1))

    @property
    def rows(self) -> int:
        return self.places.shape[0]

    @property
    def count(self) -> int:
        return self.places.shape[1]

    @property
    def transposed(self) -> Columns:
        return Columns(self.tensor, self.places.T)

    def __getitem__(self, columns: slice | list[int]) -> Columns:
        return Columns(self.tensor, self.places[:, columns])


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that are evenly spaced in their tensors."""

    classes: Columns
    boxes: Columns | None = None  # x, y, and then width and height or the other corner
    objectness: Columns | None = None  # of the same type and scale as the classes
    anchors: np.ndarray | None = None  # for each row: x, y, width and height


@dataclass(frozen=True, eq=False)
class Decoding:
    """Boxes come out in fractions of the model's input."""

    parts: list[Part]
    class_count: int
    threshold: float
    overlap: float = 1.0
    scoring: Scoring = Scoring.BEST_CLASS
    coding: Coding = Coding.CORNERS
    rivals: Rivals = Rivals.SAME_CLASS
    factors: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)
    unit: float = 1.0  # by which scores are multiplied
    logits: bool = False  # whether the score has yet to go through a sigmoid
    background: bool = False  # whether the file has a class for it, before those of the parts
    grid: tuple[int, int] = (0, 0)  # rows and columns
    most: int = MOST_OBJECTS
    most_in_class: int | None = None

    @property
    def tensors(self) -> list[Tensor]:
        tables = (x for part in self.parts for x in (part.classes, part.boxes, part.objectness))
        return list(dict.fromkeys(table.tensor for table in tables if table))

    @property
    def numbers(self) -> range:
        """What stands for each class where there are no labels."""
        return range(self.background, self.background + self.class_count)


def post_process_options(op: Operator) -> dict[str, Any]:
    """Those of a TFLite_Detection_PostProcess, with TFLM's defaults."""
    options = read_options(op)
    defaults = {"detections_per_class": 100, "use_regular_nms": False}
    return defaults | (options if isinstance(options, dict) else {})
