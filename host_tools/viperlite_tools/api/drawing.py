"""Pictures with what a model found in them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from viperlite_tools.api.models import FilePath
from viperlite_tools.api.plots import figure_in
from viperlite_tools.data.images import read_image
from viperlite_tools.data.picture_sets import is_picture
from viperlite_tools.data.results import DetectedObject, Result
from viperlite_tools.errors import UsageError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PICTURES = 100
_SIDES = 320, 2000  # the least and the most pixels along a lone picture's longer side
_TILE = 4.0  # inches, for each of several


def check_pictures(sources: Sequence[Path]) -> None:
    if not sources or not all(map(is_picture, sources)):
        raise UsageError("--plot draws on pictures: give only picture files, or leave it out")
    if len(sources) > _MOST_PICTURES:
        raise UsageError(
            f"--plot draws up to {_MOST_PICTURES} pictures, and these are {len(sources):,}. "
            "Give fewer, with a pattern such as images/a*.jpg"
        )


def plot_pictures(
    results: Sequence[Result], path: FilePath, white_level: float | None = None
) -> None:
    """Draw each result's objects, or its class, on the picture that it came from."""
    check_pictures([Path(result.source) for result in results])
    columns = math.ceil(math.sqrt(len(results)))
    rows = math.ceil(len(results) / columns)
    labels = sorted({found.label for result in results for found in result.objects or ()})
    with figure_in(path, (_TILE * columns, _TILE * rows)) as figure:
        for number, result in enumerate(results, 1):
            image = read_image(Path(result.source), white_level).convert("RGB")
            width, height = image.size
            if len(results) == 1:  # the file is the picture, with nothing round it
                zoom = min(math.ceil(_SIDES[0] / max(image.size)), _SIDES[1] / max(image.size))
                # Lettering is measured in inches, so this keeps it in proportion to the picture.
                figure.set_dpi(max(100, zoom * max(image.size) // 8))
                across, down = (max(1, round(zoom * side)) / figure.dpi for side in image.size)
                figure.set_size_inches(across, down)
                figure.set_layout_engine("none")
                axes = figure.add_axes((0, 0, 1, 1))
            else:
                image.thumbnail((_TILE * figure.dpi, _TILE * figure.dpi))
                axes = figure.add_subplot(rows, columns, number)
                axes.set_title(Path(result.source).name[-40:], fontsize=9)
            axes.set_axis_off()
            axes.imshow(image, extent=(0, width, height, 0))
            axes.set_autoscale_on(False)
            for found in reversed(result.objects or ()):  # the best on top
                _draw_object(axes, found, f"C{labels.index(found.label)}", width, height)
            if result.prediction:
                _write(axes, str(result.prediction), (0, 0), "C0", "left", "top")


def _draw_object(axes: Axes, found: DetectedObject, color: str, width: int, height: int) -> None:
    from matplotlib.patches import Rectangle

    x, y = found.x, found.y
    axes.add_patch(Rectangle((x, y), found.width, found.height, fill=False, color=color, lw=1.5))
    # The words stay within the picture.
    side, edge = ("right", min(x + found.width, width)) if x > width * 0.7 else ("left", max(x, 0))
    level = "bottom" if y > height * 0.1 else "top"
    _write(axes, f"{found.label} ({found.score:.2f})", (edge, max(y, 0)), color, side, level)


def _write(axes: Axes, text: str, at: tuple[int, int], color: str, side: str, level: str) -> None:
    ground = {"facecolor": color, "linewidth": 0, "pad": 1}
    axes.text(*at, text, color="white", size=8, ha=side, va=level, bbox=ground, in_layout=False)
