"""Random 16x8 and legacy uint8 layers, most of them made from int8 ones, and negative scales."""

from dataclasses import replace
from functools import partial

import numpy as np

from tests_host.helpers import assorted, elementwise, layers, movements
from tests_host.helpers.graphs import constant, operator, random_values, tensor
from tests_host.helpers.layers import pick

WEIGHTED = [layers.conv, layers.depthwise, layers.fully_connected, elementwise.transpose_conv]


def retype(x, dtype, scale=None, zero_point=0, data=None):
    x.dtype, x.data = dtype, data
    scale = x.quantization.scales if scale is None else scale
    x.quantization = tensor((), dtype, scale, zero_point, x.quantization.axis).quantization


def parts_of(op):
    """The input, the weights and the bias of a layer that has them."""
    inputs = [*op.inputs, None]
    return (inputs[2], inputs[1], inputs[3]) if op.kind == "TRANSPOSE_CONV" else inputs[:3]


def with_negative_scales(rng, op):
    """Most channels' weights could be negated, but some have a -128."""
    _, weights, bias = parts_of(op)
    signs = rng.choice([-1, -1, 1], len(weights.quantization.scales))
    if rng.random() < 0.6:
        weights.data = np.maximum(weights.data, -127)
    for x in filter(None, (weights, bias)):
        retype(x, x.dtype, signs * x.quantization.scales, data=x.data)
    return op


def as_16x8(rng, op, bias_type=None):
    x, _, bias = parts_of(op)
    for each in (x, op.output):
        retype(each, "int16", each.scale / 256)
    bias_type = bias_type or pick(rng, "int64", "int64", "int64", "int32")
    if bias:
        values = bias.data.astype(np.int64) * 256 + rng.integers(256, size=bias.shape)
        retype(
            bias, bias_type, np.divide(bias.quantization.scales, 256), 0, values.astype(bias_type)
        )
    if "quantized_bias_type" in op.options:
        op.options["quantized_bias_type"] = bias_type.upper()
    return op


def as_uint8(rng, op):
    """Weights get a zero point, and their first channel's scale."""
    weights = op.inputs[1] if op.kind.endswith(("CONV", "CONV_2D", "CONNECTED")) else None
    for x in dict.fromkeys(op.inputs + op.outputs):
        zero_point = x.zero_point + 128
        if x is weights:
            zero_point = pick(rng, 0, 255, rng.integers(256), *rng.integers(110, 146, 3))
        if x.dtype == "int8":
            retype(
                x,
                "uint8",
                x.scale,
                zero_point,
                x.data if x.data is None else x.data.view("u1") ^ 128,
            )
        elif x.quantization:
            retype(x, x.dtype, x.scale, data=x.data)
    return op


def as_int16(op, input_bits=8, output_bits=8):
    """With activations that have this many more bits."""
    for x in dict.fromkeys(op.inputs + op.outputs):
        if x.dtype == "int8":
            bits = output_bits if x is op.output else input_bits
            retype(
                x,
                "int16",
                x.scale / 2**bits,
                0,
                x.data if x.data is None else x.data * np.int16(255),
            )
    return op


def layer(rng, kind, x, weights, y, **options):
    """With usual scales, so that layers share their kernels."""
    depth = np.prod(weights) // y[-1]
    if kind == "DEPTHWISE_CONV_2D":
        options["depth_multiplier"] = 1
    if kind != "FULLY_CONNECTED":
        options = {"padding": "SAME", "stride_w": 1, "stride_h": 1} | options
    inputs = [
        tensor(x, scale=1, zero_point=9),
        constant(random_values(rng, weights), scale=1),
        constant(rng.integers(-9999, 9999, y[-1], np.int32), scale=1),
    ]
    return operator(kind, inputs, tensor(y, scale=130 * depth**0.5, zero_point=-7), **options)


def only(make, rng, condition):
    return next(op for op in (make(rng) for _ in range(1000)) if condition(op))


def int8_only(make):
    return lambda rng: only(
        make, rng, lambda op: {x.dtype for x in (op.inputs[0], op.output)} == {"int8"}
    )


def of_kinds(make, *kinds):
    return lambda rng: only(make, rng, lambda op: op.kind in kinds)


