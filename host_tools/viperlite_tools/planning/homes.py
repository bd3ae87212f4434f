"""Lets a recurrent layer write each time step's output straight into the tensor that joins them.

That saves the copies, and the memory planner sees one buffer where it would see one for each step.
"""

import math

from viperlite_tools.graph import RESHAPES, Graph, Tensor
from viperlite_tools.schedule.planner import ALIGNMENT

_MANY = 8  # inputs. Fewer are branches, which may well be cheaper to keep apart until they join


def homes(graph: Graph) -> dict[Tensor, tuple[Tensor, int]]:
    """For such an output: the joined tensor, and its offset there."""
    found, views = {}, {}
    for op in graph.operators:
        if op.kind in RESHAPES and not op.lowering:
            views[op.output] = views.get(op.inputs[0], op.inputs[0])
        if op.kind in ("CONCATENATION", "PACK") and len(op.inputs) >= _MANY and not op.lowering:
            y, offset = op.output, 0
            if math.prod(y.shape[: op.options["axis"]]) == 1 and not y.is_variable:
                for x in op.inputs:
                    if offset % ALIGNMENT == x.nbytes % ALIGNMENT == 0:
                        found.setdefault(views.get(x, x), (y, offset))
                    offset += x.nbytes
    return {x: home for x, home in found.items() if x not in graph.inputs}
