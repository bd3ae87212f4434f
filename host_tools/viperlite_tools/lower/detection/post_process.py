"""TFLite's own decoder for SSD, with both of its kinds of suppression."""

from __future__ import annotations

import math

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.graph.detection import (
    Coding,
    Columns,
    Decoding,
    Part,
    Rivals,
    post_process_options,
)
from viperlite_tools.graph.fixed_point import real_values
from viperlite_tools.kinds import output_shapes
from viperlite_tools.lower import rules
from viperlite_tools.lower.detection.decoder import TYPES, Decoder, Results, few_enough, too_many
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.program import Program

_SCALES = "y_scale", "x_scale", "h_scale", "w_scale"
_COUNTS = "max_detections", "max_classes_per_detection", "detections_per_class", "num_classes"


def sound_options(op: Operator) -> str | None:
    """Its counts and scales are above 0, and its overlap is above 0 and at most 1."""
    options = post_process_options(op)
    for name in (*_COUNTS, *_SCALES, "nms_iou_threshold", "nms_score_threshold"):
        value = options.get(name)
        is_number = isinstance(value, int if name in _COUNTS else int | float)
        if not is_number or not (value > 0 or name == "nms_score_threshold"):  # pyright: ignore
            return f"its {name} is {value}"
    overlap = options["nms_iou_threshold"]
    return f"its nms_iou_threshold is {overlap}" if overlap > 1 else None


def one_class_for_a_box(op: Operator) -> str | None:
    """`max_classes_per_detection` is 1. With more, TFLM writes beyond its outputs.

    Fix: Export it with 1, or with `use_regular_nms` for several classes in one box.
    """
    count = post_process_options(op)["max_classes_per_detection"]
    return f"it is {count}" if count > 1 else None


def a_row_for_each_anchor(op: Operator) -> str | None:
    """The anchors are constant, and each has a box and a score for each class."""
    boxes, scores, anchors = op.inputs
    classes = post_process_options(op)["num_classes"]
    match boxes.shape, scores.shape, anchors.shape:
        case (1, rows, values), (1, scored, columns), (anchored, 4):
            is_sound = rows == scored == anchored and values >= 4 and columns - classes in (0, 1)
            if is_sound and anchors.data is not None and boxes.data is scores.data is None:
                return None
    return f"it takes {boxes}, {scores} and {anchors} for {classes} classes"


def room_for_the_list(op: Operator) -> str | None:
    """Its outputs hold `max_detections` boxes."""
    needed = [math.prod(shape) for shape in output_shapes(op) or ()]
    is_sound = [y.size for y in op.outputs] == needed
    return None if is_sound else f"they are {', '.join(map(str, op.outputs))}"


def few_enough_anchors(op: Operator) -> str | None:
    return too_many(*op.inputs[1].shape[1:])


few_enough_anchors.__doc__ = few_enough.__doc__


@lowering(
    "TFLite_Detection_PostProcess",
    f"{TYPES} {TYPES} {TYPES} -> float32 float32 float32 float32",
    rules=(
        rules.quantized,
        rules.not_empty,
        sound_options,
        one_class_for_a_box,
        a_row_for_each_anchor,
        room_for_the_list,
        few_enough_anchors,
    ),
)
def lower(op: Operator, program: Program) -> None:
    """It has y before x throughout, so the decoder's x is its y."""
    options = post_process_options(op)
    boxes, scores, anchors = op.inputs
    rows, classes = anchors.shape[0], options["num_classes"]
    is_regular = options["use_regular_nms"]
    part = Part(
        Columns.of(scores, rows)[-classes:],
        Columns.of(boxes, rows)[:4],
        anchors=real_values(anchors),
    )
    decoding = Decoding(
        [part],
        classes,
        options["nms_score_threshold"],
        options["nms_iou_threshold"],
        coding=Coding.OFFSETS,
        rivals=Rivals.EVERY_CLASS if is_regular else Rivals.ALL,
        factors=tuple(1 / options[name] for name in _SCALES),
        most=options["max_detections"],
        most_in_class=options["detections_per_class"] if is_regular else None,
    )
    corners, labels, best, total = map(program.address, op.outputs)
    threshold = program.state("threshold", np.array([decoding.threshold], "<f4"))
    Decoder(program, decoding, {}, threshold).lower(Results(corners, 4, labels, best, 1, total))
