"""`m.detections` for FOMO. The host reads its grids with the same function."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viperlite.model import Model

    Found = tuple[str, int, int, int, int, float]


def find_objects(
    scores: Sequence[float],
    grid: Sequence[int],
    image: Sequence[int],
    labels: Sequence[str],
    threshold: float,
) -> list[Found]:
    """(label, x, y, width, height, score) in pixels, the best first.

    `grid` and `image` are the shapes of the output and the input. A cell's first class is the
    background. Cells of one class that touch, at a corner too, are one object.
    """
    _, rows, columns, classes = grid
    across, down = image[2] // columns, image[1] // rows
    found = []
    for kind, label in enumerate(labels, 1):
        left = {
            cell for cell in range(rows * columns) if scores[cell * classes + kind] >= threshold
        }
        while left:
            group = [min(left)]
            left.remove(group[0])
            for cell in group:  # which grows meanwhile
                for other in [other for other in left if _touch(cell, other, columns)]:
                    left.remove(other)
                    group.append(other)
            xs, ys = [cell % columns for cell in group], [cell // columns for cell in group]
            width, height = max(xs) - min(xs) + 1, max(ys) - min(ys) + 1
            score = max(scores[cell * classes + kind] for cell in group)
            found.append(
                (label, min(xs) * across, min(ys) * down, width * across, height * down, score)
            )
    return sorted(found, key=lambda each: (-each[5], each))


def _touch(a: int, b: int, columns: int) -> bool:
    return abs(a % columns - b % columns) <= 1 and abs(a // columns - b // columns) <= 1


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        model.threshold = settings["threshold"]  # a program may set another
        model.classify = self._classify

    def reset(self) -> None:
        pass

    @property
    def detections(self) -> list[Found]:
        model = self._model
        if not model.ready:
            return []
        grid, image = model._outputs[0], model._inputs[0]
        return find_objects(grid.read(), grid.shape, image.shape, model.labels, model.threshold)

    @property
    def label(self) -> str | None:
        return self._best()[0]

    @property
    def score(self) -> float | None:
        return self._best()[1]

    def _best(self) -> tuple[Any, Any]:
        found = self.detections
        return (found[0][0], found[0][5]) if found else (None, None)

    def _classify(self, *inputs: Any) -> tuple[Any, Any]:
        self._model.predict(*inputs)
        return self._best()
