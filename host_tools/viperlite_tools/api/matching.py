"""Which of a detector's boxes are right, and the precision that follows.

Boxes are rows of left, top, right and bottom, in fractions of the part of the picture that the
model sees. Those that it found come best first.
"""

import enum
from collections.abc import Sequence

import numpy as np

LEAST_OVERLAP = 0.5
FARTHEST_CENTRE = 0.2  # Edge Impulse's, for FOMO
RECALLS = np.linspace(0, 1, 101)  # at which COCO reads the precision


class Outcome(enum.Enum):
    HIT = enum.auto()
    AGAIN = enum.auto()  # on an object that has been found, which is no fault in FOMO
    FALSE = enum.auto()
    IGNORED = enum.auto()  # on an object that is cut off


def is_cut_off(boxes: np.ndarray) -> np.ndarray:
    """Whether the model sees less than half of each."""
    is_outside = (abs(_centres(boxes) - 0.5) > 0.5).any(axis=1)  # for a box without any area
    return is_outside | (_areas(boxes.clip(0, 1)) < _areas(boxes) / 2)


def by_overlap(found: np.ndarray, truths: np.ndarray) -> list[Outcome]:
    """As COCO does: each box takes the free object that it overlaps most."""
    cut_off = is_cut_off(truths)
    found, truths = found.clip(0, 1)[:, None], truths.clip(0, 1)
    starts, ends = np.maximum(found, truths)[..., :2], np.minimum(found, truths)[..., 2:]
    shared = (ends - starts).clip(0).prod(axis=-1)
    overlaps = shared / (_areas(found) + _areas(truths) - shared).clip(1e-12)
    # Rounding must not decide for boxes of whole pixels that overlap by exactly a half.
    are_near = overlaps >= LEAST_OVERLAP - 1e-9
    is_free, outcomes = ~cut_off, []
    for overlap, is_near in zip(overlaps, are_near, strict=True):
        if (is_near & is_free).any():
            is_free[(overlap * is_free).argmax()] = False
            outcomes.append(Outcome.HIT)
        else:
            outcomes.append(Outcome.IGNORED if (is_near & cut_off).any() else Outcome.FALSE)
    return outcomes


def by_centre(found: np.ndarray, truths: np.ndarray) -> list[Outcome]:
    """As Edge Impulse does: each box goes to the nearest object, even if others went there."""
    cut_off, taken, outcomes = is_cut_off(truths), set(), []
    centres = _centres(truths.clip(0, 1))
    is_out_of_sight = cut_off & (_areas(truths.clip(0, 1)) == 0)
    for centre in _centres(found):
        distances = np.where(is_out_of_sight, np.inf, np.linalg.norm(centres - centre, axis=1))
        if distances.min(initial=np.inf) > FARTHEST_CENTRE:
            outcomes.append(Outcome.FALSE)
        elif cut_off[nearest := distances.argmin()]:
            outcomes.append(Outcome.IGNORED)
        else:
            outcomes.append(Outcome.AGAIN if nearest in taken else Outcome.HIT)
            taken.add(nearest)
    return outcomes


def precision_curve(judged: Sequence[tuple[float, Outcome]], objects: int) -> np.ndarray:
    """The best precision that any threshold gives with each of RECALLS, or 0 if none does."""
    ranked = [outcome for _, outcome in sorted(judged, key=lambda each: -each[0])]
    hits = np.cumsum([x is Outcome.HIT for x in ranked if x in (Outcome.HIT, Outcome.FALSE)])
    precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
    best_from_here = np.maximum.accumulate(precisions[::-1])[::-1]
    return best_from_here[np.searchsorted(hits / objects, RECALLS)]


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2
