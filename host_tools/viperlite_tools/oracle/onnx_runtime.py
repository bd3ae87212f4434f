"""Holds a board to what ONNX Runtime makes of the user's own file, which checks the import too.

At each of the file's checkpoints, ONNX Runtime goes on from the board's values. So a quantised
layer must be right to a step, whatever those before it rounded, and a tree must be exact.
"""

import functools
import importlib.util
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from viperlite_tools.errors import ModelError
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, kind_of, operand
from viperlite_tools.model.values import core_output, is_quantized
from viperlite_tools.oracle import NumPy, Oracle
from viperlite_tools.oracle.comparison import FLOAT_TOLERANCE
from viperlite_tools.oracle.sensitivity import largest, sensitivity

NAME = "ONNX Runtime"

_OWN = " in ONNX Runtime"  # added to a checkpoint's name, for the value that is computed there
_ROUNDING = 1e-5  # of the largest term, which has the noise of all the layers before it
_ROUNDING_OF_TERMS = 1e-7  # of their sum
_SIGNALS = {"DFT": (0,), "STFT": (0, 2)}  # the inputs of each transform that are floats


def available() -> bool:
    return importlib.util.find_spec("onnxruntime") is not None


def for_the_import_of(graph: Graph) -> "OnnxRuntime | None":
    """The oracle for an ONNX file. The others see only what was imported from it."""
    whole = (graph.front_end and graph.front_end.windowed) or graph
    if not (whole.original and whole.original.describes(whole)):
        return None
    return OnnxRuntime(graph) if whole is graph else _OnHops(whole, graph.inputs[0])


@dataclass(frozen=True)
class Drift:
    """How far an output lies from ONNX Runtime's, when each has run the whole model by itself."""

    most: float = 0.0
    low: float = math.inf  # the least and the greatest of ONNX Runtime's values
    high: float = -math.inf

    def including(self, expected: np.ndarray, actual: np.ndarray) -> "Drift":
        expected, actual = (np.ravel(x).astype(float) for x in (expected, actual))
        finite = np.isfinite(expected)
        gaps = np.nan_to_num(np.abs(actual[finite] - expected[finite]), nan=math.inf)
        return Drift(
            gaps.max(initial=self.most),
            expected[finite].min(initial=self.low),
            expected[finite].max(initial=self.high),
        )

    def __str__(self) -> str:
        return (
            f"differs by up to {self.most:.3g}, in values from {self.low:.3g} to {self.high:.3g}"
        )


