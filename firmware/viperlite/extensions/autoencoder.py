"""`m.anomaly`: the mean squared difference of a model's input and its output.

A run overwrites its input, and an int8 one has clipped what it was given. So the input is kept as
floats: by the kernel that takes a program's values, or else from the tensor as a run begins.
"""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from viperlite.kernels.reconstruction import FLOATS, SCALING, TENSOR, TOTAL
from viperlite.kernels.take_floats import COUNT, FIRST, KEPT, NOT_FINITE

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.steps import Routine


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._input = port = model._inputs[0]
        self._kept = bytearray(4 * port.size)
        self._total = array("f", [0])
        self._keep: Routine = settings["keep"]
        self._compare: Routine = settings["compare"]
        port._routine.point(KEPT, self._kept, 0)
        self._take, port._routine.function = port._routine.function, self._store
        for routine, tensor in ((self._keep, port), (self._compare, settings["rebuilt"])):
            routine.point(TENSOR, tensor.view, 0)
            routine.point(FLOATS, self._kept, 0)
            routine.point(TOTAL, self._total, 0)
            routine.point(SCALING, port._norms, 0)
        # The model's own steps come after this one, whichever method makes the run.
        model._steps.calls.append((self._begin_run, None))
        model._steps.stops.append(0)

    def reset(self) -> None:
        self._kept_for = -1  # the fingerprint of the input that the kept floats became

    def _store(self, argument: int) -> None:
        self._take(argument)
        port = self._input
        stored = port._routine.record
        is_whole = stored[FIRST] + stored[COUNT] == port.size and not port.tally[NOT_FINITE]
        self._kept_for = self._model._fingerprint() if is_whole else -1

    def _begin_run(self, _: None) -> None:
        """A program may have written bytes over values that it gave and never ran."""
        if self._model._fingerprint() != self._kept_for:
            self._keep.function(self._keep.argument)
        self.reset()

    @property
    def anomaly(self) -> float | None:
        """Worked out when it is read, so that a run makes no float."""
        if not self._model.ready:
            return None
        self._compare.function(self._compare.argument)
        return self._total[0] / self._input.size
