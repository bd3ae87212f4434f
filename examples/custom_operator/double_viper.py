"""The operator `Double`, with a kernel in viper that allocates nothing.

viperlite bench double.tflite --ops double_viper.py --port local
"""

import micropython
from micropython import const

from viperlite_tools.custom_ops import Custom

FRACTION_BITS = const(23)
FRACTION = const(0x7FFFFF)


def prepare(layer):
    layer.require(len(layer.inputs) == len(layer.outputs) == 1, "it has one input and one output")
    x, y = layer.inputs[0], layer.outputs[0]
    layer.require(x.dtype in ("float32", "int32"), "it takes float32 or int32")
    layer.require(y.dtype == x.dtype, "its output has the type of its input")
    layer.set_output_shape(0, x.shape)


@micropython.viper
def double(layer):
    x = ptr32(layer.inputs[0].data)
    y = ptr32(layer.outputs[0].data)
    count = int(layer.inputs[0].size)
    if layer.inputs[0].dtype == "int32":
        for index in range(count):
            y[index] = x[index] << 1
        return
    # Viper has no floats, and Python's are on the heap, so this works on their bits.
    for index in range(count):
        bits = x[index]
        exponent = bits >> FRACTION_BITS & 255
        if exponent == 0:  # zero, or too small to have an exponent
            bits += bits & FRACTION
        elif exponent == 254:  # it overflows to infinity
            bits = (bits | FRACTION) + 1
        elif exponent != 255:  # neither infinity nor NaN
            bits += 1 << FRACTION_BITS
        y[index] = bits


def reference(layer, x):
    return x + x


OPERATORS = {"Double": Custom(prepare=prepare, kernel=double, reference=reference)}
