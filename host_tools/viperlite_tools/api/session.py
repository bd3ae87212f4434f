"""A model on a board under a scratch name, and the rows that run through it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self

import numpy as np

from viperlite.extensions.objects import read_objects
from viperlite.kernels.detection.threshold import pack_threshold
from viperlite_tools.api.models import ModelSource, open_model
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.data.inputs import InputOptions, Inputs, InputSource
from viperlite_tools.data.labels import Prediction, is_classifier, predict_class
from viperlite_tools.data.results import DetectedObject, LayerValues, Result
from viperlite_tools.data.rows import Row, raw_advice
from viperlite_tools.device import Board
from viperlite_tools.device.progress import Progress, silent
from viperlite_tools.errors import DataError, UsageError
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.fixed_point import dequantize
from viperlite_tools.kinds.variables import Variables
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import (
    anomaly_score,
    as_given,
    has_anomaly_score,
    reconstruction,
)
from viperlite_tools.model.pictures import may_be_a_detector
from viperlite_tools.model.state import sequence_state
from viperlite_tools.model.views import view_of


class Session:
    """Compiles a model for a board and loads it there. Use it as a context manager.

    `options` are those of `open_model`. No model that is deployed on the board is replaced.
    """

    def __init__(
        self,
        board: Board,
        model: ModelSource,
        *,
        progress: Progress = silent,
        **options: Any,
    ) -> None:
        self.board = board
        self.graph = open_model(model, **options)
        kernels, stream = self.graph.options.kernels, self.graph.options.stream
        self.progress = progress
        self.compiled = compile_graph(self.graph, Target.of(board.info, kernels), board.info)
        self._stack = ExitStack()
        self.remote = self._stack.enter_context(
            board.run(self.compiled, progress=progress, stream=stream)
        )
        self._is_classifier = is_classifier(self.graph) and not self.graph.decoder
        self._rows_run = 0  # since the initial state
        self._variables = Variables(self.graph).contents()
        self._sequence_state = sequence_state(self.graph)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def close(self) -> None:
        self._stack.close()

    def reset(self) -> None:
        """Go back to the model's initial state."""
        if self._rows_run:
            self.remote.reset()
            self._rows_run = 0

    def run(
        self,
        inputs: InputSource | Inputs,
        *,
        raw: bool = False,
        dump: bool = False,
        features: bool = False,
        reset_each_row: bool = False,
    ) -> Iterator[Result]:
        """A result for each row as it is computed, starting from the initial state.

        A model that streams a recording gives results only for the hops at which it is ready.
        """
        inputs = as_inputs(self.graph, inputs, raw)
        if reset_each_row and self.graph.front_end and self.graph.front_end.streaming:
            raise UsageError(
                f"{self.graph.name} needs its state from hop to hop, and is reset for each "
                "recording anyway: leave out --reset-each-row"
            )
        self.reset()
        for row in self.track("running", inputs, check_scale(inputs)):
            if reset_each_row:
                self.reset()
            result = self.run_row(row, raw=inputs.options.raw, dump=dump, features=features)
            if result.ready or row.time is None:
                yield result
        check_scale(inputs)  # a pipe shows only at its end that all its values were too small

    def run_row(
        self, row: Row, *, raw: bool = False, dump: bool = False, features: bool = False
    ) -> Result:
        """One invocation, from the state that the one before it in its recording left.

        An LSTM that takes a whole sequence starts afresh, unless the run is `raw`.
        """
        _refuse_wrong_scale(self.graph, row)
        if row.time == 0 and not row.continues:
            self.reset()
        elif self._rows_run and not raw:
            self._forget_sequence()
        wanted = features_of(self.graph) if features else None
        layers, found = [], None
        # Features in the model's state outlast a run, which saves going through it by layers.
        place = wanted and self.compiled.place(wanted)
        if dump or (wanted and not (place and place.region)):
            trace = self.remote.trace(self.encode(row), dump, None if dump else [wanted])
            ready, stored = trace.ready, trace.outputs
            for layer in trace.layers:
                inputs = list(map(self._decode, layer.operator.inputs, layer.inputs))
                outputs = list(map(self._decode, layer.operator.outputs, layer.outputs))
                layers.append(LayerValues(layer.operator, inputs, outputs))
                if wanted in layer.operator.outputs:
                    found = outputs[layer.operator.outputs.index(wanted)]
        else:
            ready, stored = self.remote.invoke(self.encode(row))
            if wanted and place and ready:
                found = decode(self.compiled, wanted, self.remote.read(place))
        arrays = [
            port.to_raw(data) for port, data in zip(self.compiled.outputs, stored, strict=True)
        ]
        real = list(map(dequantize, arrays, self.graph.outputs))
        outputs = [array if ready else np.zeros_like(array) for array in (arrays if raw else real)]
        prediction = predict_class(real[0], self.graph.labels) if self._is_classifier else None
        result = Result(
            row.source, ready, outputs, prediction, layers if dump else [], row.saturated
        )
        if wanted:
            found = np.zeros(wanted.size, wanted.dtype) if found is None else found
            found = found if raw else dequantize(found, wanted).astype(np.float32)
            result = replace(result, features=found.ravel())
        if has_anomaly_score(self.graph):
            result = _with_anomaly(self.graph, result, real, row, raw)
        if self.graph.decoder:
            objects = self._objects(self.graph.decoder, row) if ready else []
            result = replace(result, objects=objects, is_raw=raw)
        elif not raw and result.anomaly is None and may_be_a_detector(self.graph):
            result = replace(result, is_summarised=True)
        return _interpreted(self.graph, result, real, row.time, self._rows_run)

    def set_threshold(self, threshold: float) -> None:
        """A detector's, until the next reset. Any other model has none."""
        if decoder := self.graph.decoder:
            self.remote.write(self.compiled.places[decoder.inputs[-1]], pack_threshold(threshold))

    def _objects(self, decoder: Operator, row: Row) -> list[DetectedObject]:
        listed = self.remote.read(self.compiled.places[decoder.output])
        labels = self.graph.labels or list(map(str, decoder.options["decoding"].numbers))
        found = read_objects(listed, view_of(self.graph, row.size), labels)
        return [DetectedObject(*each) for each in found]

    def _forget_sequence(self) -> None:
        for tensor in self._sequence_state:
            if place := self.compiled.place(tensor):
                start = tensor.zero_point if tensor.dtype == "int8" else 0
                self.remote.write(place, np.full(tensor.size, start, tensor.dtype).tobytes())

    def _decode(self, tensor: Tensor, data: bytes | None) -> np.ndarray | None:
        """A resource tensor shows the value of its variable."""
        return decode(self.compiled, self._variables.get(tensor, tensor), data)

    def encode(self, row: Row) -> list[bytes]:
        """The bytes to send for a row that is about to run."""
        self._rows_run += 1
        return self.compiled.encode(row.arrays)

    def track(self, task: str, rows: Iterable[Row], total: int | None) -> Iterator[Row]:
        self.progress(task, 0, total)
        for done, row in enumerate(rows, 1):
            yield row
            self.progress(task, done, total)


