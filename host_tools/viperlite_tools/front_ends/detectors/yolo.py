"""YOLO: version 2's raw grid, and the finished rows of versions 5 and 8."""

import itertools

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors.heads import Head, Pair, tables_of
from viperlite_tools.graph.detection import Coding, Columns, Decoding, Part, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.pictures import grids_of
from viperlite_tools.model.values import core_output, is_quantized

_COARSEST_SCORE = 0.1  # a step of this size cannot hold scores from 0 to 1
_MOST_LIKELY_CLASSES = 100


def version_2(head: Head) -> Decoding:
    """Each anchor's channels are a part, since only those are evenly spaced in either layout."""
    [output, *others] = head.model.outputs
    grids = grids_of(head.model, output, head.picture)
    if not grids or others:
        raise head.mismatch("one grid")
    sizes = head.anchors(2, "the width and height of each, in cells of the grid")
    places = grids[0]
    if places.shape[2] < 6:  # too few to be channels
        places = grids[1]
    rows, columns, channels = places.shape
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
    boxes, scores = _boxes_and_scores(head, has_objectness=True)
    blank = head.blank(boxes)
    if (
        _are_halves(head, scores)
        and blank[:, :2].any()
        and np.abs(blank[:, 2:]).max() < blank.max() / 100
    ):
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
    boxes, scores = _boxes_and_scores(head, has_objectness=False)
    blank = head.blank(boxes)
    places, shapes = (len(np.unique(x, axis=0)) for x in (blank[:, :2], blank))
    if _are_halves(head, scores) and places > 1 and shapes >= 2 * places:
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


def _are_halves(head: Head, scores: Columns) -> bool:
    """As a YOLO's own last layers make them from zeros, with each box on its anchor."""
    blank = head.blank(scores)
    return bool(blank.min() == blank.max() > 0)


def _boxes_and_scores(head: Head, has_objectness: bool) -> Pair:
    """From one tensor, or from two. Grids beside them are what they were computed from."""
    match [tables for output in head.model.outputs if (tables := tables_of(output))]:
        case [tables]:
            pairs = [(table[:4], table[4:]) for table in tables]
        case [first, second]:
            pairs = [*itertools.product(first, second), *itertools.product(second, first)]
        case _:
            pairs = []
    pairs = [(a, b) for a, b in pairs if a.count == 4 and a.rows == b.rows]
    pairs = [(a, b) for a, b in pairs if b.count > has_objectness]

    # Masks and keypoints follow the classes in their rows, and would pass for more of them.
    has_sigmoid = any(head.passes(b, Trait.GATE) and head.blank(b).min() < 1 for _, b in pairs)
    sure = [(a, b) for a, b in pairs if _are_halves(head, b)]
    if not sure:
        sure = [(a, b) for a, b in pairs if not (has_sigmoid and np.ptp(head.blank(b)))]
    sure = _likeliest(head, sure, has_objectness)
    if len(sure) == 1:
        return sure[0]
    counts = sorted({scores.count - has_objectness for _, scores in sure})
    if len(counts) > 1:
        raise UsageError(
            f"{head.model.name} has {' or '.join(map(str, counts))} classes, by whether its table "
            "lies by rows or by columns. Give --labels, with one for each class"
        )
    row = "a box, an objectness and classes" if has_objectness else "a box and classes"
    raise head.mismatch(
        f"a row of {row} for each place, in one tensor or with the boxes in their own"
    )


def _likeliest(head: Head, pairs: list[Pair], has_objectness: bool) -> list[Pair]:
    """Each sign, the surest first, rules out the ways to read the outputs that lack it."""

    def best_has_a_size(boxes: Columns, scores: Columns) -> bool:
        best = head.seen(scores[:1] if has_objectness else scores).max(axis=1)
        return bool(best.max() > 0 and head.seen(boxes)[best.argmax(), 2:].min() > 0)

    def is_usual(_: Columns, scores: Columns) -> bool:
        """YOLOv5 has its table by rows and YOLOv8 by columns, with more boxes than values."""
        is_by_rows = scores.rows > 1 and scores.places[1, 0] - scores.places[0, 0] > 1
        return is_by_rows == has_objectness and scores.rows >= 4 + scores.count

    for sign in (
        lambda _, scores: scores.count - has_objectness == len(head.model.labels),
        lambda _, scores: scores.count <= _MOST_LIKELY_CLASSES,
        best_has_a_size,
        lambda _, scores: head.gives_chances(scores),
        is_usual,
    ):
        if len(pairs) > 1:
            pairs = [pair for pair in pairs if sign(*pair)] or pairs
    return pairs


def _score_unit(head: Head, scores: Columns) -> float:
    """Seeed's scores run to 100, so that they can share a scale with boxes in pixels."""
    if head.blank(scores).max() > 10:
        return 0.01
    core = core_output(head.model, scores.tensor)
    has_sigmoid = head.passes(scores, Trait.GATE)
    if not is_quantized(core) and not has_sigmoid:
        seen = head.seen(scores)
        return 0.01 if seen.min() >= 0 and seen.max() > 10 else 1.0
    if not is_quantized(core) or core.scale < _COARSEST_SCORE:
        return 1.0
    if not has_sigmoid:
        return 0.01
    raise UsageError(
        f"{head.model.name} rounds its scores to steps of {core.scale:.2g}, as they share a scale "
        "with boxes in pixels. Quantise an export whose boxes are fractions of the picture, or "
        "that has its boxes and its scores in two outputs"
    )
