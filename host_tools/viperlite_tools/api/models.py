"""The one place where a MODEL argument becomes a graph."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from viperlite_tools import custom_ops
from viperlite_tools.compiler.reading import read_model
from viperlite_tools.data.images import parse_pixel_range
from viperlite_tools.data.label_files import read_labels
from viperlite_tools.data.labels import check_labels
from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends import with_stride
from viperlite_tools.front_ends.keywords import with_keyword_front_end
from viperlite_tools.front_ends.pictures import with_camera
from viperlite_tools.front_ends.windows import with_axes
from viperlite_tools.graph import Graph
from viperlite_tools.graph.pictures import object_threshold

FilePath = str | os.PathLike[str]
Model = FilePath | Graph


def open_model(
    model: Model,
    *,
    labels: FilePath | Sequence[str] | None = None,
    ops: FilePath | None = None,
    axes: str | Sequence[str] | None = None,
    rate: float | None = None,
    stride: int | str | None = None,
    camera: str | None = None,
    pixel_range: str | tuple[float, float] | None = None,
    front_end: str | None = None,
    keep_state: bool = False,
    max_arena: int | None = None,
    cores: int | None = None,
) -> Graph:
    """Read a model in any supported format. The options are those of the commands.

    `labels` is a file, or the names themselves. `ops` is a Python file of custom operators.
    `axes` makes the input a window of a sensor's samples, of which `rate` come in a second.
    `stride` is the step between the windows of a recording: samples, or a time such as "250ms".
    `camera` is the size and format of the frames for `feed()`, such as "320x240:rgb565".
    `pixel_range` is the real values of black and white, where the model does not show them.
    `front_end` makes a keyword network take PCM: "micro_speech", "tf_mfcc" or "mlperf_kws".
    `keep_state` carries a whole-sequence LSTM's state from row to row.
    `max_arena` is the most bytes that the arena may take.
    `cores` is 2 to use both cores of an RP2040 or RP2350.
    """
    graph = model if isinstance(model, Graph) else read_model(model)
    if ops is not None:
        graph = custom_ops.attach(graph, Path(ops))
    if max_arena is not None:
        if max_arena < 1:
            raise UsageError(f"max_arena is {max_arena!r}, and takes a number of bytes from 1 up")
        graph = replace(graph, max_arena=max_arena)
    if cores is not None:
        if cores not in (1, 2):
            raise UsageError(f"cores is {cores!r}, and takes 1 or 2")
        graph = replace(graph, cores=cores)
    if keep_state:
        graph = replace(graph, keep_state=True)
    if front_end is not None:
        graph = with_keyword_front_end(graph, front_end)
    if pixel_range is not None:
        graph = replace(graph, pixel_range=_pixel_range(pixel_range))
    if camera is not None:
        graph = with_camera(graph, camera)
    if axes is not None:
        graph = with_axes(graph, axes, rate)
    elif rate is not None:
        raise UsageError("--rate is the sample rate of --axes: give both, or neither")
    if stride is not None:
        graph = with_stride(graph, stride)
    if labels is not None:
        graph = replace(graph, labels=_labels(graph, labels))
    return graph


def _pixel_range(given: str | tuple[float, float]) -> tuple[float, float]:
    return parse_pixel_range(given if isinstance(given, str) else "{:f}..{:f}".format(*given))


def _labels(graph: Graph, labels: FilePath | Sequence[str]) -> tuple[str, ...]:
    is_file = isinstance(labels, str | os.PathLike)
    names = read_labels(Path(labels)) if is_file else tuple(labels)
    is_grid = object_threshold(graph) is not None
    if is_grid and len(names) + 1 == graph.outputs[0].shape[-1]:
        return names
    check_labels(graph, names, str(labels) if is_file else "the list")
    return names[1:] if is_grid else names  # FOMO's first class is the background
