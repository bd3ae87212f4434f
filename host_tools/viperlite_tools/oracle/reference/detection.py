"""TFLite's decoder as TFLM has it, and viperlite's own for the families that have none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Reference, Tensor
from viperlite_tools.oracle.reference import custom_options, front_end_reference, reference

_HALF = np.float32(0.5)


def _real(tensor: Tensor, stored: np.ndarray) -> np.ndarray:
    return (stored.astype(np.float32) - tensor.zero_point) * np.float32(tensor.scale)


def _overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union, in float32."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1) - shared
    return np.where(shared > 0, shared / union, 0)


def _chosen(
    boxes: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    overlap: float,
    most: int,
    most_in_group: int,
) -> list[int]:
    """The best first, and among equals the earliest. Only those of one group compete."""
    kept: list[int] = []
    for index in np.argsort(-scores, kind="stable"):
        rivals = [each for each in kept if groups[each] == groups[index]]
        is_hidden = (_overlaps(boxes[index], boxes[rivals]) > np.float32(overlap)).any()
        if len(rivals) < most_in_group and not is_hidden:
            kept.append(index)
        if len(kept) == most:
            break
    return kept


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return np.concatenate([values, np.zeros((length - len(values), *values.shape[1:]))])


@reference("TFLite_Detection_PostProcess")
def post_process(op: Operator, *inputs: np.ndarray) -> list[np.ndarray]:
    options = custom_options(op)
    offsets, scores, anchors = map(_real, op.inputs, inputs)
    offsets = offsets[0, :, :4] / np.array([options[f"{name}_scale"] for name in "yxhw"], float)
    centres = np.float32(offsets[:, :2] * anchors[:, 2:] + anchors[:, :2])
    halves = np.float32(np.exp(offsets[:, 2:]) * anchors[:, 2:] / 2)
    boxes, scores = np.hstack([centres - halves, centres + halves]), scores[0]
    scores = scores[:, -options["num_classes"] :]
    reaches, most = scores >= np.float32(options["nms_score_threshold"]), options["max_detections"]
    if options.get("use_regular_nms"):
        labels, rows = np.nonzero(reaches.T)
        groups, most_in_group = labels, options.get("detections_per_class", 100)
    else:
        [rows] = np.nonzero(reaches.any(axis=1))
        labels, groups, most_in_group = scores[rows].argmax(axis=1), np.zeros_like(rows), most
    boxes, scores = boxes[rows], scores[rows, labels]
    kept = _chosen(boxes, scores, groups, options["nms_iou_threshold"], most, most_in_group)
    return [*(_padded(x[kept], most) for x in (boxes, labels, scores)), np.array(len(kept))]


@front_end_reference("DECODE_OBJECTS")
def decoder(op: Operator) -> Reference:
    return Reference(lambda: lambda inputs: [decode(op, inputs)], absolute=1e-5, relative=1e-4)


@np.errstate(all="ignore")
def decode(
    op: Operator, inputs: Sequence[np.ndarray], on_board: np.ndarray | None = None
) -> np.ndarray:
    """Rows of two corners, a label and a score.

    Scores that come from exponentials are not exact. Of two that are as good as equal, the one
    that is `on_board` goes first.
    """
    decoding = op.options["decoding"]
    values = {x: _real(x, array).ravel() for x, array in zip(op.inputs, inputs, strict=True)}
    if decoding.scoring.name == "GRID":
        classes = decoding.parts[0].classes
        grid = values[classes.tensor][classes.places].reshape(*decoding.grid, -1)
        return _padded(_touching_cells(grid, inputs[-1][0], decoding.most), decoding.most)

    found = np.vstack([_candidates(decoding, x, values, *inputs[-1]) for x in decoding.parts])
    order = found[:, 5].astype(float)
    if decoding.scoring.name == "SOFTMAX" and on_board is not None:
        for row in on_board:
            order[np.isclose(found, row, 1e-5, 1e-6).all(axis=1)] = float(row[5]) * (1 + 1e-5)
    groups = np.arange(len(found)) if decoding.rivals.name == "NONE" else found[:, 4]
    kept = _chosen(found[:, :4], order, groups, decoding.overlap, decoding.most, decoding.most)
    if decoding.logits:
        found[:, 5] = _sigmoid(found[:, 5])
    return _padded(found[kept], decoding.most)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 / (1 + np.exp(-x.astype(float)))).astype(np.float32)


def _candidates(
    decoding: Any, part: Any, values: dict[Tensor, np.ndarray], least: float, logit: float
) -> np.ndarray:
    def read(table: Any) -> np.ndarray:
        return values[table.tensor][table.places]

    classes, scoring = read(part.classes), decoding.scoring.name
    rows, labels = np.arange(len(classes)), classes.argmax(axis=1)
    if decoding.rivals.name == "EVERY_CLASS":
        labels, rows = np.indices(classes.T.shape).reshape(2, -1)
    best = classes[rows, labels]
    scores = best if scoring == "BEST_CLASS" else read(part.objectness)[:, 0]
    scores = scores * np.float32(decoding.unit)
    least = logit if decoding.logits else least
    passes = scores >= (logit if scoring == "SOFTMAX" else least)
    if scoring == "LISTED":
        labels = best
    elif scoring == "PRODUCT":
        scores = scores * best
    elif scoring == "SOFTMAX":
        scores = _sigmoid(scores) / np.exp(classes - best[:, None]).sum(axis=1)
    boxes = _corners(decoding, read(part.boxes), part.anchors)[rows]
    return np.column_stack([boxes, labels, scores]).astype(np.float32)[passes & (scores >= least)]


def _corners(decoding: Any, boxes: np.ndarray, anchors: np.ndarray | None) -> np.ndarray:
    coding = decoding.coding.name
    if coding == "CELLS":
        boxes[:, :2] = _sigmoid(boxes[:, :2])
    boxes = boxes * np.array(decoding.factors, np.float32)
    if coding == "CORNERS":
        return boxes
    centres, sizes = np.hsplit(boxes, 2)
    if anchors is not None:
        places, lengths = np.hsplit(anchors.astype(np.float32), 2)
        centres = (centres if coding == "CELLS" else centres * lengths) + places
        sizes = (sizes if coding == "SHIFTS" else np.exp(sizes)) * lengths
    return np.hstack([centres - sizes * _HALF, centres + sizes * _HALF])


def _touching_cells(grid: np.ndarray, least: float, most: int) -> np.ndarray:
    """FOMO's objects, as Edge Impulse's SDK merges them."""
    rows, columns, classes = grid.shape
    found = []
    for label in range(classes):
        boxes: list[list[float]] = []
        for y, x in np.argwhere(grid[..., label] >= least):
            _place([x, y, 1, 1, grid[y, x, label]], boxes)
        kept: list[list[float]] = []
        for box in boxes:
            x, y, width, height, score = box
            if _place(box, kept):
                found.append((x, y, x + width, y + height, label, score))
    found = sorted(found[:most], key=lambda each: (-each[5], each[4], each[0], each[1]))
    return np.reshape(found, (-1, 6)) / (columns, rows, columns, rows, 1, 1)


def _place(box: list[float], boxes: list[list[float]]) -> bool:
    """Merge x, y, width, height and score into the first that it touches, or else add it."""
    for other in boxes:
        if all(-box[n + 2] <= box[n] - other[n] <= other[n + 2] for n in (0, 1)):
            for n in (0, 1):
                other[n] = min(other[n], box[n])
                other[n + 2] = max(other[n + 2], box[n] + box[n + 2] - other[n])
            other[4] = max(other[4], box[4])
            return False
    boxes.append(box)
    return True
