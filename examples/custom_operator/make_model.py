"""Writes double.tflite, whose one layer is the custom operator `Double`."""

from pathlib import Path

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.tflite_writer import write_tflite

x, y = Tensor("x", (1, 4), "float32"), Tensor("y", (1, 4), "float32")
model = Graph("double", [x], [y], [Operator("Double", [x], [y], custom_options=b"")])
Path("double.tflite").write_bytes(write_tflite(model))
