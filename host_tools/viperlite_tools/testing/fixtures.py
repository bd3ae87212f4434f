"""What the `board` fixture gives a test."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pytest

from viperlite_tools import api
from viperlite_tools.api.models import FilePath, ModelSource
from viperlite_tools.data.inputs import Inputs, InputSource
from viperlite_tools.device import Board, connect, local
from viperlite_tools.errors import UsageError, ViperliteError

AddProperty = Callable[[str, object], None]  # adds a property to the test's JUnit report
Report = TypeVar("Report")

_ASSERTIONS = {
    api.Detection: "objects: use assert_detection",
    api.Evaluation: "classes: use assert_accuracy",
    api.Regression: "numbers, not classes: use assert_error",
    api.Separation: "an anomaly score: use assert_auc",
}


class Connections:
    """Open boards by port. One that has stopped answering is dropped, and opened anew."""

    def __init__(self, folder: Path) -> None:
        self._boards: dict[str | None, Board] = {}
        self._folder = folder

    def open(self, port: str | None) -> Board:
        if port not in self._boards:
            # The user's own `local` keeps their models, and takes one connection at a time.
            private = f"{port}:{self._folder / port}" if port in local.NAMES else port
            self._boards[port] = connect(private)
        return self._boards[port]

    def drop(self, port: str | None) -> None:
        with contextlib.suppress(ViperliteError):
            self._boards.pop(port).close()

    def close(self) -> None:
        for port in list(self._boards):
            self.drop(port)


class BoardUnderTest:
    """A board for one test. It also has all that `device.Board` has, such as `exec`."""

    def __init__(self, board: Board, record: AddProperty) -> None:
        self._board = board
        self._record = record
        self._loaded: ModelUnderTest | None = None
        self._flashed: set[str] = set()
        self.port = board.port
        self.info = board.info
        record("board", board.info.machine)
        record("micropython", board.info.version)
        record("emulated", board.info.emulated)

    def __repr__(self) -> str:
        return f"<board {self.port}>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.device, name)

    @property
    def device(self) -> Board:
        """The connection, at its REPL. A model from `load` ends here."""
        loaded, self._loaded = self._loaded, None
        if loaded:
            loaded.close()
        return self._board

    def exec(self, code: str, timeout: float = 60) -> str:
        """Run code at the REPL, and return what it prints. A loaded model stays loaded."""
        __tracebackhide__ = True
        return self._board.exec(code, timeout)

    def load(self, model: ModelSource, **options: Any) -> ModelUnderTest:
        """Put a model on the board under a scratch name. `options` go to `api.open_model`."""
        __tracebackhide__ = True
        graph = api.open_model(model, **options)
        self._loaded = ModelUnderTest(api.Session(self.device, graph), self._record)
        return self._loaded

    def flash(self, model: ModelSource, name: str = "under_test", **options: Any) -> str:
        """Deploy a model for `viperlite.load(name)` in `exec`, until the test ends."""
        __tracebackhide__ = True
        if name not in self._flashed and name in (stored.name for stored in self.device.models()):
            raise UsageError(f"the board already has a model {name!r}. Test under another name")
        self._flashed.add(name)
        graph = api.open_model(model, **options)
        api.flash(self.device, graph, name, check=False)
        return name

    def tidy(self) -> bool:
        """Undo what the test did, and tell whether the board still answers."""
        try:
            board = self.device
            board.exec("pass", timeout=5)
            if self._flashed:
                for name in self._flashed & {stored.name for stored in board.models()}:
                    board.remove(name)
        except ViperliteError:
            return False
        return True


class ModelUnderTest:
    """A loaded model. Each method starts from the model's initial state."""

    def __init__(self, session: api.Session, record: AddProperty) -> None:
        self._record = record
        self._session: api.Session | None = session
        self.graph = session.graph
        self.compiled = session.compiled
        record("model", self.graph.name)
        record("arena_bytes", self.compiled.arena_bytes)
        record("heap_bytes", session.remote.heap_bytes)

    def __repr__(self) -> str:
        return f"<model {self.graph.name}>"

    @property
    def session(self) -> api.Session:
        if self._session is None:
            raise UsageError("the board has been used for something else: call board.load again")
        return self._session

    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def run(self, inputs: InputSource | Inputs, **options: bool) -> list[api.Result]:
        """A result for each row. The options are those of `Session.run`."""
        return list(self.session.run(inputs, **options))

    def bench(self) -> api.Benchmark:
        report = api.bench(self.session)
        self._record(f"invoke_{report.unit}", report.total)
        self._record("invoke_ms", report.milliseconds)
        return report

    def assert_matches_tflm(
        self,
        inputs: InputSource | Inputs | None = None,
        *,
        raw: bool = False,
        rows: int | None = None,
        seed: int = 0,
    ) -> api.Verification:
        """Every layer equals TFLite Micro's, on `inputs` or else on random rows."""
        __tracebackhide__ = True
        report = api.verify(self.session, inputs, raw=raw, rows=rows, seed=seed)
        self._require(report.passed, str(report))
        return report

    def assert_matches_golden(self, path: FilePath) -> api.Verification:
        """Every layer equals a file from `viperlite verify --save`."""
        __tracebackhide__ = True
        report = api.verify(self.session, against=path)
        self._require(report.passed, str(report))
        return report

    def assert_accuracy(
        self, data: InputSource | Inputs, at_least: float, **options: Any
    ) -> api.Evaluation:
        """The share of labelled rows that are classified correctly, from 0 to 1."""
        __tracebackhide__ = True
        report = self._evaluate(api.Evaluation, data, options)
        self._require(report.accuracy >= at_least, f"{report} is below {at_least:.1%}")
        return report

    def assert_error(
        self, data: InputSource | Inputs, at_most: float, **options: Any
    ) -> api.Regression:
        """A regression's mean absolute error on labelled rows, in the units of its output."""
        __tracebackhide__ = True
        report = self._evaluate(api.Regression, data, options)
        self._require(report.mean_absolute_error <= at_most, f"{report} is above {at_most:g}")
        return report

    def assert_auc(
        self, data: InputSource | Inputs, at_least: float, **options: Any
    ) -> api.Separation:
        """The area under an anomaly score's ROC curve, on normal and abnormal rows."""
        __tracebackhide__ = True
        report = api.evaluate(self.session, data, **options)
        if not isinstance(report, api.Separation):
            raise UsageError(
                f"{self.graph.name} was not judged by an anomaly score: load it with "
                "autoencoder=True if it is one, or name the normal rows' label with normal="
            )
        self._require(report.auc >= at_least, f"the area is below {at_least:g}: {report}")
        return report

    def assert_detection(
        self,
        data: InputSource | Inputs,
        *,
        map50: float | None = None,
        precision: float | None = None,
        recall: float | None = None,
    ) -> api.Detection:
        """A detector reaches each figure, from 0 to 1, on pictures with YOLO's text labels."""
        __tracebackhide__ = True
        if map50 is None and precision is None and recall is None:
            raise UsageError("give the least map50=, precision= or recall=, or several")
        report = self._evaluate(api.Detection, data, {})
        for name, least, found in (
            ("mAP", map50, report.mean_average_precision),
            ("precision", precision, report.precision),
            ("recall", recall, report.recall),
        ):
            if least is not None:
                self._require((found or 0) >= least, f"{name} is below {least:g}: {report}")
        return report

    def _evaluate(
        self, kind: type[Report], data: InputSource | Inputs, options: dict[str, Any]
    ) -> Report:
        report = api.evaluate(self.session, data, **options)
        if not isinstance(report, kind):
            raise UsageError(f"{self.graph.name} gives {_ASSERTIONS[type(report)]}")
        return report

    def assert_within(
        self, *, ms: float | None = None, instructions: int | None = None
    ) -> api.Benchmark:
        """One invoke() keeps to each budget. Only some emulators count instructions."""
        __tracebackhide__ = True
        if ms is None and instructions is None:
            raise UsageError("give a budget: ms=, instructions= or both")
        report = self.bench()
        if ms is None and report.unit != "instructions":
            pytest.skip(f"{report.port} does not count instructions, and the test gives no ms=")
        if ms is not None:
            took = f"{report.milliseconds:g} ms{' (modelled)' * report.modelled}"
            self._require(report.milliseconds <= ms, f"invoke() took {took}; the budget is {ms:g}")
        if instructions is not None and report.unit == "instructions":
            self._require(
                report.total <= instructions,
                f"invoke() took {report.total:,.0f} instructions; the budget is {instructions:,}",
            )
        return report

    def _require(self, condition: bool, message: str) -> None:
        __tracebackhide__ = True
        if not condition:
            raise AssertionError(f"{self.graph.name} on {self.session.board.port}: {message}")
