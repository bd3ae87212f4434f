"""A camera's frames, and which of their pixels make each of a model's.

A model's pixel is the mean of a box of the frame's. The box is as wide as the step from one to
the next, so that no pixel is skipped, and rounded up to an even width, so that the finest stripes
cancel. All boxes are the same size, which lets the kernel unroll them and never divide.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viperlite_tools.errors import UsageError

FORMATS = {"gray": 1, "rgb888": 3, "rgb565": 2, "rgb565le": 2}  # with the bytes of a pixel
LARGEST_BOX = 64
GAIN_BITS = 22
POSITION_BITS = 16

_LUMA = (0.299, 0.587, 0.114)  # ITU-R 601
_LETTERBOX_GREY = 114  # Ultralytics'


class Boxes(NamedTuple):
    """Along one axis, evenly spread."""

    first: int  # where they start in the frame, in fixed point
    step: int
    total: int
    size: int
    margin: int  # the model's pixels before the first, which are a bar

    @property
    def starts(self) -> np.ndarray:
        return self.first + self.step * np.arange(self.total) >> POSITION_BITS

    @property
    def span(self) -> slice:
        return slice(self.starts[0], self.starts[-1] + self.size)


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    format: str

    @classmethod
    def parse(cls, text: str) -> Camera:
        match = re.fullmatch(r"([1-9]\d{0,3})x([1-9]\d{0,3}):(\w+)", text.strip().lower())
        if not match or match[3] not in FORMATS:
            raise UsageError(
                f"{text!r} is not a camera. Write WIDTHxHEIGHT:FORMAT, such as 320x240:rgb565, "
                f"with one of the formats {', '.join(FORMATS)}"
            )
        return cls(int(match[1]), int(match[2]), match[3])

    def __str__(self) -> str:
        return f"{self.width}x{self.height}:{self.format}"

    @property
    def pixel_bytes(self) -> int:
        return FORMATS[self.format]

    @property
    def frame_bytes(self) -> int:
        return self.width * self.height * self.pixel_bytes

    @property
    def whites(self) -> tuple[int, ...]:
        """The greatest value of each channel."""
        return (31, 63, 31) if self.pixel_bytes == 2 else (255,) * self.pixel_bytes

    def boxes(self, height: int, width: int, fit: str) -> tuple[Boxes, Boxes]:
        """Down and across, for a model's input. `fit` is one of --fit's."""
        steps = self.height / height, self.width / width
        if fit != "stretch":
            steps = (min(steps) if fit == "crop" else max(steps),) * 2
        if max(steps) > LARGEST_BOX:
            raise UsageError(
                f"frames of {self} are over {LARGEST_BOX} times the size of the model's "
                f"{width}x{height}. Set the camera to smaller ones"
            )
        return _boxes(self.height, height, steps[0]), _boxes(self.width, width, steps[1])

    def gains(self, box_pixels: int, grey: bool) -> list[int]:
        """What each channel's sum over a box is multiplied by, in fixed point, to give a byte."""
        shares = _LUMA if grey and self.format != "gray" else (1,) * len(self.whites)
        return [
            round(share * 255 / white / box_pixels * 2**GAIN_BITS)
            for share, white in zip(shares, self.whites, strict=True)
        ]


def bar_level(fit: str) -> int:
    """The pixel value of the bars that pad a picture."""
    return _LETTERBOX_GREY if fit == "letterbox" else 0


def _boxes(frame: int, model: int, step: float) -> Boxes:
    count = max(1, min(model, round(frame / step)))
    span = max(1, min(frame, round(count * step)))
    size = 1 if span <= count else min(span, LARGEST_BOX, 2 * math.ceil(span / count / 2))
    first = int(((frame - span) // 2 + 0.5) * 2**POSITION_BITS)
    spread = (span - size << POSITION_BITS) // max(1, count - 1)
    return Boxes(first, spread, count, size, (model - count) // 2)
