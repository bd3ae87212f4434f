"""What a model will cost, known before any board is involved."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from viperlite_tools import catalogue
from viperlite_tools.api.models import FilePath, ModelSource, open_model
from viperlite_tools.codegen.data_cache import LINE_NANOSECONDS, psram_of
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.bundling import bundle
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.compiler.fitting import Fitter, check_arena
from viperlite_tools.device import boards
from viperlite_tools.device.cores import PICO, core_of, milliseconds
from viperlite_tools.graph import Tensor
from viperlite_tools.passes import for_the_board
from viperlite_tools.plan.memory import Need, needs, shortfall
from viperlite_tools.plan.weights import all_fit_in_ram
from viperlite_tools.table.places import ArenaBuffer

_WITH_A_SECOND_PLAN = 2.5  # times the flash, should it share no weights and have more steps


@dataclass(frozen=True)
class TensorSummary:
    name: str
    dtype: str
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None


@dataclass(frozen=True)
class LayerSummary:
    index: int
    kind: str
    outputs: list[str]
    fused: bool
    macs: int
    weight_bytes: int
    time: int  # estimated, on the board that is shown
    cycles: int
    milliseconds: float
    pico_cycles: int
    pico_milliseconds: float


@dataclass(frozen=True)
class Fit:
    board: str
    fits: bool
    problem: str | None
    heap_needed: int  # with the weights streamed from flash, and with --camera and --reserve
    heap_free: int
    flash_needed: int
    weights_in_ram: bool
    depth_first: bool


@dataclass(frozen=True)
class BoardSummary(Fit):
    cycles: int  # estimated
    milliseconds: float
    megahertz: float
    approximate: tuple[str, ...]  # the sizes that are exact only when this is the board shown


@dataclass(frozen=True)
class SweepSummary:
    """Layers that run together, a band of rows at a time."""

    first: int  # positions in `layers`
    last: int
    rounds: int


@dataclass(frozen=True)
class PlanCosts:
    arena_bytes: int
    time: int  # with the weights in RAM
    flash_bytes_read: int  # in each run, with none of them there


@dataclass(frozen=True)
class Inspection:
    model: str
    board: str  # the one that the sizes are for
    inputs: list[TensorSummary]
    outputs: list[TensorSummary]
    labels: tuple[str, ...]
    macs: int
    arena_bytes: int  # activations, scratch and state
    weight_bytes: int
    code_bytes: int
    heap_bytes: int
    unit: str  # of `time`: always "cycles"
    time: int
    cycles: int  # the same
    milliseconds: float
    megahertz: float
    pico_cycles: int
    pico_milliseconds: float
    cores: int
    sweeps: list[SweepSummary]
    planned: PlanCosts
    unbounded: PlanCosts  # of the plan that it would have with no limit on its memory
    layers: list[LayerSummary]
    dropped: dict[int, list[int]]  # the channels that are not computed, by layer number
    buffers: list[ArenaBuffer]
    boards: list[BoardSummary]


def inspect(model: ModelSource, board: FilePath | None = None, **options: Any) -> Inspection:
    """Layers, memory and fit on one kind of board; or on all, with the sizes for a Pico."""
    graph = open_model(model, **options).with_decoder()
    heap, cores = graph.options.heap, graph.options.cores
    names = [board or "pico"] if board or heap else boards.names()
    descriptions = [boards.load(name, heap, graph.options.flash_size) for name in names]
    shown, pico = boards.load(board or "pico", heap), boards.load("pico")
    if cores > 1 and len(descriptions) > 1:
        descriptions = [each for each in descriptions if Target.of(each).has_second_core]
    catalogue.check(graph)
    fused = for_the_board(graph)
    fitters: dict[tuple[object, ...], Fitter] = {}  # boards with one chip share their work

    def fitter_for(description: boards.BoardDescription) -> Fitter:
        target = Target.of(description, graph.options.kernels)
        key = (
            target.chip.name,
            target.arch,
            target.has_second_core,
            target.psram_erratum,
            target.is_cached,
        )
        if key not in fitters:
            fitters[key] = Fitter(graph, fused, target)
        return fitters[key]

    def compiled_for(description: boards.BoardDescription) -> CompiledModel:
        return bundle(fitter_for(description).builds(description))

    def summary_for(description: boards.BoardDescription) -> BoardSummary:
        """Of the other boards, skip the searches that cannot change whether the model fits."""
        if description.name == shown.name:
            return _on_board(description, compiled)
        fitter = fitter_for(description)
        if small := fitter.far_too_large(description):
            return _on_board(description, bundle([small]), ("heap_needed", "flash_needed"))
        chosen = fitter.choose(cores, description)
        is_final = not fitter.lean_may_help(chosen, description)
        if is_final and chosen.compiled.sweeps and chosen.compiled.target.has_second_core:
            alone = _on_board(description, bundle([chosen]), ("flash_needed",))
            if alone.flash_needed * _WITH_A_SECOND_PLAN <= description.filesystem_bytes:
                return alone
        return _on_board(description, compiled_for(description))

    compiled, on_pico = compiled_for(shown), compiled_for(pico)
    check_arena(compiled)
    rounds = Counter(stop.layer for stop in compiled.stops)
    cycles, pico_times = estimates(compiled, shown), estimates(on_pico, pico)
    megahertz = _megahertz(compiled, shown)
    layers = [
        LayerSummary(
            layer.operator.index,
            layer.operator.kind,
            [str(tensor) for tensor in layer.operator.outputs],
            layer.fused,
            layer.macs,
            layer.weight_bytes,
            cycles[n],
            cycles[n],
            milliseconds(cycles[n], megahertz),
            pico_times[n],
            milliseconds(pico_times[n], PICO.megahertz),
        )
        for n, layer in enumerate(compiled.layers)
    ]
    return Inspection(
        model=graph.name,
        board=shown.name,
        inputs=[_summary(tensor) for tensor in graph.inputs],
        outputs=[_summary(tensor) for tensor in graph.outputs],
        labels=graph.labels,
        macs=compiled.macs,
        arena_bytes=compiled.arena_bytes,
        weight_bytes=compiled.weight_bytes,
        code_bytes=compiled.code_bytes,
        heap_bytes=compiled.heap_bytes,
        unit="cycles",
        time=sum(cycles),
        cycles=sum(cycles),
        milliseconds=milliseconds(sum(cycles), megahertz),
        megahertz=megahertz,
        pico_cycles=sum(pico_times),
        pico_milliseconds=milliseconds(sum(pico_times), PICO.megahertz),
        cores=compiled.cores,
        sweeps=[
            SweepSummary(x.layers[0], x.layers[-1], max(rounds[layer] for layer in x.layers))
            for x in compiled.sweeps
        ],
        planned=_costs(compiled),
        unbounded=_costs(fitter_for(shown).fastest(cores).compiled),
        layers=layers,
        dropped=compiled.dropped_channels(),
        buffers=compiled.buffers,
        boards=list(map(summary_for, descriptions)),
    )


def estimates(compiled: CompiledModel, board: boards.BoardDescription) -> list[int]:
    """Each layer's time. If not all of the weights fit the heap, all count as streamed."""
    per_byte = 0 if all_fit_in_ram(board, compiled) else compiled.target.tuning.costs.streamed_byte
    psram = psram_of(board.machine, board.heap_bytes)
    per_line = LINE_NANOSECONDS[psram] * _megahertz(compiled, board) / 1000 if psram else 0
    return [
        x.time + round(per_byte * x.streamed_bytes + per_line * x.missed_lines)
        for x in compiled.layers
    ]


