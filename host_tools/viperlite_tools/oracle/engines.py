"""The two things that can compute TFLite's own operators: TFLM, and NumPy where that is absent."""

import importlib.util
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.oracle.interpreter import Interpreter, has_reference
from viperlite_tools.oracle.process import Worker
from viperlite_tools.oracle.stretch import Stretch, reset_layer_count

_MOST_INPUTS = 256  # a long sequence is joined from more, and TFLM has only 1,024 buffers


def is_beyond_tflm(op: Operator) -> bool:
    """Whether the NumPy reference must stand in for a builtin operator."""
    if op.custom_options is not None or not op.inputs or not op.outputs:
        return False
    is_missing = _computes_in_uint8(op) or len(op.inputs) > _MOST_INPUTS
    is_missing |= op.output.dtype == "complex64"
    return (is_missing or kind_of(op).tflm_lacks(op)) and has_reference(op)


def _computes_in_uint8(op: Operator) -> bool:
    """TFLM only converts uint8 to other types, and passes it on."""
    converts = Trait.CONVERSION in kind_of(op).traits and op.output.dtype != "uint8"
    return any(x.dtype == "uint8" for x in op.inputs) and not converts and op.kind != "RESHAPE"


def available() -> bool:
    """Whether TFLite Micro is installed. Its wheels are for Linux on x86-64 only."""
    return importlib.util.find_spec("tflite_micro") is not None


class Runner(Protocol):
    def run(self, values: Mapping[Tensor, np.ndarray]) -> tuple[bool, dict[Tensor, np.ndarray]]:
        """Whether the run reached its end, and the outputs of the operators that ran."""
        ...


class Tflm:
    name = "TFLite Micro"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._worker: Worker | None = None

    def knows(self, op: Operator) -> bool:
        if op.custom_options is None:
            return not is_beyond_tflm(op)
        return kind_of(op).is_custom

    def start(self, stretch: Graph) -> Runner:
        if not self._worker:
            self._worker = Worker.acquire()
            if any(op.kind == "CIRCULAR_BUFFER" for op in self._graph.operators):
                reset_layer_count(self._worker)
        return Stretch(stretch, self._worker)

    def stop(self) -> None:
        """End all the stretches that were started."""
        if self._worker:
            self._worker.release()
            self._worker = None


class NumPy:
    name = "viperlite's NumPy reference"

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def knows(self, op: Operator) -> bool:
        return has_reference(op)

    def start(self, stretch: Graph) -> Runner:
        return Interpreter(stretch, self._graph)

    def stop(self) -> None:
        pass


Engine = Tflm | NumPy
