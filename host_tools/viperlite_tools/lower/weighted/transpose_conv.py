"""TRANSPOSE_CONV, as ordinary convolutions."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.limits import MAX_TENSOR_BYTES
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import data_of, weights_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.gathering import gather
from viperlite_tools.lower.shared.views import positions
from viperlite_tools.lower.shared.windows import SlidingWindow, images, window_fits, window_of
from viperlite_tools.lower.weighted.float_filters import FloatFilters, Strides
from viperlite_tools.lower.weighted.float_sums import new_scratch, weigh
from viperlite_tools.lower.weighted.integer_filters import filters_of
from viperlite_tools.lower.weighted.integer_sums import multiply_windows
from viperlite_tools.lower.weighted.layer_rules import (
    CONVOLUTION_OPTIONS,
    INT8_RULES,
    INT16_RULES,
    UINT8_RULES,
    filters_match,
    short_filters,
    short_windows,
)
from viperlite_tools.table.program import Program


def mirrored(op: Operator) -> Operator:
    """The convolution from the output to the input, whose padding this operator shares."""
    inputs, outputs = [op.output, weights_of(op)], [data_of(op)]
    return replace(op, kind="CONV_2D", inputs=inputs, outputs=outputs, omitted=())


@functools.wraps(window_fits)
def mirrored_window_fits(op: Operator) -> str | None:
    return window_fits(mirrored(op))


def fixed_output(op: Operator) -> str | None:
    """The first input is a constant that holds the output's shape.

    Fix: Give the model a fixed input shape, with a batch size of 1, before converting.
    """
    shape, *_ = op.inputs
    if shape.data is None:
        return f"{shape.name!r} is computed at run time"
    stated = shape.values.ravel()[:8].tolist()
    return None if stated[1:] == list(op.output.shape[1:]) else f"it is {stated} for {op.output}"


def moderate_strides(op: Operator) -> str | None:
    """The weights, times both strides, stay within the limit for a tensor.

    Fix: Use smaller strides.
    """
    block = op.options["stride_h"] * op.options["stride_w"]
    largest = block * weights_of(op).size
    return f"they make {largest:,} bytes" if largest > MAX_TENSOR_BYTES else None


SHAPE_RULES = (
    rules.not_empty,
    fixed_output,
    rules.known_activation,
    rules.constant_parameters,
    images,
    mirrored_window_fits,
    filters_match,
    rules.bias_per_filter,
)


@lowering(
    "TRANSPOSE_CONV",
    "int32 uint8 uint8 int32? -> uint8",
    rules=(*SHAPE_RULES, short_filters, *UINT8_RULES, moderate_strides),
    options=CONVOLUTION_OPTIONS,
)
@lowering(
    "TRANSPOSE_CONV",
    "int32 int8 int16 int32|int64? -> int16",
    rules=(*SHAPE_RULES, short_filters, *INT16_RULES, moderate_strides),
    options=CONVOLUTION_OPTIONS,
)
@lowering(
    "TRANSPOSE_CONV",
    "int32 int8 int8 int32? -> int8",
    rules=(*SHAPE_RULES, short_filters, *INT8_RULES, moderate_strides),
    options=CONVOLUTION_OPTIONS,
)
def lower_quantized(op: Operator, program: Program) -> None:
    """As one ordinary convolution and a shuffle.

    With strides of s, each window of the input gives a block of s by s output pixels. So the
    convolution has a set of filters for each place in the block, and its blocks are then laid out.
    """
    mirror = window_of(mirrored(op))
    x, y, weights = data_of(op), op.output, weights_of(op).values
    rows, columns = _blockwise(mirror.rows), _blockwise(mirror.columns)
    block = (mirror.rows.stride, mirror.columns.stride)
    count, height, width, depth = weights.shape

    ends = (rows.taps * block[0] - height, columns.taps * block[1] - width)
    margins = ((0, 0), (0, ends[0]), (0, ends[1]), (0, 0))
    weights = np.pad(weights, margins, constant_values=weights_of(op).zero_point)
    weights = weights.reshape(count, rows.taps, block[0], columns.taps, block[1], depth)
    weights = weights[:, ::-1, :, ::-1].transpose(2, 4, 0, 1, 3, 5)
    places = block[0] * block[1]
    filters = filters_of(op, weights.reshape(places * count, -1))

    batches = x.shape[0]
    blocks = Tensor("blocks", (batches, rows.outputs, columns.outputs, *block, count), y.dtype)
    window = SlidingWindow(
        rows, columns, depth * filters.width, places * count * filters.width, batches
    )
    multiply_windows(program, filters, window, x, blocks)

    image = positions(blocks).swapaxes(2, 3).reshape(batches, rows.outputs * block[0], -1, count)
    top, left = mirror.rows.before % block[0], mirror.columns.before % block[1]
    gather(program, y, blocks, image[:, top : top + y.shape[1], left : left + y.shape[2]])


def _blockwise(mirror: Axis) -> Axis:
    """The windows over the input that give every block with a part in the output."""
    taps = -(-mirror.taps // mirror.stride)
    first = mirror.before // mirror.stride
    last = (mirror.before + mirror.length - 1) // mirror.stride
    return Axis(mirror.outputs, taps, before=taps - 1 - first, after=last + 1 - mirror.outputs)


@lowering(
    "TRANSPOSE_CONV",
    "int32 float32 float32 float32? -> float32",
    rules=(*SHAPE_RULES, short_windows),
    options=CONVOLUTION_OPTIONS,
)
def lower_float32(op: Operator, program: Program) -> None:
    """As an ordinary convolution for each place between the strides.

    With a stride of s, every s-th output pixel is fed by the same taps: every s-th one, reversed.
    """
    mirror = window_of(mirrored(op))
    x, y, (count, *_, depth) = data_of(op), op.output, weights_of(op).shape
    program.count_macs(x.size * mirror.taps * count)
    # A last tap of zeros serves the places that a stride longer than the window leaves out.
    weights = np.pad(weights_of(op).values.transpose(1, 2, 3, 0), ((0, 1), (0, 1), (0, 0), (0, 0)))
    pixel_bytes, row_bytes = mirror.pixel_bytes, mirror.row_bytes
    scratch, step = new_scratch(program, count), mirror.columns.stride * pixel_bytes
    places = itertools.product(_places(mirror.rows), _places(mirror.columns))
    for (top, rows, row_taps), (left, columns, column_taps) in places:
        window = SlidingWindow(rows, columns, mirror.output_pixel_bytes, step)
        filters = FloatFilters.of(
            op, weights[np.ix_(row_taps, column_taps)].reshape(-1, depth, count)
        )
        strides = Strides(row_gap=mirror.rows.stride * row_bytes - columns.outputs * step)
        corner = program.address(y) + top * row_bytes + left * pixel_bytes
        for batch in range(mirror.batches):
            src = program.address(x) + batch * window.image_bytes
            dst = corner + batch * mirror.image_bytes
            weigh(program, filters, window, src, dst, strides=strides, scratch=scratch)


def _places(mirror: Axis) -> Iterator[tuple[int, Axis, list[int]]]:
    """For each place: its first output, its window over the input, and the taps in that window."""
    for place in range(min(mirror.stride, mirror.length)):
        last_input, first_tap = divmod(place + mirror.before, mirror.stride)
        taps = list(range(first_tap, mirror.taps, mirror.stride))[::-1] or [mirror.taps]
        outputs = len(range(place, mirror.length, mirror.stride))
        before, after = len(taps) - 1 - last_input, outputs + last_input - mirror.outputs
        if first_tap >= mirror.taps:  # it lies wholly in the padding, since 0 times NaN is NaN
            before, after = outputs, -mirror.outputs
        yield place, Axis(mirror.outputs, len(taps), before=before, after=after), taps
