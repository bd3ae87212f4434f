"""Rewrites a float network so that fewer of its values have to be rounded, and it runs faster."""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, bias_of, data_of, has, kind_of
from viperlite_tools.model import Model
from viperlite_tools.passes.fusion import Affine, affine_chain, as_affine, fuse
from viperlite_tools.passes.tensors import constant, floats
from viperlite_tools.quantizer.features import follow
from viperlite_tools.tflite_schema import default_options


def prepare(network: Model) -> Model:
    """The same function. Its layers are copies, and each that has weights has a bias."""
    operators = fuse(
        list(map(_restated, network.operators)), network.outputs, keep_loop_steps_alike=True
    )
    prepared = replace(network, operators=operators, flatbuffer=None)
    _fold_normalisations_forwards(prepared)
    return prepared


def _restated(op: Operator) -> Operator:
    """A layer that means the same, and has a better integer form."""

    def builtin(kind: str, *inputs: Tensor, **options: object) -> Operator:
        return replace(op, kind=kind, inputs=[*inputs], options=default_options(kind) | options)

    if not floats(op.outputs) or op.lowering or op.custom_options is not None:
        return op
    if has(op, Trait.WEIGHTED) and not bias_of(op):
        bias = constant("bias", np.zeros(op.output.shape[-1]))
        return replace(op, inputs=[*op.inputs, bias], omitted=())
    if op.kind == "SQUARE":
        return builtin("MUL", data_of(op), data_of(op))
    affine = as_affine(op)
    if affine and not kind_of(op).int8 and not affine.offset.any():  # such as a division
        return builtin("MUL", affine.x, constant("factor", affine.scale), **op.options)
    if op.kind == "AVERAGE_POOL_2D" and op.activation == "NONE":
        window = op.options["filter_height"], op.options["filter_width"]
        # A pool has to keep its input's scale, which is far too coarse for the mean of a picture.
        if window == data_of(op).shape[1:3] and op.output.shape[1:3] == (1, 1):
            axes = constant("axes", np.array([1, 2]), "int32")
            return builtin("MEAN", data_of(op), axes, keep_dims=True)
    return op


def _fold_normalisations_forwards(graph: Graph) -> None:
    """Give each chain of scalings and shifts to the weights after it.

    A chain is folded whole or not at all. Its last steps alone would leave a tensor that is only
    half normalised, which is harder to quantise.
    """
    wiring = Wiring.of(graph)
    folded: set[Operator] = set()
    refused: set[Operator] = set()  # since the graph last changed
    for op in list(graph.operators):
        first = None if op in folded or op in refused else as_affine(op)
        if not first:
            continue
        chain, affine = affine_chain(first.x, wiring)
        if not chain or not _fold_into_readers(graph, affine, chain[-1].output, wiring):
            refused.update(chain)
            continue
        folded.update(chain)
        refused.clear()
        graph.operators = [each for each in graph.operators if each not in folded]
        wiring = Wiring.of(graph)


def _fold_into_readers(graph: Graph, affine: Affine, y: Tensor, wiring: Wiring) -> bool:
    """W (s * x + t) + b = (W s) x + (W t + b), in every layer that y = s * x + t reaches."""
    x, scale, offset = affine
    readers = follow(graph, y, scale.shape)
    if not readers or (offset.any() and not readers.take_offsets):
        return False
    if readers.need_positive_scales and (scale <= 0).any():
        return False
    readers.absorb(scale.ravel(), offset.ravel())
    for reader in wiring.readers(y):
        reader.inputs = [x if each is y else each for each in reader.inputs]
    return True
