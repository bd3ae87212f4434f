"""The steps of a sweep, round by round.

Each round uses the same buffers. One that holds nothing between rounds lives from its maker to its
last reader, as any tensor does; the others, and all whole tensors, live through the whole sweep.
"""

from __future__ import annotations

from viperlite_tools.graph import Tensor
from viperlite_tools.lower.shared.copying import copy_bytes
from viperlite_tools.plan.bands import Bands, side_by_side
from viperlite_tools.plan.rows import RowWise
from viperlite_tools.plan.sweep import Sweep
from viperlite_tools.table.places import Stage
from viperlite_tools.table.program import Address, Buffer, Program, Span, Task


class Rounds:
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
            program.layer = layers[position]
            program.scratch_limit = self._stage.scratch_limits[position]
            self._lower_band(sweep.layers[position], rows, turn)
        program.layer = layers[-1]
        program.whole_spans([*inputs, *outputs])  # which keeps them to the last round
        read_whole = {x for n in sweep.layers for x in n.op.inputs if x not in n.sources}
        for x in sweep.readers:
            if x not in made and x not in read_whole:
                for y in outputs:
                    program.overwrite(y, x, sweep.lead(made[y], x), among=inputs)

    def _lower_band(self, layer: RowWise, rows: range, turn: int) -> None:
        program, y = self._program, layer.op.output
        moved = self._move_up(layer, rows.start, turn) if y in self._lines else None

        def locate(x: Tensor, part: range | None) -> Address:
            return self._span(layer, x, part).address

        scratch_limit = program.scratch_limit or 0
        steps, scratch = [], []
        shares = self._bands.shares(layer, rows, locate, scratch_limit, program.cores)
        for core, (fragment, operands) in enumerate(shares):
            own = [self._scratch_for(core, n, x.nbytes) for n, x in enumerate(fragment.scratch)]
            placed = fragment.placed(program.layer, operands, list(map(Address, own)))
            steps = side_by_side(steps, placed, program.target) if core else placed
            scratch += own
            program.count_macs(fragment.macs)
        program.add_steps(steps)
        reads = [
            self._span(layer, x, layer.reads(x, rows) if x in layer.sources else None)
            for x in layer.op.inputs
            if x.data is None
        ]
        writes, end = [self._span(layer, y, rows)], len(program.steps)
        program.tasks.append(Task(program.layer, end, reads, writes, scratch, True, moved))

    def _move_up(self, layer: RowWise, made: int, turn: int) -> tuple[Span, Span] | None:
        """Bring the rows that are still needed to the start of their line."""
        y = layer.op.output
        kept = range(self._sweep.lines[y].tops[turn], made)
        old = self._span(layer, y, kept)
        self._tops[y] = kept.start
        new = self._span(layer, y, kept)
        if old.address == new.address:
            return None
        copy_bytes(self._program, new.address, old.address, old.nbytes)
        return old, new

    def _span(self, layer: RowWise, x: Tensor, rows: range | None) -> Span:
        """Where some rows of a layer's operand are now, or the whole of it."""
        address = self._lines.get(x) or self._program.address(x)
        if not rows:
            return Span(x, 0, x.nbytes if rows is None else 0, address)
        height = layer.sources[x][1].length if x in layer.sources else layer.height
        row_bytes, below_top = x.nbytes // height, rows.start - self._tops.get(x, 0)
        return Span(
            x, rows.start * row_bytes, len(rows) * row_bytes, address + below_top * row_bytes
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
