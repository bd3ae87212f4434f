"""The list of TFLite operators that an import makes."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.graph import Operator, Quantization, Tensor, limits
from viperlite_tools.graph.shapes import check_shape, numbered
from viperlite_tools.passes.dead_code import without_dead
from viperlite_tools.tflite_schema import default_options

# No board computes with the wider types.
NARROWED = {"int64": "int32", "float64": "float32"}
_MOST_MADE = 4 * limits.MAX_OPERATORS  # some of which no output will need


class Unsupported(Exception):
    """A sound node that no board can run."""

    def __init__(self, finding: str, fix: str = "Rebuild the model without that.") -> None:
        self.finding, self.fix = finding, fix


class Layers:
    def __init__(self) -> None:
        self.operators: list[Operator] = []
        self.writers: dict[Tensor, Operator] = {}  # grows with the list, as a Wiring cannot
        self.times: dict[Operator, int] = {}  # of the steps of recurrent layers
        self.erf_arguments: dict[Tensor, Tensor] = {}
        self.terms: dict[Tensor, np.ndarray] = {}  # for `Original`
        self.name = ""  # of the node that is being converted
        # The inputs of joins that lie end to end, by the whole, their start and their size.
        self.parts: dict[tuple[Tensor, int, int], Tensor] = {}
        self._arranged: dict[tuple[Tensor, tuple[int, ...], bytes], Tensor] = {}
        self._names: Counter[str] = Counter()

    def add(
        self,
        kind: str,
        inputs: Sequence[Tensor],
        shape: Sequence[int],
        dtype: str | None = None,
        quantization: Quantization | None = None,
        **options: Any,
    ) -> Tensor:
        """The output of a new operator. With no `dtype`, it is like the first input."""
        if dtype is None:
            dtype, quantization = inputs[0].dtype, inputs[0].quantization
        output = Tensor(self._new_name(), tuple(map(int, shape)), dtype, quantization)
        check_shape(output)
        self.writers[output] = Operator(kind, [*inputs], [output], default_options(kind) | options)
        self.operators.append(self.writers[output])
        if len(self.operators) > _MOST_MADE:
            limits.check("operators or more", len(self.operators), limits.MAX_OPERATORS)
        return output

    def constant(self, values: ArrayLike, like: Tensor | None = None) -> Tensor:
        data = np.asarray(values)
        dtype = like.dtype if like else NARROWED.get(data.dtype.name, data.dtype.name)
        with np.errstate(over="ignore", invalid="ignore"):
            narrow = data.astype(dtype, order="C")
        lost = np.isinf(narrow) > np.isinf(data) if dtype == "float32" else narrow != data
        if lost.any():
            raise Unsupported(
                f"its constant {data[lost][0]} does not fit the board's {dtype}",
                "Export the model in float32.",
            )
        return Tensor(self._new_name(), data.shape, dtype, like and like.quantization, narrow)

    def check_weights(self, count: int) -> None:
        """Before float32 weights are made that the file does not hold."""
        limits.check(f'bytes of weights for "{self.name}"', 4 * count, limits.MAX_TENSOR_BYTES)

    def check_operators(self, count: int) -> None:
        """Before a node is written out as so many."""
        limits.check(f'operators or more for "{self.name}"', count, limits.MAX_OPERATORS)

    def reshape(self, x: Tensor, shape: Sequence[int], anew: bool = False) -> Tensor:
        shape, source = tuple(map(int, shape)), self.before_reshaping(x)
        if shape in (x.shape, source.shape) and not anew:
            return x if shape == x.shape else source
        if x.data is not None:
            return self.constant(x.data.reshape(shape), x)
        return self.add(
            "RESHAPE", [source, self.constant(np.array(shape, int))], shape, new_shape=shape
        )

    def before_reshaping(self, x: Tensor) -> Tensor:
        op = self.writers.get(x)
        return op.inputs[0] if op and op.kind == "RESHAPE" else x

    def arrange(self, x: Tensor, positions: np.ndarray) -> Tensor:
        """A tensor that holds all the elements of `x`, in the shape and order of `positions`."""
        if (key := (x, positions.shape, positions.tobytes())) not in self._arranged:
            self._arranged[key] = self._arrange(x, positions)
        return self._arranged[key]

    def _arrange(self, x: Tensor, positions: np.ndarray) -> Tensor:
        runs = strided_runs(positions.ravel())
        if runs is None:
            indices = self.constant(positions.ravel())
            x = self.add("GATHER", [self.reshape(x, [x.size]), indices], [x.size])
        elif len(runs) > 1:
            stored = sorted(runs, key=lambda run: -run[1])
            shape, order = [length for length, _ in stored], list(map(stored.index, runs))
            if found := _axes_for(x.shape, positions):
                shape, order = x.shape, found
            inputs = [self.reshape(x, shape), self.constant(order)]
            x = self.add("TRANSPOSE", inputs, [shape[axis] for axis in order])
        return self.reshape(x, positions.shape)

    def for_outputs(self, outputs: Sequence[Tensor]) -> list[Operator]:
        """The operators that these need, in the order in which they are to run.

        Stacked recurrent layers are sorted by time step, so that no whole sequence has to be kept
        between one layer and the next.
        """
        ordered: list[Operator] = []
        operators = without_dead(self.operators, outputs)
        for _, group in itertools.groupby(operators, lambda op: op in self.times):
            run = list(group)
            time_of = {op.output: self.times.get(op, 0) for op in run}
            if all(time_of.get(x, 0) <= time_of[op.output] for op in run for x in op.inputs):
                run.sort(key=lambda op: self.times.get(op, 0))
            ordered += run
        return ordered

    def _new_name(self) -> str:
        self._names[self.name] += 1
        count = self._names[self.name]
        return self.name if count == 1 else f"{self.name} ({count})"


def strided_runs(positions: np.ndarray) -> list[tuple[int, int]] | None:
    """The length and stride of nested loops that visit these positions, the outermost first."""
    runs: list[tuple[int, int]] = []
    while len(positions) > 1:
        steps = np.diff(positions)
        length = int(np.argmax(np.append(steps != steps[0], True))) + 1
        if steps[0] < 0 or len(positions) % length:
            return None
        if (np.diff(positions.reshape(-1, length)) != steps[0]).any():
            return None
        runs.insert(0, (length, int(steps[0])))
        positions = positions[::length]
    return runs


def _axes_for(shape: tuple[int, ...], positions: np.ndarray) -> list[int] | None:
    """The usual case, which needs no RESHAPE: the channels of a whole picture move."""
    rest = range(2, len(shape))
    for order in ([0, *rest, 1], [0, len(shape) - 1, *(axis - 1 for axis in rest)]):
        if rest and np.array_equal(numbered(shape).transpose(order).ravel(), positions.ravel()):
            return order
    return None
