"""Sensor samples into a model: `m.feed` slides a window over them, and runs at each stride."""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ptr32, viper
from viperlite.kernels.take_floats import CLIPPED
from viperlite.port import BYTES_CODE, FLOAT_CODE
from viperlite.runs import Runs

if TYPE_CHECKING:
    from viperlite.model import Model


@viper
def _copy_words(dst: Any, at: int, src: Any, start: int, count: int) -> None:
    to = ptr32(dst)
    of = ptr32(src)
    for index in range(count):
        to[at + index] = of[start + index]


@viper
def _copy_numbers(dst: Any, at: int, src: Any, start: int, count: int) -> None:
    for index in range(count):
        dst[at + index] = src[start + index]


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        self._model = model
        self._port = port = model._inputs[0]
        self._size = port.size
        self._axes = settings.get("axes", port.shape[-1])
        self._lanes = self._axes if settings.get("axes_first") else 1
        self._runs = Runs(model, settings)
        self._ring: Any = array("f", range(self._size))
        self._single: list[Any] = [0]
        model.stride = settings["stride"]  # in samples; a program may set another
        model.feed = self.feed
        self._write_flat = port.write
        port.write = self._write

    def reset(self) -> None:
        self._at = 0  # the oldest value in the ring, and the place of the next
        self._due = self._size  # the values that the next run still waits for
        self._runs.reset()

    def feed(self, samples: Any, wait: bool = True) -> bool:
        """Take one sample or several, flat or nested. True if that gave a new result."""
        return self._runs.end(self._take_any(samples), wait)

    def _take_any(self, samples: Any) -> bool:
        """Whether they made a run due."""
        kind = type(samples)
        if kind is int or kind is float:
            self._single[0] = samples
            return self._take(self._single, _copy_numbers)
        if not _is_nested(samples):
            return self._take(samples, self._copier(samples))
        is_due = False
        for sample in samples:
            is_due = self._take_any(sample) or is_due
        return is_due

    def _take(self, values: Any, copy: Any) -> bool:
        size = self._size
        start = 0
        stop = len(values)
        is_due = False
        if stop % self._axes:
            raise ValueError(
                "a sample has %d values, one for each axis, and feed() got %d" % (self._axes, stop)
            )
        while start < stop:
            count = min(stop - start, size - self._at, self._due)
            copy(self._ring, self._at, values, start, count)
            start += count
            self._at = (self._at + count) % size
            self._due -= count
            if not self._due:
                self._due = max(1, int(self._model.stride)) * self._axes
                # A window whose result a later one would replace need not run.
                if stop - start < self._due or self._runs.streams:
                    self._fill_input()
                    is_due = True
        return is_due

    def _fill_input(self) -> None:
        """From the ring's oldest value on. A lane is an axis, if the model has them apart."""
        self._runs.make_way()
        port = self._port
        lanes = self._lanes
        length = self._size // lanes
        newer = self._at // lanes
        for lane in range(lanes):
            port.store(self._ring, self._at + lane, lanes, lane * length, length - newer)
            port.store(self._ring, lane, lanes, (lane + 1) * length - newer, newer)
        self._model.saturated = port.tally[CLIPPED]
        self._model._make_due()

    def _write(self, values: Any) -> int:
        """One whole window, for `predict` and `classify`: flat, or a sample at a time."""
        axes = self._axes
        if _is_nested(values) and all(len(sample) == axes for sample in values):
            rows = zip(*values) if self._lanes > 1 else values
            values = [value for row in rows for value in row]
        elif self._lanes > 1 and not _is_nested(values):
            # feed() would read it sample by sample, and training did not.
            raise ValueError(
                "a flat window could be in either order: give a list of %d samples of %d values"
                % (self._size // axes, axes)
            )
        self._copier(values)  # refuses bytes, which are more likely a sensor's than numbers
        if len(values) != self._size or _is_nested(values):
            raise ValueError(
                "a window has %d samples of %d values, %d in all, and this one has a length of %d"
                % (self._size // axes, axes, self._size, len(values))
            )
        return self._write_flat(values)

    def _copier(self, values: Any) -> Any:
        """Reading an item of an array("f") would allocate, so its words are copied."""
        kind = type(values)
        if kind is tuple or kind is list:
            return _copy_numbers
        code = self._port.type_code(values)
        if code and code != BYTES_CODE:
            return _copy_words if code == FLOAT_CODE else _copy_numbers
        raise ValueError("samples are a list, a tuple or an array of numbers, such as array('h')")


def _is_nested(values: Any) -> bool:
    kind = type(values)
    if (kind is not tuple and kind is not list) or not values:
        return False
    kind = type(values[0])
    return kind is not float and kind is not int and kind is not bool
