"""`m.feed(chunk)` for 16-bit PCM. The model's input is a window of it, or one hop of a stream.

A stream's `write(buffer, offset, limit)` counts in bytes whatever the buffer's items are, and
copies part of one without making a slice. That is why the buffers here are streams.
"""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING, Any

from viperlite.kernels.take_floats import CLIPPED
from viperlite.kernels.take_pcm import FLOATS, PCM, SAMPLES
from viperlite.runs import Runs

if TYPE_CHECKING:
    from viperlite.model import Model


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._input = model._inputs[0]
        self._size = 2 * self._input.size
        # PCM leaves the window for the input itself or, if that takes -1 to 1, in small pieces.
        self._piece: Any = self._input.view
        self._to_floats: Any = settings.get("to_floats")
        if self._to_floats:
            self._piece = bytearray(2 * settings["piece"])
            self._floats = bytearray(4 * settings["piece"])
            self._to_floats.point(PCM, self._piece, 0)
            self._to_floats.point(FLOATS, self._floats, 0)
        self._runs = Runs(model, settings)
        self._stride_bytes = 2 * settings["stride"]
        # The first hop is short by this, where a stream's windows are no whole number of hops.
        self._lead_bytes = 2 * settings.get("lead", 0)
        self._window: Any = BytesIO(self._size)  # pyright: ignore[reportArgumentType]
        self._spill: Any = BytesIO()
        model.feed = self.feed

    def reset(self) -> None:
        self._window.seek(self._lead_bytes)
        self._gap = 0  # bytes that lie before the next window, where the stride is longer than one
        self._runs.reset()

    def feed(self, chunk: Any, wait: bool = True) -> bool:
        """Whether the chunk gave a result. The outputs keep the latest until there is another."""
        try:
            self._spill.seek(0)
            is_wide = self._spill.write(chunk, 2 * len(chunk), 1)  # a byte past 2 for each item
        except TypeError:
            is_wide = True
        if is_wide:
            raise ValueError("feed() takes 16-bit PCM as bytes, a bytearray or an array('h')")
        window = self._window
        size = self._size
        offset = 0
        is_due = False
        while True:
            wanted = min(self._gap, size) or size - window.tell()
            count = window.write(chunk, offset, wanted)
            offset += count
            if self._gap:
                self._gap -= count
                window.seek(0)
            elif count == wanted:
                self._fill_input()
                is_due = True
            if count < wanted:
                return self._runs.end(is_due, wait)

    def _fill_input(self) -> None:
        self._runs.make_way()
        at = 0
        while at < self._size:
            at += self._take_piece(at)
        self._gap = max(0, self._stride_bytes - self._size)
        self._model._make_due()

    def _take_piece(self, at: int) -> int:
        """Pass on the window's bytes from `at`, move them back by a stride, and count them."""
        self._window.seek(at)
        count = self._window.readinto(self._piece)
        if self._to_floats:
            self._convert(at // 2, count // 2)
        at -= self._stride_bytes
        self._window.seek(max(at, 0))
        if at + count > 0:
            self._window.write(self._piece, max(-at, 0), count + min(at, 0))
        return count

    def _convert(self, first: int, count: int) -> None:
        self._to_floats.record[SAMPLES] = count
        self._to_floats.function(self._to_floats.argument)
        self._input.store(self._floats, 0, 1, first, count)
        self._model.saturated = self._input.tally[CLIPPED]
