"""The one place where a model's outputs become printed or saved results."""

import csv
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from viperlite_tools.data.labels import Prediction
from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.channels import as_runs


@dataclass(frozen=True)
class LayerValues:
    """A layer's tensors in their stored types. None stands for one that was fused away.

    Channels that the board does not compute are masked, in a `numpy.ma` array.
    """

    operator: Operator
    inputs: list[np.ndarray | None]
    outputs: list[np.ndarray | None]


class DetectedObject(NamedTuple):
    """In pixels of the picture or the frame that was given, from its top left."""

    label: str
    x: int
    y: int
    width: int
    height: int
    score: float

    def __str__(self) -> str:
        return (
            f"{self.label} ({self.score:.3f}) at {self.x},{self.y} size {self.width}x{self.height}"
        )


@dataclass(frozen=True)
class Result:
    """What one row gave."""

    source: str
    ready: bool  # False where the model ended the run early; the outputs are then zeros
    outputs: list[np.ndarray]
    prediction: Prediction | None = None  # for a classifier
    layers: Sequence[LayerValues] = ()  # for a dump
    saturated: int = 0  # input values that lay outside the model's range
    anomaly: float | None = None
    unprinted: int | None = None  # the output that `anomaly` stands for in print
    # The rest is for models with a front end.
    time: float | None = None  # the start of a recording's window, in seconds
    features: np.ndarray | None = None  # where they were asked for
    objects: Sequence[DetectedObject] | None = None  # for a detector
    detections: Sequence[float] | None = None  # for a wake word: when it fired, if in this row
    # These change only what is printed.
    is_raw: bool = False  # a detector's outputs as well as its objects
    is_summarised: bool = False  # each output's shape and range in the place of its values

    @property
    def output(self) -> np.ndarray:
        return self.outputs[0]

    def __str__(self) -> str:
        if not self.ready:
            return f"{self.source}: not ready"
        parts = [str(self.prediction)] if self.prediction and self.detections != [] else []
        outputs = [output for n, output in enumerate(self.outputs) if n != self.unprinted]
        if self.anomaly is not None:
            parts.append(f"anomaly {self.anomaly:{'.3f' if abs(self.anomaly) >= 0.1 else '.3g'}}")
        if self.objects is not None:
            parts.append("; ".join(map(str, self.objects)) or "nothing found")
        if self.is_summarised:
            parts += [f"{list(x.shape)} from {x.min():.4g} to {x.max():.4g}" for x in outputs]
        elif not self.detections and (self.objects is None or self.is_raw):
            parts += [f"[{_numbers(output)}]" for output in outputs]
        line = f"{self.source}: {'  '.join(parts)}"
        return line if self.features is None else f"{line}\n  features: {_numbers(self.features)}"

    def extras(self) -> dict[str, np.ndarray]:
        """The values beside the outputs that have the same shape in every row, by saved name."""
        values = {"time": self.time, "anomaly": self.anomaly, "features": self.features}
        return {name: np.asarray(value) for name, value in values.items() if value is not None}


def dump_lines(result: Result) -> Iterator[str]:
    """Every layer's inputs and outputs, constants included."""
    for layer in result.layers:
        yield str(layer.operator)
        yield "    inputs:"
        yield from _tensor_lines(layer.operator.inputs, layer.inputs)
        yield "    outputs:"
        yield from _tensor_lines(layer.operator.outputs, layer.outputs)
        yield ""


def _tensor_lines(tensors: list[Tensor], arrays: list[np.ndarray | None]) -> Iterator[str]:
    for position, (tensor, array) in enumerate(zip(tensors, arrays, strict=True)):
        if array is None:
            yield f"        {position} ({tensor}): fused away"
        else:
            storage = "arena" if tensor.data is None else "constant"
            if np.ma.is_masked(array):
                dropped = np.ma.getmaskarray(array).reshape(-1, tensor.shape[-1])[0]
                storage += f", without channels {as_runs(np.flatnonzero(dropped).tolist())}"
            nbytes = np.ma.count(array) * array.itemsize
            heading = f"{position} ({tensor}, {nbytes} bytes, {storage})"
            yield f"        {heading}: {_numbers(array)}"


def _numbers(array: np.ndarray) -> str:
    return " ".join(map(str, array.flat))


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UsageError(f"cannot tell the format of {path}: end it in {', '.join(_WRITERS)}")


