"""Says what the tensors after a transform are, in terms of its bins."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy  # which loads its slow submodules only when they are used

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.graph.spectra import ZERO
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, is_product
from viperlite_tools.passes.fusion import as_affine
from viperlite_tools.passes.spectra.frames import Transform
from viperlite_tools.passes.spectra.linear import (
    as_products,
    computed,
    end_to_end,
    is_sound,
    moved,
)

_MOST_TERMS = 1 << 22
_ALIKE = 1e-5  # two factors that differ by this share are one
_TRACE = 1e-60  # of a bin, in a filter that is empty: it shows the frame, and is 0 in float32


class Stage(enum.Enum):
    PARTS = enum.auto()  # the real and the imaginary part of each bin
    SQUARES = enum.auto()  # of those
    POWERS = enum.auto()  # (squared magnitude + floor)**(power / 2), in the real part's column


@dataclass(frozen=True)
class Form:
    """A tensor as `matrix @ terms + offsets`. There are two terms for each bin of each frame."""

    matrix: Any  # sparse, with a row for each element; complex for a tensor that is
    offsets: np.ndarray
    stage: Stage = Stage.PARTS
    power: float = 1
    floor: float = 0

    @property
    def is_positive(self) -> bool:
        values = np.r_[self.matrix.data, self.offsets].real
        return self.stage != Stage.PARTS and bool(((values >= 0) & (values < 1e38)).all())

    @property
    def has_single_terms(self) -> bool:
        return bool((np.diff(self.matrix.indptr) <= 1).all())

    def mapped(self, linear: Any, offsets: Any = 0) -> Form:
        return replace(self, matrix=linear @ self.matrix, offsets=linear @ self.offsets + offsets)


@np.errstate(all="ignore")
def follow(
    transform: Transform, operators: Sequence[Operator], wiring: Wiring
) -> dict[Tensor, Form]:
    """The tensors that have a form, in their order."""
    forms = {op.output: _first_form(transform, op) for op in transform.layers}
    for op in operators:
        if op.lowering or not op.outputs or not all(x in forms for x in computed(op) or [None]):
            continue
        if op.custom_options is not None or not is_sound(op):
            continue
        for y, found in _results(op, {x: forms[x] for x in computed(op)}, wiring).items():
            form = found and _paired(found, transform)
            if form and op.kind == "COMPLEX_ABS":
                form = _raised(form, 0.5)
            if form and op.activation in ("NONE", "RELU" if form.is_positive else "NONE"):
                forms[y] = form
    return forms


def _choice(indices: np.ndarray, count: int, factors: Any = 1.0) -> Any:
    """The matrix that takes these of so many values."""
    indices = indices.ravel()
    factors = np.broadcast_to(factors, indices.shape)
    rows = np.flatnonzero((indices != ZERO) & (factors != 0))
    return scipy.sparse.csr_array((factors[rows], (rows, indices[rows])), (len(indices), count))


def _first_form(transform: Transform, op: Operator) -> Form:
    frames, width = len(transform.frames.samples), 2 * transform.bins
    count = frames * width
    if channels := transform.layers[op]:
        parts, factors = channels
        terms = np.arange(0, count, width)[:, None] + parts
        matrix = _choice(terms, count, np.tile(factors, frames))
    else:
        real = np.arange(0, count, 2)
        matrix = _choice(real, count) + _choice(real + 1, count, 1j)
    return Form(matrix, np.zeros(op.output.size))


def _results(op: Operator, forms: dict[Tensor, Form], wiring: Wiring) -> dict[Tensor, Form | None]:
    form, *others = forms.values()
    if has(op, Trait.MOVEMENT):
        whole, results = _stacked([form, *others]), moved(op, end_to_end(list(forms)))
        if not whole or not results:
            return {}
        choices = (_choice(each, len(whole.offsets)) for each in results)
        return dict(zip(op.outputs, map(whole.mapped, choices), strict=True))
    if op.output.dtype != "float32":
        return {}
    if op.inputs[0].dtype == "complex64":
        return {op.output: _of_complex(op, form)}
    if op.kind == "LOG":  # ONNX's Pow has become a logarithm, a product and an exponential
        product = wiring.only_reader(op.output)
        if not product or not is_sound(product) or not (affine := as_affine(product)):
            return {}
        last, (_, scale, offset) = wiring.only_reader(product.output), affine
        is_scaled = product.activation == "NONE" and not offset.any() and not np.ptp(scale)
        is_power = is_scaled and last and last.kind == "EXP"
        return {last.output: _raised(form, scale.flat[0])} if last and is_power else {}
    if has(op, Trait.ELEMENTWISE):
        is_whole = all(x.shape == op.output.shape for x in forms)
        return {op.output: _elementwise(op, forms)} if is_whole else {}
    return {op.output: _summed(op, form)}


def _of_complex(op: Operator, form: Form) -> Form | None:
    """For COMPLEX_ABS, its square."""
    real, imaginary = (replace(form, matrix=(form.matrix * x).real) for x in (1, -1j))
    for part in (real, imaginary):
        part.matrix.eliminate_zeros()
    if op.kind == "COMPLEX_ABS":
        return _sum(_product(real, real), _product(imaginary, imaginary), 1)
    return {"REAL": real, "IMAG": imaginary}.get(op.kind)


def _elementwise(op: Operator, forms: dict[Tensor, Form]) -> Form | None:
    a, b, y = forms.get(op.inputs[0]), forms.get(op.inputs[-1]), op.output
    if affine := as_affine(op):
        scale, offset = (np.broadcast_to(each, y.shape).ravel() for each in affine[1:])
        return forms[affine.x].mapped(_choice(numbered(y.shape), y.size, scale), offset)
    if op.kind == "POW" and a and not b and not np.ptp(exponents := op.inputs[1].values):
        return _raised(a, float(exponents.flat[0]))
    if not a or not b:
        return None
    if op.kind in ("ADD", "SUB"):
        return _sum(a, b, 1 if op.kind == "ADD" else -1)
    if is_product(op):
        return _product(a, b)
    return _raised(a, 0.5) if op.kind == "SQRT" else None


def _summed(op: Operator, form: Form) -> Form | None:
    x, y = op.inputs[0], op.output
    if has(op, Trait.REDUCTION) and has(op, Trait.SUMS):
        shape = np.array(x.shape)
        shape[op.inputs[1].values] = 1
        targets = np.broadcast_to(numbered(y.shape).reshape(shape), x.shape)
        factor = y.size / x.size if has(op, Trait.AVERAGE) else 1
        return form.mapped(_choice(targets, y.size, factor).T.tocsr())
    layer = as_products(op) if form.is_positive else None
    if not layer or (layer.weights < 0).any():
        return None
    taps, weights, bias = layer
    if len(taps) * np.count_nonzero(weights) > _MOST_TERMS:
        return None
    weights[~weights.any(1), 0] = _TRACE
    each = scipy.sparse.csr_array(weights)
    products = scipy.sparse.kron(scipy.sparse.identity(len(taps)), each, "csr")
    return form.mapped(products @ _choice(taps, x.size), np.tile(bias, len(taps)))


def _stacked(forms: list[Form]) -> Form | None:
    if len({(each.stage, each.power, each.floor) for each in forms}) > 1:
        return None
    matrix = scipy.sparse.vstack([each.matrix for each in forms], "csr")
    return replace(forms[0], matrix=matrix, offsets=np.concatenate([x.offsets for x in forms]))


def _sum(a: Form | None, b: Form | None, sign: int) -> Form | None:
    if not a or not b or (a.stage, a.power, a.floor) != (b.stage, b.power, b.floor):
        return None
    return replace(a, matrix=a.matrix + sign * b.matrix, offsets=a.offsets + sign * b.offsets)


def _product(a: Form, b: Form) -> Form | None:
    """Of two that have the same single term in each element."""
    if (a.stage, a.floor) != (b.stage, b.floor) or a.offsets.any() or b.offsets.any():
        return None
    matrix = a.matrix.multiply(b.matrix).tocsr()
    if not a.has_single_terms or not matrix.nnz == a.matrix.nnz == b.matrix.nnz:
        return None
    stage = {Stage.PARTS: Stage.SQUARES, Stage.POWERS: Stage.POWERS}.get(a.stage)
    return stage and replace(a, matrix=matrix, stage=stage, power=a.power + b.power)


def _raised(form: Form, exponent: float) -> Form | None:
    if form.stage != Stage.POWERS:
        return _product(form, form) if exponent == 2 else None
    if exponent <= 0 or not form.has_single_terms or not form.is_positive:
        return None
    floor = form.floor
    if form.offsets.any():  # as in sqrt(power + 1e-9)
        floors = form.offsets / form.matrix.sum(1)
        if floor or form.power != 2 or not np.ptp(floors) < _ALIKE * floors.max() < np.inf:
            return None
        floor = float(floors.mean())
    matrix, offsets = form.matrix.power(exponent), np.zeros_like(form.offsets)
    return Form(matrix, offsets, Stage.POWERS, form.power * exponent, floor)


def _paired(form: Form, transform: Transform) -> Form:
    """Squares are powers, once the two parts of each bin have the same factor."""
    if form.stage != Stage.SQUARES:
        return form
    real, imaginary = form.matrix[:, ::2], form.matrix[:, 1::2]
    count = real.shape[1]
    is_complex = 2 * (np.arange(count) % transform.bins) % transform.length != 0
    excess = abs(real - imaginary) - _ALIKE * abs(real)
    if (excess.data[is_complex[excess.indices]] > 0).any():
        return form
    matrix = real @ _choice(2 * np.arange(count), 2 * count)
    return replace(form, matrix=matrix, stage=Stage.POWERS)
