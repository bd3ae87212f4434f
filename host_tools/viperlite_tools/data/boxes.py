"""The true objects in pictures, from YOLO's text labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from viperlite_tools.data import picture_sets
from viperlite_tools.data.inputs import Inputs
from viperlite_tools.data.label_files import read_text
from viperlite_tools.errors import DataError

_FORM = "class x_centre y_centre width height"
_SLACK = 0.01  # by which labelling tools overshoot a picture's edge


@dataclass(frozen=True)
class Truths:
    names: tuple[str, ...]  # of the data set's classes, if it has them
    objects: list[np.ndarray]  # for each picture: rows of class, left, top, right, bottom, in 0..1


class _Line(NamedTuple):
    place: str
    kind: int
    numbers: tuple[float, ...]


def read_truths(inputs: Inputs) -> Truths:
    pictures = [path for path, _ in inputs.files]
    if other := next((path for path in pictures if not picture_sets.is_picture(path)), None):
        raise DataError(f"{other} is no picture. Give only pictures: their labels are looked for")
    files = list(map(picture_sets.label_file, pictures))
    lines = [_lines(file) if file else [] for file in files]
    every_line = [line for each in lines for line in each]
    if not every_line:
        raise DataError(
            f"no picture has any labelled object. For {pictures[0]}, write `{_FORM}` for each in "
            f"{pictures[0].stem}.txt: beside it, or under labels/ in the place of images/"
        )
    names_for = cache(lambda folder: picture_sets.class_names(folder, inputs.sources))
    names, *others = {names_for(file.parent) for file in files if file}
    if others:
        raise DataError("these pictures' classes are not all named alike. Give one data set")
    for line in every_line:
        if names and line.kind >= len(names):
            raise DataError(
                f"{line.place} has class {line.kind}, and the data set names only {len(names)}, "
                f"which count from 0: {', '.join(names)}"
            )
    if all(map(_may_have_keypoints, every_line)):
        raise DataError(
            f"{every_line[0].place} may be a polygon, or a box with keypoints. Keep only `{_FORM}`"
        )
    return Truths(names, [_objects(each) for each in lines])


def _lines(path: Path) -> list[_Line]:
    lines = []
    for number, text in enumerate(read_text(path).splitlines(), 1):
        if cells := _cells(text.partition("#")[0]):
            lines.append(_line(f"{path}, line {number}", cells))
    return lines


def _cells(text: str) -> list[str]:
    """Commas part the numbers, unless something else does and they are the decimal mark."""
    cells = re.findall(r"[^\s;]+", text)
    if len(cells) > 1 and not any(cell.endswith(",") for cell in cells):
        return [cell.replace(",", ".") for cell in cells]
    return re.findall(r"[^\s;,]+", text)


def _line(place: str, cells: Sequence[str]) -> _Line:
    try:
        kind, *numbers = map(float, cells)
    except ValueError:
        kind, numbers = 0.0, []
    if len(numbers) == 5:  # a detector's own labels end in their score
        numbers.pop()
    if len(numbers) < 4 or len(numbers) % 2 or not (kind.is_integer() and 0 <= kind < 1e6):
        raise DataError(
            f"{place} is {' '.join(cells)[:60]!r}. Write `{_FORM}`, with the class as a number"
        )
    if wrong := [x for x in numbers if not -_SLACK <= x <= 1 + _SLACK]:
        raise DataError(
            f"{place} has {wrong[0]:g}. Give `{_FORM}` as fractions of the picture, from 0 to 1"
        )
    return _Line(place, int(kind), tuple(numbers))


def _may_have_keypoints(line: _Line) -> bool:
    centre, size, *points = np.reshape(line.numbers, (-1, 2))
    return bool(points) and bool((abs(points - centre) <= size / 2 + _SLACK).all())


def _objects(lines: Sequence[_Line]) -> np.ndarray:
    """A polygon counts as the box round it, and a line that is repeated counts once."""
    rows = []
    for kind, numbers in dict.fromkeys((line.kind, line.numbers) for line in lines):
        points = np.reshape(numbers, (-1, 2))
        if len(points) == 2:
            points = points[0] + [[-0.5], [0.5]] * points[1]
        rows.append([kind, *points.min(axis=0).clip(0, 1), *points.max(axis=0).clip(0, 1)])
    return np.reshape(rows, (-1, 5))
