"""Each family of detector, read into the terms of the one decoder: see docs/detectors.md."""

from __future__ import annotations

from dataclasses import replace

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors import fomo, ssd, yolo
from viperlite_tools.front_ends.detectors.heads import Head, Trial
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.detection import Decoding, Rivals
from viperlite_tools.kinds.detection import DECODER
from viperlite_tools.model import Model
from viperlite_tools.model.options import flag
from viperlite_tools.model.pictures import is_fomo, picture_of

_READERS = {
    "yolov2": yolo.version_2,
    "yolov5": yolo.version_5,
    "yolov8": yolo.version_8,
    "ssd": ssd.single_shot,
    "blazeface": ssd.blazeface,
    "fomo": fomo.grid,
}


def family_of(model: Model) -> str | None:
    """As the user or the file says. A shape alone says nothing."""
    if model.options.detector:
        return model.options.detector
    if model.front_end:
        return None if model.front_end.object_threshold is None else "fomo"
    if len(model.inputs) != 1 or not picture_of(model.inputs[0]):
        return None
    return (
        "ssd" if ssd.post_process_of(model) else "fomo" if is_fomo(model) else model.stated.family
    )


def can_place_background(model: Model, family: str) -> bool:
    """Whether --background has a meaning for it. TFLite's own decoder has that first."""
    return family == "fomo" or (family == "ssd" and not ssd.post_process_of(model))


def decoder_for(model: Model, family: str, trial: Trial) -> Operator:
    """The layer that follows the model's own. Its last input is the threshold."""
    picture = len(model.inputs) == 1 and picture_of(model.inputs[0])
    if not picture or (model.front_end and model.front_end.kind != "image"):
        inputs = ", ".join(map(str, model.inputs))
        raise UsageError(f"{model.name} takes {inputs}, not one picture: leave out --detector")
    head = Head(model, family, picture, trial)
    decoding = _as_the_user_says(_READERS[family](head), head)
    listed = Tensor("objects", (decoding.most, 6), "float32")
    inputs = [*decoding.tensors, Tensor("threshold", (2,), "float32")]
    op = signal_operator(DECODER.name, inputs, [listed], decoding=decoding)
    return replace(op, index=max((each.index for each in model.operators), default=-1) + 1)


def _as_the_user_says(decoding: Decoding, head: Head) -> Decoding:
    model, family = head.model, head.family
    options, has_own_anchors = model.options, model.stated.anchors is not None
    unused = {
        "overlap": decoding.rivals is Rivals.NONE,
        "anchors": all(part.anchors is None for part in decoding.parts),
        "boxes": decoding.rivals is Rivals.NONE or decoding.parts[0].anchors is not None,
        "box_order": family != "ssd" or bool(ssd.post_process_of(model)) or has_own_anchors,
        "background": not can_place_background(model, family),
        "scores": family not in ("yolov5", "yolov8"),
        "channels": family in ("ssd", "blazeface"),
    }
    for name, is_unused in unused.items():
        if is_unused and getattr(options, name) is not None:
            raise UsageError(f"leave out {flag(name)}: {model.name}'s decoder has no use for it")
    given = {"threshold": options.threshold, "overlap": options.overlap}
    return replace(decoding, **{name: x for name, x in given.items() if x is not None})
