"""Check every layer on a board against TFLite Micro, the NumPy reference or a golden file.

An ONNX model's results are also held to ONNX Runtime.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from viperlite.kernels.detection.threshold import pack_threshold
from viperlite_tools.api.golden import Golden, check_not_foreign, read_golden, write_golden
from viperlite_tools.api.models import FilePath, ModelSource, open_model
from viperlite_tools.api.session import Session, as_inputs, decode
from viperlite_tools.data.inputs import Inputs, InputSource
from viperlite_tools.data.rows import Row, random_rows
from viperlite_tools.device import Remote
from viperlite_tools.errors import DataError, ModelError, plural
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.channels import completed, describe_dropped
from viperlite_tools.model import Model
from viperlite_tools.model.pictures import object_threshold
from viperlite_tools.oracle import Expected, Oracle, onnx_runtime
from viperlite_tools.oracle.comparison import Mismatch, compare
from viperlite_tools.oracle.interpreter import own_reference
from viperlite_tools.oracle.onnx_runtime import OnnxRuntime
from viperlite_tools.oracle.reference import detection

Actual = dict[Tensor, np.ndarray]


@dataclass
class Verification:
    reference: str  # the oracle's name, or the golden file's
    simulated: bool = False  # whether the board was
    rows: int = 0
    saturated: int = 0
    checked: list[Operator] = field(default_factory=list)
    fused: list[Operator] = field(default_factory=list)  # seen only through the layers after them
    unchecked: list[Operator] = field(default_factory=list)
    dropped: dict[int, list[int]] = field(default_factory=dict)  # channels, by layer number
    problem: str | None = None  # the first difference in words, with its row
    difference: Mismatch | None = None
    original: list[str] = field(default_factory=list)  # what ONNX Runtime showed, in words
    import_unchecked: str | None = None  # why it was not asked

    @property
    def matches_original(self) -> bool:
        """Whether ONNX Runtime agrees on the ONNX file itself: layer by layer, if quantised."""
        return bool(self.original)

    @property
    def passed(self) -> bool:
        return bool(self.checked) and not self.problem and not self.unchecked

    def __str__(self) -> str:
        if self.problem:
            return f"FAILED: the board differs from {self.reference}\n  {self.problem}"
        is_float = any(t.dtype == "float32" for op in self.checked for t in op.outputs)
        layers = (
            "1 layer matches" if len(self.checked) == 1 else f"{len(self.checked)} layers match"
        )
        lines = [
            f"{'OK' if self.passed else 'NOT VERIFIED'}: {layers} "
            f"{self.reference} on {self.rows} {plural('row', self.rows)}"
            + (" (integers exactly, floats within tolerance)" if is_float else "")
        ]
        lines += [f"  {line}" for line in self.original]
        if self.import_unchecked:
            lines.append(f"  the import from ONNX was not checked: {self.import_unchecked}")
        if self.simulated:
            lines.append("  the board was simulated: RV32 machine code, on this computer")
        if own := [str(op.index) for op in self.checked if own_reference(op)]:
            lines.append(
                f"  not in TFLite Micro; checked by reference functions: {', '.join(own)}"
            )
        if self.fused:
            numbers = ", ".join(str(op.index) for op in self.fused)
            lines.append(f"  fused away, and checked through the layers after them: {numbers}")
        if self.dropped:
            lines += ("  " + line for line in describe_dropped(self.dropped))
        for op in self.unchecked:
            is_custom = op.custom_options is not None and op.kind != "CIRCULAR_BUFFER"
            reason = "it has no reference function, or never ran" if is_custom else "it never ran"
            lines.append(f"  could not check {op}: {reason}")
        return "\n".join(lines)


def verify(
    session: Session,
    inputs: InputSource | Inputs | None = None,
    *,
    raw: bool = False,
    rows: int | None = None,
    seed: int = 0,
    against: FilePath | None = None,
) -> Verification:
    """Run `inputs`, or else `rows` random rows, and stop at the first difference.

    With `against`, the rows and the expected values come from that golden file.
    """
    graph = session.graph
    if against is None:
        chosen, total = _rows(graph, inputs, raw, rows, seed)
        with Oracle(graph) as oracle:
            report = Verification(oracle.name)
            original = onnx_runtime.for_the_import_of(graph)
            _check(
                session,
                report,
                chosen,
                total,
                lambda r, a: oracle.run(r.arrays, a),
                original,
                inputs is None,
            )
            return report
    golden = read_golden(Path(against), graph)
    if inputs is not None and _bytes(as_inputs(graph, inputs, raw)) != _bytes(golden.rows):
        raise DataError(f"{against} was saved from other inputs. It holds its own, so give none")
    expected = iter(golden.expected)
    report = Verification(str(against))
    _check(session, report, golden.rows, len(golden.rows), lambda *_: next(expected))
    return report


def save_golden(
    model: ModelSource,
    path: FilePath,
    inputs: InputSource | Inputs | None = None,
    *,
    raw: bool = False,
    rows: int | None = None,
    seed: int = 0,
) -> int:
    """Write what the oracle computes, with no board involved, and return the number of rows."""
    graph = open_model(model)
    check_not_foreign(Path(path))
    chosen = list(_rows(graph, inputs, raw, rows, seed)[0])
    with Oracle(graph) as oracle:
        write_golden(Path(path), graph, Golden(chosen, [oracle.run(r.arrays) for r in chosen]))
    return len(chosen)


def _rows(
    graph: Model, inputs: InputSource | Inputs | None, raw: bool, count: int | None, seed: int
) -> tuple[Iterable[Row], int | None]:
    if inputs is not None:
        inputs = as_inputs(graph, inputs, raw)
        return inputs, inputs.check()
    count = usual_row_count(graph) if count is None else count
    return random_rows(graph, count, seed), count


def usual_row_count(graph: Graph) -> int:
    """Enough to reach every layer. They all cross the serial link, so a large model gets fewer."""
    values = sum(tensor.size for op in graph.operators for tensor in op.outputs)
    count = min(max(300_000 // (values + 1), 2), 20)
    # Each of these may halve the rate at which the layers after it run.
    buffers = sum(op.kind == "CIRCULAR_BUFFER" for op in graph.operators)
    count = max(count, 2 << min(buffers, 7))
    if graph.front_end and graph.front_end.streaming:
        count += graph.front_end.warm_up // graph.front_end.stride
    return count


def _bytes(rows: Iterable[Row]) -> list[bytes]:
    return [array.tobytes() for row in rows for array in row.arrays]


def _check(
    session: Session,
    report: Verification,
    rows: Iterable[Row],
    total: int | None,
    expect: Callable[[Row, Actual], Expected],
    original: OnnxRuntime | None = None,
    is_noise: bool = False,
) -> None:
    graph, report.simulated = session.graph, session.compiled.target.is_simulated
    report.dropped = session.compiled.dropped_channels()
    compared: set[Tensor] = set()
    session.reset()
    for row in session.track("verifying", rows, total):
        # Noise holds no objects, so the first row gives a decoder every box to choose from.
        threshold = 0 if is_noise and not report.rows else object_threshold(graph) or 0
        session.set_threshold(threshold)
        ready, actual = trace_row(session.remote, session.encode(row))
        expected = _with_objects(graph, expect(row, actual), actual, threshold)
        report.rows += 1
        report.saturated += row.saturated
        compared |= actual.keys() & expected.tensors.keys()
        report.difference = compare(graph.with_decoder(), expected, actual)
        if report.difference:
            report.problem = f"{row.source}: {report.difference}"
        elif ready != expected.ready:
            early = report.reference if ready else "the board"
            report.problem = f"{row.source}: only {early} ended the run early"
        elif original and not ready:
            original.hear(row.arrays)
        elif original:
            actual = {t: completed(x, expected.tensors.get(t, x)) for t, x in actual.items()}
            try:
                if found := original.difference(row.arrays, actual):
                    report.reference, report.problem = onnx_runtime.NAME, f"{row.source}: {found}"
            except ModelError as error:
                original, report.import_unchecked = None, str(error)
        if report.problem:
            return
    if graph.original and not original and not report.import_unchecked:
        report.import_unchecked = "verify the file alone, with no golden file or front end"
    report.original = original.summary() if original and report.rows else []
    for op in graph.with_decoder().operators:
        outputs = [tensor for tensor in op.outputs if tensor.dtype != "resource"]
        unseen = [tensor for tensor in outputs if tensor not in compared]
        if any(session.compiled.place(tensor) or tensor in graph.outputs for tensor in unseen):
            report.unchecked.append(op)
        elif outputs:
            (report.fused if unseen == outputs else report.checked).append(op)


def _with_objects(model: Model, expected: Expected, actual: Actual, threshold: float) -> Expected:
    """What a decoder should make of the board's own outputs, which are checked before it."""
    if not (op := model.decoder) or op.output not in actual:
        return expected
    inputs = [
        *(actual[x] for x in op.inputs[:-1]),
        np.frombuffer(pack_threshold(threshold), "<f4"),
    ]
    objects = detection.decode(op, inputs, actual[op.output]).astype(np.float32)
    return replace(expected, tensors=expected.tensors | {op.output: objects})


def trace_row(
    remote: Remote, sent: list[bytes], only: Collection[Tensor] | None = None
) -> tuple[bool, Actual]:
    """Whether a row ran to the end, and the tensors that the board computed for it."""
    trace = remote.trace(sent, with_inputs=False, only=only)
    inputs = (port.stored for port in remote.compiled.inputs)
    stored: list[tuple[Tensor, bytes | None]] = list(zip(inputs, sent, strict=True))
    for layer in trace.layers:
        stored += zip(layer.operator.outputs, layer.outputs, strict=True)
    actual = {
        t: array for t, data in stored if (array := decode(remote.compiled, t, data)) is not None
    }
    if trace.ready:
        # As a program reads them after the run, which shows it if a later layer overwrote one.
        for port, data in zip(remote.compiled.outputs, trace.outputs, strict=True):
            actual[port.tensor] = port.to_raw(data)
    return trace.ready, actual
