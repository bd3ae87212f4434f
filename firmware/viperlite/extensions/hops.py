"""`predict` and `classify` on a whole window, for a model that takes its sound a hop at a time."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viperlite.model import Model


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._size: int = settings["window"]
        model._run = self._run

    def reset(self) -> None:
        pass

    def _run(self, inputs: Any) -> bool:
        model, size = self._model, self._size
        if len(inputs) != 1 or len(inputs[0]) != size:
            raise ValueError("model %r takes one flat list of %d samples" % (model.name, size))
        values = memoryview(inputs[0]) if type(inputs[0]) is array else inputs[0]
        port = model._inputs[0]
        hop, view = port.size, port.view
        if model._after_steps:  # or a later `feed` would report a result that `step` never did
            model._after_steps()
        model.ready = False
        model._cursor = model.saturated = 0
        # The kept frames go before and after, so that no window mixes these with `feed`'s.
        model._table.read_state(model.memory)
        try:
            for stop in range((size - 1) % hop + 1, size + 1, hop):
                port.size = count = min(stop, hop)
                model.saturated += port.write(values[stop - count : stop])
                if count < hop:  # the first may be short, and belongs at the input's end
                    view[2 * (hop - count) :] = bytes(view[: 2 * count])
                model._run_fed(True)
        finally:
            port.size = hop
            model._table.read_state(model.memory)
        return model.ready
