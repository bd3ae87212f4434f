"""The operator `Double`, with a kernel in plain Python: y = x + x, for float32 and int32.

viperlite verify double.tflite --ops double.py --port local
"""

from viperlite_tools.custom_ops import Custom


def prepare(layer):
    """On the host, once for each layer."""
    layer.require(len(layer.inputs) == len(layer.outputs) == 1, "it has one input and one output")
    x, y = layer.inputs[0], layer.outputs[0]
    layer.require(x.dtype in ("float32", "int32"), "it takes float32 or int32")
    layer.require(y.dtype == x.dtype, "its output has the type of its input")
    layer.set_output_shape(0, x.shape)


def double(layer):
    """On the board, in each run."""
    x, y = layer.inputs[0], layer.outputs[0]
    for index in range(x.size):
        y[index] = x[index] + x[index]


def reference(layer, x):
    """On the host, with NumPy arrays, for `viperlite verify`."""
    return x + x


OPERATORS = {"Double": Custom(prepare=prepare, kernel=double, reference=reference)}