class OnnxRuntime:
    """Raises ModelError for a file that ONNX Runtime itself cannot run."""

    def __init__(self, graph: Graph) -> None:
        assert graph.original
        self._graph, self._original = graph, graph.original
        self._whole: Any = None
        self._drifts: dict[str, Drift] = {}
        self._other_classes = 0

    def summary(self) -> list[str]:
        """What the rows so far have shown, if they had no difference."""
        if not self._whole:
            return []
        if any(is_quantized(y) for op in self._graph.operators for y in op.outputs):
            claim = "each quantised layer is within a step of {}'s, given the same input"
        else:
            claim = "the results match {} on the ONNX file itself, within tolerance"
        lines = [claim.format(NAME)]
        lines += [f'end to end, "{name}" {drift}' for name, drift in self._drifts.items()]
        if self._other_classes:
            lines.append(f"end to end, the class differs on {self._other_classes} of the rows")
        return lines

    def _start(self, traced: Collection[Tensor]) -> None:
        import onnx

        if not available():
            raise ModelError("that needs `pip install onnxruntime`")
        model = onnx.load_model_from_string(self._original.content)
        inputs = {each.name for each in model.graph.input}
        self._checkpoints = {
            name: placed
            for name, placed in self._original.checkpoints.items()
            if placed.tensor in traced and name not in inputs
        }
        del model.graph.value_info[:]
        _transform_in_double(model.graph)
        whole = _session(model)
        for node in model.graph.node:
            node.output[:] = [
                name + _OWN if name in self._checkpoints else name for name in node.output
            ]
        for name, placed in self._checkpoints.items():
            described = onnx.helper.make_tensor_value_info(name, placed.element, None)
            model.graph.input.append(described)
            described.name += _OWN
            model.graph.output.append(described)
        self._types = {
            each.name: onnx.helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
            for each in model.graph.input
        }
        self._whole, self._by_layer = whole, _session(model) if self._checkpoints else None

    def hear(self, inputs: Sequence[np.ndarray]) -> None:
        """Take a row that gave no result. A later one of a stream depends on it."""

    def difference(
        self, inputs: Sequence[np.ndarray], actual: Mapping[Tensor, np.ndarray]
    ) -> str | None:
        """The first difference in words, or None. `actual` is what the board computed."""
        return self._compare(inputs, actual, actual)

    def _compare(
        self,
        inputs: Sequence[np.ndarray],
        actual: Mapping[Tensor, np.ndarray],
        results: Mapping[Tensor, np.ndarray],
    ) -> str | None:
        """The figures for the whole model, end to end, are those of `results`."""
        if not self._whole:
            self._start(actual)
        graph, original = self._graph, self._original
        feeds = {x.name: array for x, array in zip(graph.inputs, inputs, strict=True)}
        feeds = {name: array.astype(self._types[name]) for name, array in feeds.items()}
        alone = _run(self._whole, feeds)
        for name, placed in self._checkpoints.items():
            values = actual[placed.tensor].ravel()[placed.positions]
            offset = 128 if values.dtype == "int8" and self._types[name] == "uint8" else 0
            feeds[name] = np.asarray(values + np.int16(offset)).astype(self._types[name])
        expected = _run(self._by_layer, feeds) if self._by_layer else alone

        known = dict(zip(graph.inputs, inputs, strict=True)) | dict(actual)
        noise = _ROUNDING_OF_TERMS * sum(
            largest(abs(known[x].reshape(x.shape)) @ sizes)
            for x, sizes in original.terms.items()
            if x in known
        )
        compared: list[tuple[np.ndarray, np.ndarray]] = []
        moved = functools.cache(lambda: sensitivity(graph, known))

        def differs(name: str, y: Tensor, found: np.ndarray, margin: float) -> str | None:
            wanted = self._as_array(expected.get(name + _OWN, expected.get(name)))
            compared.append((wanted, found))
            return _difference(name, wanted, found, margin) and _difference(
                name, wanted, found, margin + moved().get(y, 0)
            )

        for name, placed in self._checkpoints.items():
            y = placed.tensor
            margin = 1 if is_quantized(y) else _rounding_in(graph, y, actual) + noise
            if name not in original.outputs and (found := differs(name, y, feeds[name], margin)):
                return found
        for name, y in zip(original.outputs, graph.outputs, strict=True):
            if name == original.label:
                continue
            margin = _step(graph, y) or _rounding_in(graph, y, actual) + noise
            if found := differs(name, y, actual[y], margin):
                return found
            drift = self._drifts.get(name, Drift())
            self._drifts[name] = drift.including(self._as_array(alone[name]), results[y])
        if not original.label:
            return None
        self._other_classes += bool(self._other_class(alone[original.label], results))
        # Either class of a tie is right. Probabilities can hide a tie of logits, so there it is
        # judged by the gap. Elsewhere rounding shows, and equal votes must go the same way.
        if any(has(op, Trait.PROBABILITY) for op in graph.operators):
            y = graph.outputs[0]
            margin = FLOAT_TOLERANCE * largest(actual[y]) + _rounding_in(graph, y, actual) + noise
            return self._other_class(expected[original.label], actual, margin)
        is_a_tie = any(itertools.starmap(_decide_otherwise, compared))
        return None if is_a_tie else self._other_class(expected[original.label], actual)

    def _other_class(
        self, label: Any, actual: Mapping[Tensor, np.ndarray], margin: float = 0
    ) -> str | None:
        """A class that is less than `margin` behind the best will do."""
        names, wanted = self._original.classes, str(np.ravel(label)[0])
        scores = actual[self._graph.outputs[0]].reshape(-1, len(names))[0]
        found = names[scores.argmax()]
        if wanted in (found, *itertools.compress(names, scores > float(scores.max()) - margin)):
            return None
        return f"the class is {found!r} on the board and {wanted!r} in {NAME}"

    def _as_array(self, output: Any) -> np.ndarray:
        """ZipMap gives a dictionary for each row, in an order of its own."""
        if not isinstance(output, list):
            return output
        rows = [{str(name): score for name, score in row.items()} for row in output]
        return np.array([[row[name] for name in self._original.classes] for row in rows])


