"""Operators that give one value for all those along some axes."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.reduce import EXTREME, POSITION, SUM
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import rescale
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import Trait, data_of, has, parameters_of, stored
from viperlite_tools.lower import rules
from viperlite_tools.lower.reductions.folded_sums import fold_window_sums
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy, fill
from viperlite_tools.lower.shared.float_arithmetic import fold, number
from viperlite_tools.lower.shared.float_words import LARGEST, bits
from viperlite_tools.lower.shared.scales import bounded
from viperlite_tools.lower.shared.vectors import line_of
from viperlite_tools.lower.shared.views import merged, positions, squeezed, view, walk, width_of
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, slices

INPUT_CYCLES = {SUM: 24, EXTREME: 35, POSITION: 35}
OUTPUT_CYCLES = {SUM: 270, EXTREME: 115, POSITION: 170}
FOLDS = {
    "MEAN": ("ADD", 0),
    "SUM": ("ADD", 0),
    "REDUCE_PROD": ("MUL", 1),
    "REDUCE_MAX": ("MAXIMUM", -LARGEST),
    "REDUCE_MIN": ("MINIMUM", LARGEST),
}
SQUARE_CYCLES = 250
COMPARISON_CYCLES = 140


def axes_of(op: Operator) -> list[int]:
    [axes] = parameters_of(op)
    return np.unique(axes.values % max(len(data_of(op).shape), 1)).tolist()


def axes_fit(op: Operator) -> str | None:
    """The axes are the input's, and leave the output's shape. ARG_MAX and ARG_MIN have one."""
    (x, axes), rank = op.inputs, len(data_of(op).shape)
    valid = ((-rank <= axes.values) & (axes.values < rank)).all()
    if valid and (axes.size == 1 or not has(op, Trait.POSITION)):
        kept = [length for axis, length in enumerate(x.shape) if axis not in axes_of(op)]
        if squeezed(kept) == squeezed(op.output.shape):
            return None
    return f"{x} along {axes.values.ravel()[:8].tolist()} gives {op.output}"


def _factors(op: Operator) -> list[float]:
    return [data_of(op).scale / op.output.scale]


RULES = (rules.not_empty, rules.constant_parameters, axes_fit, rules.quantized)


@lowering(
    "MEAN SUM",
    "int8 int32 -> int8",
    "uint8 int32 -> uint8",
    "int16 int32 -> int16",
    rules=(*RULES, bounded(_factors)),
    options=("keep_dims",),  # the output's own shape says the same
)
@lowering(
    "REDUCE_MAX REDUCE_MIN",
    "int8 int32 -> int8",
    "uint8 int32 -> uint8",
    "int16 int32 -> int16",
    rules=(*RULES, rules.same_quantization),
    options=("keep_dims",),
)
@lowering("REDUCE_ANY REDUCE_ALL", "bool int32 -> bool", rules=RULES, options=("keep_dims",))
@lowering(
    "ARG_MAX ARG_MIN",
    "int8|uint8 int32|int64 -> int32|int64",
    rules=RULES,
    options=("output_type",),
)
def lower_integers(op: Operator, program: Program) -> None:
    x, y, axes = data_of(op), op.output, axes_of(op)
    operation, length = _operation(op), x.size // y.size
    seeks_least = op.kind.endswith(("MIN", "ALL"))
    multiplier, shift = stored.sum_scaling(op)
    cycles = length * INPUT_CYCLES[operation] + OUTPUT_CYCLES[operation]
    if operation == SUM and _on_a_vector_unit(op, program, y.size * cycles):
        return

    kept = len(x.shape) - len(axes)
    lines = np.moveaxis(positions(x), axes, range(kept, len(x.shape)))
    source = view(program, x, lines)
    if source.is_constant or len(merged([source.with_axes(range(kept, lines.ndim))])[0].shape) > 1:
        ordered = Tensor("lines", lines.shape, x.dtype)
        copy(program, view(program, ordered), source)
        source = view(program, ordered)
    [line] = merged([source.with_axes(range(kept, lines.ndim))])
    starts = source.with_axes(range(kept))

    limits = np.iinfo("int8" if x.dtype == "bool" else x.dtype)
    output = view(program, y, positions(y).reshape(starts.shape))
    for src, dst in walk(program, [starts, output], cycles):
        program.step(
            kernel(
                "reduce",
                operation=operation,
                width=width_of(x),
                dst_width=width_of(y),
                unsigned=x.dtype == "uint8",
            ),
            cycles=dst.cycles(cycles),
            dst=dst.address,
            **dst.loops(),
            **src.fields("src"),
            length=length,
            stride=line.strides[0] if line.shape else 1,
            flip=-1 if seeks_least else 0,
            bias=-x.zero_point * length,
            multiplier=multiplier,
            shift=shift,
            zero_point=y.zero_point,
            low=limits.min,
            high=limits.max,
        )


def _on_a_vector_unit(op: Operator, program: Program, ordinary_cycles: float) -> bool:
    """Neighbouring axes are a window, as long as a row, and those after them are its channels."""
    x, y, axes = data_of(op), op.output, axes_of(op)
    length, (multiplier, shift) = x.size // y.size, stored.sum_scaling(op)
    if not axes or math.prod(x.shape[axes[0] : axes[-1] + 1]) != length or shift > 0:
        return False
    channels = math.prod(x.shape[axes[-1] + 1 :])
    window = SlidingWindow(Axis(y.size // channels), Axis(length, length), channels, channels)

    def outputs(sums: np.ndarray) -> np.ndarray:
        steps = rescale(sums - x.zero_point * length, multiplier, shift)
        return (steps + y.zero_point).clip(-128, 127)

    line = *line_of(multiplier, shift), y.zero_point
    return fold_window_sums(program, window, x, y, outputs, line, ordinary_cycles)


def _operation(op: Operator) -> int:
    """What the integer kernel does with a line. ANY and ALL are the extremes of 0s and 1s."""
    if has(op, Trait.POSITION):
        return POSITION
    return SUM if has(op, Trait.SUMS) else EXTREME


FLOAT_RULES = (rules.not_empty, rules.constant_parameters, axes_fit)


def computed_input(op: Operator) -> str | None:
    """The input is not a constant."""
    return None if data_of(op).data is None else f"{data_of(op).name!r} is one"


@lowering(
    " ".join(FOLDS),
    "float32 int32 -> float32",
    rules=FLOAT_RULES,
    options=("keep_dims",),  # the output's own shape says the same
)
def lower_float32(op: Operator, program: Program) -> None:
    x, y, axes = data_of(op), op.output, axes_of(op)
    operation, start = FOLDS[op.kind]
    kept = [1 if axis in axes else length for axis, length in enumerate(x.shape)]
    targets = np.broadcast_to(positions(y).reshape(kept), x.shape)
    length = x.size // y.size
    if op.options.get("squares"):  # not TFLite's own option: from a square that was absorbed
        for rows in slices(y.size, SQUARE_CYCLES * length):
            program.step(
                kernel("float32.squares", in_integers=not program.tuning.has_fpu),
                cycles=SQUARE_CYCLES * length * len(rows),
                src=program.address(x) + 4 * length * rows.start,
                dst=program.address(y) + 4 * rows.start,
                rows=len(rows),
                length=length,
            )
    else:
        fill(program, view(program, y), np.array(start, np.float32))
        fold(program, operation, view(program, y, targets), view(program, x))
    if op.kind == "MEAN" and length.bit_count() == 1:  # its reciprocal is exact, and quicker
        fold(program, "MUL", view(program, y), number(program, 1 / length))
    elif op.kind == "MEAN":
        fold(program, "DIV", view(program, y), number(program, length))


@lowering(
    "ARG_MAX ARG_MIN",
    "float32 int32|int64 -> int32|int64",
    rules=(*FLOAT_RULES, computed_input),
    options=("output_type",),
)
def lower_float32_position(op: Operator, program: Program) -> None:
    x, y, [axis] = data_of(op), op.output, axes_of(op)
    lines = view(program, x, np.moveaxis(positions(x), axis, -1))
    starts = lines.with_axes(range(len(x.shape) - 1))
    cycles = (lines.shape[-1] + 1) * COMPARISON_CYCLES
    output = view(program, y, positions(y).reshape(starts.shape))
    for src, dst in walk(program, [starts, output], cycles):
        program.step(
            kernel("float32.arg_max"),
            cycles=dst.cycles(cycles),
            **dst.loops(),
            **dst.fields("dst"),
            **src.fields("src"),
            length=lines.shape[-1],
            stride=lines.strides[-1],
            flip=bits(-0.0) if op.kind == "ARG_MIN" else 0,
            wide=y.dtype == "int64",
        )
