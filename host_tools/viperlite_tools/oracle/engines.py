"""The two things that can compute TFLite's own operators: TFLM, and NumPy where that is absent."""

import importlib.util
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.oracle.interpreter import Interpreter, has_reference
from viperlite_tools.oracle.process import Worker
from viperlite_tools.oracle.stretch import Stretch, reset_layer_count

TFLM_CUSTOM_OPERATORS = {
    "CIRCULAR_BUFFER",
    "SignalDelay",
    "SignalEnergy",
    "SignalFftAutoScale",
    "SignalFilterBank",
    "SignalFilterBankLog",
    "SignalFilterBankSpectralSubtraction",
    "SignalFilterBankSquareRoot",
    "SignalFramer",
    "SignalIrfft",
    "SignalOverlapAdd",
    "SignalPCAN",
    "SignalRfft",
    "SignalStacker",
    "SignalWindow",
    "TFLite_Detection_PostProcess",
}

# What TFLM takes of the operators that it has only for some types, or not at all.
_TFLM_TYPES = {
    **dict.fromkeys(["GELU", "RELU_N1_TO_1", "SELECT", "TILE", "TREE_ENSEMBLE"], ()),
    **dict.fromkeys(["REDUCE_ALL", "REDUCE_ANY", "REDUCE_PROD"], ()),
    **dict.fromkeys(["ARG_MAX", "ARG_MIN"], ("int32",)),
    "GATHER": ("float32", "int8"),
    "SELECT_V2": ("float32", "int8", "int16"),
}
_MOST_INPUTS = 256  # that join a long sequence. TFLM keeps at most 1,024 buffers
_NOT_FOR_INT16 = ("REDUCE_MAX", "REDUCE_MIN", "DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "MIRROR_PAD")


def is_beyond_tflm(op: Operator) -> bool:
    """Whether the NumPy reference must stand in for a builtin operator."""
    if op.kind == "STRIDED_SLICE" and len(op.inputs[0].shape) > 4:
        return True
    if _lacks_the_types(op) or len(op.inputs) > _MOST_INPUTS:
        return has_reference(op)
    if op.kind not in _TFLM_TYPES or not has_reference(op):
        return False
    return op.output.dtype not in _TFLM_TYPES[op.kind] or op.inputs[-1].dtype == "int64"


def _lacks_the_types(op: Operator) -> bool:
    types = [tensor.dtype for tensor in op.inputs]
    if "uint8" in types:  # it only converts those, and passes them on
        converts = op.kind in ("QUANTIZE", "DEQUANTIZE") and op.output.dtype != "uint8"
        return not converts and op.kind != "RESHAPE" and op.custom_options is None
    if op.kind == "FULLY_CONNECTED":  # it takes negative scales only among several
        return any(
            x.scale < 0 and len(x.quantization.scales) == 1 for x in op.inputs if x.quantization
        )
    return "int16" in types and op.kind in _NOT_FOR_INT16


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
        return op.kind in TFLM_CUSTOM_OPERATORS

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
