"""SSD and BlazeFace: boxes in one tensor and scores in another, with a row for each anchor."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors.boxes import (
    are_clipped,
    could_be_corners,
    order_on_a_grid,
    spread_like_corners,
)
from viperlite_tools.front_ends.detectors.heads import Head, Pair, is_background, tables_of
from viperlite_tools.graph import Graph, Operator
from viperlite_tools.graph.detection import (
    Coding,
    Columns,
    Decoding,
    Part,
    Rivals,
    Scoring,
    post_process_options,
)
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.kinds.detection import POST_PROCESS
from viperlite_tools.model.values import core_output, real_range

_VARIANCES = 0.1, 0.1, 0.2, 0.2
_Y_FIRST = [1, 0, 3, 2]
_FEW_ROWS = 32  # so few can all look like corners by chance
# MediaPipe's anchors: each layer's stride, and how many it has in a cell.
_BLAZE_LAYERS = ((8, 2), (16, 6)), ((16, 2), (32, 6)), ((4, 1),)


def post_process_of(graph: Graph) -> Operator | None:
    found = [op for op in graph.operators if kind_of(op) is POST_PROCESS and not op.lowering]
    return found[0] if len(found) == 1 else None


def _listed(head: Head, op: Operator) -> Decoding:
    """The file's own operator has chosen the boxes, which leaves only the threshold."""
    options = post_process_options(op)
    rows, own = options["max_detections"], options["nms_score_threshold"]
    boxes, labels, scores = (Columns.of(y, rows) for y in op.outputs[:3])
    return Decoding(
        [Part(labels, boxes[_Y_FIRST], scores)],
        options["num_classes"],
        own if own > 0.05 else 0.5,  # most exports let everything through, for their evaluation
        scoring=Scoring.LISTED,
        rivals=Rivals.NONE,
        most=rows,
    )


def single_shot(head: Head) -> Decoding:
    model = head.model
    if op := post_process_of(model):
        return _listed(head, op)
    pairs = _pairs(head, "boxes of 4 values", lambda boxes, _: boxes.count == 4)
    stated = model.stated if model.stated.anchors is not None else None
    scores = pairs[0][1]
    logits = stated.logits if stated else _are_logits(head, scores)
    background = scores.count > 1 and _has_background(head, scores, logits)
    if background:
        pairs = [(boxes, head.without_background(classes)) for boxes, classes in pairs]
    classes = pairs[0][1].count
    decoding = Decoding(
        [],
        classes,
        threshold=0.5,
        overlap=0.45,
        rivals=Rivals.EVERY_CLASS if classes > 1 and len(pairs) == 1 else Rivals.SAME_CLASS,
        logits=logits,
        background=background and head.is_background_first,
    )

    blank = np.vstack([head.blank(boxes) for boxes, _ in pairs])
    if stated:
        assert stated.anchors is not None
        anchors = (
            stated.anchors[:, _Y_FIRST] if model.options.anchors is None else _anchors(head, pairs)
        )
        coding = Coding.OFFSETS if stated.is_exponential else Coding.SHIFTS
        parts = _parts(head, pairs, anchors, "yx")
        return replace(decoding, parts=parts, coding=coding, factors=stated.factors)
    if coding := _finished_coding(head, pairs, blank):
        parts = _parts(head, pairs, None, _order_of_finished(head, blank))
        return replace(decoding, parts=parts, coding=coding, factors=head.box_factors(pairs[0][0]))
    anchors = _anchors(head, pairs)
    parts = _parts(head, pairs, anchors, _order_of_anchors(head, anchors))
    return replace(decoding, parts=parts, coding=Coding.OFFSETS, factors=_VARIANCES)


def _finished_coding(head: Head, pairs: list[Pair], blank: np.ndarray) -> Coding | None:
    """None if its boxes are offsets from anchors."""
    model = head.model
    if could_be_corners(blank) and (len(blank) > _FEW_ROWS or not model.options.anchors):
        return Coding.CORNERS
    if blank[:, :2].min() > 0 and order_on_a_grid(blank):  # each is on its anchor
        return Coding.CORNERS if spread_like_corners(blank) else Coding.CENTRES
    if not model.options.boxes:
        return None
    if _are_offsets(head, pairs):
        raise UsageError(
            f"{model.name} gives offsets from anchors, not corners: leave out --boxes, and "
            "give --anchors"
        )
    return Coding.CORNERS


def blazeface(head: Head) -> Decoding:
    """A box's keypoints follow it, and are left in the output."""
    pairs = _pairs(head, "boxes", lambda boxes, scores: boxes.count >= 4 and scores.count == 1)
    height, width = head.picture[:2]
    rows = sum(boxes.rows for boxes, _ in pairs)
    usual = [x for layers in _BLAZE_LAYERS if len(x := _centres(height, width, layers)) == rows]
    anchors = usual[0] if usual and head.model.options.anchors is None else _anchors(head, pairs)
    return Decoding(
        _parts(head, [(boxes[:4], scores) for boxes, scores in pairs], anchors, "xy"),
        class_count=1,
        threshold=0.5,
        overlap=0.3,
        coding=Coding.SHIFTS,
        factors=(1 / width, 1 / height) * 2,
        logits=not head.passes(pairs[0][1], Trait.GATE),
    )


def _centres(height: int, width: int, layers: tuple[tuple[int, int], ...]) -> np.ndarray:
    grids = [(math.ceil(height / step), math.ceil(width / step), count) for step, count in layers]
    return np.array(
        [
            ((x + 0.5) / columns, (y + 0.5) / rows, 1, 1)
            for rows, columns, count in grids
            for y, x, _ in np.ndindex(rows, columns, count)
        ]
    )


