"""Reports as text and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from typing import Any

import numpy as np

from viperlite_tools.api import Benchmark, Detection, Diagnosis, Evaluation, Inspection, Regression
from viperlite_tools.api.anomalies import Separation
from viperlite_tools.api.detection import share
from viperlite_tools.api.diagnosis import Speed
from viperlite_tools.api.inspection import Fit, TensorSummary
from viperlite_tools.api.plots import Plottable
from viperlite_tools.api.quantization import Quantized
from viperlite_tools.codegen.target import Target
from viperlite_tools.device.cores import milliseconds
from viperlite_tools.errors import plural
from viperlite_tools.graph.channels import describe_dropped

_FALSE_ALARM_RATES = (0, 0.01, 0.1)
_MOST_CLASSES_IN_A_MATRIX = 40
_MOST_LAYERS_IN_A_LIST = 200
_ERRORS = ("mean_absolute_error", "root_mean_square_error", "largest_error")
_MOST_NAMED = 8
_REASONS = {
    "accuracy": "for accuracy",
    "distance": "so that the score keeps rising on unusual input",
    "feature scales": "to give each feature its own scale",
    "features": "so that the signal's features stay accurate",
    "no int8 form": "for lack of an int8 form",
}

Report = Plottable | Diagnosis | Quantized


def table(header: Sequence[str], rows: Sequence[Sequence[Any]], align: str) -> str:
    """Columns aligned by one "<" or ">" each. Whole numbers get thousands separators."""
    lines = [[f"{c:,}" if isinstance(c, int) else c for c in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    formats = "  ".join(f"{{:{side}{width}}}" for side, width in zip(align, widths, strict=True))
    return "\n".join(formats.format(*line).rstrip() for line in lines)


def as_text(report: Report) -> str:
    match report:
        case Inspection():
            return "\n\n".join(_inspection(report))
        case Benchmark():
            return "\n\n".join(_benchmark(report))
        case Detection():
            return "\n\n".join(_detection(report))
        case Evaluation():
            return "\n\n".join(_evaluation(report))
        case Regression():
            return str(report)
        case Separation():
            return "\n\n".join(_separation(report))
        case Quantized():
            return "\n\n".join(filter(None, _quantized(report)))
        case Diagnosis():
            return "\n".join(f"{name:<10}{text}" for name, text in _diagnosis(report))


def as_json(report: Report) -> str:
    return json.dumps(_fields(report), indent=2, default=lambda array: array.tolist())


def _fields(report: Report) -> dict[str, Any]:
    fields = asdict(report)
    if isinstance(report, Evaluation):
        fields |= {name: getattr(report, name) for name in ("accuracy", "correct", "total")}
    if isinstance(report, Regression):
        fields = {name: getattr(report, name) for name in (*_ERRORS, "total")} | fields
    if isinstance(report, Separation):
        within = {str(rate): asdict(report.alarm_within(rate)) for rate in _FALSE_ALARM_RATES}
        fields = {"auc": report.auc, **asdict(report.alarm), "within": within} | fields
    if isinstance(report, Diagnosis):
        fields["passed"] = report.passed
    if isinstance(report, Quantized):
        for name, form in (("before", report.before), ("after", report.after)):
            fields[name]["score"] = form.score and _fields(form.score)
    return fields


def _inspection(report: Inspection) -> Iterator[str]:
    lines = [f"{report.model}: {len(report.layers)} layers, {report.macs:,} multiply-adds"]
    lines += [f"  input {n}: {_tensor(tensor)}" for n, tensor in enumerate(report.inputs)]
    lines += [f"  output {n}: {_tensor(tensor)}" for n, tensor in enumerate(report.outputs)]
    lines += [f"  labels: {', '.join(report.labels)}"] * bool(report.labels)
    yield "\n".join(lines)
    rows = [
        (
            x.board,
            _number(x.milliseconds),
            f"{x.megahertz:g}",
            "about " * ("heap_needed" in x.approximate) + f"{x.heap_needed:,}",
            x.heap_free,
            _verdict(x),
        )
        for x in report.boards
    ]
    header = "board", "ms (estimate)", "at MHz", "heap needed", "heap free", "fits"
    yield table(header, rows, "<>>>><")
    yield (
        f"On the {report.board}{', with both cores' * (report.cores > 1)}: about "
        f"{report.cycles:,} cycles ({_number(report.milliseconds)} ms at "
        f"{report.megahertz:g} MHz, modelled); arena "
        f"{report.arena_bytes:,} bytes, weights {report.weight_bytes:,}, "
        f"code {report.code_bytes:,}"
    )
    if report.sweeps or report.planned != report.unbounded:
        yield _plan(report)
    rows = [
        (
            x.index,
            x.kind + " (fused)" * x.fused,
            " ".join(x.outputs),
            x.macs,
            x.weight_bytes,
            x.cycles,
        )
        for x in report.layers
    ]
    if len(rows) > _MOST_LAYERS_IN_A_LIST:  # as when a loop is unrolled
        rows = list(_by_operator(report))
    rows += [("", "total", "", report.macs, report.weight_bytes, report.cycles)]
    header = "layer", "operator", "output", "multiply-adds", "weights", "cycles (estimate)"
    yield table(header, rows, "><<>>>")
    if report.dropped:
        yield "\n".join(describe_dropped(report.dropped))


def _plan(report: Inspection) -> str:
    lines = [
        f"Depth first: layers {report.layers[x.first].index} to {report.layers[x.last].index} "
        f"run together, in {x.rounds} bands of rows"
        for x in report.sweeps
    ]
    rows = [("this", *astuple(report.planned)), ("with no limit", *astuple(report.unbounded))]
    header = "plan", "arena", f"{report.unit}, weights in RAM", "bytes read, weights in flash"
    return "\n".join([*lines, table(header, rows, "<>>>")])


def _by_operator(report: Inspection) -> Iterator[tuple[Any, ...]]:
    for kind in dict.fromkeys(x.kind for x in report.layers):
        costs = [(x.macs, x.weight_bytes, x.cycles) for x in report.layers if x.kind == kind]
        yield "", kind, f"{len(costs):,} layers", *np.sum(costs, axis=0).tolist()


def arena_map(report: Inspection) -> str:
    ends = {-1: "start", len(report.layers): "end"}
    rows = [
        (
            x.offset,
            x.nbytes,
            f"{ends.get(x.first, x.first)}-{ends.get(x.last, x.last)}",
            x.kind,
            x.name if len(x.name) <= 56 else f"...{x.name[-53:]}",
        )
        for x in sorted(report.buffers, key=lambda buffer: (buffer.kind == "state", buffer.first))
    ]
    return table(("offset", "bytes", "layers", "kind", "name"), rows, ">>><<")


def _tensor(tensor: TensorSummary) -> str:
    text = f"{tensor.dtype}[{','.join(map(str, tensor.shape))}]"
    if tensor.scale is not None:
        text += f", scale {tensor.scale:.6g}, zero point {tensor.zero_point}"
    return f'{text}  "{tensor.name}"'


def _verdict(fit: Fit) -> str:
    if fit.problem:
        return f"no: {fit.problem}"
    streamed = ", with the weights streamed from flash" * (not fit.weights_in_ram)
    return f"yes{', depth first' * fit.depth_first}{streamed}"


def _benchmark(report: Benchmark) -> Iterator[str]:
    cores = ", both cores" * (report.cores > 1)
    yield f"{report.model} on {report.board}, {report.kernels} kernels{cores}"
    unit = report.unit if report.cycles is None else "cycles"
    times = [layer.time if layer.cycles is None else layer.cycles for layer in report.layers]
    rows = [
        (
            layer.index,
            layer.kind,
            round(time),
            _number(layer.milliseconds),
            f"{time / (sum(times) or 1):.1%}",
            f"{time / layer.macs:.3g}" if layer.macs else "",
        )
        for layer, time in zip(report.layers, times, strict=True)
    ]
    yield table(("layer", "operator", unit, "ms", "share", "per multiply-add"), rows, "><>>>>")
    calls = f", in {report.flash_calls:,} calls" if report.flash_calls else ""
    lines = [
        f"invoke()  {duration(report)}" + ", ended early" * (not report.ready),
        f"load()    {report.load_time:,.0f} {report.unit}",
        f"heap      {report.heap_bytes:,} bytes, of which the arena is {report.arena_bytes:,}",
        f"flash     {report.flash_bytes_read:,} bytes read in each invoke(){calls}",
    ]
    if (busy := report.milliseconds_per_second_of_audio) is not None:
        cost = f"{report.per_second_of_audio:,.0f} {report.unit}"
        lines.insert(1, f"audio     {cost} for each second, {busy / 1000:.0%} of one core")
    yield "\n".join(lines)


def duration(report: Benchmark) -> str:
    text = f"{_number(report.milliseconds)} ms"
    if report.cycles is not None:
        text += f" at {report.megahertz:g} MHz, {report.cycles:,} cycles"
    text += ", modelled" * report.modelled
    if report.unit == "instructions":
        text += f" from {report.total:,.0f} instructions"
    return text


def _number(value: float) -> str:
    """Three figures or more, and no exponent."""
    if value >= 100:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=3, fractional=False, trim="-")


def _detection(report: Detection) -> Iterator[str]:
    yield str(report)
    rows = [(x.label, x, x.average_precision) for x in report.classes]
    rows += [("all", report, report.mean_average_precision)] * (len(rows) > 1)
    cells = [
        (
            label,
            x.objects,
            x.correct,
            x.false,
            x.missed,
            *map(share, (x.precision, x.recall, mean)),
        )
        for label, x, mean in rows
    ]
    header = "class", "objects", "correct", "false", "missed", "precision", "recall", "AP"
    yield table(header, cells, "<>>>>>>>")
    yield "\n".join(report.notes)


def _evaluation(report: Evaluation) -> Iterator[str]:
    yield str(report)
    counts = report.confusion
    shown = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
    if len(shown) > _MOST_CLASSES_IN_A_MATRIX:
        yield f"The matrix of {len(shown)} classes is too wide to print: use --json or --plot."
        return
    rows = [
        (
            report.labels[row],
            *(count or "." for count in counts[row, shown].tolist()),
            f"{counts[row, row] / counts[row].sum():.0%}",
        )
        for row in shown
        if counts[row].any()
    ]
    header = ("true \\ predicted", *(report.labels[column] for column in shown), "recall")
    yield table(header, rows, "<" + ">" * (len(shown) + 1))


def _separation(report: Separation) -> Iterator[str]:
    yield (
        f"{report}\n  normal: {', '.join(report.normal_labels)}"
        f"\n  abnormal: {', '.join(report.abnormal_labels)}"
    )
    alarms = {report.alarm, *map(report.alarm_within, _FALSE_ALARM_RATES)}
    rows = [
        (str(x.threshold), f"{x.false_alarm_rate:.1%}", f"{x.caught_rate:.1%}")
        for x in sorted(alarms, key=lambda x: -x.threshold)
    ]
    yield table(("threshold", "false alarms", "caught"), rows, ">>>")


def _quantized(report: Quantized) -> Iterator[str]:
    yield f"wrote {report.path} ({report.file_bytes:,} bytes)"
    forms, rows = (report.before, report.after), report.held_out_rows
    lines: list[tuple[Any, ...]] = [
        ("size of weights, bytes", *(form.constant_bytes for form in forms)),
        ("flash with code, bytes", *(form.flash_bytes for form in forms)),
        ("arena, bytes", *(form.arena_bytes for form in forms)),
        (f"time, {report.unit} (estimate)", *(form.time for form in forms)),
        (
            f"time, ms at {report.megahertz:g} MHz",
            *(f"{milliseconds(x.time, report.megahertz):,.2f}" for x in forms),
        ),
    ]
    match report.before.score, report.after.score:
        case Evaluation() as before, Evaluation() as after:
            lines += [("accuracy", f"{before.accuracy:.1%}", f"{after.accuracy:.1%}")]
        case Regression() as before, Regression() as after:
            errors = (f"{each.mean_absolute_error:.4g}" for each in (before, after))
            lines += [("mean absolute error", *errors)]
    yield table((f"on the {report.board}", "float32", "quantised"), lines, "<>>")

    text = [
        f"Calibrated on {report.calibration_rows:,} rows. On {rows:,} others, held out and run in "
        f"{report.reference}:"
    ]
    if report.agreement is not None:
        text += [
            f"  agreement with the float model's class: {report.agreement:.1%} "
            f"({round(report.agreement * rows):,} of {rows:,})"
        ]
    text += [
        f"  output {n} differs by {x.root_mean_square:.2g} (root mean square), at most "
        f"{x.largest:.2g}; from row to row it varies by {x.spread:.2g}"
        for n, x in enumerate(report.differences)
    ]
    yield "\n".join(text)

    kept = defaultdict(list)
    for layer in report.kept:
        kept[layer.dtype, layer.reason].append(f"{layer.index} {layer.kind}")
    text = [
        f"Kept in {dtype} {_REASONS[reason]}: {plural('layer', len(names))} {_some(names)}"
        for (dtype, reason), names in kept.items()
    ] or ["Every layer is int8"]
    if report.outliers:
        text += [f"Left out as outliers, with their answers unchanged: {_some(report.outliers)}"]
    if report.recalled:
        text += [
            "Set aside at first, but calibrated on to keep answers like theirs: "
            f"{_some(report.recalled)}. If these rows are faulty, remove them for a faster model"
        ]
    yield "\n".join(f"{line}." for line in text + report.notes)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)


def _speed(speed: Speed) -> Iterator[tuple[str, str]]:
    modelled = " (modelled)" * speed.modelled
    text = f"{_number(speed.milliseconds)} ms{modelled} for a small convolution"
    if estimate := speed.estimated_milliseconds:
        text += f" at {speed.megahertz:g} MHz; our estimate is {_number(estimate)} ms"
    yield "speed", text
    if rate := speed.flash_bytes_per_second:
        yield "flash", f"{_number(rate / 1e6)} MB a second{modelled}, in reading its weights"


def _diagnosis(report: Diagnosis) -> Iterator[tuple[str, str]]:
    yield "viperlite", report.viperlite
    yield "computer", f"{report.computer}, Python {report.python}"
    if board := report.board:
        yield "port", f"{report.port}"
        yield "firmware", f"MicroPython {board.version}"
        yield "chip", f"{board.machine}{' (emulated)' * board.emulated}"
        fences = ", with the workaround for its PSRAM" * board.psram_erratum
        yield "code", f"{report.kernels} kernels, for {board.arch}{fences}"
        yield "free", f"{board.free_heap:,} bytes of heap, {board.free_flash:,} of filesystem"
        for check in report.checks:
            if check.problem:
                yield "FAILED", f"{check.family}: {check.problem}"
            else:
                yield "ok", f"{check.family}, against {check.reference or report.reference}"
        if report.time is not None:
            yield "time", f"{report.time:,.0f} {board.clock} for the built-in model"
        if speed := report.speed:
            yield from _speed(speed)
    if report.problem:
        yield "FAILED", report.problem
    if not report.passed and report.board and report.kernels != "viper":
        plainer = Target.of(report.board, report.kernels or "fastest").chip.fallback or "viper"
        yield "next", f"try --kernels {plainer}, here and in flash, and report both outputs"
