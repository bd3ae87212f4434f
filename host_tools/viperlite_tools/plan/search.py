"""Finds the fastest plan whose every stage keeps to a budget of arena.

A stage has at most a fixed number of layers, so the work is linear in the model's. Times and
scratch come from the real lowerings. The arena is an estimate, as if buffers left no gaps.
Behind a data cache, times include its misses, and so a sweep may be faster than whole layers.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from viperlite_tools.codegen.data_cache import LINE_CYCLES
from viperlite_tools.graph import Tensor
from viperlite_tools.plan.bands import side_by_side
from viperlite_tools.plan.misses import Footprint, missed_lines, round_bytes, share_lost
from viperlite_tools.plan.rows import RowWise
from viperlite_tools.plan.stages import Lowerer, Plan, lower_again
from viperlite_tools.plan.sweep import Sweep, can_follow
from viperlite_tools.plan.weights import block_bytes, streamed_bytes
from viperlite_tools.table.places import Stage
from viperlite_tools.table.program import Address, Buffer, Program, Step, Task

LONGEST_SWEEP = 12  # layers
_BANDS = (1, 2, 4, 8, 16)
_SCRATCH_LIMITS = (16384, 12288, 8192, 6144, 4096, 2048, 1024, 768, 512, 0)
_CACHED_SCRATCH = 2048  # is tried as well, as it leaves more of a cache to the rows
_PER_LAYER = 0.001  # of a sweep's time, for its records: a longer one must be worth their heap
_COPY_CYCLES = 2  # for a byte of a line's rows, as viper on a Pico


@dataclass(frozen=True)
class _Candidate:
    stage: Stage
    nbytes: int
    time: float


@dataclass(frozen=True)
class _SweepShape:
    """Of a sweep, before its layers are given scratch."""

    layers: range
    band: int
    rows: list[int]  # for each layer: the most that it makes in a round,
    held: list[int]  # and the bytes that are alive then
    moving: float  # the time that its lines take to move up
    rounds: int
    footprints: list[Footprint]  # without scratch


class Search:
    def __init__(self, lowerer: Lowerer, plain: Program) -> None:
        """`plain` is the graph lowered layer by layer."""
        self._lowerer, self._plain, self._cores = lowerer, plain, plain.cores
        self.within = functools.cache(self.within)
        self._band_cost = functools.cache(self._band_cost)
        self._shape = functools.cache(self._shape)
        self._shapes = functools.cache(self._shapes)
        self._limited = functools.cache(self._limited)
        self._waiting = _live_bytes(plain, born=1)  # before each layer
        self._live = _live_bytes(plain, born=0)
        saved, ends = _saved_bytes(plain), [0, *(task.end for task in plain.tasks)]
        steps = [plain.steps[start:end] for start, end in itertools.pairwise(ends)]
        self._is_cached = plain.tuning.is_cached
        self._footprints = list(map(_footprint, plain.tasks, steps))
        self._model_bytes = max(self._live) + sum(sum(x.blocks) for x in self._footprints)
        self._whole = [
            self._candidate(Stage(range(n, n + 1)), self._live[n] - saved[n], self._time(own))
            for n, own in enumerate(steps)
        ]
        self._fastest = [
            min((whole, *self._halves(n)), key=lambda x: x.time)
            for n, whole in enumerate(self._whole)
        ]

    def unbounded(self) -> Plan:
        """With no cache each layer is whole, or in two halves where that is faster."""
        plan = self._is_cached and self.within(sys.maxsize)
        return plan or tuple(candidate.stage for candidate in self._fastest)

    def misses(self, stage: Stage) -> list[float]:
        """For each of its layers, the lines that pass between the cache and PSRAM."""
        if not stage.band:
            return missed_lines([self._footprints[stage.layers.start]], 1, self._model_bytes)
        shape = self._shape(stage.layers, stage.band)
        limits = (limit or 0 for limit in stage.scratch_limits)
        costs = map(self._band_cost, shape.layers, shape.rows, limits)
        footprints = [
            x._replace(scratch=scratch)
            for x, (_, scratch) in zip(shape.footprints, costs, strict=True)
        ]
        return missed_lines(footprints, shape.rounds, self._model_bytes)

    def within(self, budget: int) -> Plan | None:
        """A stage is worth a look only if one of its layers outgrows the budget, or a cache."""
        times: list[float] = [0]  # of the best plan for that many layers
        chosen: list[Stage] = []
        tight = -1  # the latest layer that is over the budget at its fastest
        spilling = -1  # and the latest whose tensors do not stay in the cache
        earliest = 0  # the first layer at which a sweep that ends here may start
        layers = self._lowerer.layers
        for last, fastest in enumerate(self._fastest):
            tight = last if fastest.nbytes > budget else tight
            candidates = [fastest, self._whole[last]]
            earliest = max(earliest, last + 1 - LONGEST_SWEEP) if layers[last] else last
            own = self._footprints[last]
            spilling = last if self._is_cached and share_lost(own.read + own.written) else spilling
            for first in range(earliest, max(tight, spilling) + 1):
                if times[first] < math.inf:
                    ways = self._leaner if first <= tight else self._in_the_cache
                    candidates += ways(range(first, last + 1), budget)
            totals = {
                x.stage: times[x.stage.layers.start] + x.time if x.nbytes <= budget else math.inf
                for x in candidates
            }
            chosen.append(min(totals, key=totals.__getitem__))
            times.append(totals[chosen[-1]])
            if min(times[-LONGEST_SWEEP:]) == math.inf:
                return None
        plan, end = [], len(chosen)
        while end:
            plan.append(chosen[end - 1])
            end = plan[-1].layers.start
        return tuple(reversed(plan)) if times[-1] < math.inf else None

    def _halves(self, n: int) -> Iterator[_Candidate]:
        """Each core has the scratch that one core would."""
        if self._cores > 1 and (layer := self._lowerer.layers[n]):
            scratch_limit = sum(buffer.nbytes for buffer in self._plain.tasks[n].scratch)
            yield self._swept(self._shape(range(n, n + 1), layer.height), [scratch_limit])

    def _leaner(self, layers: range, budget: int) -> Iterator[_Candidate]:
        """The ways to run these layers as one stage. Each has the most scratch that fits."""
        if len(layers) == 1 and layers.start in self._plain.can_use_less_scratch:
            candidates = (self._limited(layers.start, limit) for limit in _SCRATCH_LIMITS)
            yield from itertools.islice((x for x in candidates if x.nbytes <= budget), 1)
        for shape in self._shapes(layers):
            yield from self._with_scratch(shape, budget)

    def _in_the_cache(self, layers: range, budget: int) -> Iterator[_Candidate]:
        """The sweeps of these layers whose rounds may fit it."""
        if share_lost(sum(sum(self._footprints[n].blocks) for n in layers)) < 1:
            for shape in self._shapes(layers):
                if share_lost(round_bytes(shape.footprints, shape.rounds)) < 1:
                    yield from self._with_scratch(shape, budget)

    def _with_scratch(self, shape: _SweepShape, budget: int) -> Iterator[_Candidate]:
        """The most that fits the budget; and behind a cache, less."""
        if max(shape.held) <= budget:
            for most in (budget, _CACHED_SCRATCH) if self._is_cached else (budget,):
                spare = (min(budget - held, most) for held in shape.held)
                yield self._swept(
                    shape, list(map(self._most_scratch, shape.layers, shape.rows, spare))
                )

    def _most_scratch(self, n: int, rows: int, spare: int) -> int:
        scratch_limits = (x for x in _SCRATCH_LIMITS if x * self._cores <= spare * 2)
        return next((x for x in scratch_limits if self._band_cost(n, rows, x)[1] <= spare), 0)

    def _limited(self, n: int, scratch_limit: int) -> _Candidate:
        """A whole layer that keeps to that much scratch."""
        program = lower_again(self._plain, n, scratch_limit)
        usual, own = (
            sum(x.nbytes for x in task.scratch) for task in (self._plain.tasks[n], *program.tasks)
        )
        nbytes = self._live[n] - usual + own - _saved_bytes(program)[n]
        stage = Stage(range(n, n + 1), scratch_limits=(scratch_limit,))
        return self._candidate(stage, nbytes, self._time(program.steps))

    def _shapes(self, layers: range) -> list[_SweepShape]:
        chain: list[RowWise] = []
        for layer in self._lowerer.layers[layers.start : layers.stop]:
            if not (layer and can_follow(chain, layer)):
                return []
            chain.append(layer)
        lowest = min(layer.height for layer in chain)
        is_useful = len(layers) > 1 or self._cores > 1
        return [self._shape(layers, band) for band in _BANDS if is_useful and band < lowest]

    def _shape(self, layers: range, band: int) -> _SweepShape:
        sweep, costs = self._lowerer.sweep(layers, band), self._plain.costs
        made, moving = np.diff(sweep.made), 0.0
        held = np.full(
            len(layers), self._waiting[layers.start] + self._output_bytes(sweep, layers)
        )
        for line in sweep.lines.values():
            held[slice(None) if line.lasts else slice(line.first, line.last + 1)] += line.nbytes
            copy = costs.call + line.nbytes * _COPY_CYCLES * costs.other_kernels
            if line.lasts:
                moving += np.count_nonzero(made[line.first]) * copy
        footprints = [self._swept_footprint(sweep, layers, n) for n in layers if self._is_cached]
        rows, rounds = made.max(1).tolist(), made.shape[1]
        return _SweepShape(layers, band, rows, held.tolist(), moving, rounds, footprints)

    def _swept_footprint(self, sweep: Sweep, layers: range, n: int) -> Footprint:
        position = n - layers.start
        op, made = sweep.layers[position].op, {x.op.output for x in sweep.layers}
        read = sum(
            x.nbytes for x in sweep.readers if x not in made and sweep.readers[x][0] == position
        )
        line = sweep.lines.get(op.output)
        written, rows = (0, line.nbytes) if line else (op.output.nbytes, 0)
        return Footprint(read, written, rows, 0, self._footprints[n].blocks)

    def _swept(self, shape: _SweepShape, scratch_limits: list[int]) -> _Candidate:
        times, scratch = zip(
            *map(self._band_cost, shape.layers, shape.rows, scratch_limits), strict=True
        )
        time = (shape.moving + sum(times)) * (1 + _PER_LAYER * len(scratch_limits))
        nbytes = max(map(operator.add, shape.held, scratch))
        return self._candidate(
            Stage(shape.layers, shape.band, tuple(scratch_limits)), nbytes, time
        )

    def _candidate(self, stage: Stage, nbytes: int, time: float) -> _Candidate:
        waiting = LINE_CYCLES * sum(self.misses(stage)) if self._is_cached else 0
        return _Candidate(stage, nbytes, time + waiting)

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

    def _band_cost(self, n: int, rows: int, scratch_limit: int) -> tuple[float, int]:
        """A layer's time and scratch in bands of that many rows, going by one from the middle."""
        layer = self._lowerer.layers[n]
        assert layer

        def anywhere(tensor: Tensor, _: range | None) -> Address:
            return Address(Buffer(tensor.name, 0, 0, 0))

        first, lowerer = (layer.height - rows) // 2, self._lowerer
        shares = lowerer.bands.shares(
            layer, range(first, first + rows), anywhere, scratch_limit, self._cores
        )
        steps = functools.reduce(
            lambda own, other: side_by_side(own, other, lowerer.target),
            (fragment.steps for fragment, _ in shares),
        )
        scratch = sum(buffer.nbytes for fragment, _ in shares for buffer in fragment.scratch)
        return self._time(steps) * layer.height / rows, scratch

    def _time(self, steps: list[Step]) -> float:
        """With the weights streamed: a model that needs a plan seldom has space for them all."""
        reading = 0 if self._is_cached else streamed_bytes(steps) * self._plain.costs.streamed_byte
        return sum(step.time for step in steps) + reading