def fit_on(board: boards.BoardDescription, compiled: CompiledModel, is_rough: bool = False) -> Fit:
    flash = sum(map(len, compiled.files("model").values()))
    larger = " (if the board has more flash, give its size with --flash-size)"
    wants = [*needs(board, compiled), Need(flash, board.filesystem_bytes, "of flash", larger)]
    if limit := compiled.graph.options.max_arena:
        wants.append(Need(compiled.arena_bytes, limit, "of arena"))
    problem = shortfall(wants, is_rough)
    return Fit(
        board.name,
        not problem,
        problem or None,
        compiled.heap_bytes + compiled.program_bytes,
        board.heap_bytes,
        flash,
        all_fit_in_ram(board, compiled),
        bool(compiled.sweeps),
    )


def _costs(compiled: CompiledModel) -> PlanCosts:
    time = sum(layer.time for layer in compiled.layers)
    return PlanCosts(compiled.arena_bytes, time, compiled.streamed_bytes)


def _megahertz(compiled: CompiledModel, board: boards.BoardDescription) -> float:
    return compiled.graph.options.clock or core_of(board).megahertz


def _on_board(
    board: boards.BoardDescription, compiled: CompiledModel, approximate: tuple[str, ...] = ()
) -> BoardSummary:
    cycles = sum(estimates(compiled, board))
    megahertz = _megahertz(compiled, board)
    return BoardSummary(
        **vars(fit_on(board, compiled, "heap_needed" in approximate)),
        approximate=approximate,
        cycles=cycles,
        milliseconds=milliseconds(cycles, megahertz),
        megahertz=megahertz,
    )


def _summary(tensor: Tensor) -> TensorSummary:
    scale, zero_point = (tensor.scale, tensor.zero_point) if tensor.quantization else (None, None)
    return TensorSummary(tensor.name, tensor.dtype, tensor.shape, scale, zero_point)
