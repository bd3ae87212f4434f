"""Fourier transforms. ONNX has a last axis for the real and the imaginary part."""

import math
from typing import Any

import numpy as np

from viperlite_tools.graph.shapes import numbered
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, converts
from viperlite_tools.importers.onnx.values import Operand, Value, join

_OPSET_WITH_AXIS_AS_INPUT = 20


@converts("STFT")
def short_time_transform(
    node: Node, x: Value, _: Operand, window: Operand | None = None, *__: Any
) -> Value:
    (batches, count, parts), hop = x.shape, np.ravel(node.get("frame_step"))[0]
    length = np.ravel(node.get("frame_length", count if window is None else window.size))[0]
    if not 0 < length <= count or hop < 1:
        raise ValueError(f"it takes {length} of {count} samples at every {hop}")
    starts = np.arange(0, count - length + 1, hop)
    block = math.gcd(hop, length)  # frames are gathered in these, which takes fewer indices
    blocks = x.take(1, np.arange(starts[-1] + length)).reshape((batches, -1, block * parts))
    frames = blocks.take(1, (starts[:, None] + np.arange(0, length, block)).ravel() // block)
    frames = frames.reshape((batches, len(starts), length, parts))
    if window is not None:
        frames = frames * window.reshape((length, 1))
    return _transform(frames, length, node.get("onesided"))


@converts("DFT")
def transform(node: Node, x: Value, *_: Any) -> Value:
    usual_axis = -2 if node.schema.since_version >= _OPSET_WITH_AXIS_AS_INPUT else 1
    axis = np.ravel(node.get("axis", usual_axis))[0]
    length = np.ravel(node.get("dft_length", x.shape[axis]))[0]
    if node.get("inverse"):
        node.require("onesided", 0)
    y = _transform(x.moveaxis(axis, -2), length, node.get("onesided"))
    if node.get("inverse"):
        y = y.take(y.ndim - 2, -np.arange(length)) * (1 / length)
    return y.moveaxis(-2, axis)


def _transform(x: Value, length: int, is_one_sided: bool) -> Value:
    """Along the last axis but one."""
    last = x.ndim - 1
    if x.shape[-1] == 1:
        return join(_of_real(x, length, is_one_sided), last)
    if is_one_sided:
        raise Unsupported("it takes one side of the transform of complex values")
    (a, b), (c, d) = (_of_real(x.take(last, [part]), length, False) for part in (0, 1))
    return join([a - d, b + c], last)


def _of_real(x: Value, length: int, is_one_sided: bool) -> list[Value]:
    """The real parts, and the imaginary ones."""
    layers, bins = x.layers, length // 2 + 1
    rows = x.reshape((-1, 1, x.shape[-2])).stored()
    inputs, shape = [rows, layers.constant([1, length])], (rows.shape[0], 1, bins)
    spectrum = layers.add("RFFT2D", inputs, shape, "complex64")
    places = numbered((*x.shape[:-2], bins, 1))
    real, imaginary = (
        Value(layers, layers.add(kind, [spectrum], shape, "float32"), places)
        for kind in ("REAL", "IMAG")
    )
    if is_one_sided:
        return [real, imaginary]
    wanted = np.arange(length)
    real, imaginary = (
        part.take(x.ndim - 2, np.minimum(wanted, length - wanted)) for part in (real, imaginary)
    )
    return [real, imaginary * np.where(wanted < bins, 1.0, -1.0)[:, None]]
