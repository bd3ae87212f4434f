"""One plan for a model, carried out: lower, lay out, roll up, build the code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from viperlite_tools.codegen import Module, build_kernel, build_module, compile_source
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.compiled import CompiledLayer, CompiledModel
from viperlite_tools.compiler.firmware import Runtime
from viperlite_tools.compiler.interface import Interface
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.graph.channels import Narrowed, narrowed_in
from viperlite_tools.model import Model
from viperlite_tools.plan import weights
from viperlite_tools.plan.layout import Layout
from viperlite_tools.plan.replay import replay
from viperlite_tools.plan.stages import Plan
from viperlite_tools.table import rolling
from viperlite_tools.table.kernel import Kernel
from viperlite_tools.table.places import PlacedTensor
from viperlite_tools.table.program import Block, Program
from viperlite_tools.table.writer import Schedule

_SECOND_CORE_BYTES = 6000  # its stack, and its code
_ARM_FIRMWARE_BYTES = 6500  # the Pico's own firmware needs this much more than the small ports


@dataclass(frozen=True)
class Build:
    compiled: CompiledModel  # with no table yet, and only the code that this plan needs
    program: Program
    schedule: Schedule
    runtime: Runtime
    check: Callable[[], None]  # replays it once; only a plan that is chosen is worth the time


def build(
    graph: Model,
    plan: Plan,
    program: Program,
    target: Target,
    is_tight: bool,
    misses: Sequence[float] = (),
) -> Build:
    """`graph` is the user's, and `program` is the fused one, lowered by `plan`.

    `misses` are of a data cache, by fused layer.
    """
    fused, layout = program.graph, Layout(program, is_tight)
    entries = rolling.roll(layout.units(), program.costs.call)

    narrowed = narrowed_in(fused)
    positions = _positions(graph, fused, narrowed)
    inputs = _ports(graph.inputs, fused.inputs, layout)
    outputs = _ports(graph.outputs, fused.outputs, layout)
    runtime = Runtime.of(target, sum(layout.block_sizes))
    used = (x.kernel for step in program.steps for x in (step, step.partner) if x)
    kernels = {kernel: _build(kernel, target) for kernel in dict.fromkeys(used)}
    interface = Interface(graph, inputs, outputs, layout, target, _build, kernels)
    loops = [build_module("loops", target)] if rolling.needs_loops(entries) else []
    modules = *runtime.modules, *kernels.values(), *loops
    code = {module.file_name: module.mpy for module in modules}
    code |= interface.code

    arena_bytes = layout.arena_bytes + sum(len(state.data) for state in program.states)
    block_bytes = max(layout.block_sizes, default=0)
    heap_bytes = arena_bytes + block_bytes + interface.heap_bytes
    lasting = code.keys() - {module.file_name for module in runtime.passing}
    heap_bytes += _bookkeeping_bytes(program, layout, entries, [code[name] for name in lasting])
    stops = layout.stops(graph, positions, narrowed)
    compiled = CompiledModel(
        graph=graph,
        target=target,
        cores=program.cores,
        table=b"",
        runtime_files=[],
        code=code,
        inputs=inputs,
        outputs=outputs,
        layers=_layers(graph, program, positions, misses),
        stages=[
            replace(x, layers=range(positions[x.layers[0]], positions[x.layers[-1]] + 1))
            for x in plan
        ],
        stops=stops,
        places=layout.places,
        narrowed=narrowed,
        buffers=layout.arena_map(positions),
        arena_bytes=arena_bytes,
        weight_bytes=sum(layout.block_sizes),
        block_bytes=block_bytes,
        extension_bytes=interface.buffer_bytes,
        heap_bytes=heap_bytes,
        code_bytes=sum(map(len, code.values())),
        machine_code_bytes=sum(map(len, code.values())) - runtime.bytecode_bytes,
        frame_bytes=graph.options.camera.frame_bytes if graph.options.camera else 0,
        reserve_bytes=graph.options.reserve or 0,
    )
    description = interface.description | {
        "code": [*(x.file_name for x in kernels.values()), *interface.code]
        + [x.file_name for x in loops],
        "arena": layout.arena_bytes,
        "alignment": program.tuning.alignment,
        "state": [len(state.data) for state in program.states],
        "blocks": layout.block_sizes,
        "slow_blocks": [layout.blocks[block] for block in weights.worth_keeping(program)],
        "labels": graph.labels,
        "heap": heap_bytes,
        "reserve": compiled.program_bytes,
        "chips": target.chip.machines,
        "fenced": target.psram_erratum,
    }
    longest = program.costs.longest_step
    schedule = Schedule(description, entries, list(kernels), longest, stops, list(layout.blocks))
    return Build(compiled, program, schedule, runtime, cache(partial(replay, program, layout)))


def _positions(graph: Graph, fused: Graph, narrowed: dict[Tensor, Narrowed]) -> dict[int, int]:
    """From the fused graph's layers to the user's. -1 is before a run, and the last after it."""
    position_of = {op.output if op.outputs else op: i for i, op in enumerate(graph.operators)}
    position_of |= {part: position_of[whole] for whole, part in narrowed.items()}
    positions = {-1: -1, len(fused.operators): len(graph.operators)}
    for layer, op in enumerate(fused.operators):
        positions[layer] = position_of[op.output if op.outputs else op]
    return positions


def _ports(tensors: list[Tensor], stored: list[Tensor], layout: Layout) -> list[PlacedTensor]:
    return [PlacedTensor(x, y, layout.places[y]) for x, y in zip(tensors, stored, strict=True)]


def _build(kernel: Kernel, target: Target) -> Module:
    if kernel.source is not None:
        return compile_source(kernel.name, kernel.source, target)
    rolled_up = (("UNROLLED", 1),) * target.is_lean
    return build_kernel(kernel.name, kernel.parameters + rolled_up, target)


def _bookkeeping_bytes(
    program: Program, layout: Layout, entries: list[rolling.Entry], code: list[bytes]
) -> int:
    """The heap that code, records and their Python objects take, with the loader's.

    It is the peak, and `load()` gives LOADING_BYTES of it back. The constants are fitted to the
    least heap in which models load on the emulated boards.
    """
    words = program.target.word_bits // 32
    steps = words * (rolling.heap_bytes(entries) + 24 * len(entries) + 48 * len(layout.blocks))
    steps += _SECOND_CORE_BYTES * (program.cores > 1)
    fixed = words * 13_400 + _ARM_FIRMWARE_BYTES * program.target.arch.startswith("arm")
    modules = sum(len(content) + 170 * words for content in code)
    return fixed + modules + steps + 32 * words * len(program.states)


def _layers(
    graph: Graph, program: Program, positions: dict[int, int], misses: Sequence[float]
) -> list[CompiledLayer]:
    time, weight_bytes, streamed_bytes = Counter(), Counter(), Counter()
    first_users: dict[Block, int] = {}
    for step in program.steps:
        time[positions[step.layer]] += step.time
        first_users.setdefault(step.constants, positions[step.layer])
    for block, position in first_users.items():
        weight_bytes[position] += weights.block_bytes(block)
    for step in weights.flash_reads(program.steps):
        streamed_bytes[positions[step.layer]] += weights.block_bytes(step.constants)
    macs = {positions[layer]: count for layer, count in enumerate(program.macs)}
    missed = {positions[layer]: round(count) for layer, count in enumerate(misses)}
    return [
        CompiledLayer(
            op,
            i not in macs,
            macs.get(i, 0),
            time[i],
            weight_bytes[i],
            streamed_bytes[i],
            missed.get(i, 0),
        )
        for i, op in enumerate(graph.operators)
    ]
