"""Chooses the fastest plan that fits a board's memory and the user's limit.

The search works from estimates, and only a plan that has been built has exact sizes. So this asks
the search for plans within ever smaller budgets of arena, and builds each until one fits.
"""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from viperlite.table import DRIVER_RESERVE, HEAP_RESERVE
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.building import Build, build
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.errors import ModelError, UsageError
from viperlite_tools.graph import Graph
from viperlite_tools.model import Model
from viperlite_tools.plan.memory import Memory, needs
from viperlite_tools.plan.search import Search
from viperlite_tools.plan.stages import Lowerer, Plan

_BUDGET_RATIO = 1.02  # between the budgets that are tried
_ESTIMATES_MAY_BE_HIGH = _BUDGET_RATIO**3
_NEAR_THE_LEAST = 8  # budgets: a plan's estimate leaves out its gaps, so any may be the smallest
_FLASH_FOR_A_BYTE = 1.1  # of weights or code, with the steps and the filesystem's own bytes
_CLEAR_MISS = 0.1  # of the arena: more than the others near the least would save
_MOST_FOR_SPEED = 16384  # bytes of heap: more than a lean target would save


class _Reserve(NamedTuple):
    """The bytes that a plan leaves free."""

    of_heap: int
    in_one_piece: int


_FOR_A_PROGRAM = _Reserve(HEAP_RESERVE, DRIVER_RESERVE)
_FOR_THE_SERVER = _Reserve(8192, 0)
_NOTHING = _Reserve(0, 0)


class Fitter:
    """Keeps its work, so that fitting a model to more boards with one chip is quick."""

    def __init__(self, model: Model, fused: Graph, target: Target) -> None:
        if model.options.cores > 1 and not target.has_second_core:
            raise UsageError(
                "a second core can be used only on an RP2040 or RP2350 with the Arm firmware: on "
                "an ESP32, MicroPython runs every thread on one. Leave out --cores 2"
            )
        self._model, self._target = model, target
        self._lowerer = Lowerer(fused, target)
        self._lower = functools.cache(self._lowerer.lower)
        self._build = functools.cache(self._build)
        self._search = functools.cache(self._search)
        self._plainer = target.fallback and Fitter(model, fused, target.fallback)

    @functools.cached_property
    def _leaner(self) -> Fitter:
        return Fitter(self._model, self._lowerer.graph, replace(self._target, is_lean=True))

    def builds(self, memory: Memory | None) -> list[Build]:
        """For the cores that were asked for; then for the other number, if that fits too.

        If no plan fits, the first is the smallest that there is, for its figures.
        """
        cores = self._model.options.cores
        builds = [self.choose(cores, memory)]
        if self._plainer and any(self._overruns(builds, memory)):
            # A vector unit's code and weights are larger, which is no reason to refuse a model.
            choices = builds, self._plainer.builds(memory)
            return min(choices, key=lambda each: self._overruns(each, memory))
        if self.lean_may_help(builds[0], memory):
            choices = builds, self._leaner.builds(memory)
            return min(choices, key=lambda each: self._overruns(each, memory))
        if self._target.has_second_core:
            other = self.choose(2 if cores == 1 else 1, memory)
            if self._excess(other, memory, _NOTHING) <= 0:
                builds.append(other)
        return builds

    def lean_may_help(self, built: Build, memory: Memory | None) -> bool:
        short = self._excess(built, memory, _FOR_THE_SERVER)
        return bool(memory) and not self._target.is_lean and 0 < short < _MOST_FOR_SPEED

    def fastest(self, cores: int) -> Build:
        """With all the memory that it could use."""
        is_plain = cores == 1 and not self._target.is_cached
        plan = self._lowerer.layer_by_layer() if is_plain else self._search(cores).unbounded()
        return self._build(plan, cores)

    def far_too_large(self, memory: Memory) -> Build | None:
        """One of the smallest plans, if both it and the search's estimates rule the board out.

        That is much quicker than finding the very smallest, as `builds` does.
        """
        if self._plainer:  # whose plans are the smaller
            return self._plainer.far_too_large(memory)
        cores = self._model.options.cores
        fastest = self.fastest(cores)
        if (over := self._excess(fastest, memory, _NOTHING)) <= 0:
            return None
        search = self._search(cores)
        if search.within(round(_ceiling(fastest, over))):
            return None
        plan = next(_near_the_least(search, _budgets(fastest)), None)
        built = self._build(plan, cores, is_tight=True) if plan else fastest
        is_clear = self._excess(built, memory, _NOTHING) > built.compiled.arena_bytes * _CLEAR_MISS
        return built if is_clear else None

    def choose(self, cores: int, memory: Memory | None) -> Build:
        """The fastest plan that fits, or else the smallest."""
        fastest = found = self.fastest(cores)
        if self._excess(fastest, memory, _FOR_THE_SERVER) <= 0:
            return fastest
        # A model that has to be cut down anyway leaves a program its usual share, if it can.
        for reserve in (_FOR_A_PROGRAM, _FOR_THE_SERVER, _NOTHING):
            excess = functools.partial(self._excess, memory=memory, reserve=reserve)
            found = self._cut_down(fastest, excess) if excess(fastest) > 0 else fastest
            # So near the limit, the heap's gaps decide, and the smallest plan has the best chance.
            required = reserve if reserve == _FOR_A_PROGRAM else _NOTHING
            if self._excess(found, memory, required) <= 0:
                break
        return found

    def _cut_down(self, fastest: Build, excess: Callable[[Build], int]) -> Build:
        """Try budgets from the largest that may fit downwards, then all those near the least.

        The budgets are the same whatever the limit, so the least that an error names can be had.
        """
        cores, budgets = fastest.program.cores, _budgets(fastest)
        search, ceiling = self._search(cores), _ceiling(fastest, excess(fastest))
        for budget in reversed(budgets):
            if budget > ceiling:
                continue
            if not (plan := search.within(budget)):
                break
            built = self._build(plan, cores, is_tight=True)
            if (over := excess(built)) <= 0:
                return built
            is_far_off = over > budget // 5
            if is_far_off:  # the next few budgets would fail too
                ceiling = budget - over // 2

        plans = reversed(list(_near_the_least(search, budgets)))
        builds = [fastest, *(self._build(plan, cores, is_tight=True) for plan in plans)]
        return min(builds, key=lambda each: max(excess(each), 0))

    def _excess(self, built: Build, memory: Memory | None, reserve: _Reserve) -> int:
        """The bytes by which it is too large."""
        compiled, limit = built.compiled, self._model.options.max_arena
        excesses = [compiled.arena_bytes - limit if limit else 0]
        if memory:
            for need, spare in zip(needs(memory, compiled), reserve, strict=True):
                excesses.append(need.needed + spare - need.free)
        return max(excesses)

    def _overruns(self, builds: list[Build], memory: Memory | None) -> list[int]:
        """The bytes by which the first is too large in each way, the gravest first."""
        built, compiled = builds[0], builds[0].compiled
        flash = round((compiled.weight_bytes + compiled.code_bytes) * _FLASH_FOR_A_BYTE)
        overruns = [
            self._excess(built, memory, _NOTHING),
            flash - memory.filesystem_bytes if memory else 0,
            self._excess(built, memory, _FOR_THE_SERVER),
        ]
        return [max(each, 0) for each in overruns]

    def _search(self, cores: int) -> Search:
        return Search(self._lowerer, self._lower(self._lowerer.layer_by_layer(), cores))

    def _build(self, plan: Plan, cores: int, is_tight: bool = False) -> Build:
        misses = []
        if self._target.is_cached:
            misses = [x for stage in plan for x in self._search(cores).misses(stage)]
        return build(self._model, plan, self._lower(plan, cores), self._target, is_tight, misses)


