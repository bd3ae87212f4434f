"""Writes level.tflite: the mean of the last 8 samples, at every 4th, and the highest mean yet."""

from pathlib import Path

import numpy as np
from flatbuffers import flexbuffers

from viperlite_tools.graph import Graph, Operator, Quantization, Tensor
from viperlite_tools.tflite_schema import default_options
from viperlite_tools.tflite_writer import write_tflite


def int8(name, shape, scale=0.125, value=None):
    data = None if value is None else np.full(shape, round(value / scale), np.int8)
    return Tensor(name, shape, "int8", Quantization((scale,), (0,)), data)


def builtin(kind, inputs, outputs, **options):
    return Operator(kind, inputs, outputs, default_options(kind) | options)


def peak_handle():
    return builtin("VAR_HANDLE", [], [Tensor("peak", (), "resource")], shared_name="peak")


sample, window = int8("sample", (1, 1, 1, 1)), int8("window", (1, 8, 1, 1))
window.is_variable = True
mean, old_peak, new_peak = (int8(name, (1, 1)) for name in ("mean", "old_peak", "new_peak"))

start = peak_handle()
lowest = int8("lowest", (1, 1), value=-16)
initialiser = Graph(
    "start", [], [], [start, builtin("ASSIGN_VARIABLE", [start.output, lowest], [])]
)

peak = peak_handle()
every_fourth = bytes(flexbuffers.Dumps({"cycles_max": 4}))
operators = [
    builtin("CALL_ONCE", [], [], init_subgraph_index=1),
    Operator("CIRCULAR_BUFFER", [sample], [window], custom_options=every_fourth),
    builtin("FULLY_CONNECTED", [window, int8("eighths", (1, 8), 2**-9, value=1 / 8)], [mean]),
    peak,
    builtin("READ_VARIABLE", [peak.output], [old_peak]),
    builtin("MAXIMUM", [old_peak, mean], [new_peak]),
    builtin("ASSIGN_VARIABLE", [peak.output, new_peak], []),
]
model = Graph("level", [sample], [mean, new_peak], operators, [initialiser])
Path("level.tflite").write_bytes(write_tflite(model))