def _pairs(head: Head, expected: str, suits: Callable[[Columns, Columns], bool]) -> list[Pair]:
    """A pair for each number of rows, the most first. Other outputs, as of landmarks, are left."""
    both = [tables for output in head.model.outputs if (tables := tables_of(output))]
    for tables in sorted(zip(*both, strict=True), key=lambda x: -sum(each.rows for each in x)):
        chosen = []
        for rows in sorted({table.rows for table in tables}, reverse=True):
            alike = (table for table in tables if table.rows == rows)
            pairs = [pair for pair in itertools.permutations(alike, 2) if suits(*pair)]
            sure = [(a, b) for a, b in pairs if head.passes(b, Trait.PROBABILITY)]
            if not sure and len(pairs) > 1:
                sure = [(a, b) for a, b in pairs if head.gives_chances(b)]
            chosen.append(sure or pairs)
        is_clear = all(len(pairs) == 1 for pairs in chosen)
        if is_clear and len({pairs[0][1].count for pairs in chosen}) == 1:
            return [pairs[0] for pairs in chosen]
    raise head.mismatch(f"{expected} in one tensor and their scores in another")


def _are_logits(head: Head, scores: Columns) -> bool:
    low, high = real_range(core_output(head.model, scores.tensor))
    if head.passes(scores, Trait.PROBABILITY) or -0.1 < low < high < 1.1:
        return False
    if head.seen(scores).min() > -0.01:  # a logit is negative wherever there is no object
        return False
    if scores.count > 1:
        raise UsageError(
            f"{head.model.name} gives logits, and does not show whether they are for a softmax or "
            "a sigmoid. End the network with the one that it was trained with"
        )
    return True


def _has_background(head: Head, scores: Columns, logits: bool) -> bool:
    """Whether the user or a softmax says that one score is no object's."""
    labels = head.model.labels
    is_named = len(labels) == scores.count and is_background(labels[0])
    is_said = is_named or head.model.options.background or len(labels) == scores.count - 1
    if is_said or head.passes(scores, Trait.SOFTMAX):
        return True
    if logits or head.passes(scores, Trait.PROBABILITY):
        return False
    return head.sums_to_one(scores)


def _are_offsets(head: Head, pairs: list[Pair]) -> bool:
    """As corners, many would be inside out."""
    boxes = head.seen(pairs[0][0][:4])
    return bool((boxes[:, 2:] < boxes[:, :2]).any(axis=1).mean() > 1 / 4)


def _anchors(head: Head, pairs: list[Pair]) -> np.ndarray:
    """In fractions of the picture."""
    meaning = (
        f"a centre and a size for each of its {sum(boxes.rows for boxes, _ in pairs):,} boxes. "
        "Its training code or its sample program has them, often as 'priors'"
    )
    if head.family == "ssd" and not head.model.options.anchors and not _are_offsets(head, pairs):
        meaning += ". If it gives finished corners, give --boxes instead"
    anchors = head.anchors(4, meaning)
    is_sure = len(anchors) > _FEW_ROWS or anchors.min() < 0 or spread_like_corners(anchors)
    if could_be_corners(anchors) and is_sure:
        raise UsageError("--anchors holds corners: give each anchor's centre and size")
    if anchors[:, :2].max() > 2:
        size = head.picture.width, head.picture.height
        return anchors / ((size if _order_of_anchors(head, anchors) == "xy" else size[::-1]) * 2)
    return anchors


def _order_of_anchors(head: Head, anchors: np.ndarray) -> str:
    """--anchors has x first, unless the user or the anchors' own grid says otherwise."""
    if given := head.model.options.box_order:
        return given
    if not (order := order_on_a_grid(anchors)):
        if are_clipped(anchors) and len(anchors) > _FEW_ROWS:
            raise _unknown_order(head, "anchors")  # too few are whole to show their grid
        return "xy"
    # The picture's longer side has more places, unless the anchors go down the grid's columns.
    first, second = (len(np.unique(column)) for column in anchors[:, :2].round(4).T)
    more_across = first - second if order == "xy" else second - first
    if more_across * (head.picture.width - head.picture.height) < 0 and not are_clipped(anchors):
        raise _unknown_order(head, "anchors")
    return order


def _order_of_finished(head: Head, blank: np.ndarray) -> str:
    if order := head.model.options.box_order or order_on_a_grid(blank):
        return order
    raise _unknown_order(head, "corners")


def _unknown_order(head: Head, what: str) -> UsageError:
    return UsageError(
        f"{head.model.name} does not show whether its {what} have x or y first. Give "
        "--box-order xy, as PyTorch has them, or --box-order yx, as TensorFlow has"
    )


def _parts(
    head: Head, pairs: list[Pair], anchors: np.ndarray | None, box_order: str
) -> list[Part]:
    order = _Y_FIRST if box_order == "yx" else [0, 1, 2, 3]
    ends = np.cumsum([boxes.rows for boxes, _ in pairs])
    if anchors is not None and len(anchors) != ends[-1]:
        raise UsageError(
            f"{head.model.name} gives {ends[-1]:,} boxes, and there are {len(anchors):,} anchors. "
            "Give --anchors with a row for each box"
        )
    shares = [None] * len(pairs) if anchors is None else np.split(anchors[:, order], ends[:-1])
    return [
        Part(scores, boxes[order], anchors=share)
        for (boxes, scores), share in zip(pairs, shares, strict=True)
    ]
