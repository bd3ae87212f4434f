"""One function for each command. Files are checked before the board is touched."""

import itertools
import json
import sys
import time
from argparse import Namespace
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from viperlite_tools import api, oracle
from viperlite_tools.api.deployment import deployed_name
from viperlite_tools.api.drawing import check_pictures
from viperlite_tools.api.evaluation import prepare_evaluation
from viperlite_tools.api.golden import read_golden
from viperlite_tools.api.plots import Plottable, check_plot_format
from viperlite_tools.api.session import check_scale, features_of
from viperlite_tools.catalogue import check
from viperlite_tools.cli import reports
from viperlite_tools.cli.bars import Bars
from viperlite_tools.data.destination import check_destination
from viperlite_tools.data.results import check_format, dump_lines
from viperlite_tools.data.rows import random_rows, raw_advice
from viperlite_tools.device import emulated, local, ports
from viperlite_tools.errors import UsageError, plural
from viperlite_tools.front_ends.keywords import implied_front_end
from viperlite_tools.front_ends.pictures import takes_frames
from viperlite_tools.importers import BUILT_IN_MODEL
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import has_anomaly_score
from viperlite_tools.model.options import DETECTORS, OF_DETECTORS, SPELLINGS, Options
from viperlite_tools.model.outputs import is_vector
from viperlite_tools.model.pictures import object_threshold
from viperlite_tools.model.scales import unscaled_copy
from viperlite_tools.model.values import Limits


def execute(args: Namespace) -> int:
    with closing(Bars()) as args.bars:
        return _COMMANDS[args.command](args) or 0


def demo(args: Namespace) -> int:
    graph = api.open_model(BUILT_IN_MODEL, **_options(args))
    with TemporaryDirectory() as folder:
        args.port = args.port or f"local:{folder}"
        with _session(args, graph) as session:
            result = session.run_row(random_rows(graph, 1, seed=3)[0])
            verification = api.verify(session)
            timing = api.bench(session)
    print(f"model   {graph.name}, a classifier by Edge Impulse: {timing.macs} multiply-adds")
    print(f"board   {timing.board}, MicroPython {timing.micropython}, port {timing.port}")
    print(f"run     {result}")
    print(f"verify  {verification}")
    print(f"bench   {reports.duration(timing)}; arena {timing.arena_bytes} bytes")
    print("\nNext, with your own model and a board: viperlite flash MODEL")
    return 0 if verification.passed else 1


def inspect(args: Namespace) -> None:
    graph = _model(args)
    _check_plot(args)
    report = api.inspect(graph, args.board)
    _show(args, report)
    if args.arena and not args.json:
        print(f"\n{reports.arena_map(report)}")


def compile_(args: Namespace) -> None:
    paths = api.compile_to_folder(_model(args), args.board, args.output, args.name)
    print(*paths, sep="\n")
    print(f"Copy {args.output / 'lib'} to the root of the board's filesystem.")
    if paths[-1].suffix == ".json":
        print(f'Or run: mpremote mip install "{paths[-1].as_posix()}"')


def convert(args: Namespace) -> None:
    graph = _model(args)
    check_destination(args.output, _files_read(args))
    api.convert(graph, args.output)
    print(f"wrote {args.output}")


def quantize(args: Namespace) -> None:
    graph = _model(args)
    inputs = _unchecked_inputs(args, graph)
    check_destination(args.output, _files_read(args, inputs))
    report = api.quantize(
        graph,
        inputs,
        args.output,
        board=args.board,
        reset_each_row=args.reset_each_row,
        check=args.check,
        progress=args.bars,
    )
    args.bars.close()
    _print(args, report)


def flash(args: Namespace) -> None:
    graph = _model(args)
    name = deployed_name(graph, args.name)
    check(graph)
    with api.connect(args.port) as board:
        done = api.flash(board, graph, name, check=args.check, progress=args.bars)
    args.bars.close()
    print(
        f"flashed {name} to {board.port}: {len(done.sent)} files sent "
        f"({done.sent_bytes:,} bytes), {len(done.skipped)} unchanged; {done.check}. "
        "At the REPL:\n"
        f"    import viperlite\n    m = viperlite.load({name!r})\n    {_first_call(graph)}"
    )
    if _is_emulated(args.port) and "flash=" not in args.port:
        print(
            "warning: that board has now stopped, and the model is gone. To keep one running: "
            f"viperlite start {args.port}",
            file=sys.stderr,
        )


