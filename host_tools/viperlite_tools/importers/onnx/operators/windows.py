"""Convolutions, pools and resizing. A sequence is a picture of one row."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from viperlite_tools.graph import Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.graph.windows import Axis
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, constant, converts
from viperlite_tools.importers.onnx.operators.movement import CHANNELS_LAST, padded
from viperlite_tools.importers.onnx.values import Operand, Value, join

_Operand = TypeVar("_Operand", Value, np.ndarray)


def _axes_of(node: Node, x: Value, taps: Sequence[int]) -> list[Axis]:
    """How a node's window slides along the rows, and along the columns."""
    count = x.ndim - 2
    strides, dilations = (node.get(name) or [1] * count for name in ("strides", "dilations"))
    before, after = np.reshape(node.get("pads") or [0] * 2 * count, (2, count)).tolist()
    fields = zip(x.shape[2:], taps, strides, dilations, before, after, strict=True)
    axes = [Axis(length=1), *(Axis(*each) for each in fields)][-2:]
    mode = node.get("auto_pad") or ""
    if not mode.startswith("SAME"):
        return axes
    axes = [axis.padded_same() for axis in axes]
    if mode == "SAME_UPPER":
        return axes
    return [replace(axis, before=axis.after, after=axis.before) for axis in axes]


def _is_same(axes: list[Axis]) -> bool:
    """Whether TFLite's SAME puts the windows in these places, and has padding to add."""
    pairs = [(axis, axis.padded_same()) for axis in axes]
    fits = all((axis.before, axis.outputs) == (same.before, same.outputs) for axis, same in pairs)
    return fits and any(same.before or same.after for _, same in pairs)


def _pad(x: Value, axes: list[Axis], filler: float = 0) -> Value:
    """Add as much of the margins as the windows reach."""
    margins = [(axis.before, max(axis.reached(axis.outputs) - axis.length, 0)) for axis in axes]
    return padded(x, np.array([(0, 0), (0, 0), *margins]), filler, CHANNELS_LAST)


def _options(axes: list[Axis], is_same: bool) -> dict[str, Any]:
    rows, columns = axes
    padding = "SAME" if is_same else "VALID"
    return {"padding": padding, "stride_h": rows.stride, "stride_w": columns.stride}


def _as_picture(x: _Operand) -> _Operand:
    if x.ndim not in (3, 4):
        raise Unsupported(f"it works in {x.ndim - 2} dimensions", "Use one or two.")
    return x.reshape((*x.shape[:2], -1, x.shape[-1]))


def _like(x: Value, y: Value) -> Value:
    return y if x.ndim == 4 else y.reshape((*y.shape[:2], -1))


def _layer(
    kind: str, x: Value, inputs: list[Tensor], sides: Any, depth: int, **options: Any
) -> Value:
    y = x.layers.add(
        kind, inputs, (x.shape[0], *sides, depth), x.tensor.dtype, x.tensor.quantization, **options
    )
    return x.holding(y, CHANNELS_LAST)


def _by_groups(
    x: Value, weights: np.ndarray, groups: int, convolve: Callable[..., Value], bias: Any
) -> Value:
    """`weights` has the channels of all groups along its first axis."""
    x.layers.check_operators(2 * groups)
    channels, filters = np.split(np.arange(x.shape[1]), groups), np.split(weights, groups)
    parts = zip(channels, filters, np.split(bias, groups), strict=True)
    x = x.holding(x.stored(CHANNELS_LAST), CHANNELS_LAST)
    return join(
        [convolve(x.take(1, part), *constants) for part, *constants in parts], 1, CHANNELS_LAST
    )


@converts("Conv")
def convolution(node: Node, x: Value, weights: Operand, bias: Operand | None = None) -> Value:
    picture, weights = _as_picture(x), constant(weights, "weights")
    axes, groups = _axes_of(node, x, weights.shape[2:]), node.get("group")
    weights, is_same = _as_picture(weights), _is_same(axes)
    if weights.shape[1] * groups != x.shape[1]:
        raise ValueError(f"its weights do not suit {x.shape[1]} channels")
    bias = np.zeros(len(weights)) if bias is None else constant(bias, "a bias")
    options = _options(axes, is_same)
    options["dilation_h_factor"], options["dilation_w_factor"] = (axis.dilation for axis in axes)
    kind, order = "CONV_2D", CHANNELS_LAST
    if groups == x.shape[1] > 1:
        options["depth_multiplier"] = len(weights) // groups
        kind, order, groups = "DEPTHWISE_CONV_2D", (1, 2, 3, 0), 1

    def convolve(x: Value, filters: np.ndarray, bias: np.ndarray) -> Value:
        x = x if is_same else _pad(x, axes)
        inputs = [
            x.stored(CHANNELS_LAST),
            *map(x.layers.constant, (filters.transpose(order), bias)),
        ]
        return _layer(kind, x, inputs, [axis.outputs for axis in axes], len(bias), **options)

    return _like(x, _by_groups(picture, weights, groups, convolve, bias))


