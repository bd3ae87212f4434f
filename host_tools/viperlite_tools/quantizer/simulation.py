"""Runs a graph on many rows at once, fast enough to try many forms of it.

Every layer is computed in float32. A quantised one has its constants' real values, and its output
is rounded to its tensor's steps, which is within a step of what the integers would give.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.fixed_point import ACTIVATION_RANGES, real_values
from viperlite_tools.graph.windows import windows_over
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, data_of, has, kind_of, position_of, weights_of
from viperlite_tools.kinds.weighted import LSTM
from viperlite_tools.model import Model
from viperlite_tools.model.state import is_stream
from viperlite_tools.model.values import is_quantized, real_range
from viperlite_tools.oracle.variables import keep_on_host
from viperlite_tools.passes.tensors import floats
from viperlite_tools.quantizer import layers
from viperlite_tools.quantizer.rows import Rows

Watcher = Callable[[Tensor, np.ndarray], None]
"""Is shown the values of each float tensor, for some rows at a time."""

_VALUES_AT_ONCE = 1 << 18  # of the largest tensor, which then stays in the CPU's cache


@np.errstate(all="ignore")
def simulate(graph: Model, rows: Rows, watch: Watcher = lambda *_: None) -> list[np.ndarray]:
    """The real values of each output, by row."""
    simulation = _Simulation(graph, watch)
    return [np.concatenate(parts) for parts in zip(*simulation.run(rows), strict=True)]


class _Simulation:
    def __init__(self, graph: Model, watch: Watcher) -> None:
        self._watch, self._is_stream = watch, is_stream(graph)
        self._given: dict[Tensor, Tensor] = {}  # the graph's own tensor for each float one here
        self._real = functools.cache(self._real_tensor)
        self._graph = keep_on_host(self._real_graph(graph))
        operators = self._graph.operators
        self._functions = {op: self._function(op) for op in operators}
        read = [x for op in operators for x in op.inputs] + self._graph.outputs
        self._constants = {x: x.data[None] for x in read if x.data is not None}
        self._variables = [x for x in read if x.is_variable]
        self._wiring = Wiring.of(self._graph)

    def _real_tensor(self, tensor: Tensor) -> Tensor:
        real = tensor
        if is_quantized(tensor):
            data = None if tensor.data is None else real_values(tensor)
            real = replace(tensor, dtype="float32", quantization=None, data=data)
        self._given[real] = tensor
        return real

    def _real_graph(self, graph: Graph) -> Graph:
        def real(each: Any) -> Any:
            inputs, outputs = ([*map(self._real, x)] for x in (each.inputs, each.outputs))
            return replace(each, inputs=inputs, outputs=outputs)

        subgraphs = list(map(self._real_graph, graph.subgraphs))
        return replace(real(graph), operators=[*map(real, graph.operators)], subgraphs=subgraphs)

    def run(self, rows: Rows) -> Iterator[list[np.ndarray]]:
        largest = max(x.size for x in self._given if x.data is None)
        step = 1 if self._is_stream else max(1, _VALUES_AT_ONCE // largest)
        values: dict[Tensor, np.ndarray] = {}
        for first in range(0, len(rows), step):
            count = min(step, len(rows) - first)
            if rows.starts[first] or not self._is_stream:
                values = self._start(count)
            for tensor, array in zip(self._graph.inputs, rows.arrays, strict=True):
                part = array[first : first + count]
                if is_quantized(given := self._given[tensor]):
                    part = (part.astype(np.float32) - given.zero_point) * given.scale
                values[tensor] = self._result(tensor, part, count)
            for position, (op, function) in enumerate(self._functions.items()):
                results = function(*(values[x] for x in op.inputs))
                results = results if isinstance(results, list) else [results]
                for y, result in zip(op.outputs, results, strict=True):
                    values[y] = self._result(y, result, count)
                for x in op.inputs:
                    is_temporary = x.data is None and not x.is_variable
                    if is_temporary and self._wiring.last_use(x) == position:
                        values.pop(x, None)
            for tensor in self._variables:
                self._watch(self._given[tensor], values[tensor])
            yield [np.broadcast_to(values[y], (count, *y.shape)) for y in self._graph.outputs]

    def _start(self, count: int) -> dict[Tensor, np.ndarray]:
        self._functions |= {op: self._function(op) for op in self._functions if op.reference}
        return self._constants | {x: np.zeros((count, *x.shape), x.dtype) for x in self._variables}

    def _result(self, tensor: Tensor, array: np.ndarray, count: int) -> np.ndarray:
        array = np.asarray(array, tensor.dtype).reshape(-1, *tensor.shape)
        array = self._rounded(tensor, array if len(array) == count else array.repeat(count, 0))
        if tensor.dtype == "float32":
            self._watch(self._given[tensor], array)
        return array

    def _rounded(self, tensor: Tensor, array: np.ndarray) -> np.ndarray:
        if not is_quantized(given := self._given[tensor]):
            return array
        steps = array.clip(*_real_range(given)) * (1 / given.scale)
        return np.multiply(np.rint(steps, out=steps), given.scale, out=steps)

    def _function(self, op: Operator) -> Callable[..., Any]:
        """Like a reference, on arrays with a first axis of rows. A constant has one row."""
        kind = None if op.lowering else kind_of(op).name
        if op.reference:
            function = op.reference.start()
            return _by_row(lambda *arrays: list(function(arrays) or ()))
        if has(op, Trait.CONVERSION | Trait.RESHAPE):
            return lambda x, *_: x
        if kind == LSTM:
            return functools.partial(_lstm, op, functools.partial(self._rounded, op.output))
        if kind == "FULLY_CONNECTED":
            return functools.partial(_dense, op)
        if kind == "BATCH_MATMUL":
            return functools.partial(_matmul, op)
        if kind == "CONV_2D" and data_of(op).shape[3] == weights_of(op).shape[3]:
            return functools.partial(_convolution, op)
        if kind == "DEPTHWISE_CONV_2D":
            return functools.partial(_depthwise, op)
        if layers.is_fixed_move(op):
            return _move(op, self._graph)
        reduces_floats = has(op, Trait.REDUCTION) and data_of(op).dtype == "float32"
        if has(op, Trait.WINDOWED | Trait.WEIGHTED) or reduces_floats:
            return functools.partial(_as_one_batch, op, self._graph)
        reference = layers.reference_of(op, self._graph)
        if has(op, Trait.ELEMENTWISE | Trait.LAST_AXIS):  # a further axis in front does no harm
            return lambda *arrays: reference(*_aligned(arrays))
        return _by_row(reference)


_real_range = functools.lru_cache(4096)(real_range)


def _aligned(arrays: tuple[np.ndarray, ...]) -> list[np.ndarray]:
    rank = max(x.ndim for x in arrays)
    return [x.reshape(len(x), *[1] * (rank - x.ndim), *x.shape[1:]) for x in arrays]


def _by_row(function: Callable[..., Any]) -> Callable[..., list[np.ndarray]]:
    def run(*arrays: np.ndarray) -> list[np.ndarray]:
        count = max(map(len, arrays), default=1)
        results = [function(*(x[row % len(x), ...] for x in arrays)) for row in range(count)]
        results = [each if isinstance(each, list) else [each] for each in results]
        return [np.stack(parts) for parts in zip(*results, strict=True)]

    return run


def _move(op: Operator, graph: Graph) -> Callable[..., list[np.ndarray]]:
    sizes = [x.size for x in floats(op.inputs)]
    places = layers.moved(op, graph, np.split(np.arange(sum(sizes)) + 1, np.cumsum(sizes)[:-1]))

    def move(*arrays: np.ndarray) -> list[np.ndarray]:
        parts = [np.zeros((1, 1), np.float32), *(x for x in arrays if x.dtype == "float32")]
        count = max(map(len, parts))
        pool = np.hstack(
            [np.broadcast_to(x.reshape(len(x), -1), (count, x[0].size)) for x in parts]
        )
        return [pool.take(each, 1) for each in places]

    return move


def _as_one_batch(op: Operator, graph: Graph, *arrays: np.ndarray) -> np.ndarray:
    """Run its reference once, with the rows as a larger batch."""
    position = position_of(op, "data")
    x, given = arrays[position], [each[0] for each in arrays]
    if has(op, Trait.REDUCTION):
        given = [x, np.ravel(given[1]) % (x.ndim - 1) + 1]
    else:
        given[position] = x.reshape(-1, *x.shape[2:])
    batches, *rest = op.output.shape or (1,)
    wide = replace(op, outputs=[replace(op.output, shape=(len(x) * batches, *rest))])
    return layers.reference_of(wide, graph)(*given)


def _finish(op: Operator, sums: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    if bias is not None:
        sums += bias.ravel()
    return sums.clip(*ACTIVATION_RANGES[op.activation], out=sums)


def _dense(
    op: Operator, x: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    return _finish(op, x.reshape(-1, weights.shape[2]) @ weights[0].T, bias)


def _matmul(op: Operator, *arrays: np.ndarray) -> np.ndarray:
    a, b = _aligned(arrays)
    return (a.mT if op.options["adj_x"] else a) @ (b.mT if op.options["adj_y"] else b)


def _windows(op: Operator, x: np.ndarray) -> np.ndarray:
    return windows_over(op, x.reshape(-1, *x.shape[2:]))


def _convolution(
    op: Operator, x: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    return _finish(op, np.tensordot(_windows(op, x), weights[0], ([4, 5, 3], [1, 2, 3])), bias)


def _depthwise(
    op: Operator, x: np.ndarray, weights: np.ndarray, bias: np.ndarray | None = None
) -> np.ndarray:
    repeats = op.options["depth_multiplier"]
    windows = _windows(op, x.repeat(repeats, -1) if repeats > 1 else x)
    # With the weights repeated for each column, NumPy's inner loop runs along a whole row.
    by_column = weights[0, 0, :, :, None].repeat(windows.shape[2], 2)
    return _finish(op, np.einsum("nhwcij,ijwc->nhwc", windows, by_column), bias)


def _lstm(
    op: Operator, rounded: Callable[[np.ndarray], np.ndarray], x: np.ndarray, *others: np.ndarray
) -> np.ndarray:
    weights, recurrent, bias = (np.concatenate(others[n : n + 4], 1)[0] for n in (0, 4, 8))
    hidden, cell = others[-2:]
    time_axis, limit = 1 if op.options["time_major"] else 2, op.options["cell_clip"] or np.inf
    outputs = []
    for sums in np.moveaxis(x @ weights.T + bias, time_axis, 0):
        input_gate, forget_gate, candidate, output_gate = np.split(
            sums + hidden @ recurrent.T, 4, -1
        )
        kept = cell / (1 + np.exp(-forget_gate))
        added = np.tanh(candidate) / (1 + np.exp(-input_gate))
        cell[...] = (kept + added).clip(-limit, limit)
        outputs.append(rounded(np.tanh(cell) / (1 + np.exp(-output_gate))))
        hidden[...] = outputs[-1]
    return np.stack(outputs, time_axis)
