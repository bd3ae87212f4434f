"""Functions of one float32 value, element by element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from viperlite.kernels import chain
from viperlite.kernels.float32 import unary
from viperlite.kernels.float32.pieces import FIXED, FLOATS, LAST_PIECE, NO_PIECES, TERMS
from viperlite_tools.graph import Operator
from viperlite_tools.kinds import data_of
from viperlite_tools.lower.shared.chaining import add_link, suits_a_chain
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, bounds
from viperlite_tools.lower.shared.views import View, view
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Address, Program, slices

WORTH_PIECES = 4  # values, without an FPU
POLYNOMIAL_CYCLES = {FLOATS: 180, FIXED: 520}


@dataclass(frozen=True)
class Curve:
    """A function that is computed as one polynomial for each short interval."""

    exact: Callable[[Any], Any]
    interval: float
    is_odd: bool = True  # about its value at 0


@dataclass(frozen=True)
class FloatFunction:
    """One of the functions of kernels/float32/unary.py."""

    number: int  # by which the kernel knows it
    cycles: int  # for an element
    limits: tuple[float, float] = (-math.inf, math.inf)  # of a clamp
    curve: Curve | None = None


# Those that are steps of other operators too.
EXP = FloatFunction(unary.EXP, cycles=550, curve=Curve(np.exp, 1 / 2, is_odd=False))
LOG = FloatFunction(unary.LOG, cycles=1300)
SQRT = FloatFunction(unary.SQRT, cycles=3000)
LOGISTIC = FloatFunction(
    unary.LOGISTIC, cycles=1230, curve=Curve(lambda x: 1 / (1 + np.exp(-x)), 1 / 2)
)
TANH = FloatFunction(unary.TANH, cycles=1200, curve=Curve(np.tanh, 1 / 4))


def apply_to_data(op: Operator, program: Program, function: FloatFunction) -> None:
    """Lower an operator that is this function and nothing more."""
    x, y = data_of(op), op.output
    if function in (LOGISTIC, TANH) and suits_a_chain(program, y):
        pieces = pieces_of(program, function)
        fields = {
            "operation": chain.CURVES + function.number,
            "a": program.address(x),
            "b": pieces.middle,
        }
        add_link(program, chain.Unary, y, pieces.cycles, pieces.form, **fields)
        return
    program.overwrite(y, x)
    apply(program, function, view(program, y), view(program, x))


@dataclass(frozen=True)
class Pieces:
    """What a kernel needs to `evaluate` a function."""

    form: int
    middle: Address
    cycles: int  # for a value


def form_of_pieces(program: Program) -> int:
    return FLOATS if program.tuning.has_fpu else FIXED


def pieces_of(program: Program, function: FloatFunction) -> Pieces:
    assert function.curve
    form = form_of_pieces(program)
    terms = _polynomials(function.curve, form)
    middle = program.constant(terms) + terms[:LAST_PIECE].nbytes
    return Pieces(form, middle, POLYNOMIAL_CYCLES[form])


def quickest(program: Program, function: FloatFunction, y: View, least: int) -> Pieces:
    """Pieces, if the function has them and `least` results repay their kilobyte."""
    if function.curve and y.size >= least and not program.tuning.is_lean:
        return pieces_of(program, function)
    return Pieces(NO_PIECES, y.address, function.cycles)  # any address will do


def apply(program: Program, function: FloatFunction, dst: View, src: View) -> None:
    """Between views whose elements lie end to end."""
    pieces = quickest(program, function, dst, least=0 if program.tuning.has_fpu else WORTH_PIECES)
    for part in slices(src.size, function.cycles):
        program.step(
            kernel("float32.unary", function=function.number, pieces=pieces.form),
            cycles=len(part) * pieces.cycles,
            src=src.address + part.start * FLOAT_BYTES,
            dst=dst.address + part.start * FLOAT_BYTES,
            middle=pieces.middle,
            count=len(part),
            **bounds(*function.limits),
        )


@functools.cache
def _polynomials(curve: Curve, form: int) -> np.ndarray:
    """[interval][power of the distance from its centre]. Each goes through Chebyshev's points."""
    distances = np.cos(np.pi * np.arange(0.5, TERMS) / TERMS) * curve.interval / 2
    centres = np.arange(-LAST_PIECE, LAST_PIECE + 1) * curve.interval
    powers = np.vander(distances, increasing=True)
    terms = np.linalg.solve(powers, curve.exact(np.add.outer(distances, centres))).T
    if curve.is_odd:  # exactly, so that tanh keeps the digits of a small number, and a zero's sign
        terms[LAST_PIECE, ::2] = -0.0
        terms[LAST_PIECE, 0] += curve.exact(-0.0)
    if form == FLOATS:
        return terms.astype("<f4")
    terms *= (2 * curve.interval) ** np.arange(TERMS)
    exponents = np.frexp(np.abs(terms).max(1, keepdims=True))[1] - 30
    return np.hstack([np.rint(np.ldexp(terms, -exponents)), exponents]).astype("<i4")
