"""Activations, biases and normalisations become part of the float layer before them.

The ONNX import and `quantize` both use this. Each fused operator saves a pass over a tensor, and
in a quantised network a rounding too. A rule either fuses all that an operator does, with its own
activation, or changes nothing.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import ACTIVATION, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, bias_of, data_of, has, kind_of, position_of, weights_of
from viperlite_tools.passes.tensors import along, constant, floats


class Affine(NamedTuple):
    """scale * x + offset, where both constants broadcast to the shape of x."""

    x: Tensor
    scale: np.ndarray
    offset: np.ndarray


def fuse(
    operators: Sequence[Operator],
    outputs: Sequence[Tensor],
    *,
    keep_loop_steps_alike: bool = False,
) -> list[Operator]:
    """The same function in fewer operators. They are copies, which the caller may change.

    With `keep_loop_steps_alike`, layers that share weights keep their biases as well.
    """
    copies = [replace(op, inputs=[*op.inputs], options={**op.options}) for op in operators]
    fuser = _Fuser(Wiring(copies, outputs), keep_loop_steps_alike)
    return [op for op in copies if not (fuser.fuse_activation(op) or fuser.fuse_affine(op))]


class _Fuser:
    """Is shown operators in their order. Each rule tells whether it has done away with one."""

    def __init__(self, wiring: Wiring, keep_steps_alike: bool) -> None:
        self._wiring = wiring
        self._keep_steps_alike = keep_steps_alike
        self._replaced_by: dict[Operator, Operator] = {}  # who now writes a fused one's output

    def fuse_activation(self, op: Operator) -> bool:
        """clamp(g(layer(x))) = g(clamp(layer(x))), where g only rearranges or takes maxima.

        A clamp never reverses the order of two values, so the greatest stays the greatest.
        """
        if not has(op, Trait.ACTIVATION) or not floats(op.inputs):
            return False
        x = data_of(op)
        layer = self._layer_before(x, Trait.RESHAPE | Trait.PERMUTES_AXES | Trait.GREATEST)
        if not layer or not has(layer, Trait.TAKES_ACTIVATION):
            return False
        layer.options[ACTIVATION] = op.kind
        self._bypass(op, x)
        return True

    def fuse_affine(self, op: Operator) -> bool:
        """f(s * (W x + b) + t) = f((s W) x + (s b + t)), for one s and one t in each channel.

        f is the operator's own activation, which becomes the layer's. A batch normalisation is
        this rule twice: for its multiplication, and then for its addition.
        """
        affine = as_affine(op)
        layer = affine and self._layer_before(affine.x, Trait.RESHAPE)
        if not affine or not layer or not has(layer, Trait.WEIGHTED):
            return False
        if op.activation != "NONE" and not has(layer, Trait.TAKES_ACTIVATION):
            return False
        terms = _for_each_channel(affine, layer.output.shape[-1])
        if terms is None:
            return False
        scales, offsets = terms
        shares_weights = len(self._wiring.readers(weights_of(layer))) > 1
        # To scale shared weights would be to store them twice.
        if shares_weights and (self._keep_steps_alike or (scales != 1).any()):
            return False
        scale_outputs(layer, scales, offsets)
        layer.options[ACTIVATION] = op.activation
        self._bypass(op, affine.x)
        return True

    def _layer_before(self, tensor: Tensor, through: Trait) -> Operator | None:
        """The layer that computes a tensor, looking back past operators with those traits.

        None if anything else reads the values on their way, or if an activation has bent them.
        """
        op = self._writer(tensor) if self._wiring.only_reader(tensor) else None
        if op is None or op.activation != "NONE":
            return None
        return self._layer_before(data_of(op), through) if has(op, through) else op

    def _writer(self, tensor: Tensor) -> Operator | None:
        op = self._wiring.writer(tensor)
        return op and self._replaced_by.get(op, op)

    def _bypass(self, op: Operator, x: Tensor) -> None:
        """Let the writer of its input `x` write its output."""
        writer = self._writer(x)
        assert writer
        writer.outputs = op.outputs
        self._replaced_by[op] = writer


def as_affine(op: Operator) -> Affine | None:
    """What a float operator does before its activation, if that is to scale and shift."""
    rule = kind_of(op).affine
    computed = [x for x in floats(op.inputs) if x.data is None]
    if not rule or op.lowering or len(computed) != 1 or computed[0].shape != op.output.shape:
        return None
    [x] = computed
    other = next((each.data.astype(float) for each in op.inputs if each.data is not None), None)
    terms = rule(other, op.inputs[0] is x)
    return terms and Affine(x, np.asarray(terms[0], float), np.asarray(terms[1], float))


def affine_chain(x: Tensor, wiring: Wiring) -> tuple[list[Operator], Affine]:
    """The operators that only scale and shift a tensor, one after another, and their product.

    s2 * (s1 * x + t1) + t2 = (s2 s1) * x + (s2 t1 + t2).
    """
    chain, scale, offset = [], np.ones(()), np.zeros(())
    op = wiring.only_reader(x)
    while op and (step := as_affine(op)) and op.activation == "NONE":
        chain.append(op)
        scale, offset = scale * step.scale, offset * step.scale + step.offset
        op = wiring.only_reader(op.output)
    return chain, Affine(x, *np.broadcast_arrays(scale, offset))


def scale_outputs(layer: Operator, scales: np.ndarray, offsets: np.ndarray) -> None:
    """Change a weighted layer in place, so that it gives scales * y + offsets where it gave y."""
    weights, bias = weights_of(layer), bias_of(layer)
    assert bias, f"{layer} was to be given a bias first"
    if (scales != 1).any():  # otherwise weights that are shared stay shared
        output_axis, _ = kind_of(layer).weight_axes
        scaled = weights.values * along(scales, output_axis, len(weights.shape))
        layer.inputs[position_of(layer, "weights")] = constant(weights.name, scaled)
    shifted = bias.values.ravel() * scales + offsets
    layer.inputs[position_of(layer, "bias")] = constant(bias.name, shifted)


def _for_each_channel(affine: Affine, channels: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The scale and the offset of each channel. None if they differ from place to place."""
    scales, offsets = (
        np.broadcast_to(term, affine.x.shape).reshape(-1, channels)
        for term in (affine.scale, affine.offset)
    )
    is_uniform = (scales == scales[0]).all() and (offsets == offsets[0]).all()
    return (scales[0], offsets[0]) if is_uniform else None
