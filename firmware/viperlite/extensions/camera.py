"""`m.feed(frame)`: unsigned pixels, cropped, shrunk and scaled to what the model takes."""

from __future__ import annotations

from binascii import a2b_base64
from typing import TYPE_CHECKING, Any

from viperlite.buffers import is_bytes
from viperlite.kernels.take_frame import FIRST, FRAME, PICTURE, STOP, STORED

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.steps import Routine


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._input = model.input(0)
        self._camera, self._frame_bytes = settings["frames"]
        self._in_place: bool = settings["in_place"]
        self._bands: list[int] = settings["bands"]  # where each ends; Ctrl-C gets its turn there
        self._routine: Routine = settings["routine"]
        self._routine.point(PICTURE, self._input, 0)
        self._levels = a2b_base64(settings["levels"])
        self._routine.point(STORED, self._levels, 0)
        model.feed = self.feed

    def reset(self) -> None:
        pass

    def feed(self, frame: Any, wait: bool = True) -> bool:
        if not is_bytes(frame) or len(frame) != self._frame_bytes:
            raise ValueError(
                "feed() takes the %d bytes of a %s frame: flash with --camera for another kind"
                % (self._frame_bytes, self._camera)
            )
        if frame is self._input and not self._in_place:
            raise ValueError("this model needs its frame in another buffer than its input")
        routine = self._routine
        routine.point(FRAME, frame, 0)
        routine.record[STOP] = 0
        for stop in self._bands:
            routine.record[FIRST] = routine.record[STOP]
            routine.record[STOP] = stop
            routine.function(routine.argument)
        self._model.saturated = 0
        return self._model._run_fed(wait)
