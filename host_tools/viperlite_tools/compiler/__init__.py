"""The pipeline: a model in, its table and its code out."""

from __future__ import annotations

from dataclasses import replace

from viperlite_tools import catalogue
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.bundling import bundle
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.compiler.fitting import Fitter, check_arena
from viperlite_tools.graph import Graph
from viperlite_tools.model import Model
from viperlite_tools.passes import for_the_board
from viperlite_tools.plan.memory import Memory


def compile_graph(graph: Graph, target: Target, memory: Memory | None = None) -> CompiledModel:
    """With no `memory`, only the model's own `max_arena` limits the plan."""
    model = Model.of(graph).with_decoder()

    # Every layer has a lowering, and keeps that lowering's rules.
    catalogue.check(model)

    # Padding goes into the windows that follow it, and float wrappers into `predict()`.
    # Channels that cannot change the output are dropped.
    fused = for_the_board(model)

    # The fastest plan that fits. Each candidate is lowered to steps, laid out in an arena,
    # and given its machine code: see building.py.
    builds = Fitter(model, fused, target).builds(memory)

    # One table holds the schedules for one core and for two, each replayed to show it safe.
    compiled = bundle(builds)
    check_arena(compiled)
    return replace(compiled, graph=Model.of(graph))