def _first_call(graph: Model) -> str:
    shown = "m.label, m.score" if is_vector(graph.outputs[0]) else "bytes(m.output(0))"
    if object_threshold(graph) is not None:
        shown = "m.detections"
    if graph.options.autoencoder or graph.normality is not None:
        shown = "m.anomaly"
    if takes_frames(graph):
        return f"if m.feed(frame): print({shown})"
    if graph.front_end:
        return f"if m.feed(samples): print({shown})"
    return "m.predict(values)" + "; print(m.anomaly)" * has_anomaly_score(graph)


def run(args: Namespace) -> None:
    graph = _model(args)
    if not args.inputs and sys.stdin.isatty():
        raise UsageError("give one or more INPUT files, or pipe rows in")
    if args.features:
        features_of(graph)
    inputs = _inputs(args, graph)
    check_scale(inputs)
    if args.output:
        check_format(args.output)
        check_destination(args.output, _files_read(args, inputs))
    if args.plot:
        check_pictures([path for path, _ in inputs.files])
        _check_plot(args, inputs)
    with _session(args, graph) as session:
        results = session.run(
            inputs, dump=args.dump, features=args.features, reset_each_row=args.reset_each_row
        )
        results, to_draw = itertools.tee(results) if args.plot else (results, ())
        with closing(_printed(args, graph, results)) as results:
            if args.output:
                api.save_results(results, args.output)
            else:
                for _ in results:
                    pass
    if args.plot:
        api.plot_pictures(list(to_draw), args.plot, args.white_level)


def _printed(
    args: Namespace, graph: Model, results: Iterable[api.Result]
) -> Generator[api.Result, None, None]:
    """Pass results on, print them unless they go to a file, and sum up however the run ends."""
    is_printing = args.dump or not args.output
    if is_printing and sys.stdout.isatty():
        args.bars.close()
        args.bars.enabled = False  # the rows show the progress
    rows = saturated = shown = 0
    is_summarised = False
    try:
        for result in results:
            yield result  # first, so that a row that has been shown has also been saved
            rows += 1
            saturated += result.saturated
            is_summarised = result.is_summarised
            # Of a wake word's many rows, only those at which it fires are news.
            if is_printing and (result.detections != [] or args.dump or args.features):
                print(*dump_lines(result), result, sep="\n")
                shown += 1
        if is_printing and rows and not shown:
            print("no detections")
        if is_printing and is_summarised:
            print(
                "note: -o FILE saves every value. If this is a detector, give --detector "
                f"{'|'.join(DETECTORS)} for its boxes",
                file=sys.stderr,
            )
    finally:
        args.bars.close()
        _warn_of_saturation(graph, saturated)
        if args.output and rows:
            print(f"wrote {rows} {plural('row', rows)} to {args.output}", file=sys.stderr)


def verify(args: Namespace) -> int:
    graph = _model(args)
    if args.rows and (args.inputs or args.against):
        raise UsageError("--rows is the number of random rows: give it without INPUT or --against")
    inputs = _inputs(args, graph) if args.inputs else None
    if args.against:
        read_golden(args.against, graph)
    if args.save:
        check_destination(args.save, _files_read(args, inputs))
        rows = api.save_golden(graph, args.save, inputs, rows=args.rows, seed=args.seed)
        print(f"wrote {args.save}: every layer in {oracle.default().name} on {rows} rows")
        if not args.port:
            print(f"No board was checked. For that, give --against {args.save}")
            return 0
        if inputs and inputs.is_live:  # the pipe is spent, and its rows are in the file
            inputs, args.against = None, args.save
    with _session(args, graph) as session:
        report = api.verify(session, inputs, rows=args.rows, seed=args.seed, against=args.against)
    _warn_of_saturation(graph, report.saturated)
    print(f"{graph.name} on {session.board.port}: {report}")
    return 0 if report.passed else 1


def bench(args: Namespace) -> None:
    graph = _model(args)
    _check_plot(args)
    with _session(args, graph) as session:
        report = api.bench(session)
    _show(args, report)


def evaluate(args: Namespace) -> None:
    graph = _model(args)
    inputs = _inputs(args, graph)
    check_scale(inputs)
    evaluate_in = prepare_evaluation(graph, inputs, args.normal, args.reset_each_row)
    _check_plot(args, inputs)
    with _session(args, graph) as session:
        report = evaluate_in(session)
    _warn_of_saturation(graph, report.saturated, are_normal=True)
    _show(args, report)


def doctor(args: Namespace) -> int:
    kernels = Options().updated(**_options(args)).kernels
    report = api.doctor(args.port, kernels=kernels, progress=args.bars)
    args.bars.close()
    _print(args, report)
    return 0 if report.passed else 1


