"""The one place where a MODEL argument and its options become a `Model`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from viperlite_tools import custom_ops
from viperlite_tools.api.detectors import as_detector
from viperlite_tools.compiler.reading import read_model
from viperlite_tools.data.label_files import read_labels
from viperlite_tools.data.labels import check_labels
from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends import with_stride
from viperlite_tools.front_ends.declared import checked
from viperlite_tools.front_ends.keywords import with_keyword_front_end
from viperlite_tools.front_ends.pictures import check_camera
from viperlite_tools.front_ends.spectra.stream import streamed, whole_windows
from viperlite_tools.front_ends.windows import with_window
from viperlite_tools.graph import Graph
from viperlite_tools.model import Model
from viperlite_tools.model.options import OF_DETECTORS

FilePath = str | os.PathLike[str]
ModelSource = FilePath | Graph


def open_model(model: ModelSource, **options: Any) -> Model:
    """Read a model in any supported format. `options` are those of the commands: see `Options`.

    They are added to those that the model has, from its file or from an earlier call.
    """
    given = {name for name, value in options.items() if value is not None}
    if isinstance(model, Graph):
        if not given and model.front_end and model.front_end.windowed:
            return Model.of(model)  # so that its layers stay the same objects
        opened = whole_windows(Model.of(model))
    else:
        opened = read_model(model)
        given |= opened.options.of_training().keys()
    own = opened.options
    if own.detector and options.get("detector") not in (None, own.detector):
        own = replace(own, **dict.fromkeys(OF_DETECTORS))  # they were for the other family
    settings = own.updated(**options)
    _refuse_second_scaling(opened, options)
    opened = replace(opened, options=settings)

    # These options change the graph, so each is applied once, when it is given.
    if "ops" in given and settings.ops:
        opened = Model.of(custom_ops.attach(opened, settings.ops))
    if "front_end" in given and settings.front_end is not None:
        opened = Model.of(with_keyword_front_end(opened, settings.front_end))
    if "rate" in given and not settings.axes:
        raise UsageError("--rate is the sample rate of --axes: give both, or neither")
    if given & {"axes", "rate", "layout", "sound"} and (settings.axes or settings.sound):
        opened = with_window(opened)
        given.add("stride")
    if "stride" in given and settings.stride is not None:
        opened = Model.of(with_stride(opened, settings.stride))
    labels_source = opened.name
    if "labels" in given and settings.labels is not None:
        labels, labels_source = settings.labels, "the list"
        if isinstance(labels, Path):
            labels, labels_source = read_labels(labels), str(labels)
        opened = replace(opened, labels=labels)
    opened = checked(as_detector(opened, labels_source))
    if "camera" in given:
        check_camera(opened)
    if "labels" in given and not opened.decoder:
        check_labels(opened, opened.labels, labels_source)
    return streamed(opened) if given else opened


def _refuse_second_scaling(model: Model, options: dict[str, Any]) -> None:
    given = {name for name in ("pixel_range", "mean", "std") if options.get(name) is not None}
    own = model.options
    is_centred = own.pixel_range and own.pixel_range[0] < 0 and not (own.mean or own.std)
    if is_centred and given and "pixel_range" not in given:
        raise UsageError(
            f"{model.name} already says how its pixels are scaled. Leave out --mean and --std, or "
            "give the range that they are for, such as --pixel-range 0..1"
        )