@converts("ConvTranspose")
def transposed(node: Node, x: Value, weights: Operand, bias: Operand | None = None) -> Value:
    node.require("auto_pad", "NOTSET", "VALID")
    node.require("output_shape", None)
    picture, weights = _as_picture(x), constant(weights, "weights")
    axes, sides = _axes_of(node, x, weights.shape[2:]), np.array([1, *node.shape[2:]][-2:])
    bias = np.zeros(node.shape[1]) if bias is None else constant(bias, "a bias")
    lengths, strides, reaches, before = np.array(
        [(axis.length, axis.stride, axis.reach, axis.before) for axis in axes]
    ).T
    last_start = (lengths - 1) * strides  # where the last input's filter lands in the output
    # Zeros in the filters stand for dilation, and for the rows that output_padding adds.
    taps = np.maximum(reaches, before + sides - last_start)
    x.layers.check_weights(math.prod([*weights.shape[:2], *taps.tolist()]))
    whole = np.zeros((*weights.shape[:2], *taps), np.float32)
    rows, columns = (slice(0, axis.reach, axis.dilation) for axis in axes)
    whole[:, :, rows, columns] = _as_picture(weights)
    is_same = (sides == lengths * strides).all()
    is_same &= (before == np.maximum(taps - strides, 0) // 2).all()
    made = sides if is_same else last_start + taps

    def convolve(x: Value, filters: np.ndarray, bias: np.ndarray) -> Value:
        arrays = (x.shape[0], *made, len(bias)), filters.transpose(1, 2, 3, 0), bias
        inputs = list(map(x.layers.constant, arrays))
        inputs.insert(2, x.stored(CHANNELS_LAST))
        return _layer("TRANSPOSE_CONV", x, inputs, made, len(bias), **_options(axes, is_same))

    y = _by_groups(picture, whole, node.get("group"), convolve, bias)
    for axis in () if is_same else (0, 1):
        y = y.take(2 + axis, before[axis] + np.arange(sides[axis]))
    return _like(x, y)


@converts("MaxPool AveragePool")
def pool(node: Node, x: Value) -> Value:
    y, stated = _as_picture(x), _axes_of(node, x, node.get("kernel_shape"))
    if any(axis.dilation > 1 for axis in stated):
        raise Unsupported("it is dilated")
    axes = list(map(_rounded_up, stated)) if node.get("ceil_mode") else stated
    rows, columns = axes
    if min(rows.outputs, columns.outputs) < 1:
        raise Unsupported("its window is larger than its input")
    # ONNX Runtime centres windows that leave part of the input over, and the others do not.
    spare = max(axis.length - axis.reached(axis.outputs) for axis in axes)
    if spare > {"SAME_UPPER": 1, "SAME_LOWER": 2}.get(node.get("auto_pad"), spare):
        raise Unsupported("its auto_pad would be negative", "Export it with explicit pads.")
    is_same, factors = _is_same(axes), np.ones(1)
    if node.kind == "AveragePool":
        # TFLite divides by the taps inside its input. A factor corrects that where ONNX does not.
        inside = _taps_within(axes, [(0, axis.length) for axis in stated])
        with_margins = [(-axis.before, axis.length + axis.after) for axis in stated]
        divisors = _taps_within(axes, with_margins) if node.get("count_include_pad") else inside
        is_same &= (divisors == inside).all()
        factors = (inside if is_same else rows.taps * columns.taps) / divisors
    if not is_same:
        lowest = np.iinfo(y.tensor.dtype).min if y.tensor.quantization else np.finfo("f4").min
        y = _pad(y, axes, float(lowest) if node.kind == "MaxPool" else 0)
    options = _options(axes, is_same) | {"filter_height": rows.taps, "filter_width": columns.taps}
    kind = "MAX_POOL_2D" if node.kind == "MaxPool" else "AVERAGE_POOL_2D"
    sides = rows.outputs, columns.outputs
    y = _layer(kind, y, [y.stored(CHANNELS_LAST)], sides, y.shape[1], **options)
    return _like(x, y if (factors == 1).all() else y * factors)


def _rounded_up(axis: Axis) -> Axis:
    """For ceil_mode: one more window, if it would start in the input and cover anything new."""
    has_rest = axis.reached(axis.outputs) < axis.length + axis.after
    starts_inside = axis.outputs * axis.stride - axis.before < axis.length
    if not (has_rest and starts_inside):
        return axis
    return replace(axis, after=axis.reached(axis.outputs + 1) - axis.length)


def _taps_within(axes: list[Axis], bounds: list[tuple[int, int]]) -> np.ndarray:
    """How many of each window's taps lie within these rows and columns of the input."""
    rows, columns = (
        np.minimum(axis.starts() + axis.taps, high) - np.maximum(axis.starts(), low)
        for axis, (low, high) in zip(axes, bounds, strict=True)
    )
    return np.outer(rows, columns)


# Where in the input each output lies, from its index, the scale, and the old and new lengths.
_PLACES: dict[str, Callable[..., np.ndarray]] = {
    "asymmetric": lambda at, scale, old, new: at / scale,
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: ((at + 0.5) / scale - 0.5) * (new > 1),
    "half_pixel_symmetric": lambda at, scale, old, new: (
        old / 2 * (1 - new / (scale * old)) + (at.astype(float) + 0.5) / scale - 0.5
    ).astype("f4"),
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
}
_TIE = 1e-6  # ONNX Runtime takes a place that is so near a half for the half
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place.astype(float) - 0.5 - _TIE),
    "round_prefer_ceil": lambda place: np.floor(place.astype(float) + 0.5 + _TIE),
}


