"""Pictures into an image export: `m.feed(frame)`, and Studio's pixels for `m.classify`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from viperlite.buffers import is_bytes
from viperlite.kernels.language import ptr8, viper

if TYPE_CHECKING:
    from viperlite.model import Model


@viper
def _spread(rgb: ptr8, frame: ptr8, count: int, copies: int) -> None:
    for index in range(count):
        for copy in range(copies):
            rgb[index * copies + copy] = frame[index]


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._rgb: Any = model.input(0)
        model._inputs[0].write = self._write
        model.feed = self.feed

    def reset(self) -> None:
        pass

    def feed(self, frame: Any, wait: bool = True) -> bool:
        """Run on a picture's bytes, row by row: one for a grey pixel, or red, green and blue."""
        if not is_bytes(frame):
            raise ValueError("feed() takes a picture as bytes: give a list to classify()")
        self._write(frame)
        return self._model._run_fed(wait)

    def _write(self, values: Any) -> int:
        rgb = self._rgb
        if len(values) != len(rgb) and 3 * len(values) != len(rgb):
            raise ValueError(
                "the input %r takes %d pixels, or %d values of red, green and blue, not %d"
                % (self._model._inputs[0], len(rgb) // 3, len(rgb), len(values))
            )
        if is_bytes(values):
            _spread(rgb, values, len(values), len(rgb) // len(values))
            return 0
        width = len(rgb) // len(values)  # 3 where each is 0xRRGGBB
        for index, value in enumerate(values):
            if not 0 <= value < 1 << 8 * width or value != int(value):
                raise ValueError("value %d is %r, which is no pixel" % (index, value))
            rgb[width * index : width * (index + 1)] = int(value).to_bytes(width, "big")
        return 0