class _OnHops(OnnxRuntime):
    """For a stream, whose board never holds a window's samples, or its bands before a logarithm.

    The reference, which the board is held to, stands in for it on each window that gives a result.
    """

    def __init__(self, windowed: Graph, hop: Tensor) -> None:
        super().__init__(windowed)
        self._scale, self._window = hop.scale, np.zeros(windowed.inputs[0].size, np.float32)

    def hear(self, inputs: Sequence[np.ndarray]) -> None:
        [hop] = inputs
        self._window = np.append(self._window[hop.size :], hop * np.float32(self._scale))

    def difference(
        self, inputs: Sequence[np.ndarray], actual: Mapping[Tensor, np.ndarray]
    ) -> str | None:
        self.hear(inputs)
        graph = self._graph
        window = [self._window.reshape(graph.inputs[0].shape)]
        with Oracle(graph, NumPy) as oracle:
            return self._compare(window, oracle.run(window).tensors, actual)


def _decide_otherwise(expected: np.ndarray, actual: np.ndarray) -> bool:
    """Whether scores that agree within tolerance differ in their best, or in a sign."""
    expected, actual = expected.ravel(), actual.ravel()
    return bool(expected.argmax() != actual.argmax() or any(np.sign(expected) != np.sign(actual)))


def _transform_in_double(graph: Any) -> None:
    """In float32, ONNX Runtime's own transforms miss the tolerance at lengths such as 1,000."""
    from onnx import TensorProto
    from onnx.helper import make_node

    for at, node in reversed(list(enumerate(graph.node))):
        if not (places := _SIGNALS.get(node.op_type)):
            continue
        [y] = node.output
        node.output[0] = f"{y} in double"
        graph.node.insert(at + 1, make_node("CastLike", [node.output[0], node.input[0]], [y]))
        for place, x in enumerate(node.input):
            if x and place in places:
                node.input[place] = f"input {place} of {y} in double"
                graph.node.insert(
                    at, make_node("Cast", [x], [node.input[place]], to=TensorProto.DOUBLE)
                )


def _session(model: Any) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # Its own rewriting changes how QDQ layers round, and its threads the order of trees.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with _as_model_error():
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=0
        )


def _run(session: Any, feeds: Mapping[str, np.ndarray]) -> dict[str, Any]:
    names = [each.name for each in session.get_outputs()]
    with _as_model_error():
        return dict(zip(names, session.run(names, feeds), strict=True))


@contextmanager
def _as_model_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its errors have no root of their own
        raise ModelError(f"{NAME} cannot run the file: {' '.join(str(error).split())}") from None


def _rounding_in(graph: Graph, y: Tensor, actual: Mapping[Tensor, np.ndarray]) -> float:
    """The noise of the last sum, which is all that there is to a regression's result near 0."""
    wiring = Wiring.of(graph)
    op = wiring.writer(y)
    while op and op.kind == "RESHAPE":
        op = wiring.writer(op.inputs[0])
    if not op or Trait.SUMS not in kind_of(op).traits or op.output.dtype != "float32":
        return 0.0
    weights = operand(op, "weights")
    largest_weight = largest(weights.values) if weights else 1
    terms = (largest(actual[x]) for x in op.inputs if x in actual)
    return _ROUNDING * largest_weight * max(terms, default=0)


def _step(graph: Graph, y: Tensor) -> float:
    """One quantisation step of an output, in its own units. 0 where it was never quantised."""
    if is_quantized(y):
        return 1
    core = core_output(graph, y)
    return core.scale if is_quantized(core) else 0


def _difference(name: str, expected: np.ndarray, actual: np.ndarray, margin: float) -> str | None:
    tolerance = margin + (FLOAT_TOLERANCE * largest(expected) if expected.dtype.kind == "f" else 0)
    if actual.size != expected.size:
        return f'"{name}" has {actual.size} elements on the board and {expected.size} in {NAME}'
    actual = actual.reshape(expected.shape)
    wrong = np.argwhere(~np.isclose(actual.astype(float), expected, 0, tolerance, equal_nan=True))
    if not len(wrong):
        return None
    at = tuple(wrong[0].tolist())
    return (
        f'"{name}": element {list(at)} is {actual[at]} on the board and {expected[at]} in {NAME} '
        f"({len(wrong)} of {expected.size} elements differ)"
    )