def check_scale(inputs: Inputs) -> int | None:
    """Refuse rows on another scale than the model's, and count the rows. None for a pipe."""
    count = inputs.check()
    if inputs.first_on_wrong_scale:
        _refuse_wrong_scale(inputs.model, inputs.first_on_wrong_scale)
    return count


def _refuse_wrong_scale(model: Model, row: Row) -> None:
    if row.wrong_scale:
        raise DataError(
            f"{row.source} is on the wrong scale: {row.wrong_scale}. Scale the values as the "
            f"model's training data was{raw_advice(model)}"
        )


def features_of(graph: Graph) -> Tensor:
    if not graph.front_end or graph.front_end.features in graph.inputs:
        raise UsageError(
            f"{graph.name} has no front end, so its inputs are its features: leave out "
            "--features, or give the whole Edge Impulse export or microWakeWord manifest"
        )
    return graph.front_end.features


def _with_anomaly(
    model: Model, result: Result, real: list[np.ndarray], row: Row, raw: bool
) -> Result:
    given, replaced = row.given, model.front_end and model.front_end.anomaly
    if model.options.autoencoder:
        replaced = None if raw else reconstruction(model)
        if given is None:
            given = as_given(model, dequantize(row.arrays[0], model.inputs[0]))
    score = anomaly_score(model, given, dict(zip(model.outputs, real, strict=True)))
    unprinted = model.outputs.index(replaced) if replaced else None
    return replace(result, anomaly=score if result.ready else math.nan, unprinted=unprinted)


def _interpreted(
    graph: Graph, result: Result, real: list[np.ndarray], time: float | None, rows: int
) -> Result:
    """The result with what the model's front end reads in the real values of its outputs."""
    if not (front_end := graph.front_end):
        return result
    outputs = dict(zip(graph.outputs, real, strict=True))
    if front_end.kind != "image":
        result = replace(result, time=math.nan if time is None else time)
    if front_end.detected:
        end = (graph.inputs[0].size + (rows - 1) * front_end.stride) / front_end.rate
        score = outputs[front_end.detected].item() if result.ready else 0
        result = replace(result, prediction=Prediction(0, "", None), detections=[])
        if score:
            source = f"{result.source.rpartition(' at ')[0] or result.source} at {end:.3f} s"
            prediction = Prediction(0, graph.labels[0], score)
            result = replace(result, source=source, prediction=prediction, detections=[end])
    return result


def as_inputs(graph: Model, inputs: InputSource | Inputs, raw: bool) -> Inputs:
    return inputs if isinstance(inputs, Inputs) else Inputs(graph, inputs, InputOptions(raw=raw))


def decode(compiled: CompiledModel, tensor: Tensor, data: bytes | None) -> np.ndarray | None:
    """A traced tensor as an array. Constants never leave the host. Dropped channels are masked."""
    if data is None:
        return tensor.data
    if tensor in compiled.narrowed:
        return compiled.narrowed[tensor].widened(data)
    if tensor.dtype == "resource":
        return np.frombuffer(data, np.int8)
    return np.frombuffer(data, tensor.dtype).reshape(tensor.shape)
