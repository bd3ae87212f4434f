"""From DATA to a sample of the rows that a model's network takes."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from viperlite_tools.api.evaluation import settled, truths_of
from viperlite_tools.data.inputs import Inputs
from viperlite_tools.data.labels import is_classifier
from viperlite_tools.data.rows import Row
from viperlite_tools.device.progress import Progress
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import has_anomaly_score
from viperlite_tools.model.outputs import is_measurement
from viperlite_tools.model.state import is_stream
from viperlite_tools.oracle import Oracle
from viperlite_tools.quantizer.rows import Reservoir, Rows, sample, with_the_rare
from viperlite_tools.quantizer.simulation import simulate

_SEARCHED = 25  # times as many rows as are kept are searched for rare ones
_MOST_VALUES = 1 << 24  # in those

_File = tuple[Path, str | None]


@dataclass(frozen=True)
class Sample:
    rows: Rows
    groups: np.ndarray  # each row's class, or else its recording: all need a fair share held out
    are_related: bool  # whether neighbours overlap, or share state
    label_problem: str | None  # why the labels that it has are not in `rows`
    on_wrong_scale: Row | None  # the first that the model's declared range contradicts


def read_sample(
    graph: Graph, network: Model, inputs: Inputs, most: int, reset: bool, progress: Progress
) -> Sample:
    """Reads the data once, and gives no more than `most` rows."""
    streams = is_stream(network) and not reset
    inputs = copy.copy(inputs)
    inputs.hop = None  # `graph` takes whole windows
    values = sum(x.size for x in graph.inputs)
    pool = max(most, min(_SEARCHED * most, _MOST_VALUES // values))
    inputs.files = _some_files(network, inputs.files, most, streams)
    rows = _tracked("reading rows", inputs, None, progress)
    if streams or (graph.front_end and graph.front_end.streaming):
        chosen = sample(_features(graph, network, rows), most, streams)
    else:
        reservoir = Reservoir(pool)
        inputs.is_wanted = reservoir.may_win
        won = _thinned(reservoir.among(rows), most)
        rows = _tracked("preparing rows", won, len(won), progress)
        chosen = list(enumerate(_features(graph, network, rows)))
    if not chosen:
        raise DataError("too few rows: the data is too short to give the model one input")
    numbers, kept = zip(*chosen, strict=True)

    truths = problem = None
    if any(row.label is not None for row in kept) and not has_anomaly_score(Model.of(graph)):
        try:
            truths = truths_of(network, kept)
        except DataError as error:
            problem = str(error)
    times = np.array([np.nan if row.time is None else row.time for row in kept])
    is_first = np.diff(times, prepend=np.inf) <= 0  # of its recording
    starts = is_first | (np.diff(numbers, prepend=-2) > 1) | reset
    found = Rows(_stacked(kept), starts, np.array([row.source for row in kept]))
    if truths is not None and is_measurement(network):
        truths = settled(network, truths, simulate(network, found)[0])
    groups = truths if truths is not None and truths.ndim == 1 else is_first.cumsum()
    return Sample(
        replace(found, truths=truths),
        np.zeros(len(kept)) if streams else groups,
        streams or bool(is_first.any()),
        problem,
        inputs.first_on_wrong_scale,
    )


def _some_files(network: Model, files: list[_File], most: int, streams: bool) -> list[_File]:
    if network.outputs[0].size > 1 and not is_classifier(network):
        # These outputs may be any numbers, and a name such as 3.png does not show otherwise.
        files = [(path, label if label in path.parent.parts else None) for path, label in files]
    if streams:
        return [file for _, file in sample(files, most, streams)]
    labels = np.array([str(label) for _, label in files])
    return list(itertools.compress(files, with_the_rare(len(files), most, labels)))


def _thinned(rows: list[Row], most: int) -> list[Row]:
    labels = np.array([str(row.label) for row in rows], object)
    return list(itertools.compress(rows, with_the_rare(len(rows), most, labels, _stacked(rows))))


def _stacked(rows: Sequence[Row]) -> list[np.ndarray]:
    return [np.stack(parts) for parts in zip(*(row.arrays for row in rows), strict=True)]


def _tracked(
    task: str, rows: Iterable[Row], total: int | None, progress: Progress
) -> Iterator[Row]:
    for done, row in enumerate(rows):
        progress(task, done, total)
        yield row


def _features(graph: Graph, network: Graph, rows: Iterable[Row]) -> Iterator[Row]:
    """What the front end makes of each row at which it is ready."""
    ends = [n + 1 for n, op in enumerate(graph.operators) if set(op.outputs) & set(network.inputs)]
    if not ends:
        yield from rows
        return
    front_end = Graph(graph.name, graph.inputs, network.inputs, graph.operators[: ends[-1]])
    with Oracle(front_end) as oracle:
        for row in rows:
            if row.time == 0:
                oracle.restart()
            result = oracle.run(row.arrays)
            if result.ready:
                tensors = dict(zip(graph.inputs, row.arrays, strict=True)) | result.tensors
                yield replace(row, arrays=[tensors[x] for x in network.inputs])
