"""An LSTM that takes a whole sequence forgets the last one, in every run but `invoke()`'s."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ptr8, viper

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.port import Port


@viper
def _fill(buffer: Any, count: int, byte: int) -> None:
    target = ptr8(buffer)
    for index in range(count):
        target[index] = byte


class Extension:
    def __init__(self, model: Model, settings: dict[str, Port]) -> None:
        self._states: list[tuple[Any, int]] = [
            (port.view, port.zero_point if port.dtype == "int8" else 0)
            for port in settings.values()
        ]
        model._forget = self._forget

    def reset(self) -> None:
        pass

    def _forget(self) -> None:
        for view, byte in self._states:
            _fill(view, len(view), byte)
