"""Products of matrices."""

import math
import re

import numpy as np

from viperlite_tools.graph import Tensor
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.importers.onnx.layers import Layers
from viperlite_tools.importers.onnx.nodes import Node, Unsupported, converts
from viperlite_tools.importers.onnx.values import Operand, Value

_PRODUCT = re.compile(r"([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)")


class Dense:
    """A dense layer, which stores its weights once however often it is called."""

    def __init__(self, weights: np.ndarray, bias: np.ndarray | None = None) -> None:
        self._weights = weights.astype(np.float32)  # a row for each output
        self._bias = np.zeros(len(weights), np.float32) if bias is None else np.float32(bias)
        self._constants: dict[bytes, list[Tensor]] = {}

    def __call__(self, x: Value) -> Value:
        layers, count = x.layers, len(self._weights)
        tensor, rows, columns = x.rows()
        if (key := columns.tobytes()) not in self._constants:
            arrays = self._weights[:, np.argsort(columns)], self._bias
            self._constants[key] = list(map(layers.constant, arrays))
        inputs, shape = [tensor, *self._constants[key]], (*tensor.shape[:-1], count)
        y = layers.add("FULLY_CONNECTED", inputs, shape, keep_num_dims=len(shape) != 2)
        return Value(layers, y, rows * count + numbered([count]))

    def of(self, x: Operand) -> Operand:
        return self(x) if isinstance(x, Value) else x @ self._weights.T + self._bias


@converts("Gemm")
def gemm(node: Node, a: Operand, b: Operand, c: Operand | None = None) -> Operand:
    if node.get("transA") and a.ndim > 1:
        a = a.transpose([*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])
    b = b.transpose() if node.get("transB") else b
    y = _product(a.reshape((1, a.size)) if a.ndim == 1 else a, b).reshape(
        (*a.shape[:-1], b.shape[1])
    )
    alpha, beta = node.get("alpha"), node.get("beta")
    y = y if alpha == 1 else y * alpha
    return y if c is None or not beta else y + (c if beta == 1 else c * beta)


@converts("MatMul")
def matmul(node: Node, a: Operand, b: Operand) -> Operand:
    a = a.reshape((1, a.size)) if a.ndim == 1 else a
    b = b.reshape((b.size, 1)) if b.ndim == 1 else b
    return _product(a, b).reshape(node.shape)


@converts("CumSum")
def running_sum(node: Node, x: Value, _: Operand) -> Value:
    axis = np.ravel(node.get("axis"))[0]
    x.layers.check_weights(x.shape[axis] ** 2)
    terms = np.tri(x.shape[axis], k=-node.get("exclusive"), dtype=np.float32)
    sums = Dense(terms.T if node.get("reverse") else terms)
    return sums(x.moveaxis(axis, -1)).moveaxis(-1, axis)


@converts("Einsum")
def einsum(node: Node, *operands: Operand) -> Operand:
    """Those that are a product of matrices, with their axes in any order."""
    equation = node.get("equation").replace(" ", "")
    left, right, result = match.groups() if (match := _PRODUCT.fullmatch(equation)) else ("",) * 3
    is_distinct = all(len(set(each)) == len(each) for each in (left, right))
    if not left or not is_distinct or not set(left) ^ set(right) <= set(result):
        raise Unsupported(f"its equation {equation} is no product of matrices")
    batches = [n for n in left if n in right and n in result]
    terms = [n for n in left if n not in result]
    rows, columns = [n for n in left if n not in right], [n for n in right if n not in left]
    lengths = dict(zip(left + right, operands[0].shape + operands[1].shape, strict=True))
    if tuple(lengths[name] for name in left) != operands[0].shape:
        raise Unsupported(f"its equation {equation} broadcasts a length of 1")

    def grouped(x: Operand, names: str, *groups: list[str]) -> Operand:
        x = x.transpose([names.index(name) for group in groups for name in group])
        return x.reshape([math.prod(map(lengths.__getitem__, group)) for group in groups])

    a = grouped(operands[0], left, batches, rows, terms)
    b = grouped(operands[1], right, batches, terms, columns)
    names = batches + rows + columns
    y = _product(a, b).reshape([lengths[name] for name in names])
    return y.transpose([names.index(name) for name in result])


def _product(a: Operand, b: Operand) -> Operand:
    if isinstance(b, np.ndarray) and b.size == b.shape[-2] * b.shape[-1]:
        return Dense(b.reshape(b.shape[-2:]).T).of(a)
    if isinstance(a, np.ndarray) and a.size == a.shape[-2] * a.shape[-1] and isinstance(b, Value):
        return Dense(a.reshape(a.shape[-2:]))(b.moveaxis(-1, -2)).moveaxis(-1, -2)
    lead = next(x for x in (a, b) if isinstance(x, Value))
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    (x, adj_x), (y, adj_y) = _matrices(lead.layers, a), _matrices(lead.layers, b)
    return lead.holding(lead.layers.add("BATCH_MATMUL", [x, y], shape, adj_x=adj_x, adj_y=adj_y))


def _matrices(layers: Layers, x: Operand) -> tuple[Tensor, bool]:
    """A tensor, and whether its matrices are transposed."""
    if isinstance(x, np.ndarray):
        return layers.constant(x), False
    order = x.axis_order()
    is_transposed = order.index(x.ndim - 1) < order.index(x.ndim - 2)
    return (x.moveaxis(-1, -2) if is_transposed else x).stored(), is_transposed
