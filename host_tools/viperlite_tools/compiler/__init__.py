"""A graph in, a table and its code out: check, fuse, choose a plan that fits, build, write."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

from viperlite.table import DRIVER_RESERVE, HEAP_RESERVE
from viperlite_tools.codegen import build_module
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.building import Build, build
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.compiler.memory import Memory, needs
from viperlite_tools.errors import ModelError, UsageError
from viperlite_tools.graph import Graph
from viperlite_tools.passes.checking import check
from viperlite_tools.passes.fusion import fuse
from viperlite_tools.planning import Lowerer, Plan
from viperlite_tools.planning.search import Search
from viperlite_tools.schedule.writer import write_table

_BUDGET_RATIO = 1.025  # between the budgets that are tried
_CLOSE = 1.25  # a budget within this much of the least may give a smaller arena than that does

# What a plan leaves free, of the heap and in one piece. A model that has to be cut down anyway
# leaves a program its usual share, if it can.
_FOR_A_PROGRAM = HEAP_RESERVE, DRIVER_RESERVE
_FOR_THE_SERVER = 8192, 0


def compile_graph(graph: Graph, target: Target, memory: Memory | None = None) -> CompiledModel:
    return Compiler(graph, target).compile(memory)


class Compiler:
    """Keeps its work, so that compiling for more boards with one chip is quick."""

    def __init__(self, graph: Graph, target: Target) -> None:
        check(graph)
        if graph.cores > 1 and not target.has_second_core:
            raise UsageError(
                "MicroPython can use a second core only on an RP2040 or RP2350: on an ESP32 it "
                "runs every thread on one. Leave out --cores 2"
            )
        self._graph, self._target = graph, target
        self._lowerer = Lowerer(fuse(graph), target)
        self._build = functools.cache(self._build)
        self._search = functools.cache(self._search)

    def compile(self, memory: Memory | None = None) -> CompiledModel:
        """The fastest plan that fits. If none fits `memory`, the smallest, for its figures."""
        graph, target = self._graph, self._target
        chosen = self._choose(graph.cores, memory)
        if graph.max_arena and chosen.compiled.arena_bytes > graph.max_arena:
            raise ModelError(_too_small(chosen.compiled, graph.max_arena))
        builds = {graph.cores: chosen}
        if target.has_second_core:  # so that load() can choose
            other = self._choose(3 - graph.cores, memory)
            if self._excess(other, memory, (0, 0)) <= 0:
                builds[3 - graph.cores] = other
        code = {name: mpy for each in builds.values() for name, mpy in each.compiled.code.items()}
        if 2 in builds:
            second_core = build_module("second_core", target)
            code[second_core.file_name] = second_core.mpy
        ways = [builds[cores].way if cores in builds else None for cores in (1, 2)]
        table = write_table(graph, list(code), chosen.program.states, ways, graph.cores)
        return replace(chosen.compiled, table=table, code=code)

    def _choose(self, cores: int, memory: Memory | None) -> Build:
        plain = self._lowerer.layer_by_layer()
        fastest = found = self._build(self._search(2).unbounded() if cores > 1 else plain, cores)
        if self._excess(fastest, memory, _FOR_THE_SERVER) <= 0:
            return fastest
        for reserves in (_FOR_A_PROGRAM, _FOR_THE_SERVER, (0, 0)):
            excess = functools.partial(self._excess, memory=memory, reserves=reserves)
            found = self._fit(fastest, excess) if excess(fastest) > 0 else fastest
            if excess(found) <= 0:
                break
        return found

    def _fit(self, fastest: Build, excess: Callable[[Build], int]) -> Build:
        """Try budgets from the likeliest down, and then any that might be smaller in fact.

        They are the same whatever the limit, so the least that an error names can be had.
        """
        cores, most = fastest.program.cores, fastest.compiled.arena_bytes
        search, state = self._search(cores), sum(len(x.data) for x in fastest.program.states)
        least = max(search.least_bytes(), 1)
        ladder = (round(least * _BUDGET_RATIO**n) for n in itertools.count(1))
        budgets = [least, *itertools.takewhile(lambda budget: budget < most, ladder)]
        likeliest, smallest = most - state - excess(fastest), fastest
        lower = [budget for budget in budgets if budget <= likeliest]
        for budget in lower[::-1] + budgets[len(lower) :]:
            if budget > likeliest and budget > min(smallest.compiled.arena_bytes, least * _CLOSE):
                continue
            candidate = self._build(search.within(budget), cores)
            if excess(candidate) <= 0:
                return candidate
            likeliest = min(likeliest, budget - excess(candidate) // 2)
            smallest = min(smallest, candidate, key=lambda x: x.compiled.arena_bytes)
        return smallest

    def _excess(self, built: Build, memory: Memory | None, reserves: tuple[int, int]) -> int:
        """The bytes by which it is too large."""
        compiled, limit = built.compiled, self._graph.max_arena
        wants = zip(needs(memory, compiled) if memory else (), reserves, strict=False)
        excesses = [needed + reserve - free for (needed, free, _), reserve in wants]
        return max([compiled.arena_bytes - limit if limit else 0, *excesses])

    def _search(self, cores: int) -> Search:
        plain = self._build(self._lowerer.layer_by_layer(), 1)
        return Search(self._lowerer, plain.program, cores)

    def _build(self, plan: Plan, cores: int) -> Build:
        return build(self._graph, plan, self._lowerer.lower(plan, cores), self._target)


def _too_small(compiled: CompiledModel, limit: int) -> str:
    """The layer that sets the arena is the one at which most bytes are alive."""
    count = len(compiled.layers)
    live = [
        sum(x.nbytes for x in compiled.buffers if x.first <= n <= x.last) for n in range(count)
    ]
    return (
        f"{compiled.graph.name} cannot run in an arena of {limit:,} bytes. The least is "
        f"{compiled.arena_bytes:,}, which {compiled.layers[live.index(max(live))].operator} sets: "
        f"give --max-arena {compiled.arena_bytes} or more, or use a smaller model"
    )
