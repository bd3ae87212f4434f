"""A model on a board under a scratch name, and the rows that run through it."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Self

import numpy as np

from viperlite_tools.api.models import Model, open_model
from viperlite_tools.compiler import compile_graph
from viperlite_tools.data.inputs import InputOptions, Inputs, Row, Source
from viperlite_tools.data.labels import is_classifier, predict_class
from viperlite_tools.data.results import LayerValues, Result
from viperlite_tools.device import Board
from viperlite_tools.fixed_point import dequantize
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.progress import Progress, silent
from viperlite_tools.target import Kernels, Target
from viperlite_tools.variables import Variables


class Session:
    """Compiles a model for a board and loads it there. Use it as a context manager.

    `stream` is True to read weights from flash, False to hold them in RAM, and None to hold
    them where they fit. No model that is deployed on the board is replaced.
    """

    def __init__(
        self,
        board: Board,
        model: Model,
        *,
        kernels: Kernels = "fastest",
        stream: bool | None = None,
        progress: Progress = silent,
    ) -> None:
        self.board = board
        self.graph = open_model(model)
        self.progress = progress
        self.compiled = compile_graph(self.graph, Target(board.info.arch, kernels))
        self._stack = ExitStack()
        self.remote = self._stack.enter_context(
            board.run(self.compiled, progress=progress, stream=stream)
        )
        self._is_classifier = is_classifier(self.graph)
        self._has_run = False
        self._variables = Variables(self.graph).contents()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def close(self) -> None:
        self._stack.close()

    def reset(self) -> None:
        """Go back to the model's initial state."""
        if self._has_run:
            self.remote.reset()
            self._has_run = False

    def run(
        self,
        inputs: Source | Inputs,
        *,
        raw: bool = False,
        dump: bool = False,
        reset_each_row: bool = False,
    ) -> Iterator[Result]:
        """A result for each row as it is computed, starting from the initial state."""
        inputs = as_inputs(self.graph, inputs, raw)
        self.reset()
        for row in self.track("running", inputs, inputs.check()):
            if reset_each_row:
                self.reset()
            yield self.run_row(row, raw=inputs.options.raw, dump=dump)

    def run_row(self, row: Row, *, raw: bool = False, dump: bool = False) -> Result:
        """One invocation, from the state that the one before it left."""
        layers = []
        if dump:
            trace = self.remote.trace(self.encode(row))
            ready, stored = trace.ready, trace.outputs
            for layer in trace.layers:
                inputs = list(map(self._decode, layer.operator.inputs, layer.inputs))
                outputs = list(map(self._decode, layer.operator.outputs, layer.outputs))
                layers.append(LayerValues(layer.operator, inputs, outputs))
        else:
            ready, stored = self.remote.invoke(self.encode(row))
        arrays = [
            port.to_raw(data) for port, data in zip(self.compiled.outputs, stored, strict=True)
        ]
        real = list(map(dequantize, arrays, self.graph.outputs))
        outputs = [array if ready else np.zeros_like(array) for array in (arrays if raw else real)]
        prediction = predict_class(real[0], self.graph.labels) if self._is_classifier else None
        return Result(row.source, ready, outputs, prediction, layers, row.saturated)

    def _decode(self, tensor: Tensor, data: bytes | None) -> np.ndarray | None:
        """A resource tensor shows the value of its variable."""
        return decode(self._variables.get(tensor, tensor), data)

    def encode(self, row: Row) -> list[bytes]:
        """The bytes to send for a row that is about to run."""
        self._has_run = True
        ports = self.compiled.inputs
        return [port.from_raw(array) for port, array in zip(ports, row.arrays, strict=True)]

    def track(self, task: str, rows: Iterable[Row], total: int | None) -> Iterator[Row]:
        self.progress(task, 0, total)
        for done, row in enumerate(rows, 1):
            yield row
            self.progress(task, done, total)


def as_inputs(graph: Graph, inputs: Source | Inputs, raw: bool) -> Inputs:
    return inputs if isinstance(inputs, Inputs) else Inputs(graph, inputs, InputOptions(raw=raw))


def decode(tensor: Tensor, data: bytes | None) -> np.ndarray | None:
    """A traced tensor as an array. Constants never leave the host."""
    if data is None:
        return tensor.data
    if tensor.dtype == "resource":
        return np.frombuffer(data, np.int8)
    return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)
