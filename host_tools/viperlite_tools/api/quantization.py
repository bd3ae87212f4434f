"""Turn a float32 model into an int8 .tflite, and measure what that gains and costs."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from viperlite_tools import catalogue
from viperlite_tools.api.calibration import Sample, read_sample
from viperlite_tools.api.evaluation import Evaluation, score
from viperlite_tools.api.inspection import Inspection, inspect
from viperlite_tools.api.models import FilePath, ModelSource, open_model
from viperlite_tools.api.regression import Regression
from viperlite_tools.api.session import as_inputs
from viperlite_tools.compiler.reading import read_model, read_model_bytes
from viperlite_tools.data.destination import check_destination
from viperlite_tools.data.inputs import Inputs, InputSource
from viperlite_tools.device.progress import Progress, silent
from viperlite_tools.errors import DataError, ModelError, UsageError
from viperlite_tools.front_ends.spectra.stream import whole_windows
from viperlite_tools.front_ends.windows import is_plain
from viperlite_tools.graph import Graph, Operator
from viperlite_tools.graph.spectra import spectra_of
from viperlite_tools.kinds import Trait, has, kind_of
from viperlite_tools.model import Model
from viperlite_tools.model.normalisation import normalisation, normalised_range
from viperlite_tools.model.options import Options
from viperlite_tools.model.state import has_state, is_stream
from viperlite_tools.model.values import declared_range, is_quantized
from viperlite_tools.oracle import Oracle
from viperlite_tools.oracle.engines import is_beyond_tflm
from viperlite_tools.passes.tensors import floats
from viperlite_tools.quantizer import KeptLayer, layers, plausibility, quantize_network
from viperlite_tools.quantizer.loss import classes_in, gives_classes
from viperlite_tools.quantizer.outliers import outliers
from viperlite_tools.quantizer.rows import Rows, affordable_rows, held_out
from viperlite_tools.quantizer.simulation import simulate
from viperlite_tools.quantizer.spectra import split_features, with_features
from viperlite_tools.tflite_schema import BUILTIN_NAMES
from viperlite_tools.tflite_writer import with_metadata, write_tflite

_ENOUGH_ROWS = 100


@dataclass(frozen=True)
class Footprint:
    """The float model or the quantised one."""

    constant_bytes: int  # of the weights and biases themselves
    flash_bytes: int  # on the board: those as its kernels take them, and all the code
    arena_bytes: int
    time: int  # an estimate, in the report's unit
    score: Evaluation | Regression | None  # on the held-out rows, if they have labels


@dataclass(frozen=True)
class OutputDifference:
    """Between the two models, in one output on the held-out rows."""

    root_mean_square: float
    largest: float
    spread: float  # for comparison: the float model's standard deviation from row to row


@dataclass(frozen=True)
class Quantized:
    path: str
    file_bytes: int
    board: str
    unit: str  # of time
    megahertz: float
    before: Footprint
    after: Footprint
    calibration_rows: int
    held_out_rows: int
    outliers: list[str]  # the rows that were in neither, and keep their answers all the same
    recalled: list[str]  # the rows that were set aside at first, but whose answers need them
    reference: str  # what ran the file on the held-out rows
    agreement: float | None  # the share of those with the float model's class, in a classifier
    differences: list[OutputDifference]
    kept: list[KeptLayer]
    notes: list[str]


def quantize(
    model: ModelSource,
    data: InputSource | Inputs,
    path: FilePath,
    *,
    board: FilePath = "pico",
    reset_each_row: bool = False,
    check: bool = True,
    progress: Progress = silent,
) -> Quantized:
    """Write a model, or an export's network, in int8. `data` is rows like those it will meet.

    Sizes and times are for `board`. With `check`, data that seems to be on another scale than the
    model's is refused.
    """
    opened, path = open_model(model), Path(path)
    graph = whole_windows(opened)
    whole = _network_of(graph)
    features, network = split_features(whole) if is_plain(graph) else ([], whole)
    if not any(layers.multiply_adds(op) and floats(op.outputs) for op in network.operators):
        raise ModelError(f"{graph.name} has no float32 weights to quantise. Flash it as it is")
    if features:
        graph = replace(graph, operators=[*features, *network.operators])
    inputs = as_inputs(graph, data, raw=False)
    sources = [] if isinstance(model, Graph) else [model]
    _check_destination(path, whole, [*sources, *(file for file, _ in inputs.files)])
    before = inspect(opened if features else network, board)

    trial_rows = affordable_rows(network, is_stream(network))
    sample = read_sample(graph, network, inputs, 4 * trial_rows, reset_each_row, progress)
    plausibility.check_variety(network, sample.rows)
    progress("checking rows", 0, None)
    rows, is_far = sample.rows, outliers(network, sample.rows)
    is_held = np.zeros(len(rows), bool)
    is_held[~is_far] = held_out(sample.groups[~is_far], sample.are_related)
    plausibility.check_finite(rows.where(~is_far), simulate(network, rows.where(~is_far)))
    if check:
        _check_declared(graph, sample, ~is_far, has_inputs=not features)
    if check and not (features and graph.options.sound):  # whose scale is known
        usual = rows.where(~is_far & ~is_held)
        few = usual.choose(min(trial_rows, 200), is_stream(network))
        plausibility.check_scale(network, usual.where(few))

    outcome = quantize_network(network, rows, is_held, is_far, trial_rows, progress)
    quantized, is_calibrated = outcome.network, outcome.is_calibrated
    # A report needs rows, even if none is left that the quantiser has not used.
    held = rows.where(is_held & ~is_calibrated if (is_held & ~is_calibrated).any() else is_held)
    expected = simulate(network, held)
    content = with_metadata(write_tflite(quantized), (), graph.options)
    written = _as_written(content, quantized)
    if graph.decoder:  # refuse a file that has lost its scores
        open_model(replace(written, options=graph.options))
    filed, kept = written, outcome.kept
    if features:
        filed = with_features(whole, features, quantized)
        content = with_metadata(write_tflite(filed), (), graph.options)
        filed = _as_opened(_as_written(content, filed), opened)
        kept = _renumbered(kept, quantized, features, filed)
    after = inspect(filed, board)
    reference, found = run_exactly(written, held, progress)
    path.write_bytes(content)

    agreement = float(np.mean(classes_in(network, expected[0]) == classes_in(network, found[0])))
    notes = _notes(graph, written, len(rows), sample.label_problem)
    if features:
        notes.append("The file has the features in it, and so RFFT2D, which TFLite Micro lacks")
    notes += _missing_classes(network, rows)
    if plausibility.is_guessing(network, held, expected[0]):
        notes.append("The float model does no better than a guess. Check the labels and the units")
    return Quantized(
        str(path),
        len(content),
        after.board,
        after.unit,
        after.megahertz,
        _footprint(network, before, held, expected),
        _footprint(written, after, held, found),
        calibration_rows=int(is_calibrated.sum()),
        held_out_rows=len(held),
        outliers=rows.sources[is_far & ~is_calibrated].tolist(),
        recalled=rows.sources[outcome.is_recalled].tolist(),
        reference=reference,
        agreement=agreement if gives_classes(network, held.truths) else None,
        differences=list(map(_difference, expected, found)),
        kept=kept,
        notes=notes,
    )


def _network_of(graph: Model) -> Model:
    catalogue.check(graph)
    network = graph.front_end.network if graph.front_end else graph
    for op in network.operators:
        is_standard = op.kind in BUILTIN_NAMES.values() or kind_of(op).is_custom or spectra_of(op)
        if not is_standard and not op.lowering:
            raise ModelError(
                f"{graph.name} has no .tflite form: TFLite has no operator for its {op}. "
                "Flash it as it is"
            )
        if not (op.reference or is_standard):
            raise ModelError(
                f"{op} has no reference function, so the values after it are not known: add one "
                "to the file given with --ops"
            )
    if any(is_quantized(y) for op in network.operators for y in op.outputs):
        raise ModelError(
            f"{graph.name} is already quantised. Flash it as it is, or give the float32 model "
            "that it was made from"
        )
    has_image_block = graph.front_end and graph.front_end.kind == "image"
    pixels = (0.0, 1.0) if has_image_block else graph.options.pixel_range
    pixels = pixels and normalised_range(graph, pixels)
    options = Options(pixel_range=pixels, keep_state=graph.options.keep_state)
    return Model.of(replace(network, labels=graph.labels), options)


def _check_declared(graph: Model, sample: Sample, is_usual: np.ndarray, has_inputs: bool) -> None:
    """Training data is often saved after its normalisation, and the options are for before it."""
    if row := sample.on_wrong_scale:
        is_normalised = graph.options.mean or graph.options.std
        advice = ", or give --raw if they are normalised already" if is_normalised else ""
        raise DataError(
            f"{row.source} is on the wrong scale: {row.wrong_scale}. Scale the values to that"
            f"{advice}. --no-check takes them as they are"
        )
    for tensor, values in zip(
        graph.inputs, sample.rows.arrays if has_inputs else (), strict=False
    ):
        scaling = normalisation(graph, tensor)
        if scaling and scaling.seems_applied_twice(values[is_usual], declared_range(graph)):
            raise DataError(
                "the data seems to be normalised already, and --mean and --std would do it again. "
                "Give --raw if it is, or else --no-check"
            )


def _check_destination(path: Path, network: Graph, sources: list[FilePath]) -> None:
    check_destination(path, sources)
    if not path.is_file():
        return
    if path.resolve().suffix.lower() != ".tflite":
        raise UsageError(f"{path} exists and is not a .tflite. Choose another name")
    # A graph does not know its file, which may also be one inside an export's folder.
    with suppress(ModelError):
        if _constants(read_model(path)) == _constants(network):
            raise UsageError(
                f"{path} holds the float model, which would be lost. Choose another name"
            )


def _constants(graph: Graph) -> set[bytes]:
    return {x.data.tobytes() for op in graph.operators for x in op.inputs if x.data is not None}


def _as_written(content: bytes, quantized: Model) -> Model:
    """The file as any command would read it, so that the report is of the file itself."""
    graph = read_model_bytes(content, f"{quantized.name}.tflite")
    for op in graph.operators:
        source = quantized.operators[op.index]
        op.lowering, op.reference = source.lowering, source.reference
    return Model.of(graph, Options(keep_state=quantized.options.keep_state))


def _as_opened(written: Model, original: Model) -> Model:
    """With the original's sound, so that the two have the same work to do for a result."""
    names = "sound", "stride", "mean", "std"
    options = {name: getattr(original.options, name) for name in names}
    return open_model(written, **options) if options["sound"] else written