def _budgets(fastest: Build) -> list[int]:
    ladder = (round(_BUDGET_RATIO**n) for n in itertools.count())
    return list(itertools.takewhile(lambda budget: budget < fastest.compiled.arena_bytes, ladder))


def _ceiling(fastest: Build, excess: int) -> float:
    """The largest budget whose plan may fit."""
    state_bytes = sum(len(state.data) for state in fastest.program.states)
    return (fastest.compiled.arena_bytes - state_bytes - excess) * _ESTIMATES_MAY_BE_HIGH


def _near_the_least(search: Search, budgets: list[int]) -> Iterator[Plan]:
    least = bisect.bisect(budgets, False, key=lambda budget: bool(search.within(budget)))
    return filter(None, map(search.within, budgets[least : least + _NEAR_THE_LEAST]))


def check_arena(compiled: CompiledModel) -> None:
    """Refuse the smallest plan that there is, if it is over the user's limit."""
    model, least = compiled.graph, compiled.arena_bytes
    limit = model.options.max_arena
    if limit and least > limit:
        live = np.zeros(len(compiled.layers), int)
        for buffer in compiled.buffers:
            live[max(buffer.first, 0) : buffer.last + 1] += buffer.nbytes
        cause = f", which {compiled.layers[live.argmax()].operator} sets" if live.size else ""
        raise ModelError(
            f"{model.name} cannot run in an arena of {limit:,} bytes. The least is "
            f"{least:,}{cause}: give --max-arena {least} or more, or use a smaller model"
        )
