"""The runs that one `feed` of samples or sound makes due. There may be several.

Only the last is left to `step()`, since the program may reuse its data once `feed` has returned.
The earlier ones are skipped, unless the model streams: its state must pass through each.
"""

from __future__ import annotations

from io import BytesIO
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.port import Port


class Runs:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self.streams: bool = settings.get("streams", False)
        self._detected: Port | None = settings.get("detected")
        # A stream's runs may end early or detect nothing, and its outputs keep the latest result.
        self._outputs = [port.view for port in model._outputs if self.streams]
        self._result: Any = BytesIO(sum(map(len, self._outputs)))  # pyright: ignore[reportArgumentType]
        self._after_steps = self._report  # bound once, since that allocates

    def reset(self) -> None:
        self._has_result = self._is_new = False

    def make_way(self) -> None:
        """Before the input is written. Half a run would leave half of a stream's state behind."""
        if self.streams and self._model._cursor:
            self._finish()
            self._keep_result()

    def end(self, is_due: bool, wait: bool) -> bool:
        """What `feed` returns."""
        model = self._model
        if not wait:
            model._after_steps = self._after_steps
            model._steps_follow_feed = True
        if not (is_due and wait):
            return is_due
        self._finish()
        is_new = self._report()
        model.ready = is_new or self._has_result
        return is_new

    def _finish(self) -> None:
        model = self._model
        if model._cursor < 0:
            model.invoke()
        while model._cursor:
            model.run_to_stop()

    def _keep_result(self) -> None:
        if self._model.ready and (not self._detected or self._detected.view[0]):
            self._result.seek(0)
            for view in self._outputs:
                self._result.write(view)
            self._is_new = True
            self._has_result = self.streams

    def _report(self) -> bool:
        """After the last run: whether any of them gave a result."""
        self._keep_result()
        if self._has_result:
            self._result.seek(0)
            for view in self._outputs:
                self._result.readinto(view)
        self._model.ready = is_new = self._is_new
        self._is_new = False
        return is_new