def save_results(results: Iterable[Result], path: Path) -> int:
    """Write rows as they come, and count them. If `results` raises, those so far are kept."""
    check_format(path)
    count = 0
    with ExitStack() as stack:
        writer = None
        for result in results:
            # Opened this late so that a run with no results leaves an older file alone.
            writer = writer or _WRITERS[path.suffix.lower()](path, stack)
            writer.write(result)
            count += 1
    return count


class _CsvWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        file = path.open("w", buffering=1, encoding="utf-8", errors="replace", newline="")
        self._rows = csv.writer(stack.enter_context(file))
        self._has_header = False

    def write(self, result: Result) -> None:
        cells: dict[str, Any] = {"source": _as_text(result.source), "ready": int(result.ready)}
        if result.prediction:
            cells["label"] = _as_text(result.prediction.label) if result.ready else ""
        for number, output in enumerate(result.outputs):
            for index, value in enumerate(output.flat):
                cells[f"output_{number}_{index}"] = str(value) if result.ready else ""
        for name, values in result.extras().items():
            for index, value in enumerate(values.flat):
                cells[f"{name}_{index}" if values.ndim else name] = str(value)
        found = result.detections if result.objects is None else result.objects
        if found is not None:
            cells["detections"] = _as_text("; ".join(map(str, found)))
        if not self._has_header:
            self._rows.writerow(cells)
            self._has_header = True
        self._rows.writerow(cells.values())


def _as_text(text: str) -> str:
    """Keep a spreadsheet from taking a label or a file name for a formula. A number is none."""
    is_formula = text.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{text}" if is_formula and not re.fullmatch(r"[-+]\d+(\.\d+)?", text) else text


class _JsonWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._file = stack.enter_context(path.open("w", encoding="utf-8"))
        stack.callback(self._file.write, "\n]\n")
        self._before_row = "[\n"

    def write(self, result: Result) -> None:
        row: dict[str, Any] = {"source": result.source, "ready": result.ready}
        if result.prediction:
            row["label"] = result.prediction.label if result.ready else None
        for number, output in enumerate(result.outputs):
            values = np.ma.masked_invalid(output)  # null, since JSON has no NaN
            row[f"output_{number}"] = values.tolist() if result.ready else None
        row |= {name: np.ma.masked_invalid(x).tolist() for name, x in result.extras().items()}
        if result.objects is not None:
            row["detections"] = [found._asdict() for found in result.objects]
        elif result.detections is not None:
            row["detections"] = result.detections
        self._file.write(self._before_row + json.dumps(row))
        self._before_row = ",\n"


class _NpzWriter:
    """An array's header needs the number of rows, so rows wait in a temporary file."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self._spool: BinaryIO = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._row = np.dtype([])
        self._rows = 0
        self._detections: list[float] | None = None
        self._objects: list[tuple[Any, ...]] | None = None
        stack.callback(self._finish)

    def write(self, result: Result) -> None:
        arrays = {f"output_{number}": output for number, output in enumerate(result.outputs)}
        arrays |= {"ready": np.array(result.ready)} | result.extras()
        if result.detections is not None:
            self._detections = self._detections or []
            self._detections += result.detections
        if result.objects is not None:
            self._objects = self._objects or []
            self._objects += [(self._rows, *found) for found in result.objects]
        self._rows += 1
        self._row = np.dtype([(name, a.dtype, a.shape) for name, a in arrays.items()])
        self._spool.write(b"".join(array.tobytes() for array in arrays.values()))

    def _finish(self) -> None:
        self._spool.flush()
        rows = np.memmap(self._spool, self._row, mode="r")
        arrays: dict[str, Any] = {name: rows[name] for name in self._row.names or ()}
        if self._detections is not None:
            arrays["detections"] = np.array(self._detections, float)
        if self._objects is not None:
            longest = max((len(found[1]) for found in self._objects), default=1)
            types = ("i4", f"U{longest}", "i4", "i4", "i4", "i4", "f4")
            fields = list(zip(("row", *DetectedObject._fields), types, strict=True))
            arrays["detections"] = np.array(self._objects, fields)
        with self._path.open("wb") as file:
            np.savez(file, **arrays)


_WRITERS = {".csv": _CsvWriter, ".npz": _NpzWriter, ".json": _JsonWriter}
