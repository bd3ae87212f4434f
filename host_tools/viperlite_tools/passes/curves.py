"""Elementwise layers that together are a function of one int8 tensor become one table.

SiLU is a LOGISTIC and a MUL, and a hard swish may be an ADD and two of those. Each would go over
the whole tensor, and a MUL takes several times as long as a lookup.
"""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, kind_of

_EVERY_VALUE = np.arange(-128, 128)
_FEWEST = 256  # elements: with fewer there is little to save, and a dump may as well show them


def tabulate_curves(graph: Graph) -> Graph:
    """The last layer of each such group stays, and reads the group's input."""
    wiring = Wiring(graph.operators, graph.kept_tensors)
    curves: dict[Tensor, tuple[Tensor, np.ndarray]] = {}  # each one's source, and its table
    operators = {op: op for op in graph.operators}
    for op in filter(_is_tabular, graph.operators):
        computed = [x for x in op.inputs if x.data is None]
        inner = [x for x in computed if x in curves and wiring.only_reader(x)]
        operands = {x: curves[x] if x in inner else (x, _EVERY_VALUE) for x in computed}
        if len(sources := {source for source, _ in operands.values()}) != 1:
            continue
        values = (operands[x][1] if x in operands else x.values.ravel() for x in op.inputs)
        stored, [source] = kind_of(op).stored, sources
        assert stored
        table = stored(op, *(each.astype(np.int64) for each in values)).clip(-128, 127)
        curves[op.output] = source, table
        if inner or len(computed) > 1:
            operators[op] = replace(op, inputs=[source], table=table)
        for absorbed in filter(None, map(wiring.writer, inner)):
            del operators[absorbed]
    return replace(graph, operators=list(operators.values()))


def _is_tabular(op: Operator) -> bool:
    """Whether its operands are single constants or have its own shape."""
    return (
        has(op, Trait.ELEMENTWISE)
        and kind_of(op).stored is not None
        and op.output.size >= _FEWEST
        and all(x.dtype == "int8" and not x.is_variable for x in (*op.inputs, op.output))
        and all(x.shape == op.output.shape if x.data is None else x.size == 1 for x in op.inputs)
    )