def _renumbered(
    kept: list[KeptLayer], network: Graph, features: list[Operator], filed: Graph
) -> list[KeptLayer]:
    """The features' layers and then the network's, by their numbers in the file."""
    named = {y.name: op for op in filed.operators[::-1] for y in op.outputs}
    found = (named.get(op.output.name) for op in features if not has(op, Trait.MOVEMENT))
    renumbered = [KeptLayer(op.index, op.kind, "float32", "features") for op in found if op]
    for layer in kept:
        op = named.get(network.operators[layer.index].output.name)
        renumbered += [replace(layer, index=op.index)] if op else []
    return renumbered


def run_exactly(
    graph: Model, rows: Rows, progress: Progress = silent
) -> tuple[str, list[np.ndarray]]:
    """The name of the oracle, and each output by row."""
    forgets = has_state(graph) and not is_stream(graph)
    outputs = []
    with Oracle(graph) as oracle:
        for number, arrays in enumerate(zip(*rows.arrays, strict=True)):
            progress("measuring", number, len(rows))
            if forgets or (rows.starts[number] and has_state(graph)):
                oracle.restart()
            tensors = dict(zip(graph.inputs, arrays, strict=True)) | oracle.run(arrays).tensors
            outputs.append([tensors[y] for y in graph.outputs])
    progress("measuring", len(rows), len(rows))
    return oracle.name, [np.stack(parts) for parts in zip(*outputs, strict=True)]


