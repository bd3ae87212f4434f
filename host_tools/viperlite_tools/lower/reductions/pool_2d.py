"""AVERAGE_POOL_2D and MAX_POOL_2D."""

from __future__ import annotations

import numpy as np

from viperlite.kernels.small_pool import MOST_CELLS
from viperlite_tools.graph import Operator
from viperlite_tools.graph.fixed_point import activation_range
from viperlite_tools.graph.windows import Axis, window_axes
from viperlite_tools.kinds import Trait, data_of, has
from viperlite_tools.lower import rules
from viperlite_tools.lower.reductions.folded_sums import fold_window_sums
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, activation_bounds
from viperlite_tools.lower.shared.strips import Strips
from viperlite_tools.lower.shared.views import sign_of, width_of
from viperlite_tools.lower.shared.windows import WINDOW_OPTIONS, images, window_fits, window_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import STEP_CYCLES, Program, parts, slices

CELL_CYCLES = 25
MAX_FLOAT_TAPS = 12288  # one window is the least work that a step can do


def same_channels(op: Operator) -> str | None:
    """The output has the input's channels."""
    x, y = data_of(op), op.output
    return None if x.shape[3] == y.shape[3] else f"{x} gives {y}"


SHAPE_RULES = (rules.not_empty, images, window_fits, same_channels, rules.known_activation)


@lowering(
    "AVERAGE_POOL_2D MAX_POOL_2D",
    "int8 -> int8",
    "uint8 -> uint8",
    "int16 -> int16",
    rules=(*SHAPE_RULES, rules.quantized, rules.same_quantization),
    options=WINDOW_OPTIONS,
)
def lower_quantized(op: Operator, program: Program) -> None:
    x, y, window = data_of(op), op.output, window_of(op)
    average = has(op, Trait.AVERAGE)
    low, high = activation_range(op.activation, y)
    if not average and (strips := Strips.of(program, window, x, y)):
        strips.take_maxima(low, high)
        return
    if _take_few_maxima(op, program):
        return
    tap_cycles, output_cycles = (28, 170) if average else (36, 80)
    output_cycles += window.taps * tap_cycles + window.rows.taps * 28

    def averaged(sums: np.ndarray) -> np.ndarray:
        return (np.sign(sums) * ((abs(sums) + window.taps // 2) // window.taps)).clip(low, high)

    line = 1 / window.taps, 0 if window.taps % 2 else 1 / window.taps, 0  # halves go away from 0
    if average and fold_window_sums(program, window, x, y, averaged, line, y.size * output_cycles):
        return
    program.overwrite(y, x, window.lead())
    cuts = slices(window.pixels, output_cycles * x.shape[3])
    for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
        for channels in parts(x.shape[3], STEP_CYCLES // output_cycles):
            program.step(
                kernel("pool", average=average, width=width_of(x), sign=sign_of(x)),
                cycles=len(pixels) * (len(channels) * output_cycles + 250),
                src=src + channels.start * width_of(x),
                dst=dst + channels.start * width_of(x),
                channels=len(channels),
                low=low,
                high=high,
                **window.fields(pixels),
            )


def _take_few_maxima(op: Operator, program: Program) -> bool:
    """Most pools have a few cells, and loops over those would take most of the time."""
    x, y, window = data_of(op), op.output, window_of(op)
    if window.columns == Axis(1):  # a sequence has the same code whichever way it lies
        window = window.transposed()
    rows, columns = window.rows, window.columns
    is_plain = not has(op, Trait.AVERAGE) and op.activation == "NONE"
    is_padded = rows.is_padded or columns.is_padded
    cycles = x.shape[3] * (window.taps * CELL_CYCLES + 30) + 100
    is_small = window.taps <= MOST_CELLS and cycles <= STEP_CYCLES
    if not (is_plain and is_small) or is_padded or program.tuning.is_lean:
        return False
    code = kernel(
        "small_pool",
        rows=rows.taps,
        columns=columns.taps,
        width=width_of(x),
        unsigned=x.dtype == "uint8",
    )
    program.overwrite(y, x, window.lead())
    cuts = slices(window.pixels, cycles)
    for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
        program.step(
            code,
            cycles=len(pixels) * cycles,
            src=src,
            dst=dst,
            channels=x.shape[3],
            **window.fields(pixels),
        )
    return True


def small_window(op: Operator) -> str | None:
    """A window covers at most 12,288 pixels.

    Fix: Pool in two layers, or use a global pooling layer, which converts to MEAN or REDUCE_MAX.
    """
    rows, columns = _covered(op)
    return f"it covers {rows} by {columns}" if rows * columns > MAX_FLOAT_TAPS else None


def _covered(op: Operator) -> tuple[int, int]:
    """The most rows and columns of the input that lie under one window."""
    rows, columns = window_axes(op)
    return min(rows.taps, rows.length), min(columns.taps, columns.length)


@lowering(
    "AVERAGE_POOL_2D MAX_POOL_2D",
    "float32 -> float32",
    rules=(*SHAPE_RULES, small_window),
    options=WINDOW_OPTIONS,
)
def lower_float32(op: Operator, program: Program) -> None:
    x, y, window = data_of(op), op.output, window_of(op)
    average, (rows, columns) = has(op, Trait.AVERAGE), _covered(op)
    if _take_few_maxima(op, program):
        return
    tap_cycles, output_cycles, pixel_cycles = (395, 1050, 750) if average else (72, 220, 400)
    output_cycles += rows * (28 + columns * tap_cycles)
    program.overwrite(y, x, window.lead())
    cuts = slices(window.pixels, output_cycles * x.shape[3] + pixel_cycles)
    for src, dst, pixels in window.walk(program.address(x), program.address(y), cuts):
        for channels in parts(x.shape[3], STEP_CYCLES // output_cycles):
            program.step(
                kernel("float32.pool", average=average),
                cycles=len(pixels) * (len(channels) * output_cycles + pixel_cycles),
                src=src + channels.start * FLOAT_BYTES,
                dst=dst + channels.start * FLOAT_BYTES,
                channels=len(channels),
                **activation_bounds(op.activation),
                **window.fields(pixels),
            )
