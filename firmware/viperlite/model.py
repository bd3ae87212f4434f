"""The model that `viperlite.load` returns. The host has decided everything: this walks a list."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import micropython

from viperlite.classes import best_class
from viperlite.kernels.language import ENDED, ptr8, viper
from viperlite.port import Input, Port
from viperlite.reading import Table
from viperlite.steps import Routine, Steps

if TYPE_CHECKING:
    from viperlite.extensions.objects import Found
    from viperlite.port import TensorInfo
    from viperlite.table import File

    Trace = Callable[[int, str, list[Any], list[Any]], object]

# A cursor above 0 is the next call of a run that is part done. With these, it has not begun.
_FED = -2
_DUE = -1


@viper
def _sampled(view: Any, size: int, total: int) -> int:
    """Add up to 128 bytes, evenly spread, to a hash."""
    content = ptr8(view)
    at = 0
    while at < size:
        total = total * 31 + content[at]
        at += size >> 6 | 1
    return (total >> 16 ^ total) & 0xFFFFFFF


class Model:
    # What a front end adds: the latest result,
    label: str | int | None
    score: float | None
    scores: list[float] | None
    anomaly: float | None
    detections: list[Found]
    # and settings that a program may change.
    stride: int
    threshold: float
    _detector: Any  # the extension that keeps that

    def __init__(self, name: str, file: File, description: dict[str, Any]) -> None:
        """Empty, until loading.py has filled it."""
        # First, because attributes that come late in a full table take longest to find.
        self._cursor = self.saturated = 0
        self.ready = False
        self.name = name
        self.cores: int = description["cores"]
        self.labels: list[str] = description["labels"]
        self.memory: list[memoryview] = []
        self.streamed_bytes = 0
        self.feed: Callable[..., bool] = self._cannot_feed  # extensions replace these five
        self._run: Callable[[Any], Any] = self._run_on
        self._results: Callable[[], Any] = self._read_outputs
        self._forget: Callable[[], None] | None = None
        self._after_steps: Callable[[], object] | None = None
        self._has_classes: bool = description["classes"]
        self._extensions: list[Any] = []
        self._steps_follow_feed = False  # so step() starts no run of its own
        self._second_core: Any = None
        self._table = Table(
            name, file, description["source"], description["state_at"], description["stops"]
        )
        self._steps = Steps()
        self._calls = self._steps.calls

    if not TYPE_CHECKING:  # or an editor would accept any name

        def __getattr__(self, name: str) -> Any:
            for extension in self._extensions:
                if hasattr(type(extension), name):
                    return getattr(extension, name)
            raise AttributeError("model %r has no %r" % (self.name, name))

    def _cannot_feed(self, _: Any, wait: bool = True) -> bool:
        self._check_open()
        raise ValueError(
            "model %r has no feed(): flash it with --axes, --sound or, for pictures, "
            "--pixel-range, or call predict()" % self.name
        )

    def _connect(self, description: dict[str, Any], modules: list[Any]) -> None:
        """Make the inputs, the outputs and the extensions."""
        self._inputs: list[Input] = self._ports(Input, description["inputs"])
        self._outputs: list[Port] = self._ports(Port, description.pop("outputs"))
        for port, entry in zip(self._inputs, description.pop("inputs")):
            if "routine" in entry:
                kernel, words = entry["routine"]
                port.prepare(Routine(modules[kernel], words), entry["limits"], entry["norms"])
        for module, settings, ports, routines in description.pop("extensions"):
            settings.update(zip(ports, self._ports(Port, ports.values())))
            for name, (kernel, words) in routines.items():
                settings[name] = Routine(modules[kernel], words)
            self._extensions.insert(0, modules[module].Extension(self, settings))

    def _ports(self, kind: Any, entries: Iterable[dict[str, Any]]) -> list[Any]:
        return [kind(self._table.view(self.memory, *entry["place"]), entry) for entry in entries]

    def __repr__(self) -> str:
        if not self.memory:
            return "<model %r, closed>" % self.name
        return "<model %r: %r -> %r%s, arena of %d bytes, weights in %s>" % (
            self.name,
            self._inputs,
            self._outputs,
            ", labels %r" % self.labels if self.labels else "",
            sum(len(region) for region in self.memory),
            "flash" if self.streamed_bytes else "RAM",
        )

    def __enter__(self) -> Model:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def input(self, index: int = 0) -> memoryview:
        """An input's bytes in the arena. A run overwrites them, so fill them before each."""
        self._cursor = 0  # a run that is part done would go on with the old input
        self._steps_follow_feed = False
        return self._port(self._inputs, "input", index).view

    def output(self, index: int = 0) -> memoryview:
        """An output's bytes in the arena. They last until the next input is written."""
        return self._port(self._outputs, "output", index).view

    def input_info(self, index: int = 0) -> TensorInfo:
        """Of the bytes in `input()`: a real value is scale * (stored - zero_point)."""
        return self._port(self._inputs, "input", index).info()

    def output_info(self, index: int = 0) -> TensorInfo:
        return self._port(self._outputs, "output", index).info()

    def _port(self, ports: Sequence[Port], kind: str, index: int) -> Port:
        self._check_open()
        if not 0 <= index < len(ports):
            raise ValueError(
                "model %r has no %s %d: it has %d" % (self.name, kind, index, len(ports))
            )
        return ports[index]

    def _check_open(self) -> None:
        if not self.memory:
            raise ValueError("model %r is closed: load it again" % self.name)

    @micropython.native  # bytecode would take longer than a small layer does
    def invoke(self, trace: Trace | None = None) -> bool:
        """Run the model. False means that a layer ended the run early, with no new outputs."""
        self._cursor = 0
        self.ready = False
        if trace is not None:
            return self._invoke_traced(trace)
        for function, argument in self._calls:
            if function(argument) is ENDED:
                return False
        self.ready = True
        return True

    def _invoke_traced(self, show: Trace) -> bool:
        self._check_open()
        table, cursor = self._table, 0
        for position in table.stops:
            index, name, has_steps, inputs, outputs = table.read_stop(position)
            # Copies, because a layer's output may overwrite its input.
            before = [place and bytes(table.view(self.memory, *place)) for place in inputs]
            self._cursor = cursor
            finished = not has_steps or self.run_to_stop()
            cursor, self._cursor = self._cursor, 0  # if `show` raises, the run is over
            show(index, name, before, [x and table.view(self.memory, *x) for x in outputs])
            if not finished:
                return False
        self.ready = True
        return True

    def step(self) -> bool:
        """Do a short slice of a run, and return whether there is more. Then look at `ready`."""
        if self._cursor == _FED:
            self._cursor = _DUE  # taking the data was the first slice
        else:
            # A program that keeps the view of an input may have written a new one since the last.
            if not self._cursor or self._fingerprint() != self._left_in_inputs:
                self._cursor, self._after_steps = 0, None
                if self._steps_follow_feed:  # none was due, or it is over and its input is gone
                    return False
            self._advance(False)
            if not self._cursor and self._after_steps:
                self._after_steps()
        self._left_in_inputs = self._fingerprint()
        return self._cursor != 0

    def _fingerprint(self) -> int:
        """Of the inputs."""
        total = 0
        for port in self._inputs:
            total = _sampled(port.view, len(port.view), total)
        return total

    def _run_fed(self, wait: bool) -> bool:
        """Run on the input that was just written, or else leave that to `step()`."""
        self._make_due()
        if wait:
            return self.invoke()
        self._steps_follow_feed = True
        return True

    def _make_due(self) -> None:
        if self._forget:
            self._forget()
        self._cursor, self.ready = _FED, False

    def run_to_stop(self, is_first: bool = False) -> bool:
        """The steps of the next layer, or band of one. False means that they ended the run."""
        if is_first:
            self._cursor = 0
        return self._advance(True)

    def _advance(self, to_stop: bool) -> bool:
        self._check_open()
        self.ready = False
        cursor = max(self._cursor, 0)
        self._cursor = 0  # after an exception, a run starts afresh
        cursor = self._steps.advance(cursor, to_stop)
        self.ready = cursor == 0
        self._cursor = max(cursor, 0)
        return cursor != ENDED

    def predict(self, *inputs: Sequence[float]) -> Any:
        """Real values in, a list for each input; real values out, or None if the run ended early.

        A model with several outputs gives a list for each.
        """
        return self._results() if self._run(inputs) else None

    def _read_outputs(self) -> Any:
        ports = self._outputs
        return ports[0].read() if len(ports) == 1 else [port.read() for port in ports]

    def classify(self, *inputs: Sequence[float]) -> tuple[str | int, float | None] | None:
        """The first output's best label, or its index where there are no labels, and its score."""
        if not self._has_classes:
            raise ValueError(
                "model %r gives no probability or list of scores: call predict()" % self.name
            )
        return best_class(self._outputs[0], self.labels) if self._run(inputs) else None

    def _run_on(self, inputs: Sequence[Sequence[float]]) -> bool:
        ports = self._inputs
        if len(inputs) != len(ports):
            self._check_open()
            raise ValueError(
                "model %r takes one list for each of %r, and got %d"
                % (self.name, ports, len(inputs))
            )
        self.ready = False  # the inputs may lie where the last outputs are
        self._cursor = saturated = index = 0
        for values in inputs:
            saturated += ports[index].write(values)
            index += 1
        self.saturated = saturated
        return self._run_fed(True)

    def reset(self) -> None:
        """Go back to the state just after `load()`."""
        self._check_open()
        self._table.read_state(self.memory)
        for extension in self._extensions:
            extension.reset()
        self._cursor = self._left_in_inputs = self.saturated = 0
        self.ready = False

    def close(self) -> None:
        """Free the arena, the state and the weights."""
        if self.memory:
            self._table.file.close()
            if self._second_core:
                self._second_core.stop()
            self.memory, self._inputs, self._outputs = [], [], []
            self._calls = [(self._cannot_feed, None)]  # which says that it is closed
            self._extensions, self.feed, self._cursor = [], self._cannot_feed, 0
            self._forget = self._after_steps = None
            self._steps_follow_feed = False
            self._run, self._results = self._run_on, self._read_outputs
            gone: Any = None  # `del` would leave the values where the collector still finds them
            self._steps = self._table = gone
            gc.collect()
