"""Reports as pictures."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from viperlite_tools.api.anomalies import Separation
from viperlite_tools.api.benchmark import Benchmark
from viperlite_tools.api.detection import Detection
from viperlite_tools.api.evaluation import Evaluation
from viperlite_tools.api.inspection import Inspection
from viperlite_tools.api.matching import RECALLS
from viperlite_tools.api.models import FilePath
from viperlite_tools.api.regression import Regression
from viperlite_tools.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_FORMATS = (".png", ".jpg", ".jpeg", ".svg", ".pdf")
_MOST_NAMED_CLASSES = 30

Plottable = Inspection | Benchmark | Detection | Evaluation | Regression | Separation


def check_plot_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"cannot tell the format of {path}: end it in {', '.join(_FORMATS)}")


@contextmanager
def figure_in(path: FilePath, inches: tuple[float, float]) -> Iterator[Figure]:
    """A figure that is saved once it has been drawn."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    check_plot_format(Path(path))
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a label in a script that the font lacks
        figure = Figure(figsize=inches, dpi=100, layout="constrained")
        yield figure
        figure.savefig(path, dpi=figure.dpi)


def plot(report: Plottable, path: FilePath) -> None:
    """Draw the arena over time, the time per layer, or how well the model did."""
    size = (8, 3.6) if isinstance(report, Inspection | Benchmark) else (6.5, 6)
    with figure_in(path, size) as figure:
        axes = figure.subplots()
        match report:
            case Inspection():
                _draw_arena(axes, report)
            case Benchmark():
                _draw_times(axes, report)
            case Detection():
                _draw_precisions(axes, report)
            case Evaluation():
                _draw_confusion(axes, report)
            case Regression():
                _draw_errors(axes, report)
            case Separation():
                _draw_scores(axes, report)


def _draw_arena(axes: Axes, report: Inspection) -> None:
    for buffer in report.buffers:
        first, last = max(buffer.first, 0), min(buffer.last, len(report.layers) - 1)
        axes.bar(
            first - 0.5,
            buffer.nbytes,
            width=last - first + 1,
            bottom=buffer.offset,
            align="edge",
            color={"tensor": "C0", "scratch": "C1", "state": "C2", "rows": "C4"}[buffer.kind],
            alpha=0.7,
            edgecolor="white",
            linewidth=0.6,
            label=buffer.kind,
        )
    for sweep in report.sweeps:
        edges = sweep.first - 0.45, sweep.last + 0.45
        axes.axvspan(*edges, color="0.9", zorder=0, label="depth first")
    title = f"{report.model}: an arena of {report.arena_bytes:,} bytes"
    if (planned := report.planned) != (unbounded := report.unbounded):
        title += (
            f", not {unbounded.arena_bytes:,}\nfor {planned.time / unbounded.time - 1:.1%} more "
            f"time, and up to {planned.flash_bytes_read - unbounded.flash_bytes_read:,} more "
            "bytes read from flash"
        )
    axes.set(ylabel="offset in bytes", title=title)
    _finish_layer_axes(axes)


def _draw_times(axes: Axes, report: Benchmark) -> None:
    kinds = list(dict.fromkeys(layer.kind for layer in report.layers))
    for layer in report.layers:
        color = f"C{kinds.index(layer.kind)}"
        axes.bar(layer.index, layer.milliseconds, color=color, label=layer.kind)
    total = f"{report.milliseconds:,.2f} ms{' (modelled)' * report.modelled}"
    axes.set(ylabel="ms", title=f"{report.model}: {total} on {report.board}")
    _finish_layer_axes(axes)


def _finish_layer_axes(axes: Axes) -> None:
    axes.set_xlabel("layer")
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(axis="x", integer=True)
    handles, labels = axes.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        axes.legend(
            legend.values(), legend, frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _draw_precisions(axes: Axes, report: Detection) -> None:
    present = [each for each in report.classes if each.objects]
    names = [f"{each.label} ({each.average_precision:.3f})" for each in present]
    curves = [axes.plot(RECALLS, each.precisions)[0] for each in present]
    if len(present) <= _MOST_NAMED_CLASSES:
        axes.legend(curves, names, frameon=False)
    title = f"{report.measure} {report.mean_average_precision:.3f}"
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title=title)


def _draw_confusion(axes: Axes, report: Evaluation) -> None:
    counts = report.confusion
    axes.imshow(counts, cmap="Blues", vmin=0)
    axes.set(xlabel="predicted", ylabel="true", title=str(report))
    if len(counts) <= _MOST_NAMED_CLASSES:
        axes.set_xticks(range(len(counts)), report.labels, rotation=45, ha="right")
        axes.set_yticks(range(len(counts)), report.labels)
        for row, column in np.argwhere(counts):
            color = "white" if counts[row, column] > counts.max() / 2 else "black"
            axes.text(column, row, str(counts[row, column]), color=color, ha="center", va="center")


def _draw_scores(axes: Axes, report: Separation) -> None:
    levels, false_alarms, caught = (each[:-1] for each in report.curve())
    axes.step(levels, false_alarms, label="false alarms")
    axes.step(levels, caught, label="caught")
    axes.axvline(report.alarm.threshold, color="0.7")
    title = f"area under the curve {report.auc:.4f}"
    axes.set(xlabel="threshold", ylabel="share of rows", title=title)
    axes.set_xscale("log" if levels.min() > 0 else "linear")
    axes.legend(frameon=False)


def _draw_errors(axes: Axes, report: Regression) -> None:
    first = report.targets.flat[0]
    axes.axline((first, first), slope=1, color="0.7")
    axes.plot(report.targets.ravel(), report.outputs.ravel(), ".")
    title = f"mean absolute error {report.mean_absolute_error:.4g}"
    axes.set(xlabel="true", ylabel="predicted", title=title)
