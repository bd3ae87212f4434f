"""RFFT2D, REAL, IMAG and COMPLEX_ABS, where they are layers of their own.

Most become part of a FrameSpectra: see passes/spectra.
"""

from __future__ import annotations

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.graph.limits import MAX_FFT_LENGTH
from viperlite_tools.kinds import output_shapes
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy
from viperlite_tools.lower.shared.fft import RealFft
from viperlite_tools.lower.shared.views import View
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, slices

_MODULUS_CYCLES = 4200


def along_rows(op: Operator) -> str | None:
    """It transforms single rows, of 2 to 8,192 values.

    Fix: Take the transform along one axis, in shorter frames.
    """
    x, lengths = op.inputs
    if output_shapes(op) != [op.output.shape] or x.shape[-2:-1] != (1,):
        return f"{x} gives {op.output}"
    height, width = lengths.values
    return None if height == 1 and 2 <= width <= MAX_FFT_LENGTH else f"it is {height} by {width}"


@lowering(
    "RFFT2D",
    "float32 int32 -> complex64",
    rules=(rules.constant_parameters, rules.not_empty, along_rows),
)
def lower_transform(op: Operator, program: Program) -> None:
    x, length = op.inputs[0], int(op.inputs[1].values[1])
    fft, width = RealFft(program, length), x.shape[-1]
    taper = np.ones(min(width, length))
    for row in range(x.size // width):
        fft.load(View(program.address(x) + 4 * width * row, taper.shape, (4,), 4), taper)
        fft.transform()
        program.step(
            kernel("spectra.bins"),
            cycles=500 * fft.bins,
            status=fft.status,
            points=fft.points,
            words=2 * fft.bins,
            conjugated=2 * fft.first_conjugated,
            exponent=fft.exponent,
            dst=program.address(op.output) + 8 * fft.bins * row,
        )


@lowering("REAL IMAG", "complex64 -> float32", rules=(rules.not_empty, rules.same_shape))
def lower_part(op: Operator, program: Program) -> None:
    y, first = op.output, program.address(op.inputs[0]) + 4 * (op.kind == "IMAG")
    copy(program, View(program.address(y), (y.size,), (4,), 4), View(first, (y.size,), (8,), 4))


@lowering("COMPLEX_ABS", "complex64 -> float32", rules=(rules.same_shape,))
def lower_modulus(op: Operator, program: Program) -> None:
    x, y = op.inputs[0], op.output
    program.overwrite(y, x)
    for part in slices(y.size, _MODULUS_CYCLES):
        program.step(
            kernel("spectra.modulus"),
            cycles=_MODULUS_CYCLES * len(part),
            src=program.address(x) + 8 * part.start,
            dst=program.address(y) + 4 * part.start,
            count=len(part),
        )
