"""YOLO: version 2's raw grid, and the finished rows of versions 5 and 8."""

import itertools

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors.heads import Head, tables_of
from viperlite_tools.graph.detection import Coding, Columns, Decoding, Part, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.pictures import grid_of
from viperlite_tools.model.values import core_output, is_quantized

_COARSEST_SCORE = 0.1  # a step of this size cannot hold scores from 0 to 1


def version_2(head: Head) -> Decoding:
    """Each anchor's channels are a part, since only those are evenly spaced in either layout."""
    [output, *others] = head.model.outputs
    places = grid_of(head.model, output, head.picture)
    if places is None or others:
        raise head.mismatch("one grid")
    rows, columns, channels = places.shape
    sizes = head.anchors(2, "the width and height of each, in cells of the grid")
    if channels % len(sizes) or channels // len(sizes) < 6:
        raise head.mismatch(f"a box, an objectness and classes for each of {len(sizes)} anchors")
    corners = np.indices((rows, columns))[::-1].reshape(2, -1).T
    cells, parts = places.reshape(rows * columns, len(sizes), -1), []
    is_alone = cells.shape[2] == 6  # the softmax of one class is 1
    for number, size in enumerate(sizes):
        table = Columns(output, cells[:, number])
        anchors = np.hstack([corners, np.broadcast_to(size, corners.shape)]) / (
            (columns, rows) * 2
        )
        scores = (table[4:5], None) if is_alone else (table[5:], table[4:5])
        parts.append(Part(scores[0], table[:4], scores[1], anchors))
    return Decoding(
        parts,
        cells.shape[2] - 5,
        threshold=0.5,
        overlap=0.45,
        scoring=Scoring.BEST_CLASS if is_alone else Scoring.SOFTMAX,
        coding=Coding.CELLS,
        factors=(1 / columns, 1 / rows, 1, 1),
        logits=is_alone,
    )


def version_5(head: Head) -> Decoding:
    boxes, scores = _boxes_and_scores(head, 2, "a row of a box, an objectness and classes")
    blank = head.blank(boxes)
    if blank[:, :2].any() and np.abs(blank[:, 2:]).max() < blank.max() / 100:
        raise _other_family(head, "no anchors, as in YOLOv8, YOLO11 and YOLOv5u", "yolov8")
    unit = _score_unit(head, scores)
    return Decoding(
        [Part(scores[1:], boxes, scores[:1])],
        scores.count - 1,
        threshold=0.25,
        overlap=0.45,
        scoring=Scoring.PRODUCT if unit == 1 else Scoring.OBJECTNESS,  # as Seeed scores its own
        coding=Coding.CENTRES,
        factors=head.box_factors(boxes),
        unit=unit,
    )


def version_8(head: Head) -> Decoding:
    boxes, scores = _boxes_and_scores(head, 1, "a row of a box and classes")
    blank = head.blank(boxes)
    places, shapes = (len(np.unique(x, axis=0)) for x in (blank[:, :2], blank))
    if places > 1 and shapes >= 2 * places:
        raise _other_family(head, "several anchors in each place, as in YOLOv5", "yolov5")
    return Decoding(
        [Part(scores, boxes)],
        scores.count,
        threshold=0.25,
        overlap=0.7,
        coding=Coding.CENTRES,
        factors=head.box_factors(boxes),
        unit=_score_unit(head, scores),
    )


def _other_family(head: Head, finding: str, family: str) -> UsageError:
    return UsageError(f"{head.model.name} has {finding}: give --detector {family}")


def _boxes_and_scores(head: Head, fewest: int, row: str) -> tuple[Columns, Columns]:
    """From one tensor, or from two. Grids beside them are what they were computed from."""
    match [tables for output in head.model.outputs if (tables := tables_of(output))]:
        case [tables]:
            pairs = [(table[:4], table[4:]) for table in tables]
        case [first, second]:
            pairs = [*itertools.product(first, second), *itertools.product(second, first)]
        case _:
            pairs = []
    pairs = [(a, b) for a, b in pairs if a.count == 4 and b.count >= fewest and a.rows == b.rows]

    def are_scores(table: Columns) -> bool:
        blank = head.blank(table)
        return bool(blank.min() == blank.max() > 0)

    # Masks and keypoints follow the classes in their rows, and would pass for more of them.
    has_sigmoid = any(head.passes(b, Trait.GATE) and head.blank(b).min() < 1 for _, b in pairs)
    sure = [(a, b) for a, b in pairs if are_scores(b)]
    if not sure:
        sure = [(a, b) for a, b in pairs if not (has_sigmoid and np.ptp(head.blank(b)))]
    sure.sort(key=lambda pair: -pair[0].rows)
    if not sure or (len(sure) > 1 and sure[0][0].rows == sure[1][0].rows):
        raise head.mismatch(f"{row} for each place, in one tensor or with the boxes in their own")
    return sure[0]


def _score_unit(head: Head, scores: Columns) -> float:
    """Seeed's scores run to 100, so that they can share a scale with boxes in pixels."""
    if head.blank(scores).max() > 10:
        return 0.01
    core = core_output(head.model, scores.tensor)
    if not is_quantized(core) or core.scale < _COARSEST_SCORE:
        return 1.0
    if not head.passes(scores, Trait.GATE):
        return 0.01
    raise UsageError(
        f"{head.model.name} rounds its scores to steps of {core.scale:.2g}, as they share a scale "
        "with boxes in pixels. Quantise an export whose boxes are fractions of the picture, or "
        "that has its boxes and its scores in two outputs"
    )
