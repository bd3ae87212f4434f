"""Finds the fastest plan whose every stage keeps to a budget of arena.

A stage has at most a fixed number of layers, so the work is linear in the model's. Times and
scratch come from the real lowerings. The arena is an estimate, as if buffers left no gaps.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from viperlite_tools.graph import Tensor
from viperlite_tools.planning import Lowerer, Plan
from viperlite_tools.planning.bands import side_by_side
from viperlite_tools.planning.rows import RowWise
from viperlite_tools.planning.sweep import Sweep, can_follow
from viperlite_tools.schedule.places import Stage
from viperlite_tools.schedule.program import Address, Buffer, Program, Step

LONGEST_SWEEP = 12  # layers
_BANDS = (1, 2, 4, 8, 16)
_ROOMS = (6144, 3072, 1536, 0)
_COPY_CYCLES = 2  # for a byte of a line's rows, as viper on a Pico


@dataclass(frozen=True)
class _Option:
    stage: Stage
    nbytes: int
    time: float


class Search:
    def __init__(self, lowerer: Lowerer, plain: Program, cores: int) -> None:
        """`plain` is the graph lowered layer by layer."""
        self._lowerer, self._plain, self._cores = lowerer, plain, cores
        self._costs = plain.costs
        self._band_cost = functools.cache(self._band_cost)
        self._count = len(lowerer.layers)
        self._waiting = _live_bytes(plain, born=1)  # before each layer, and after the last

    def unbounded(self) -> Plan:
        """With memory to spare: each layer is whole, or in two halves where that is faster."""
        return self._cheapest([[*options] for options in self._roomy()], math.inf)

    def least_bytes(self) -> int:
        """The lowest budget that has a plan."""
        least = [0]
        for options in self._options:
            least.append(min(max(least[x.stage.layers.start], x.nbytes) for x in options))
        return least[-1]

    def within(self, budget: int) -> Plan:
        return self._cheapest(self._options, budget)

    def _cheapest(self, options: list[list[_Option]], budget: float) -> Plan:
        """`options` are by their last layer."""
        times: list[float] = [0]
        chosen: list[Stage] = []
        for ending_here in options:
            totals = [
                times[x.stage.layers.start] + x.time if x.nbytes <= budget else math.inf
                for x in ending_here
            ]
            times.append(min(totals))
            chosen.append(ending_here[totals.index(times[-1])].stage)
        plan, end = [], self._count
        while end:
            plan.append(chosen[end - 1])
            end = plan[-1].layers.start
        return tuple(reversed(plan))

    def _roomy(self) -> Iterator[list[_Option]]:
        for n, whole in enumerate(self._whole(self._plain, None)):
            layer = self._lowerer.layers[n]
            halves = layer and self._cores > 1 and self._sweeps(range(n, n + 1), layer.height)
            yield [whole, *itertools.islice(halves or (), 1)]

    @functools.cached_property
    def _options(self) -> list[list[_Option]]:
        lowerer, options = self._lowerer, list(self._roomy())
        for room in _ROOMS:
            program = lowerer.lower(lowerer.layer_by_layer(room))
            for n, option in enumerate(self._whole(program, room)):
                options[n].append(option)
        for first in range(self._count):
            layers: list[RowWise] = []
            for layer in lowerer.layers[first : first + LONGEST_SWEEP]:
                if not (layer and can_follow(layers, layer)):
                    break
                layers.append(layer)
                span = range(first, first + len(layers))
                lowest = min(each.height for each in layers)
                if len(layers) > 1 or self._cores > 1:
                    for band in (x for x in _BANDS if x < lowest):
                        options[span[-1]] += self._sweeps(span, band)
        return options

    def _whole(self, program: Program, room: int | None) -> Iterator[_Option]:
        live, saved = _live_bytes(program, born=0), [0] * self._count
        for (output, source), lead in program.leads().items():
            saved[source.last] = max(saved[source.last], _overlap(output.nbytes, source, lead))
        start = 0
        for n, piece in enumerate(program.pieces):
            steps, start = program.steps[start : piece.end], piece.end
            yield _Option(Stage(range(n, n + 1), 0, room), live[n] - saved[n], self._time(steps))

    def _sweeps(self, layers: range, band: int) -> Iterator[_Option]:
        """One for each amount of scratch, the most first."""
        sweep = self._lowerer.sweep(layers, band)
        made = np.diff(sweep.made)
        held = np.full(
            len(layers), self._waiting[layers.start] + self._output_bytes(sweep, layers)
        )
        moving = 0.0
        for line in sweep.lines.values():
            held[slice(None) if line.lasts else slice(line.first, line.last + 1)] += line.nbytes
            copy = self._costs.call + line.nbytes * _COPY_CYCLES * self._costs.other_kernels
            moving += line.lasts * np.count_nonzero(made[line.first]) * copy
        bands = made.max(1).tolist()
        for room in _ROOMS:
            time, nbytes = moving, 0
            for layer, rows, others in zip(sweep.layers, bands, held.tolist(), strict=True):
                band_time, scratch = self._band_cost(layer, rows, room)
                time += band_time * layer.height / rows
                nbytes = max(nbytes, others + scratch)
            yield _Option(Stage(layers, band, room), nbytes, time)

    def _output_bytes(self, sweep: Sweep, layers: range) -> int:
        """Of those that are whole, less what one of them can take of an input's place."""
        outputs = {n: x.op.output for n, x in enumerate(sweep.layers)}
        overlaps = [
            _overlap(y.nbytes, source, sweep.lead(n, x))
            for x in sweep.readers
            if x not in outputs.values()
            and isinstance(source := self._plain.addresses[x].base, Buffer)
            and source.last < layers.stop
            for n, y in outputs.items()
            if y not in sweep.lines
        ]
        whole = sum(y.nbytes for y in outputs.values() if y not in sweep.lines)
        return whole - max(overlaps, default=0)

    def _band_cost(self, layer: RowWise, rows: int, room: int) -> tuple[float, int]:
        """The time and the scratch of a band from the middle."""

        def anywhere(tensor: Tensor, _: range | None) -> Address:
            return Address(Buffer(tensor.name, 0, 0, 0))

        first, lowerer = (layer.height - rows) // 2, self._lowerer
        shares = lowerer.bands.shares(
            layer, range(first, first + rows), anywhere, room, self._cores
        )
        steps = functools.reduce(
            lambda own, other: side_by_side(own, other, lowerer.target),
            (fragment.steps for fragment, _ in shares),
        )
        return self._time(steps), sum(x.nbytes for each, _ in shares for x in each.scratch)

    def _time(self, steps: list[Step]) -> float:
        """With the weights streamed: a model that needs a plan seldom has room for them all."""
        blocks = (block for block, _ in itertools.groupby(step.constants for step in steps))
        streamed = sum(len(constant.data) for block in blocks for constant in block)
        return sum(step.time for step in steps) + streamed * self._costs.streamed_byte


def _live_bytes(program: Program, born: int) -> list[int]:
    """For each layer, the bytes of the buffers that live then, from `born` layers after birth."""
    changes = np.zeros(len(program.graph.operators) + 2, int)
    for buffer in program.buffers:
        changes[max(buffer.first + born, 0)] += buffer.nbytes
        changes[buffer.last + 1] -= buffer.nbytes
    return np.cumsum(changes).tolist()


def _overlap(nbytes: int, source: Buffer, lead: int) -> int:
    return max(0, min(nbytes - lead, source.nbytes))