def softmax_int16(rng):
    shape = (rng.integers(1, 4), pick(rng, 1, 2, 7, 12, 200))
    x = tensor(shape, "int16", 2 ** pick(rng, rng.uniform(-16, -11), rng.uniform(-20, 0)))
    return operator("SOFTMAX", [x], tensor(shape, "int16", 2**-15), beta=pick(rng, 1.0, 0.3, 2.5))


def rectifier_int16(rng):
    op = as_int16(int8_only(of_kinds(elementwise.activation, "RELU6", "LEAKY_RELU", "ABS"))(rng))
    return replace(op, options={name: abs(alpha) for name, alpha in op.options.items()})


def prelu_int16(rng):
    op = elementwise.prelu(rng)
    as_int16(replace(op, inputs=op.inputs[:1]))
    return op


def rsqrt_int16(rng):
    """Of constants, since TFLM refuses negative values."""
    x = constant(
        rng.integers(2**15, size=70).astype(np.int16) >> rng.integers(14, size=70, dtype=np.int16),
        scale=2 ** rng.uniform(-20, 2),
    )
    return operator(
        "RSQRT", [x], tensor(x.shape, "int16", x.scale**-0.5 * 2 ** rng.uniform(-20, -13))
    )


def squared_difference_int16(rng):
    return as_int16(elementwise.squared_difference(rng))


def batch_matmul_int16(rng):
    return as_int16(assorted.batch_matmul(rng, "int8"), output_bits=pick(rng, 8, 8, 8, 24, -6))


def pool_int16(rng):
    return as_int16(layers.pool(rng))


def extreme_int16(rng):
    return as_int16(of_kinds(elementwise.reduction, "REDUCE_MAX", "REDUCE_MIN")(rng))


def concatenation_uint8(rng):
    first = elementwise.quantized(rng, (2, 3, 9), "uint8")
    inputs = [first, elementwise.quantized(rng, (2, 3, 20), "uint8"), first]
    y = pick(
        rng, movements.like(first, (2, 3, 38)), elementwise.quantized(rng, (2, 3, 38), "uint8")
    )
    return operator("CONCATENATION", inputs, y, axis=2)


def bilinear_uint8(rng):
    return as_uint8(rng, assorted.resize_bilinear(rng, "int8"))


def activation_uint8(rng):
    op = only(int8_only(elementwise.activation), rng, lambda op: op.kind not in ("ELU", "ABS"))
    return as_uint8(rng, op)


def made_uint8(rng, make):
    """LiteRT's CONV_2D must have a bias."""
    return as_uint8(rng, only(make, rng, lambda op: op.kind != "CONV_2D" or op.input(2)))


def near_halves_uint8(rng):
    """A dense layer with a few outputs that rounding twice would move."""
    weights = constant(np.uint8([[1], [2], [3]]), scale=rng.uniform(0.1, 0.25))
    x, y = tensor((60, 1), "uint8", 1, 128), tensor((60, 3), "uint8", 1, 128)
    return operator("FULLY_CONNECTED", [x, weights], y)


def _each(suffix, change, makers):
    """`change` takes one of the makers, and gives an operator."""
    changed = [partial(change, make=make) for make in makers]
    for new, old in zip(changed, makers, strict=True):
        new.__name__, new.__module__ = f"{old.__name__}_{suffix}", __name__
    return changed


KINDS = {"16x8": partial(as_16x8, bias_type="int64"), "uint8": as_uint8}
NEGATIVE = _each("negative", lambda rng, make: with_negative_scales(rng, make(rng)), WEIGHTED)
WEIGHTED_16X8 = _each("16x8", lambda rng, make: as_16x8(rng, make(rng)), WEIGHTED)
INT16 = [
    *WEIGHTED_16X8,
    *(pool_int16, softmax_int16, rectifier_int16, prelu_int16),
    *(squared_difference_int16, batch_matmul_int16),
]
_AS_INT8 = [
    *(layers.pool, layers.softmax, movements.pad, elementwise.add, elementwise.mul),
    *(elementwise.extremum, elementwise.prelu, elementwise.logistic, elementwise.quantize),
    elementwise.reduction,
]
BEYOND_TFLM = [
    *_each("uint8", made_uint8, [*WEIGHTED, elementwise.arg_extreme]),
    *_each("uint8", lambda rng, make: as_uint8(rng, int8_only(make)(rng)), _AS_INT8),
    *(
        near_halves_uint8,
        concatenation_uint8,
        bilinear_uint8,
        extreme_int16,
        *[activation_uint8] * 2,
    ),
]