def list_(args: Namespace) -> None:
    with api.connect(args.port) as board:
        models = board.models()
    if args.json:
        print(json.dumps([asdict(model) for model in models], indent=2))
    elif models:
        rows = [(model.name, model.nbytes, model.problem or "") for model in models]
        print(reports.table(("model", "bytes", ""), rows, "<><"))
    else:
        print(f"no models on {board.port}")


def remove(args: Namespace) -> None:
    with api.connect(args.port) as board:
        for name in args.names:
            board.remove(name)
            print(f"removed {name}")


def start(args: Namespace) -> None:
    if not _is_emulated(args.port) and args.port.partition(":")[0] != local.MICROPYTHON:
        choices = ", ".join((*emulated.NAMES, local.MICROPYTHON))
        raise UsageError(
            f"{args.port} cannot be started for other programs; choose from {choices}"
        )
    with ports.resolve(args.port) as board:
        try:
            print(
                f"{board.name} is on {board.address} until Ctrl-C. In another terminal:\n"
                f"    viperlite flash MODEL --port {board.address}\n"
                f"    mpremote connect {board.address} run main.py"
            )
            while True:
                time.sleep(60)
        finally:
            if crash := board.last_words():
                print(crash, file=sys.stderr)


def _is_emulated(port: str | None) -> bool:
    return (port or "").startswith("emulated")


def _options(args: Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in SPELLINGS if name in args}


def _model(args: Namespace) -> Model:
    options = _options(args)
    first = {name: options.pop(name, None) for name in ("labels", "ops", *OF_DETECTORS)}
    graph = api.open_model(args.model, **first)
    sources = getattr(args, "inputs", None)
    implied = implied_front_end(graph)
    if implied and not args.front_end and sources and api.Inputs(graph, sources).has_sound:
        options["front_end"] = implied
    graph = api.open_model(graph, **options)
    if graph.why_no_decoder:
        print(f"warning: it gives tensors, and no boxes: {graph.why_no_decoder}", file=sys.stderr)
    if fault := unscaled_copy(graph):
        print(
            f"warning: the file's {fault}: its converter gave the two sides of a copy different "
            "scales. Use the float32 model, or give that to `viperlite quantize`",
            file=sys.stderr,
        )
    return graph


def _inputs(args: Namespace, graph: Model) -> api.Inputs:
    inputs = _unchecked_inputs(args, graph)
    inputs.check()
    return inputs


def _unchecked_inputs(args: Namespace, graph: Model) -> api.Inputs:
    options = api.InputOptions(
        args.raw, None, args.label_column, args.ignore_column, args.unit, args.white_level
    )
    return api.Inputs(graph, args.inputs or ["-"], options)


def _files_read(args: Namespace, inputs: api.Inputs | None = None) -> list[Path]:
    return [
        args.model,
        *(Path(each) for each in (args.labels, args.ops) if each),
        *(path for path, _ in (inputs.files if inputs else ())),
    ]


@contextmanager
def _session(args: Namespace, graph: Model) -> Iterator[api.Session]:
    check(graph)
    with (
        closing(args.bars),
        api.connect(args.port) as board,
        api.Session(board, graph, progress=args.bars) as session,
    ):
        yield session


def _check_plot(args: Namespace, inputs: api.Inputs | None = None) -> None:
    if args.plot:
        check_plot_format(args.plot)
        check_destination(args.plot, _files_read(args, inputs))


def _show(args: Namespace, report: Plottable) -> None:
    if args.plot:
        api.plot(report, args.plot)
    _print(args, report)


def _print(args: Namespace, report: reports.Report) -> None:
    print(reports.as_json(report) if args.json else reports.as_text(report))


def _warn_of_saturation(graph: Model, count: int, are_normal: bool = False) -> None:
    if count and (are_normal or not graph.options.autoencoder):  # whose abnormal rows are meant to
        ranges = [Limits.of(graph, tensor).range for tensor in graph.inputs]
        print(
            f"warning: {count:,} input {plural('value', count)} saturated: the model takes "
            f"{', '.join(f'{low:.4g} to {high:.4g}' for low, high in ranges)}. "
            f"Check their units{raw_advice(graph)}",
            file=sys.stderr,
        )


_COMMANDS = {
    "demo": demo,
    "inspect": inspect,
    "compile": compile_,
    "convert": convert,
    "quantize": quantize,
    "flash": flash,
    "run": run,
    "verify": verify,
    "bench": bench,
    "eval": evaluate,
    "doctor": doctor,
    "list": list_,
    "remove": remove,
    "start": start,
}
