"""Finds the few layers that cost accuracy in int8, and the least type that suits each."""

import itertools
from collections.abc import Callable

import numpy as np

from viperlite_tools.graph import Operator
from viperlite_tools.quantizer import layers
from viperlite_tools.quantizer.conversion import Converter, Plan

_MOST_PARTS = 32  # that are tried apart. A longer model's neighbouring layers are tried together
_AIM = 0.5  # of the tolerated loss, once layers have to be raised: the search's rows flatter it
_SLACK = {"int16": 0.1, "int8": 0}

Part = tuple[Operator, ...]


def search(converter: Converter, base: Plan, loss_of: Callable[[Plan], float]) -> Plan:
    """`base` has the layers whose type is settled."""
    if loss_of(base) <= 1:
        return base
    parts = _parts(converter, base)

    def plan(types: dict[Part, str]) -> Plan:
        return {**base, **{op: dtype for part, dtype in types.items() for op in part}}

    # Errors of rounding add up, so each part's shows best when all others are exact.
    exact = dict.fromkeys(parts, "float32")
    harm = {part: loss_of(plan(exact | {part: "int8"})) for part in parts}
    types: dict[Part, str] = {}
    for part in sorted(parts, key=lambda part: harm[part] / _work(part), reverse=True):
        types[part] = "float32"
        if loss_of(plan(types)) <= _AIM:
            break
    # First to int16, which takes next to nothing of the tolerance.
    costliest = sorted(types, key=_work, reverse=True)
    for dtype, part in itertools.product(("int16", "int8"), costliest):
        can_have = any(converter.type_of(op, dtype) == dtype for op in part)
        if can_have and loss_of(plan(types | {part: dtype})) <= _AIM + _SLACK[dtype]:
            types[part] = dtype
    return plan(types)


def _parts(converter: Converter, base: Plan) -> list[Part]:
    groups = [
        tuple(group)
        for group in layers.twins(converter.graph)
        if group[0] not in base and layers.kind_of(group[0]) not in layers.CHOOSING
        if any(converter.type_of(op, "int8") != "float32" for op in group)
    ]
    runs = np.array_split(np.arange(len(groups)), _MOST_PARTS)
    return [sum((groups[number] for number in run), ()) for run in runs if len(run)]


def _work(part: Part) -> int:
    """Roughly in multiply-adds. Rescaling a value takes as long as several."""
    return sum(layers.multiply_adds(op) + 10 * sum(y.size for y in op.outputs) + 1 for op in part)
