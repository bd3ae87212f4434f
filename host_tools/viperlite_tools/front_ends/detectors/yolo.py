"""YOLO: version 2's raw grid, and the finished rows of versions 5 and 8."""

import itertools

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors.boxes import spread_like_corners
from viperlite_tools.front_ends.detectors.heads import Head, Pair, tables_of
from viperlite_tools.front_ends.detectors.layouts import Grid, grid_of, narrowed
from viperlite_tools.graph.detection import Coding, Columns, Decoding, Part, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.pictures import grids_of
from viperlite_tools.model.values import core_output, is_quantized

_COARSEST_SCORE = 0.1  # a step of this size cannot hold scores from 0 to 1
_THRESHOLD = 0.25


def version_2(head: Head) -> Decoding:
    """Each anchor's channels are a part, since only those are evenly spaced in either layout."""
    if len(head.model.outputs) > 1 or not grids_of(head.model.outputs[0]):
        raise head.mismatch("one grid")
    sizes = head.anchors(2, "the width and height of each, in cells of the grid")
    labelled = len(sizes) * (5 + len(head.model.labels))
    grid = grid_of(head, 6, lambda grid: grid.cells.count == labelled)
    if not grid or grid.cells.count % len(sizes) or grid.cells.count < 6 * len(sizes):
        raise head.mismatch(f"a box, an objectness and classes for each of {len(sizes)} anchors")
    _check_raw_grid(head, grid, sizes)
    output, rows, columns = grid.cells.tensor, grid.rows, grid.columns
    corners = np.indices((rows, columns))[::-1].reshape(2, -1).T
    cells, parts = grid.cells.places.reshape(rows * columns, len(sizes), -1), []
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


def _check_raw_grid(head: Head, grid: Grid, sizes: np.ndarray) -> None:
    if head.passes(grid.cells, Trait.GATE):
        raise UsageError(
            f"{head.model.name} ends with sigmoids, and yolov2's decoder applies its own. Export "
            "it up to its last convolution"
        )
    if (sizes > (grid.columns, grid.rows)).any(axis=1).all():
        raise UsageError(
            f"--anchors are all larger than the grid of {grid.columns}x{grid.rows} cells. If "
            f"they are in pixels, divide them by {head.picture.width / grid.columns:g}"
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
        threshold=_THRESHOLD,
        overlap=0.45,
        scoring=Scoring.PRODUCT if unit == 1 else Scoring.OBJECTNESS,  # as Seeed scores its own
        coding=_coding(head, boxes, scores),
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
        threshold=_THRESHOLD,
        overlap=0.7,
        coding=_coding(head, boxes, scores),
        factors=head.box_factors(boxes),
        unit=_score_unit(head, scores),
    )


def _coding(head: Head, boxes: Columns, scores: Columns) -> Coding:
    are_corners = _are_halves(head, scores) and spread_like_corners(head.blank(boxes))
    return Coding.CORNERS if are_corners else Coding.CENTRES


def _other_family(head: Head, finding: str, family: str) -> UsageError:
    return UsageError(f"{head.model.name} has {finding}: give --detector {family}")


def _are_halves(head: Head, scores: Columns) -> bool:
    """As a YOLO's own last layers make them from zeros, with each box on its anchor."""
    blank = head.blank(scores)
    return bool(blank.min() > 0.9 * blank.max() > 0)  # each level may round them in its own way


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
    pairs = [(a, b) for a, b in pairs if head.model.options.channels in (None, _channels_of(a))]

    # Masks and keypoints follow the classes in their rows, and would pass for more of them.
    has_sigmoid = any(head.passes(b, Trait.GATE) and head.blank(b).min() < 1 for _, b in pairs)
    sure = [(a, b) for a, b in pairs if _are_halves(head, b)]
    if not sure:
        sure = [(a, b) for a, b in pairs if not (has_sigmoid and np.ptp(head.blank(b)))]
    sure = _by_what_is_known(head, sure, has_objectness)
    if len(sure) == 1:
        return sure[0]
    if {_channels_of(boxes) for boxes, _ in sure} == {"first", "last"}:
        ways = (
            f"--channels {_channels_of(boxes)} for {boxes.rows:,} boxes of "
            f"{scores.count - has_objectness:,} classes"
            for boxes, scores in sure
        )
        raise UsageError(
            f"{head.model.name} does not show whether its table lies by rows or by columns. Give "
            + ", or ".join(dict.fromkeys(ways))
        )
    row = "a box, an objectness and classes" if has_objectness else "a box and classes"
    raise head.mismatch(
        f"a row of {row} for each place, in one tensor or with the boxes in their own"
    )


def _channels_of(boxes: Columns) -> str:
    """As --channels names it: they are last where a box's values lie side by side."""
    return "last" if boxes.places[0, 1] == 1 else "first"


def _by_what_is_known(head: Head, pairs: list[Pair], has_objectness: bool) -> list[Pair]:
    def suits_labels(pair: Pair) -> bool:
        return pair[1].count - has_objectness == len(head.model.labels)

    def best_has_a_size(pair: Pair) -> bool | None:
        boxes, scores = pair
        best = head.seen(scores[:1] if has_objectness else scores).max(axis=1)
        if best.max() < _THRESHOLD:
            return None
        return bool(head.seen(boxes)[best.argmax(), 2:].min() > 0)

    def is_the_familys_own(pair: Pair) -> bool:
        """YOLOv5 has its table by rows and YOLOv8 by columns, with more boxes than values."""
        boxes, scores = pair
        own = "last" if has_objectness else "first"
        return _channels_of(boxes) == own and scores.rows > 4 + scores.count

    def has_room_for_its_classes(pair: Pair) -> bool:
        """No detector has hundreds of classes and only a few boxes to find them with."""
        return pair[1].count <= max(100, 10 * pair[1].rows)

    return narrowed(
        pairs,
        suits_labels,
        best_has_a_size,
        lambda pair: head.gives_chances(pair[1]),
        is_the_familys_own,
        has_room_for_its_classes,
    )


def _score_unit(head: Head, scores: Columns) -> float:
    """Seeed's scores run to 100, so that they can share a scale with boxes in pixels."""
    units = head.model.options.scores or _shown_units(head, scores)
    return 0.01 if units == "percent" else 1.0


def _shown_units(head: Head, scores: Columns) -> str:
    if head.blank(scores).max() > 10:
        return "percent"
    name, core = head.model.name, core_output(head.model, scores.tensor)
    is_coarse = is_quantized(core) and core.scale >= _COARSEST_SCORE
    if head.passes(scores, Trait.GATE):
        if is_coarse:
            raise UsageError(
                f"{name} rounds its scores to steps of {core.scale:.2g}, as they share a scale "
                "with boxes in pixels. Quantise an export whose boxes are fractions of the "
                "picture, or that has its boxes and its scores in two outputs"
            )
        return "fractions"
    seen = head.seen(scores)
    low, high = seen.min(), seen.max()
    if low > -2 and (is_coarse or high > 10):
        return "percent"
    if low > -2 and high < 2:
        return "fractions"
    raise UsageError(
        f"{name} has no sigmoid on its scores, which run from {low:.3g} to {high:.3g}. If they "
        "are logits, export it with its last layers. If they are finished, give --scores "
        "fractions or --scores percent. If its table lies the other way, give --channels"
    )
