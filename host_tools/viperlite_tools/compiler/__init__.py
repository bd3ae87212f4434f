"""A graph in, a table and its code out: check, fuse, choose a plan that fits, build, write."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable
from dataclasses import replace

from viperlite.table import DRIVER_RESERVE, HEAP_RESERVE
from viperlite_tools.codegen import build_module
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.building import Build, build
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.compiler.memory import Memory, check_arena, needs
from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Graph
from viperlite_tools.passes.checking import check
from viperlite_tools.passes.fusion import fuse
from viperlite_tools.planning import Lowerer, Plan
from viperlite_tools.planning.search import Search
from viperlite_tools.schedule.writer import write_table

_BUDGET_RATIO = 1.02  # between the budgets that are tried
_NEAR_THE_LEAST = 8  # budgets: a plan's estimate leaves out its gaps, so any may be the smallest

# What a plan leaves free, of the heap and in one piece. A model that has to be cut down anyway
# leaves a program its usual share, if it can.
_FOR_A_PROGRAM = HEAP_RESERVE, DRIVER_RESERVE
_FOR_THE_SERVER = 8192, 0


def compile_graph(graph: Graph, target: Target, memory: Memory | None = None) -> CompiledModel:
    compiled = Compiler(graph, target).compile(memory)
    check_arena(compiled)
    return compiled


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
        self._lower = functools.cache(self._lowerer.lower)
        self._build = functools.cache(self._build)
        self._search = functools.cache(self._search)

    def compile(self, memory: Memory | None = None) -> CompiledModel:
        """The fastest plan that fits. If none does, the smallest, for its figures."""
        graph, target = self._graph, self._target
        chosen = self._choose(graph.cores, memory)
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
        if all(ways) and not any(step.partner for step in builds[2].program.steps):
            ways = [chosen.way] * 2  # no step is large enough to share
        table = write_table(graph, list(code), chosen.program.states, ways, graph.cores)
        return replace(chosen.compiled, table=table, code=code)

    def unbounded(self) -> CompiledModel:
        """As it would be with all the memory that it could use. It has no table."""
        return self._fastest(self._graph.cores).compiled

    def _fastest(self, cores: int) -> Build:
        plan = self._search(cores).unbounded() if cores > 1 else self._lowerer.layer_by_layer()
        return self._build(plan, cores)

    def _choose(self, cores: int, memory: Memory | None) -> Build:
        fastest = found = self._fastest(cores)
        if self._excess(fastest, memory, _FOR_THE_SERVER) <= 0:
            return fastest
        for reserves in (_FOR_A_PROGRAM, _FOR_THE_SERVER, (0, 0)):
            excess = functools.partial(self._excess, memory=memory, reserves=reserves)
            found = self._fit(fastest, excess) if excess(fastest) > 0 else fastest
            if excess(found) <= 0:
                break
        return found

    def _fit(self, fastest: Build, excess: Callable[[Build], int]) -> Build:
        """Try budgets from the likeliest down, and failing that, all those near the least.

        They are the same whatever the limit, so the least that an error names can be had.
        """
        cores, most = fastest.program.cores, fastest.compiled.arena_bytes
        search, state = self._search(cores), sum(len(x.data) for x in fastest.program.states)
        ladder = (round(_BUDGET_RATIO**n) for n in itertools.count())
        budgets = list(itertools.takewhile(lambda budget: budget < most, ladder))
        likeliest = (most - state - excess(fastest)) * _BUDGET_RATIO**3  # an estimate may be high
        for budget in reversed(budgets):
            if budget <= likeliest:
                if not (plan := search.within(budget)):
                    break
                if (over := excess(built := self._build(plan, cores, True))) <= 0:
                    return built
                likeliest = budget - over // 2 * (over > budget // 5)
        least = bisect.bisect(budgets, False, key=lambda budget: bool(search.within(budget)))
        plans = filter(None, map(search.within, budgets[least : least + _NEAR_THE_LEAST][::-1]))
        builds = [fastest, *(self._build(plan, cores, True) for plan in plans)]
        return min(builds, key=lambda each: max(excess(each), 0))

    def _excess(self, built: Build, memory: Memory | None, reserves: tuple[int, int]) -> int:
        """The bytes by which it is too large."""
        compiled, limit = built.compiled, self._graph.max_arena
        wants = zip(needs(memory, compiled) if memory else (), reserves, strict=False)
        excesses = [needed + reserve - free for (needed, free, _), reserve in wants]
        return max([compiled.arena_bytes - limit if limit else 0, *excesses])

    def _search(self, cores: int) -> Search:
        return Search(self._lowerer, self._lower(self._lowerer.layer_by_layer(), cores))

    def _build(self, plan: Plan, cores: int, is_tight: bool = False) -> Build:
        return build(self._graph, plan, self._lower(plan, cores), self._target, is_tight)