def _footprint(task: Task, steps: list[Step]) -> Footprint:
    """Of a whole layer. One with no steps, such as a RESHAPE, touches nothing."""
    read, written = (
        sum({x.address: x.nbytes for x in spans if steps}.values())
        for spans in (task.reads, task.writes)
    )
    blocks = [block_bytes(block) for block in dict.fromkeys(x.constants for x in steps)]
    return Footprint(read, written, 0, sum(x.nbytes for x in task.scratch), blocks)


def _live_bytes(program: Program, born: int) -> list[int]:
    """For each layer, the bytes of the buffers that live then, from `born` layers after birth."""
    changes = np.zeros(len(program.graph.operators) + 2, int)
    for buffer in program.buffers:
        changes[max(buffer.first + born, 0)] += buffer.nbytes
        changes[buffer.last + 1] -= buffer.nbytes
    return np.cumsum(changes).tolist()


def _saved_bytes(program: Program) -> Counter[int]:
    """By layer: the most that its output can take of an input's place."""
    saved: Counter[int] = Counter()
    for (output, source), lead in program.leads().items():
        saved[source.last] = max(saved[source.last], _overlap(output.nbytes, source, lead))
    return saved


def _overlap(nbytes: int, source: Buffer, lead: int) -> int:
    return max(0, min(nbytes - lead, source.nbytes))
