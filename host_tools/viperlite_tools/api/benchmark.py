"""Time and memory of one invocation on a board."""

from dataclasses import dataclass

from viperlite_tools.api.session import Session
from viperlite_tools.data.inputs import random_rows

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
    unit: str  # of every time here: "us", "cycles" or "instructions"
    total: float  # one invoke()
    milliseconds: float | None  # the same, with cycles at 125 MHz; None for instructions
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
        kernels="thumb" if compiled.target.thumb else "viper",
        unit=measured.unit,
        total=measured.total,
        milliseconds=measured.total / per_millisecond if per_millisecond else None,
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
