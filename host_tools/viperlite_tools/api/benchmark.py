"""Time and memory of one invocation on a board."""

import itertools
import math
from dataclasses import dataclass
from statistics import fmean

from viperlite_tools.api.session import Session
from viperlite_tools.data.rows import random_rows

PICO_HERTZ = 125_000_000


@dataclass(frozen=True)
class LayerTime:
    index: int
    kind: str
    macs: int
    time: float


@dataclass(frozen=True)
class Benchmark:
    model: str
    port: str
    machine: str
    arch: str
    micropython: str
    emulated: bool
    kernels: str
    cores: int
    unit: str  # of every time here: "us", "cycles" or "instructions"
    total: float  # one invoke()
    milliseconds: float | None  # the same, with cycles at 125 MHz; None for instructions
    per_second_of_audio: float | None  # front end and network, for a model that takes PCM
    load_time: float
    ready: bool  # whether the timed run reached the last layer
    macs: int
    heap_bytes: int
    arena_bytes: int
    weight_bytes: int
    code_bytes: int
    flash_bytes_read: int  # in each invoke()
    layers: list[LayerTime]

    @property
    def board(self) -> str:
        return f"{self.machine}{' (emulated)' * self.emulated}"


def bench(session: Session) -> Benchmark:
    """Time a run on a fixed random row. A model that may end early is timed on a whole run."""
    compiled, info = session.compiled, session.board.info
    session.reset()
    session.progress("timing", 0, None)
    measured = session.remote.measure(session.encode(random_rows(session.graph, 1)[0]))
    session.progress("timing", 1, 1)
    per_millisecond = {"us": 1000, "cycles": PICO_HERTZ / 1000}.get(measured.unit)
    return Benchmark(
        model=session.graph.name,
        port=session.board.port,
        machine=info.machine,
        arch=info.arch,
        micropython=info.version,
        emulated=info.emulated,
        kernels=compiled.target.chip.name,
        cores=compiled.cores,
        unit=measured.unit,
        total=measured.total,
        milliseconds=measured.total / per_millisecond if per_millisecond else None,
        per_second_of_audio=_per_second_of_audio(session, measured.total),
        load_time=measured.load_time,
        ready=measured.ready,
        macs=compiled.macs,
        heap_bytes=measured.heap_bytes,
        arena_bytes=compiled.arena_bytes,
        weight_bytes=compiled.weight_bytes,
        code_bytes=compiled.code_bytes,
        flash_bytes_read=measured.streamed_bytes,
        layers=[
            LayerTime(layer.operator.index, layer.operator.kind, layer.macs, time)
            for layer, time in zip(compiled.layers, measured.layers, strict=True)
        ],
    )


def _per_second_of_audio(session: Session, one_run: float) -> float | None:
    """A stream's hops differ in cost, so those from one result to a later one are all timed."""
    front_end = session.graph.front_end
    if front_end is None or front_end.kind != "audio":
        return None
    hops_per_second = front_end.rate / front_end.stride
    if not front_end.streaming:
        return one_run * hops_per_second
    noise = itertools.cycle(random_rows(session.graph, math.ceil(hops_per_second)))
    hops = (session.remote.time_invoke(session.encode(row)) for row in noise)
    while not next(hops)[0]:
        pass
    times, ready = [], False
    while not ready or len(times) < hops_per_second:
        ready, time = next(hops)
        times.append(time)
    return fmean(times) * hops_per_second