def _footprint(
    graph: Graph, costs: Inspection, rows: Rows, outputs: list[np.ndarray]
) -> Footprint:
    return Footprint(
        sum(map(len, _constants(graph))),
        costs.boards[0].flash_needed,
        costs.arena_bytes,
        costs.time,
        None if rows.truths is None else score(graph, rows.truths, outputs[0]),
    )


def _difference(expected: np.ndarray, found: np.ndarray) -> OutputDifference:
    errors = abs(found.astype(float) - expected)
    spread = np.sqrt(expected.astype(float).var(0).mean())
    return OutputDifference(float(np.sqrt((errors**2).mean())), float(errors.max()), float(spread))


def _missing_classes(network: Model, rows: Rows) -> list[str]:
    if network.outputs[0].dtype != "float32" or not gives_classes(network, rows.truths):
        return []
    names = network.labels or range(max(network.outputs[0].size, 2))
    seen = set(classes_in(network, simulate(network, rows)[0]).tolist())
    missing = [str(name) for number, name in enumerate(names) if number not in seen]
    if not missing:
        return []
    others = f" or {len(missing) - 1} more" if len(missing) > 1 else ""
    return [f"No row gets class {missing[0]}{others}, so the ranges may clip it. Add some that do"]


def _notes(graph: Graph, written: Graph, rows: int, label_problem: str | None) -> list[str]:
    notes = []
    if rows < _ENOUGH_ROWS:
        notes.append(f"{rows} rows show little of a model's ranges. A few hundred are safer")
    if label_problem:
        notes.append(f"The labels were not used: {label_problem}")
    if graph.front_end and graph.inputs != graph.front_end.network.inputs:
        again = ". Give any --front-end again with it" if graph.front_end.kind == "audio" else ""
        notes.append(f"The file has no front end: it takes features, {written.inputs[0]}{again}")
    if kinds := sorted({op.kind for op in written.operators if is_beyond_tflm(op)}):
        notes.append(f"TFLite Micro's own kernels lack {', '.join(kinds)}, as for the float model")
    return notes
