"""From a graph and a plan to a program. A plan is a list of stages; search.py chooses it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.ops.shared.copying import copy_bytes
from viperlite_tools.passes.checking import lowering_for
from viperlite_tools.planning.bands import Bands, side_by_side
from viperlite_tools.planning.homes import homes
from viperlite_tools.planning.rows import RowWise, row_wise
from viperlite_tools.planning.sweep import Sweep
from viperlite_tools.schedule.places import Stage
from viperlite_tools.schedule.program import (
    Address,
    Buffer,
    Constant,
    Machine,
    Piece,
    Program,
    Span,
)

Plan = tuple[Stage, ...]


class Lowerer:
    def __init__(self, graph: Graph, target: Machine) -> None:
        self.graph, self.target, self.bands = graph, target, Bands(target)
        self.sweep = functools.cache(self.sweep)
        self.layers = [row_wise(op) for op in graph.operators]
        settings = [x for each in graph.extensions for x in each.settings.values()]
        kept = [*graph.outputs, *(x for x in settings if isinstance(x, Tensor))]
        self.last_reader = {x: n for n, op in enumerate(graph.operators) for x in op.inputs}
        self.last_reader |= dict.fromkeys(kept, len(graph.operators))

    def layer_by_layer(self, room: int | None = None) -> Plan:
        return tuple(Stage(range(n, n + 1), rooms=(room,)) for n in range(len(self.layers)))

    def sweep(self, layers: range, band: int) -> Sweep:
        chosen = [layer for n in layers if (layer := self.layers[n])]
        outputs = (layer.op.output for layer in chosen)
        whole = {y for y in outputs if self.last_reader.get(y, 0) >= layers.stop}
        return Sweep(chosen, whole, band)

    def lower(self, plan: Sequence[Stage], cores: int = 1) -> Program:
        graph, program = self.graph, Program(self.graph, self.target, cores)
        program.homes = homes(graph)
        for tensor in graph.inputs:
            program.address(tensor)
        for stage in plan:
            program.layer, program.room = stage.layers.start, stage.rooms[0]
            if stage.band:
                _Sweeping(program, stage, self.sweep(stage.layers, stage.band), self.bands).lower()
            else:
                _lower_whole(program)
        program.layer = len(graph.operators)
        for tensor in graph.outputs:
            address = program.address(tensor)
            if isinstance(address.base, Constant):  # it needs a place in RAM for `output()`
                content = address.base.data[address.offset :][: tensor.nbytes]
                program.addresses[tensor] = program.state(tensor.name, content)
        return program


def _lower_whole(program: Program) -> None:
    op, known = program.operator, len(program.buffers)
    entry = lowering_for(op)
    assert entry
    entry.lower(op, program)
    # An input that the steps did not read must still be there for a dump.
    reads, writes = (program.whole_spans(tensors) for tensors in (op.inputs, op.outputs))
    tensors = {span.address.base for span in (*reads, *writes)}
    scratch = [buffer for buffer in program.buffers[known:] if buffer not in tensors]
    program.pieces.append(Piece(program.layer, len(program.steps), reads, writes, scratch))


class _Sweeping:
    """Lowers a stage. Its buffers' lifetimes are those within a round, or else the whole stage."""

    def __init__(self, program: Program, stage: Stage, sweep: Sweep, bands: Bands) -> None:
        self._program, self._stage, self._sweep, self._bands = program, stage, sweep, bands
        self._lines: dict[Tensor, Address] = {}
        self._tops = dict.fromkeys(sweep.lines, 0)
        self._scratch: dict[tuple[int, int, int], Buffer] = {}

    def lower(self) -> None:
        program, layers, sweep = self._program, self._stage.layers, self._sweep
        for y, line in sweep.lines.items():
            first, last = (0, -1) if line.lasts else (line.first, line.last)
            buffer = Buffer(y.name, line.nbytes, layers[first], layers[last], "rows")
            program.buffers.append(buffer)
            self._lines[y] = Address(buffer)
        made = {layer.op.output: position for position, layer in enumerate(sweep.layers)}
        inputs = [x for layer in sweep.layers for x in layer.op.inputs if x not in made]
        outputs = [y for y in made if y not in sweep.lines]
        for y in outputs:
            program.address(y)
        for turn, position, rows in sweep.bands():
            program.layer, program.room = layers[position], self._stage.rooms[position]
            self._lower_band(sweep.layers[position], rows, turn)
        program.layer = layers[-1]
        program.whole_spans([*inputs, *outputs])
        read_whole = {x for n in sweep.layers for x in n.op.inputs if x not in n.sources}
        for x in sweep.readers:
            if x not in made and x not in read_whole:
                for y in outputs:
                    program.overwrite(y, x, sweep.lead(made[y], x), among=inputs)

    def _lower_band(self, layer: RowWise, rows: range, turn: int) -> None:
        program, y = self._program, layer.op.output
        heights = {x: window.length for x, (_, window) in layer.sources.items()}
        heights[y] = layer.height

        def span(x: Tensor, part: range | None) -> Span:
            part, row_bytes = (
                (range(1), x.nbytes) if part is None else (part, x.nbytes // heights[x])
            )
            top = self._lines.get(x) or program.address(x)
            address = top + max(part.start - self._tops.get(x, 0), 0) * row_bytes * bool(part)
            return Span(x, part.start * row_bytes, len(part) * row_bytes, address)

        moved = None
        if line := self._sweep.lines.get(y):
            kept = range(line.tops[turn], rows.start)
            old = span(y, kept)
            self._tops[y] = kept.start
            if old.address != (new := span(y, kept)).address:
                copy_bytes(program, new.address, old.address, old.nbytes)
                moved = old, new

        room, locate = program.room or 0, lambda x, part: span(x, part).address
        steps, scratch = [], []
        for core, share in enumerate(self._bands.shares(layer, rows, locate, room, program.cores)):
            fragment, operands = share
            own = [self._scratch_for(core, n, x.nbytes) for n, x in enumerate(fragment.scratch)]
            placed = fragment.placed(program.layer, operands, list(map(Address, own)))
            steps = side_by_side(steps, placed, program.target) if core else placed
            scratch += own
            program.count_macs(fragment.macs)
        program.add_steps(steps)
        reads = [
            span(x, layer.reads(x, rows) if x in layer.sources else None)
            for x in layer.op.inputs
            if x.data is None
        ]
        program.pieces.append(
            Piece(program.layer, len(program.steps), reads, [span(y, rows)], scratch, True, moved)
        )

    def _scratch_for(self, core: int, number: int, nbytes: int) -> Buffer:
        """The same in every round."""
        layer = self._program.layer
        if (layer, core, number) not in self._scratch:
            self._scratch[layer, core, number] = Buffer("scratch", 0, layer, layer)
            self._program.buffers.append(self._scratch[layer, core, number])
        buffer = self._scratch[layer, core, number]
        buffer.nbytes = max(buffer.nbytes, nbytes)
        return buffer
