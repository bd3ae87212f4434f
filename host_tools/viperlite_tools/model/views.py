"""Where a model's input lies in the picture or the frame that it was made from."""

from __future__ import annotations

from typing import NamedTuple

from viperlite_tools.model import Model
from viperlite_tools.model.camera import Boxes
from viperlite_tools.model.pictures import fit_of, picture_of


class Extent(NamedTuple):
    """Along one axis, in the picture's pixels. Padding makes it reach beyond the picture."""

    start: float
    length: float
    end: int  # of the picture


View = tuple[Extent, Extent]  # across, and down


def view_of(model: Model, size: tuple[int, int] | None = None) -> View:
    """For a picture of that width and height. With None it is a frame, as `feed()` takes them."""
    picture = picture_of(model.inputs[0])
    assert picture
    own, camera = (picture.width, picture.height), model.options.camera
    fit = fit_of(model, is_frame=bool(camera))
    if not camera:
        return _fitted(size or own, own, fit)
    down, across = camera.boxes(picture.height, picture.width, fit)
    if size is None or size == (camera.width, camera.height):
        seen = _in_frame(across, camera.width), _in_frame(down, camera.height)
    else:  # such a picture stands for the part of a frame that the model sees
        part = (across.span.stop - across.span.start, down.span.stop - down.span.start)
        seen = _fitted(size, part, fit)
    return _with_margins(seen[0], across, picture.width), _with_margins(
        seen[1], down, picture.height
    )


def letterboxed(size: tuple[int, int], into: tuple[int, int]) -> list[tuple[int, int]]:
    """Across and down: the whole pixels of the first bar, and those of the picture."""
    gain = min(into[0] / size[0], into[1] / size[1])
    inner = [max(1, round(whole * gain)) for whole in size]
    return [((length - part) // 2, part) for length, part in zip(into, inner, strict=True)]


def _fitted(size: tuple[int, int], into: tuple[int, int], fit: str) -> View:
    if fit == "letterbox":
        across, down = (
            Extent(-bar * whole / part, length * whole / part, whole)
            for whole, length, (bar, part) in zip(size, into, letterboxed(size, into), strict=True)
        )
        return across, down
    steps = [whole / length for whole, length in zip(size, into, strict=True)]
    if fit != "stretch":
        steps = [min(steps) if fit == "crop" else max(steps)] * 2
    across, down = (
        Extent(float(whole - step * length) / 2, float(step * length), whole)
        for whole, step, length in zip(size, steps, into, strict=True)
    )
    return across, down


def _in_frame(boxes: Boxes, end: int) -> Extent:
    return Extent(int(boxes.span.start), int(boxes.span.stop - boxes.span.start), end)


def _with_margins(seen: Extent, boxes: Boxes, pixels: int) -> Extent:
    step = seen.length / boxes.total
    return Extent(seen.start - step * boxes.margin, step * pixels, seen.end)
