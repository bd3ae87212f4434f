"""Small layers, like those of trained networks, that spend `Costs` in different proportions."""

import functools
import math

import numpy as np

from tests_host.helpers.graphs import chain, constant, operator, tensor

_SCALE = 2**-5


def _activation(shape, dtype="int8"):
    return tensor(shape, dtype, _SCALE if dtype == "int8" else None, -128)


_input = functools.cache(_activation)  # shared by the layers, to spare the board's heap


def _weighted(kind, x, shape, output_shape, **options):
    """Its ReLU cuts off about half of the outputs."""
    rng, count = np.random.default_rng(0), output_shape[-1]
    values = rng.integers(-127, 128, shape, np.int8)
    if x.dtype == "int8":
        scales = rng.uniform(0.5, 1, count) / 150 / math.sqrt(values.size / count)
        weights = constant(values, scale=scales, axis=3 * (kind == "DEPTHWISE_CONV_2D"))
        bias = constant(np.zeros(count, np.int32), scale=scales * _SCALE)
    else:
        # So large that only the kernel that `float_product` is for takes them.
        weights, bias = constant(values * 2.0**64, "float32"), constant(np.ones(count, np.float32))
    y = _activation(output_shape, x.dtype)
    return operator(kind, [x, weights, bias], y, fused_activation_function="RELU", **options)


def _window(size, count, stride):
    options = {"padding": "SAME", "stride_h": stride, "stride_w": stride}
    return (1, *(-(-length // stride) for length in size), count), options


def _dense(depth, count, dtype="int8"):
    return _weighted("FULLY_CONNECTED", _input((1, depth), dtype), (count, depth), (1, count))


def _conv(size, depth, taps, count, dtype="int8", stride=1):
    x, (output, options) = _input((1, *size, depth), dtype), _window(size, count, stride)
    return _weighted("CONV_2D", x, (count, taps, taps, depth), output, **options)


def _depthwise(size, depth, stride=1, dilation=1, taps=3):
    x, (output, options) = _input((1, *size, depth)), _window(size, depth, stride)
    options |= {"depth_multiplier": 1, "dilation_w_factor": dilation}
    return _weighted("DEPTHWISE_CONV_2D", x, (1, taps, taps, depth), output, **options)


def _pool(kind, size, depth, taps):
    x, (output, options) = _input((1, *size, depth)), _window(size, depth, taps)
    return operator(
        kind, [x], _activation(output), filter_height=taps, filter_width=taps, **options
    )


def _side_by_side(*operators):
    return chain(*operators, outputs=[op.output for op in operators])


def dense_layers():
    """They have more weights than a Pico's flash cache holds, so they time streaming too."""
    shapes = (256, 128), (64, 64), (512, 4), (16, 128), (32, 16), (16, 8), (8, 4), (4, 2)
    return _side_by_side(*(_dense(*shape) for shape in shapes))


def other_layers():
    """As several models, each of which fits every board."""
    yield _side_by_side(
        _conv((12, 12), 8, 1, 16),
        _conv((8, 8), 16, 1, 32),
        _conv((6, 6), 64, 1, 32),
        _conv((6, 6), 64, 1, 8),
        _conv((3, 4), 128, 1, 64),
        _conv((2, 2), 128, 1, 64),
        _conv((8, 8), 16, 3, 16),
        _conv((12, 12), 4, 3, 8),
        _conv((12, 12), 3, 3, 8),
        _conv((12, 12), 1, 3, 8),
        _conv((8, 8), 3, 5, 8),
        _conv((12, 4), 4, 3, 16),
        _conv((12, 12), 3, 3, 4, stride=2),
        _conv((12, 12), 3, 1, 2),
        _conv((8, 8), 32, 1, 4, stride=2),
    )
    yield _side_by_side(
        _depthwise((8, 24), 8),
        _depthwise((8, 24), 8, stride=2),
        _depthwise((12, 12), 16),
        _depthwise((6, 6), 64),
        _depthwise((3, 3), 128),
        _depthwise((6, 6), 64, dilation=2),  # which does not slide
        _depthwise((8, 24), 8, dilation=2),
        _depthwise((12, 12), 16, taps=2),
        _depthwise((12, 12), 8, taps=4),
        _dense(64, 16, "float32"),
        _conv((4, 4), 8, 3, 8, "float32"),
    )
    x, floats = _input((1, 8, 8, 16)), _input((1, 256), "float32")
    yield _side_by_side(
        _pool("MAX_POOL_2D", (12, 12), 16, 2),
        _pool("AVERAGE_POOL_2D", (6, 6), 64, 6),
        operator("ADD", [x, _activation(x.shape)], _activation(x.shape)),
        operator("SOFTMAX", [_input((1, 16))], tensor((1, 16), "int8", 2**-8, -128), beta=1),
        operator("MUL", [x, _activation(x.shape)], _activation(x.shape)),
        operator("MEAN", [x, constant([1, 2])], _activation((1, 16))),
        operator("TRANSPOSE", [x, constant([0, 3, 1, 2])], _activation((1, 16, 8, 8))),
        operator("LOGISTIC", [x], tensor(x.shape, "int8", 2**-8, -128)),
        operator("QUANTIZE", [floats], _activation(floats.shape)),
    )
