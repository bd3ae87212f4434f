"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR."""

from __future__ import annotations

import itertools

import numpy as np

from viperlite.kernels.bilinear import TAPS_BYTES, WEIGHT_BITS
from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import round_half_away
from viperlite_tools.kinds import data_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import TYPES, copy, same_type
from viperlite_tools.lower.shared.gathering import gather
from viperlite_tools.lower.shared.views import positions, view, width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, STEP_CYCLES, Program, parts, words

BILINEAR_CYCLES = {"int8": 480, "uint8": 6000, "float32": 4800}
TABLE_LENGTH = BLOCK_BYTES // 2 // TAPS_BYTES
MOST_REPEATS = 16


def resizes_images(op: Operator) -> str | None:
    """The input has four dimensions, and the size is the output's height and width."""
    (x, size), y = op.inputs, op.output
    lengths = size.values.ravel()[:4].tolist()
    fits = len(x.shape) == len(y.shape) == 4 and y.shape == (x.shape[0], *lengths, x.shape[3])
    return None if fits else f"{x} at the size {lengths} gives {y}"


@lowering(
    "RESIZE_NEAREST_NEIGHBOR",
    f"{TYPES} int32 -> any",
    rules=(same_type, rules.not_empty, rules.constant_parameters, resizes_images),
    options=("align_corners", "half_pixel_centers"),
)
def lower_nearest(op: Operator, program: Program) -> None:
    x, y = data_of(op), op.output
    rows, columns = (_nearest(x.shape[axis], y.shape[axis], **op.options) for axis in (1, 2))
    batches, height, width, depth = x.shape
    down, along = y.shape[1] // height, y.shape[2] // width
    repeats_pixels = all(
        np.array_equal(nearest, np.arange(length).repeat(times))
        for nearest, length, times in ((rows, height, down), (columns, width, along))
    )
    # A vector unit's copies are the quicker, but take a step for each repeat.
    if repeats_pixels and program.tuning.vector_unit and down * along <= MOST_REPEATS:
        shape = batches * height, down, width, along, depth
        pixels = np.broadcast_to(positions(x).reshape(-1, 1, width, 1, depth), shape)
        copy(program, view(program, y, positions(y).reshape(shape)), view(program, x, pixels))
        return
    gather(program, y, x, positions(x)[:, rows[:, None], columns])


def _nearest(length: int, count: int, align_corners: bool, half_pixel_centers: bool) -> np.ndarray:
    """The input that each output takes, in TFLM's single precision."""
    ends = align_corners and count > 1
    scale = np.float32(length - ends) / np.float32(count - ends)
    exact = (np.arange(count, dtype=np.float32) + np.float32(half_pixel_centers / 2)) * scale
    nearest = round_half_away(exact) if align_corners else np.floor(exact)
    return np.minimum(nearest.astype(np.int64), length - 1)


def one_alignment(op: Operator) -> str | None:
    """align_corners and half_pixel_centers are not both set."""
    both = op.options["align_corners"] and op.options["half_pixel_centers"]
    return "they are" if both else None


@lowering(
    "RESIZE_BILINEAR",
    "int8 int32 -> int8",
    "uint8 int32 -> uint8",
    "float32 int32 -> float32",
    rules=(rules.not_empty, rules.constant_parameters, resizes_images, one_alignment),
    options=("align_corners", "half_pixel_centers"),
)
def lower_bilinear(op: Operator, program: Program) -> None:
    x, y = data_of(op), op.output
    batches, height, width, depth = y.shape
    pixel_bytes, cycles = depth * width_of(y), depth * BILINEAR_CYCLES[y.dtype]
    row_taps, column_taps = _taps(op, 1, x.shape[2] * pixel_bytes), _taps(op, 2, pixel_bytes)
    column_parts = list(parts(width, min(STEP_CYCLES // cycles, TABLE_LENGTH)))
    most_rows = min(STEP_CYCLES // (cycles * width), TABLE_LENGTH) if len(column_parts) == 1 else 1
    for batch, rows, columns in itertools.product(
        range(batches), parts(height, most_rows), column_parts
    ):
        first = (batch * height + rows.start) * width + columns.start
        program.step(
            kernel("bilinear", width=width_of(y), floats=y.dtype != "int8"),
            cycles=len(rows) * len(columns) * cycles,
            src=program.address(x) + batch * x.nbytes // batches,
            dst=program.address(y) + first * pixel_bytes,
            row_taps=row_taps[rows],
            column_taps=column_taps[columns],
            rows=len(rows),
            columns=len(columns),
            depth=depth,
        )


def _taps(op: Operator, axis: int, stride: int) -> np.ndarray:
    """For each output along an axis, the offset and the weight of each of two inputs."""
    length, count = data_of(op).shape[axis], op.output.shape[axis]
    ends = op.options["align_corners"] and count > 1
    span, steps = length - ends, count - ends
    half = np.float32(op.options["half_pixel_centers"] / 2)
    if op.output.dtype == "int8":
        one = 1 << WEIGHT_BITS
        scale = (one * span + steps // 2) // steps
        places = (np.arange(count) * scale + scale // 2 * bool(half)) / one - half
    else:
        scale = np.float32(span) / np.float32(steps)
        places = (np.arange(count, dtype=np.float32) + half) * scale - half
    # TFLM's rounded int8 scale can run past the last input, and it then reads what lies there.
    before, after = (np.clip(f(places), 0, length - 1) for f in (np.floor, np.ceil))
    weights = np.stack([1 - (places - before), places - before])
    weights = weights * 2**WEIGHT_BITS if op.output.dtype == "int8" else weights.view(np.int32)
    return words(before.astype(int) * stride, weights[0], after.astype(int) * stride, weights[1])
