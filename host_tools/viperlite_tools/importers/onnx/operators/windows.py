"""Convolutions, pools and resizing. A sequence is a picture of one row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from viperlite_tools.graph import Tensor
from viperlite_tools.importers.onnx.layers import numbered
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, constant, converts
from viperlite_tools.importers.onnx.operators.movement import CHANNELS_LAST, padded
from viperlite_tools.importers.onnx.values import Operand, Value, join

_Operand = TypeVar("_Operand", Value, np.ndarray)


@dataclass(frozen=True)
class Window:
    """Each field has the rows, then the columns."""

    sides: np.ndarray
    taps: np.ndarray
    strides: np.ndarray
    dilations: np.ndarray
    margins: np.ndarray  # before and after

    @classmethod
    def of(cls, node: Node, x: Value, taps: Any) -> Window:
        count = x.ndim - 2
        steps = (node.get(name) or [1] * count for name in ("strides", "dilations"))
        sides, taps, strides, dilations = (
            np.array([1, *each][-2:]) for each in (x.shape[2:], taps, *steps)
        )
        pads = np.reshape(node.get("pads") or [0] * 2 * count, (2, count)).T
        window = cls(sides, taps, strides, dilations, np.vstack([(0, 0), pads])[-2:])
        if (mode := node.get("auto_pad") or "").startswith("SAME"):
            margins = window.same_margins
            return replace(window, margins=margins if mode == "SAME_UPPER" else margins[:, ::-1])
        return window

    @property
    def reach(self) -> np.ndarray:
        return (self.taps - 1) * self.dilations + 1

    @property
    def same_margins(self) -> np.ndarray:
        total = np.maximum(
            (self.sides - 1) // self.strides * self.strides + self.reach - self.sides, 0
        )
        return np.stack([total // 2, total - total // 2], 1)

    @property
    def outputs(self) -> np.ndarray:
        return (self.sides + self.margins.sum(1) - self.reach) // self.strides + 1

    def is_same(self, outputs: np.ndarray) -> bool:
        """Whether TFLite's SAME puts the windows in these places, and has padding to add."""
        fits = (outputs == -(-self.sides // self.strides)).all() and self.same_margins.any()
        return bool(fits and (self.margins[:, 0] == self.same_margins[:, 0]).all())

    def pad(self, x: Value, outputs: np.ndarray, filler: float = 0) -> Value:
        before = self.margins[:, 0]
        after = np.maximum((outputs - 1) * self.strides + self.reach - self.sides - before, 0)
        margins = np.vstack([(0, 0), (0, 0), np.stack([before, after], 1)])
        return padded(x, margins, filler, CHANNELS_LAST)

    def options(self, is_same: bool) -> dict[str, Any]:
        rows, columns = self.strides.tolist()
        return {"padding": "SAME" if is_same else "VALID", "stride_h": rows, "stride_w": columns}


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
    channels, filters = np.split(np.arange(x.shape[1]), groups), np.split(weights, groups)
    parts = zip(channels, filters, np.split(bias, groups), strict=True)
    x = x.holding(x.stored(CHANNELS_LAST), CHANNELS_LAST)
    return join(
        [convolve(x.take(1, part), *constants) for part, *constants in parts], 1, CHANNELS_LAST
    )


@converts("Conv")
def convolution(node: Node, x: Value, weights: Operand, bias: Operand | None = None) -> Value:
    picture, weights = _as_picture(x), constant(weights, "weights")
    window, groups = Window.of(node, x, weights.shape[2:]), node.get("group")
    weights, is_same = _as_picture(weights), window.is_same(window.outputs)
    if weights.shape[1] * groups != x.shape[1]:
        raise ValueError(f"its weights do not suit {x.shape[1]} channels")
    bias = np.zeros(len(weights)) if bias is None else constant(bias, "a bias")
    options = window.options(is_same)
    options["dilation_h_factor"], options["dilation_w_factor"] = window.dilations.tolist()
    kind, order = "CONV_2D", CHANNELS_LAST
    if groups == x.shape[1] > 1:
        options["depth_multiplier"] = len(weights) // groups
        kind, order, groups = "DEPTHWISE_CONV_2D", (1, 2, 3, 0), 1

    def convolve(x: Value, filters: np.ndarray, bias: np.ndarray) -> Value:
        x = x if is_same else window.pad(x, window.outputs)
        inputs = [
            x.stored(CHANNELS_LAST),
            *map(x.layers.constant, (filters.transpose(order), bias)),
        ]
        return _layer(kind, x, inputs, window.outputs, len(bias), **options)

    return _like(x, _by_groups(picture, weights, groups, convolve, bias))


@converts("ConvTranspose")
def transposed(node: Node, x: Value, weights: Operand, bias: Operand | None = None) -> Value:
    node.require("auto_pad", "NOTSET", "VALID")
    node.require("output_shape", None)
    picture, weights = _as_picture(x), constant(weights, "weights")
    window, sides = Window.of(node, x, weights.shape[2:]), np.array([1, *node.shape[2:]][-2:])
    bias = np.zeros(node.shape[1]) if bias is None else constant(bias, "a bias")
    # Zeros in the filters stand for dilation, and for the rows that output_padding adds.
    before, spread = window.margins[:, 0], (window.sides - 1) * window.strides
    taps = np.maximum(window.reach, before + sides - spread)
    whole = np.zeros((*weights.shape[:2], *taps), np.float32)
    rows, columns = (slice(0, *each) for each in zip(window.reach, window.dilations, strict=True))
    whole[:, :, rows, columns] = _as_picture(weights)
    is_same = (sides == window.sides * window.strides).all()
    is_same &= (before == np.maximum(taps - window.strides, 0) // 2).all()
    made = sides if is_same else spread + taps

    def convolve(x: Value, filters: np.ndarray, bias: np.ndarray) -> Value:
        arrays = (x.shape[0], *made, len(bias)), filters.transpose(1, 2, 3, 0), bias
        inputs = list(map(x.layers.constant, arrays))
        inputs.insert(2, x.stored(CHANNELS_LAST))
        return _layer("TRANSPOSE_CONV", x, inputs, made, len(bias), **window.options(is_same))

    y = _by_groups(picture, whole, node.get("group"), convolve, bias)
    for axis in () if is_same else (0, 1):
        y = y.take(2 + axis, before[axis] + np.arange(sides[axis]))
    return _like(x, y)


@converts("MaxPool AveragePool")
def pool(node: Node, x: Value) -> Value:
    y, window = _as_picture(x), Window.of(node, x, node.get("kernel_shape"))
    if (window.dilations > 1).any():
        raise Unsupported("it is dilated")
    outputs, before, sides = window.outputs, window.margins[:, 0], window.sides
    if node.get("ceil_mode"):  # one more window, if it starts in the input and has anything new
        last = (outputs - 1) * window.strides
        has_rest = last + window.taps < sides + window.margins.sum(1)
        outputs = outputs + (has_rest & (last + window.strides < before + sides))
    is_same, factors = window.is_same(outputs), np.ones(1)
    if node.kind == "AveragePool":
        inside = _counts(window, outputs, before, before + sides)
        in_margins = _counts(window, outputs, 0 * before, sides + window.margins.sum(1))
        divisors = in_margins if node.get("count_include_pad") else inside
        is_same &= (divisors == inside).all()
        factors = (inside if is_same else window.taps.prod()) / divisors
    if not is_same:
        lowest = np.iinfo(y.tensor.dtype).min if y.tensor.quantization else np.finfo("f4").min
        y = window.pad(y, outputs, float(lowest) if node.kind == "MaxPool" else 0)
    options = window.options(is_same)
    options["filter_height"], options["filter_width"] = window.taps.tolist()
    kind = "MAX_POOL_2D" if node.kind == "MaxPool" else "AVERAGE_POOL_2D"
    y = _layer(kind, y, [y.stored(CHANNELS_LAST)], outputs, y.shape[1], **options)
    return _like(x, y if (factors == 1).all() else y * factors)


def _counts(window: Window, outputs: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """How many of each window's taps lie within these bounds of the padded input."""
    starts = [np.arange(outputs[axis]) * window.strides[axis] for axis in (0, 1)]
    rows, columns = (
        np.minimum(start + window.taps[axis], high[axis]) - np.maximum(start, low[axis])
        for axis, start in enumerate(starts)
    )
    return np.outer(rows, columns)


# Where in the input each output lies, from its index, the scale, and the old and new lengths.
_PLACES: dict[str, Callable[..., np.ndarray]] = {
    "asymmetric": lambda at, scale, old, new: at / scale,
    "half_pixel": lambda at, scale, old, new: (at + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda at, scale, old, new: ((at + 0.5) / scale - 0.5) * (new > 1),
    "tf_half_pixel_for_nn": lambda at, scale, old, new: (at + 0.5) / scale,
    "align_corners": lambda at, scale, old, new: at * (old - 1) / max(new - 1, 1),
}
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


@converts("Resize Upsample")
def resize(node: Node, x: Value, *_: Any) -> Value:
    """A nearest neighbour is taken, and a linear blend is that of two neighbours that are."""
    mode = node.require("mode", "nearest", "linear")
    node.require("antialias", 0)
    node.require("keep_aspect_ratio_policy", "stretch")
    transformation = node.require("coordinate_transformation_mode", *_PLACES)
    shape, scales = node.shape, np.divide(node.shape, x.shape, dtype=np.float32)
    if given := node.get("scales"):
        scales[list(node.get("axes", range(x.ndim)))] = given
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
        places = _PLACES[transformation](np.float32(numbered([new])), scales[axis], old, new)
        if mode == "nearest":
            places = _ROUNDINGS[node.get("nearest_mode", "floor")](places)
        places = np.clip(places, 0, old - 1)
        low, shares = x.take(axis, np.floor(places)), places % 1
        shares = shares.reshape((-1,) + (1,) * (x.ndim - axis - 1))
        x = low + (x.take(axis, np.ceil(places)) - low) * shares if shares.any() else low
    return x


def _resized(kind: str, x: Value, shape: tuple[int, ...], **options: Any) -> Value:
    picture, sides = _as_picture(x), [1, *shape[2:]][-2:]
    inputs = [picture.stored(CHANNELS_LAST), x.layers.constant(sides)]
    return _like(x, _layer(kind, picture, inputs, sides, shape[1], **options))
