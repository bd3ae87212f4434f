"""A run of operators in one TFLM interpreter, with the traps of its Python wheel avoided."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from viperlite_tools.errors import ModelError
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.shapes import OPAQUE_TYPES
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.oracle.process import Worker
from viperlite_tools.oracle.repairs import repair, without_leftovers
from viperlite_tools.tflite_writer import number_tensors, write_tflite

_ENDED_EARLY = 15  # kTfLiteAbort


class Stretch:
    def __init__(self, graph: Graph, worker: Worker) -> None:
        self._worker = worker
        self._runs = 0
        self.inputs = graph.inputs
        self._operators = graph.operators
        # TFLM does not say which operator ended a run. So each one that can is followed by a
        # copy of the run's number, which stays behind when the run does not get that far.
        self._run_number = Tensor("run_number", (1,), "int32")
        self._markers = {
            op: Tensor("marker", (1,), "int32", is_variable=True)
            for op in graph.operators
            if op.kind == "CIRCULAR_BUFFER"
        }
        if graph.flatbuffer and not any(map(_needs_rewriting, graph.operators)):
            flatbuffer = graph.flatbuffer
            numbers = {tensor: tensor.index for tensor in number_tensors(graph)}
        else:
            flatbuffer, numbers = self._write(graph)

        outputs = [tensor for op in graph.operators for tensor in op.outputs]
        readable = [t for t in outputs if t.dtype not in OPAQUE_TYPES and t.size]
        self._wanted = {tensor: numbers[tensor] for tensor in [*readable, *self._markers.values()]}
        graphs = [graph, *graph.subgraphs]
        handles = sum(op.kind == "VAR_HANDLE" for g in graphs for op in g.operators)
        self._handle = worker.call("load", flatbuffer, sum(map(_arena_bytes, graphs)), handles)

    def _write(self, graph: Graph) -> tuple[bytes, dict[Tensor, int]]:
        # As a variable, a tensor starts at its zero point.
        variables = {
            tensor: replace(tensor, is_variable=True)
            for op in graph.operators
            if _writes_partly(op)
            for tensor in op.outputs
        }

        def swap(tensors: list[Tensor]) -> list[Tensor]:
            return [variables.get(tensor, tensor) for tensor in tensors]

        operators = []
        for op in graph.operators:
            operators += repair(replace(op, inputs=swap(op.inputs), outputs=swap(op.outputs)))
            if op in self._markers:
                operators.append(Operator("RESHAPE", [self._run_number], [self._markers[op]]))
        inputs = [*graph.inputs, self._run_number] if self._markers else graph.inputs
        written = replace(graph, inputs=inputs, outputs=swap(graph.outputs), operators=operators)
        numbers = number_tensors(written)
        numbers |= {tensor: numbers[variable] for tensor, variable in variables.items()}
        return write_tflite(written), numbers

    def run(self, values: Mapping[Tensor, np.ndarray]) -> tuple[bool, dict[Tensor, np.ndarray]]:
        """Whether the run reached its end, and the outputs of the operators that ran."""
        self._runs += 1
        inputs = [values[tensor] for tensor in self.inputs]
        if self._markers:
            inputs.append(np.array([self._runs], np.int32))
        wanted = list(self._wanted.values())
        status, contents = self._worker.call("invoke", self._handle, inputs, wanted)
        if status not in (0, _ENDED_EARLY):
            raise ModelError(f"TFLite Micro cannot run this model: it gave status {status}")

        arrays = dict(zip(self._wanted, map(_array, self._wanted, contents), strict=True))
        results = {}
        for op in self._operators:
            results |= without_leftovers(op, arrays)
            if op in self._markers and arrays[self._markers[op]][0] != self._runs:
                break
        return status == 0, results


def reset_layer_count(worker: Worker) -> None:
    """Zero the count of CIRCULAR_BUFFER layers that TFLM keeps per process, not per model.

    Preparing a buffer of five slots does that.
    """
    sample, slots = Tensor("in", (1, 1, 1, 1), "int8"), Tensor("out", (1, 5, 1, 1), "int8")
    op = Operator("CIRCULAR_BUFFER", [sample], [slots], custom_options=b"")
    Stretch(Graph("reset", [sample], [slots], [op]), worker)


def _writes_partly(op: Operator) -> bool:
    """Whether it leaves part of its output as it found it, which at first is arena garbage."""
    return Trait.PARTIAL_WRITER in kind_of(op).traits


def _needs_rewriting(op: Operator) -> bool:
    return _writes_partly(op) or repair(op) != [op]


def _array(tensor: Tensor, content: bytes) -> np.ndarray:
    if len(content) != tensor.nbytes:
        raise ModelError(
            f'TFLite Micro computes {len(content)} bytes for "{tensor.name}", but the model says '
            f"that it is {tensor}. Export the model again, with fixed shapes"
        )
    return np.frombuffer(content, tensor.dtype).reshape(tensor.shape)


def _arena_bytes(graph: Graph) -> int:
    """Ample room for every tensor and for scratch. Pages that stay untouched cost nothing."""
    tensors = [tensor for tensor in number_tensors(graph) if tensor.dtype not in OPAQUE_TYPES]
    return (4 << 20) + sum(1024 + 16 * tensor.nbytes for tensor in tensors)