@converts("Resize Upsample")
def resize(node: Node, x: Value, *_: Any) -> Value:
    """By TFLite's own operators where they fit, and otherwise one axis at a time.

    Each output is then its nearest input, or a blend of the two inputs on either side of it.
    """
    mode = node.require("mode", "nearest", "linear")
    node.require("antialias", 0)
    node.require("keep_aspect_ratio_policy", "stretch")
    transformation = node.require("coordinate_transformation_mode", *_PLACES)
    shape, scales = node.shape, np.divide(node.shape, x.shape, dtype=np.float32)
    if given := node.get("scales"):
        scales[list(node.get("axes", range(x.ndim)))] = given
        # ONNX Runtime multiplies in float32, where 10 * 0.7 is 7. Shape inference makes it 6.
        shape = tuple((scales * np.array(x.shape, "f4")).astype(int).tolist())
    if shape == x.shape:  # ONNX Runtime then copies, whatever the scales are
        return x
    is_even = np.allclose(scales * x.shape, shape) and min(shape[2:], default=0) > 1
    if x.ndim in (3, 4) and shape[:2] == x.shape[:2] and is_even:
        is_whole = transformation == "asymmetric" and not (scales % 1).any()
        if mode == "nearest" and is_whole and node.get("nearest_mode", "floor") == "floor":
            return _resized("RESIZE_NEAREST_NEIGHBOR", x, shape)
        if mode == "linear" and not transformation.startswith("tf"):
            corners, centres = transformation == "align_corners", "half" in transformation
            return _resized(
                "RESIZE_BILINEAR", x, shape, align_corners=corners, half_pixel_centers=centres
            )
    for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
        if scales[axis] == 1:
            continue
        places = _PLACES[transformation](np.float32(numbered([new])), scales[axis], old, new)
        if mode == "nearest":
            before_version_11 = "ceil" if scales[axis] < 1 else "floor"
            places = _ROUNDINGS[node.get("nearest_mode", before_version_11)](places)
        places = np.clip(places, 0, old - 1)
        low, shares = x.take(axis, np.floor(places)), places % 1
        shares = shares.reshape((-1,) + (1,) * (x.ndim - axis - 1))
        x = low + (x.take(axis, np.ceil(places)) - low) * shares if shares.any() else low
    return x


def _resized(kind: str, x: Value, shape: tuple[int, ...], **options: Any) -> Value:
    picture, sides = _as_picture(x), [1, *shape[2:]][-2:]
    inputs = [picture.stored(CHANNELS_LAST), x.layers.constant(sides)]
    return _like(x, _layer(kind, picture, inputs, sides, shape[1], **options))
