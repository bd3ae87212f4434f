"""Gives each address of a program its final place: in the arena, in the state or in a block."""

from __future__ import annotations

import functools
import itertools
from collections import deque

from viperlite.table import BLOCK_REGION, NO_BLOCK
from viperlite_tools.codegen.tuning import WORD_BYTES, aligned
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.graph.channels import Narrowed
from viperlite_tools.kinds.variables import Variables
from viperlite_tools.plan import arena
from viperlite_tools.plan.weights import block_bytes
from viperlite_tools.table.places import ArenaBuffer, Place, Stop
from viperlite_tools.table.program import Address, Block, Buffer, Constant, Program, State, Step
from viperlite_tools.table.rolling import Call, Signature, Unit

_RETRIES = 4


class Layout:
    def __init__(self, program: Program, is_tight: bool = False) -> None:
        """Where memory `is_tight`, the planner gets more time to close its gaps."""
        self._program = program
        alignment = program.tuning.alignment
        requests = {
            b: arena.Request(b.nbytes, b.first, b.last, alignment) for b in program.buffers
        }
        leads = {(requests[y], requests[x]): lead for (y, x), lead in program.leads().items()}
        offsets = arena.plan(list(requests.values()), leads, _RETRIES if is_tight else 0)
        self.arena_bytes = arena.arena_size(offsets)  # without the state
        if alignment > WORD_BYTES:  # a caller's own arena may start on any word
            self.arena_bytes = aligned(self.arena_bytes, alignment) + alignment
        self._offsets = {buffer: offsets[request] for buffer, request in requests.items()}
        self._regions = {state: region for region, state in enumerate(program.states, 1)}

        # Equal blocks are stored once.
        self.blocks: dict[Block, int] = {}
        for step in program.steps:
            if step.constants:
                self.blocks.setdefault(step.constants, len(self.blocks))
        self.block_sizes = list(map(block_bytes, self.blocks))

        contents = Variables(program.graph).contents()
        self.places = {
            tensor: Place(*self.locate(address)[:2], contents.get(tensor, tensor).nbytes)
            for tensor, address in program.addresses.items()
            if not isinstance(address.base, Constant)
        }

    def locate(self, address: Address) -> tuple[int, int, int]:
        """The region, the offset in it, and the bytes from there to the end of the buffer."""
        base = address.base
        if isinstance(base, State):
            return self._regions[base], address.offset, len(base.data) - address.offset
        assert isinstance(base, Buffer)
        return 0, self._offsets[base] + address.offset, base.nbytes - address.offset

    def units(self) -> list[Unit]:
        """The steps, with each address as a region and an offset."""
        ends = {task.end for task in self._program.tasks}
        call = functools.cache(self._call)  # a repeat is the same step again
        return [
            Unit(tuple(call(x) for x in (step, step.partner) if x), end in ends, step.time)
            for end, step in enumerate(self._program.steps, 1)
        ]

    def _call(self, step: Step) -> Call:
        sizes = (len(constant.data) for constant in step.constants)
        starts = dict(zip(step.constants, itertools.accumulate(sizes, initial=0), strict=False))
        regions, words, extents = [], [], []
        for value in step.fields.values():
            region, word = None, value
            if isinstance(value, Address):
                if isinstance(value.base, Constant):
                    region, word = BLOCK_REGION, starts[value.base] + value.offset
                    extent = len(value.base.data) - value.offset
                else:
                    region, word, extent = self.locate(value)
                assert value.offset >= 0 and extent >= 0, f"{step.kernel.name} leaves its buffer"
                extents.append(extent)
            regions.append(region)
            words.append(word)
        signature = Signature(
            step.kernel, self.blocks.get(step.constants, NO_BLOCK), tuple(regions)
        )
        return Call(signature, tuple(words), tuple(extents))

    def stops(
        self, graph: Graph, positions: dict[int, int], narrowed: dict[Tensor, Narrowed]
    ) -> list[Stop]:
        """For each task, and for each layer of the user's `graph` that was fused away."""
        whole = self.places
        fused = deque(sorted(set(range(len(graph.operators))) - set(positions.values())))
        stops, done, unfinished = [], 0, set()

        def stop(
            layer: int, has_steps: bool, parts: dict[Tensor, Place], is_band: bool = False
        ) -> None:
            op = graph.operators[layer]
            inputs, outputs = (
                [parts.get(narrowed.get(x, x)) for x in each] for each in (op.inputs, op.outputs)
            )
            stops.append(Stop(layer, has_steps, is_band, inputs, outputs))

        for task in self._program.tasks:
            layer, parts = positions[task.layer], whole
            while fused and fused[0] < layer:  # within a sweep, no tensor need be whole
                stop(fused.popleft(), False, {} if unfinished else whole)
            if task.is_band:
                parts = {
                    x.tensor: Place(*self.locate(x.address)[:2], x.nbytes)
                    for x in (*task.reads, *task.writes)
                }
                unfinished.add(layer)
                if (made := task.writes[0]).start + made.nbytes == made.tensor.nbytes:
                    unfinished.remove(layer)
            stop(layer, task.end > done, parts, task.is_band)
            done = task.end
        for layer in fused:
            stop(layer, False, whole)
        return stops

    def arena_map(self, positions: dict[int, int]) -> list[ArenaBuffer]:
        """`positions` takes the program's layers, -1 and its end included, to the file's."""
        buffers = [
            ArenaBuffer(b.name, offset, b.nbytes, positions[b.first], positions[b.last], b.kind)
            for b, offset in self._offsets.items()
            if b.nbytes
        ]
        states = self._program.states
        starts = itertools.accumulate((len(s.data) for s in states), initial=self.arena_bytes)
        end = max(positions.values())
        return buffers + [
            ArenaBuffer(state.name, start, len(state.data), -1, end, "state")
            for state, start in zip(states, starts, strict=False)
        ]
