"""Gives a detector its decoder, from the user's options and from what its file states."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from viperlite_tools import catalogue
from viperlite_tools.data.anchors import read_anchors
from viperlite_tools.errors import DataError, UsageError
from viperlite_tools.front_ends.detectors import can_place_background, decoder_for, family_of
from viperlite_tools.front_ends.detectors.heads import is_background
from viperlite_tools.front_ends.detectors.ssd import post_process_of
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.options import LETTERBOXED_FILES, OF_DETECTORS, flag
from viperlite_tools.model.pictures import known_pixel_range
from viperlite_tools.oracle.interpreter import Interpreter


def as_detector(model: Model, labels_source: str) -> Model:
    """Any other model is given back as it is."""
    options, stated = model.options, model.stated
    given = [name for name in OF_DETECTORS if getattr(options, name) is not None]
    if not (family := family_of(model)):
        if given:
            raise UsageError(
                f"{flag(given[0])} is for a detector, and the file of {model.name} does not say "
                "that it is one. Give --detector too"
            )
        return replace(model, decoder=None)
    if stated.other_task and options.detector:
        raise UsageError(
            f"the task of {model.name} is {stated.other_task!r}, and only 'detect' is decoded. "
            "Leave out --detector to get its tensors"
        )
    if isinstance(options.anchors, Path):
        options = replace(options, anchors=read_anchors(options.anchors))
    if not (known_pixel_range(model) or options.mean or options.std):
        options = replace(options, pixel_range=stated.pixel_range)
    if stated.letterboxes and not options.fit:
        options = replace(options, fit=LETTERBOXED_FILES)
    if family == stated.family and stated.anchors is None:  # so that a written copy still says it
        options = replace(options, detector=family)
    labels = model.labels or stated.labels
    if labels and is_background(labels[-1]) and can_place_background(model, family):
        options = replace(options, background=options.background or "last")  # the label is dropped
    detector = replace(model, options=options, labels=labels)
    if post_process_of(model):  # whose options are read next
        catalogue.check(model)
    try:
        decoder = decoder_for(detector, family, _trial)
    except UsageError as refusal:
        if given:
            raise
        return replace(model, decoder=None, why_no_decoder=str(refusal))  # it still gives tensors
    count = decoder.options["decoding"].class_count
    labels = _without_background(detector, count, family)
    if model.labels and not labels:
        raise DataError(
            f"{labels_source} has {len(model.labels)} labels, but the detector has {count} "
            f"class{'es' * (count != 1)}. Give one label for each class"
        )
    return replace(detector, decoder=decoder, why_no_decoder=None, labels=labels)


def _without_background(model: Model, count: int, family: str) -> tuple[str, ...]:
    """Its labels. None are left if they do not fit."""
    labels = model.labels
    if family in ("fomo", "ssd") and len(labels) == count + 1:
        return labels[:-1] if model.options.background == "last" else labels[1:]
    return labels if len(labels) == count else ()


def _trial(graph: Graph, inputs: Sequence[np.ndarray]) -> dict[Tensor, np.ndarray]:
    catalogue.check(graph)
    return Interpreter(graph, graph).run(dict(zip(graph.inputs, inputs, strict=True)))[1]
