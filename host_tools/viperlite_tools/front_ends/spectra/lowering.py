"""FrameSpectra. Each frame goes from its samples to its bands before the next one begins."""

from __future__ import annotations

import math

import numpy as np

from viperlite.kernels.impulse.fft import POINT_BYTES
from viperlite.kernels.impulse.frame_levels import TABLE_BITS, TOP, WEIGHT_BITS
from viperlite.kernels.impulse.frame_power import OF_ZERO
from viperlite.kernels.spectra.raise_powers import RESULT_BITS
from viperlite_tools.front_ends.edge_impulse.frame_steps import logarithms
from viperlite_tools.graph import Operator
from viperlite_tools.graph.spectra import KIND, ZERO, Spectra, runs_of
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy, copy_bytes, fill
from viperlite_tools.lower.shared.fft import RealFft
from viperlite_tools.lower.shared.views import View, width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Program, parts

# Cycles of viper on a Pico.
_RAISE_CYCLES, _BAND_CYCLES, _WEIGHT_CYCLES = 600, 350, 200


def from_the_compiler(op: Operator) -> str | None:
    """Only viperlite makes this operator, from the layers of a spectrogram.

    Fix: Give your custom operator another name.
    """
    return None if op.options else "it comes from a file"


@lowering(KIND, "int16|float32 -> float32", rules=(from_the_compiler,), options=("spectra",))
def lower(op: Operator, program: Program) -> None:
    spectra: Spectra = op.options["spectra"]
    x, width = op.inputs[0], width_of(op.inputs[0])
    source = program.address(x)
    if kept := width * spectra.kept:
        recent = program.state("recent samples", bytes(kept + x.nbytes))
        copy_bytes(program, recent, recent + x.nbytes, kept)
        copy_bytes(program, recent + kept, source, x.nbytes)
        source = recent

    fft = RealFft(program, spectra.length)
    edge = program.scratch(width * len(spectra.taper), "frame")
    taper = spectra.taper * x.scale
    shift = math.ceil(math.log2(abs(taper).max()))
    bins = int(np.flatnonzero(spectra.filters.any(0)).max(initial=0)) + 1
    bands = _bands(spectra)
    step = 4 * int(np.diff(spectra.places[0]).max(initial=1))
    for samples, places in zip(spectra.samples, spectra.places, strict=True):
        fft.load(_line(program, source, samples, edge, width), np.ldexp(taper, -shift))
        fft.transform()
        fft.square(bins, 2 * (fft.exponent + shift))
        if spectra.power != 2 or spectra.floor:
            _raise(program, fft.points, bins, spectra)
        for part, entries in bands:
            program.step(
                kernel("spectra.bands"),
                cycles=_BAND_CYCLES * len(part) + _WEIGHT_CYCLES * (len(entries) - len(part)),
                powers=fft.points,
                entries=entries,
                count=len(part),
                dst=program.address(op.output) + 4 * places[part.start],
                step=step,
            )


def _line(
    program: Program, source: Address, samples: np.ndarray, edge: Address, width: int
) -> View:
    """A frame's samples: where they are, or in `edge` if it reaches into a margin."""
    runs = runs_of(samples)
    for taps, first, step in runs:
        src = View(source + width * first, (len(taps),), (width * step,), width)
        dst = View(edge + width * taps.start, (len(taps),), (width,), width)
        if first == ZERO:
            fill(program, dst, np.zeros(1, f"i{width}"))
        elif len(runs) == 1:
            return src
        else:
            copy(program, dst, src)
    return View(edge, samples.shape, (width,), width)


def _raise(program: Program, points: Address, bins: int, spectra: Spectra) -> None:
    fraction, exponent = math.frexp(spectra.floor)
    octave = np.exp2(RESULT_BITS + np.linspace(0, 1, 2**TABLE_BITS + 1))
    program.step(
        kernel("spectra.raise_powers"),
        cycles=_RAISE_CYCLES * bins,
        points=points,
        bins=bins,
        floor=round(fraction * 2**TOP),
        floor_exponent=exponent - TOP if fraction else OF_ZERO,
        half_exponent=round(spectra.power / 4 * 2**30),
        logarithms=logarithms(),
        octave=np.rint(octave).astype("<i4"),
    )


def _bands(spectra: Spectra) -> list[tuple[range, np.ndarray]]:
    """The kernel's entries, for as many bands at a time as one step should hold."""
    tables = []
    for weights, offset in zip(spectra.filters, spectra.offsets, strict=True):
        used = np.flatnonzero(weights)
        fractions, exponents = np.frexp(np.r_[offset, weights[used]])
        digits = np.minimum(np.rint(fractions * 2 ** (WEIGHT_BITS + 1)), 0xFFFF)
        exponents = np.where(digits, exponents - 1, OF_ZERO)
        columns = np.r_[len(used), POINT_BYTES * used], digits.astype(int), exponents
        tables.append(np.column_stack(columns).astype("<u2"))
    count = BLOCK_BYTES * len(tables) // sum(each.nbytes for each in tables)
    return [(x, np.vstack(tables[x.start : x.stop])) for x in parts(len(tables), count)]
