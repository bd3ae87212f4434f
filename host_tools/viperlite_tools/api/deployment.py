"""Put a model on a board, in a folder, or in a .tflite."""

import json
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from viperlite_tools.api.inspection import fit_on
from viperlite_tools.api.models import FilePath, ModelSource, open_model
from viperlite_tools.api.spot_check import spot_check
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.data.destination import check_destination
from viperlite_tools.device import Board, Installed, Remote, boards, check_name, connect
from viperlite_tools.device.progress import Progress, silent
from viperlite_tools.errors import BoardError, ModelError, TrialError, UsageError, ViperliteError
from viperlite_tools.graph import Graph
from viperlite_tools.importers.onnx import for_tflite
from viperlite_tools.passes.spectra import unfused
from viperlite_tools.quantizer.aliases import guarded
from viperlite_tools.tflite_writer import with_metadata, write_tflite

_PACKAGE_MARK = b'"generator": "viperlite"'
_REPORT = "report this message with the output of `viperlite doctor`"
_RESTART_SECONDS = 5


def flash(
    board: Board,
    model: ModelSource,
    name: str | None = None,
    *,
    check: bool = True,
    progress: Progress = silent,
    **options: Any,
) -> Installed:
    """Deploy a model for `viperlite.load(name)`. The name defaults to the file's stem.

    With `check`, the model first has to give the right outputs on the board. If it does not, and
    the chip has plainer kernels, it is flashed with those.
    """
    graph = open_model(model, **options)
    name = deployed_name(graph, name)

    def checked(remote: Remote) -> str:
        progress("checking", 0, None)
        try:
            return spot_check(remote)
        except BoardError as error:
            raise TrialError(str(error)) from None

    def install(board: Board, target: Target) -> Installed:
        compiled = compile_graph(graph, target, board.info)
        try:
            return board.install(name, compiled, progress, checked if check else None)
        except TrialError as error:
            target, failure = compiled.target, str(error)
        if not (plainer := target.fallback):
            other = target.chip.fallback or "viper"
            advice = f"Flash it with --kernels {other}, and" if target.chip.backend else "Please"
            raise BoardError(
                f"{name} failed its test run on {board.port}, so it has not replaced any model: "
                f"{failure}\n{advice} {_REPORT}"
            )
        with ExitStack() as stack:
            if board.is_lost:
                board = stack.enter_context(_once_restarted(board, failure, plainer.kernels))
            done = install(board, plainer)
        return replace(
            done,
            check=f"{done.check}. It has the slower {plainer.kernels} kernels, because "
            f"{target.chip.name} failed its test run: {failure}\nPlease {_REPORT}",
        )

    return install(board, Target.of(board.info, graph.options.kernels))


def _once_restarted(board: Board, failure: str, kernels: str) -> Board:
    """A chip that has crashed starts again by itself, and its USB port comes back after that."""
    board.close()
    for _ in range(_RESTART_SECONDS):
        time.sleep(1)
        with suppress(ViperliteError):
            return connect(board.address)
    raise BoardError(
        f"{board.port} stopped in a test run, which has not replaced any model: {failure}\n"
        f"Reset it, flash with --kernels {kernels}, and {_REPORT}"
    )


def compile_to_folder(
    model: ModelSource,
    board: FilePath,
    folder: FilePath,
    name: str | None = None,
    **options: Any,
) -> list[Path]:
    """Write the files for a kind of board, laid out as in its filesystem, and list them."""
    graph = open_model(model, **options)
    description = boards.load(board, graph.options.heap, graph.options.flash_size)
    name = deployed_name(graph, name)
    compiled = compile_graph(graph, Target.of(description, graph.options.kernels), description)
    if problem := fit_on(description, compiled).problem:
        raise ModelError(f"{graph.name} does not fit the {description.title}: {problem}")
    files = {
        Path(folder, "lib/viperlite", path): data for path, data in compiled.files(name).items()
    }
    for path, data in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return [*files, *_write_package(Path(folder), files)]


def _write_package(folder: Path, files: Iterable[Path]) -> list[Path]:
    """For `mpremote mip install`. Models that the folder holds already stay in the list."""
    path = folder / "package.json"
    sources = [file.relative_to(folder).as_posix() for file in files]
    if path.exists():
        if not path.read_bytes().lstrip(b"{ \r\n").startswith(_PACKAGE_MARK):
            return []  # the user's own
        earlier = [source for _, source in json.loads(path.read_bytes())["urls"]]
        sources += [source for source in earlier if (folder / source).is_file()]
    tables_last = sorted(dict.fromkeys(sources), key=lambda source: source.endswith(".vlt"))
    urls = [[source.removeprefix("lib/"), source] for source in tables_last]
    path.write_text(json.dumps({"generator": "viperlite", "urls": urls}, indent=1) + "\n")
    return [path]


def convert(model: ModelSource, path: FilePath, **options: Any) -> None:
    """Write a model in any supported format, or an export's network, as a plain .tflite.

    It keeps the labels, and the options that say what training did to the input.
    """
    opened = open_model(model, **options)
    graph = opened.front_end.network if opened.front_end else opened
    labels = opened.labels if opened.options.labels else graph.labels
    if not graph.outputs:
        raise ModelError("this export only scores anomalies, and has no network to convert")
    graph = guarded(for_tflite(graph)) if graph.original else graph
    check_destination(Path(path), [] if isinstance(model, Graph) else [model])
    if Path(path).is_file() and Path(path).suffix.lower() != ".tflite":
        raise UsageError(f"{path} exists and is not a .tflite. Choose another name")
    content = graph.flatbuffer or write_tflite(replace(unfused(graph), labels=()))
    Path(path).write_bytes(with_metadata(content, labels, opened.options))


def deployed_name(graph: Graph, name: str | None) -> str:
    name = graph.name if name is None else name
    check_name(name)
    return name
