"""`m.label`, `m.score` and `m.anomaly`. They are worked out when read, so a run makes no float."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from viperlite.classes import best_class

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.port import Port


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._anomaly: Port | None = settings.get("anomaly")
        self._sign: int = settings.get("sign", 1)  # scikit-learn's scores fall with abnormality
        has_scores = len(model._outputs) > 1 or not self._anomaly
        self._scores: Port | None = (
            settings.get("scores", model._outputs[0]) if has_scores else None
        )

    def reset(self) -> None:
        pass

    @property
    def scores(self) -> list[float] | None:
        """One for each label. Like the others, it is None until a run has finished."""
        return self._scores.read() if self._scores and self._model.ready else None

    @property
    def score(self) -> float | None:
        return self._best()[1]

    @property
    def label(self) -> str | int | None:
        return self._best()[0]

    def _best(self) -> tuple[Any, Any]:
        port = self._scores
        if not port or not self._model.ready:
            return None, None
        if self._model._has_classes:
            return best_class(port, self._model.labels)
        return None, port.read()[0] if port.size == 1 else None

    @property
    def anomaly(self) -> float | None:
        port = self._anomaly
        return self._sign * port.read()[0] if port and self._model.ready else None
