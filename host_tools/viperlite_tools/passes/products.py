"""A dense layer whose weights are computed is a product of matrices, as in a Gaussian mixture."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from viperlite_tools.graph import ACTIVATION, Operator, Tensor, renumbered
from viperlite_tools.kinds import bias_of, data_of, operand, weights_of
from viperlite_tools.passes.tensors import constant


def computed_weights_as_products(operators: list[Operator]) -> list[Operator]:
    """If that adds operators, all are numbered as they run."""
    result = [new for op in operators for new in (_as_product(op) if _is_product(op) else [op])]
    return result if len(result) == len(operators) else renumbered(result)


def _is_product(op: Operator) -> bool:
    """Any other is left to the rules of a dense layer, which say what is wrong."""
    weights = operand(op, "weights")
    if op.kind != "FULLY_CONNECTED" or op.lowering or not weights or weights.data is not None:
        return False
    x, bias, y = data_of(op), bias_of(op), op.output
    if len(weights.shape) != 2 or not weights.size or not x.dtype == weights.dtype == y.dtype:
        return False
    count, depth = weights.shape
    if x.size % depth or x.size * count != y.size * depth or y.shape[-1:] != (count,):
        return False
    # A quantised bias joins the sum before it is rounded, which BATCH_MATMUL cannot do.
    return y.dtype == "float32" or (y.dtype == "int8" and _is_zero(bias))


def _is_zero(bias: Tensor | None) -> bool:
    return bias is None or (bias.data is not None and not bias.data.any())


def _as_product(op: Operator) -> Iterator[Operator]:
    x, weights, bias, y = data_of(op), weights_of(op), bias_of(op), op.output
    shape = (*(y.shape[:-1] or (1,)), weights.shape[1])
    if x.shape != shape:
        rows = replace(x, shape=shape, data=None if x.data is None else x.data.reshape(shape))
        if x.data is None:
            inputs = [x, constant("shape", np.array(shape), "int32")]
            yield Operator("RESHAPE", inputs, [rows], {"new_shape": shape})
        x = rows

    is_all = _is_zero(bias) and op.activation == "NONE"
    product = y if is_all else replace(y, name=f"product for {y.name}")
    options = {"adj_x": False, "adj_y": True, "asymmetric_quantize_inputs": False}
    yield Operator("BATCH_MATMUL", [x, weights], [product], options, index=op.index)
    if bias and not _is_zero(bias):
        options = {ACTIVATION: op.activation, "pot_scale_int16": True}
        yield Operator("ADD", [product, bias], [y], options)
    elif not is_all:
        yield Operator(op.activation, [product], [y])
