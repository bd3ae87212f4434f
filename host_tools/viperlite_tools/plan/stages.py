"""From a graph and a plan to a program. A plan is a list of stages; search.py chooses it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from viperlite_tools.catalogue import lowering_for
from viperlite_tools.graph import Graph
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.plan.bands import Bands
from viperlite_tools.plan.joins import places_in_joins
from viperlite_tools.plan.rounds import Rounds
from viperlite_tools.plan.rows import row_wise
from viperlite_tools.plan.sweep import Sweep
from viperlite_tools.table.places import Stage
from viperlite_tools.table.program import Constant, Machine, Program, Task

Plan = tuple[Stage, ...]


class Lowerer:
    def __init__(self, graph: Graph, target: Machine) -> None:
        self.graph, self.target, self.bands = graph, target, Bands(target)
        self.sweep = functools.cache(self.sweep)
        self.layers = [row_wise(op) for op in graph.operators]
        self._wiring = Wiring(graph.operators, graph.kept_tensors)

    def layer_by_layer(self) -> Plan:
        return tuple(Stage(range(n, n + 1)) for n in range(len(self.layers)))

    def sweep(self, layers: range, band: int) -> Sweep:
        chosen = [layer for n in layers if (layer := self.layers[n])]
        outputs = (layer.op.output for layer in chosen)
        whole = {y for y in outputs if self._wiring.last_use(y) >= layers.stop}
        return Sweep(chosen, whole, band)

    def lower(self, plan: Sequence[Stage], cores: int = 1) -> Program:
        graph, program = self.graph, Program(self.graph, self.target, cores)
        program.joined_in = places_in_joins(graph, program.tuning.alignment)
        for tensor in graph.inputs:
            program.address(tensor)
        for stage in plan:
            program.layer, program.scratch_limit = stage.layers.start, stage.scratch_limits[0]
            if stage.band:
                Rounds(program, stage, self.sweep(stage.layers, stage.band), self.bands).lower()
            else:
                _lower_whole(program)
        program.layer = len(graph.operators)
        for tensor in graph.outputs:
            address = program.address(tensor)
            if isinstance(address.base, Constant):  # it needs a place in RAM for `output()`
                content = address.base.data[address.offset :][: tensor.nbytes]
                program.addresses[tensor] = program.state(tensor.name, content)
        return program


def lower_again(plain: Program, layer: int, scratch_limit: int) -> Program:
    """One layer alone, among the same tensors, with less scratch."""
    program = plain.rewound(layer)
    program.scratch_limit = scratch_limit
    _lower_whole(program)
    return program


def _lower_whole(program: Program) -> None:
    op, known = program.operator, len(program.buffers)
    entry = lowering_for(op)
    assert entry
    entry.lower(op, program)
    # An input that the steps did not read must still be there for a dump.
    reads, writes = (program.whole_spans(tensors) for tensors in (op.inputs, op.outputs))
    # A tensor that the lowering makes on its way may overlap those, as they may each other.
    scratch = [buffer for buffer in program.buffers[known:] if buffer.kind == "scratch"]
    scratch = [x for x in scratch if all(x is not span.address.base for span in writes)]
    program.tasks.append(Task(program.layer, len(program.steps), reads, writes, scratch))
