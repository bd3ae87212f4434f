"""`m.detections` and `m.threshold`. The host reads the decoder's list with the same function."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from viperlite.kernels.detection.threshold import pack_threshold

if TYPE_CHECKING:
    from viperlite.model import Model

    Found = tuple[Any, int, int, int, int, float]


def read_objects(
    listed: bytes | memoryview, view: Sequence[Sequence[float]], labels: Sequence[Any]
) -> list[Found]:
    """(label, x, y, width, height, score), the best first.

    For x and for y, `view` has where the model's input starts in the picture, its length there,
    and the picture's own. A box with no pixel in the picture is left out.
    """
    found = []
    for at in range(0, len(listed), 24):
        left, top, right, bottom, label, score = struct.unpack_from("<6f", listed, at)
        if not score:
            break
        x, y = _pixel(left, *view[0]), _pixel(top, *view[1])
        width, height = _pixel(right, *view[0]) - x, _pixel(bottom, *view[1]) - y
        if width > 0 and height > 0:
            found.append((labels[int(label)], x, y, width, height, score))
    return found


def _pixel(fraction: float, start: float, length: float, end: float) -> int:
    # A little over a half, so that float32 and double round a half alike.
    return int(min(end, max(0, start + length * min(1, max(0, fraction)))) + 0.501)


def _threshold(model: Model) -> float:
    return model._detector.threshold


def _set_threshold(model: Model, threshold: float) -> None:
    if not 0 <= threshold <= 1:
        raise ValueError("a threshold is from 0 to 1, not %r" % threshold)
    detector = model._detector
    detector.threshold, detector.packed = threshold, pack_threshold(threshold)
    detector.reset()


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._listed: memoryview = settings["listed"].view
        self._state: memoryview = settings["limits"].view
        self._view: list[list[float]] = settings["view"]
        self._numbers = range(*settings["numbers"])
        self.threshold: float = settings["threshold"]
        self.packed = b""
        model._detector = self
        model.classify = self._classify
        # Not in the class from the start: a property slows every assignment to a model.
        kind: Any = type(model)
        kind.threshold = property(_threshold, _set_threshold)

    def reset(self) -> None:
        """The state has the table's threshold again, and a program's own outlasts that."""
        self._state[: len(self.packed)] = self.packed

    @property
    def detections(self) -> list[Found]:
        model = self._model
        if not model.ready:
            return []
        return read_objects(self._listed, self._view, model.labels or self._numbers)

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
        self._model._run_on(inputs)
        return self._best()
