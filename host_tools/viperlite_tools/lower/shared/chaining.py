"""Runs neighbouring elementwise layers on short vectors in one step: kernels/chain.py.

A layer joins the step of the layers before it, and so has none of its own. Its output lives from
that step on and overwrites nothing, so a dump still shows every tensor.
"""

from __future__ import annotations

from viperlite.kernels.chain import Unary
from viperlite_tools.graph import Tensor
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Buffer, Program, Step

LEAST_LAYERS = 64  # in a model. With fewer, the calls that are saved would not repay the code
LEAST_SAVED_BYTES = 4096  # of weights, which repay it too
LONGEST_VECTOR = 128
MOST_LINKS = 12


def may_chain(program: Program, y: Tensor, saved_bytes: int = 0) -> bool:
    is_repaid = len(program.graph.operators) >= LEAST_LAYERS or saved_bytes >= LEAST_SAVED_BYTES
    return is_repaid and isinstance(program.address(y).base, Buffer)


def suits_a_chain(program: Program, y: Tensor, *operands: Tensor) -> bool:
    is_short = y.size <= LONGEST_VECTOR and all(x.size in (1, y.size) for x in operands)
    return is_short and may_chain(program, y)


def operand_fields(program: Program, a: Tensor, b: Tensor) -> dict[str, Address | int]:
    a_step, b_step = (width_of(x) * (x.size > 1) for x in (a, b))
    return {"a": program.address(a), "b": program.address(b), "a_step": a_step, "b_step": b_step}


def add_link(
    program: Program,
    link: type[Unary],
    y: Tensor,
    cycles_each: float,
    pieces: int = 0,
    /,
    **fields: Address | int,
) -> None:
    """`fields` are the link's, apart from its output. `pieces` is the kernel's."""
    dst, code = program.address(y), kernel("chain", pieces=pieces)
    fields |= {"count": y.size, "dst": dst}
    time = round(y.size * cycles_each * program.costs.other_kernels)

    def linked(step: Step) -> Step:
        number = step.fields["links"]
        assert isinstance(number, int)
        own = {f"{name} {number}": fields[name] for name in link.fields()}
        return Step(step.layer, code, step.fields | own | {"links": number + 1}, step.time + time)

    last = program.steps[-1] if program.steps else None
    if last and last.kernel == code and last.fields["links"] != MOST_LINKS:
        longer = linked(last)
        if sum(len(x.data) for x in longer.constants) <= BLOCK_BYTES:
            assert isinstance(dst.base, Buffer)
            dst.base.first = min(dst.base.first, last.layer)
            program.steps[-1] = longer
            return
    program.add_steps([linked(Step(program.layer, code, {"links": 0}, round(program.costs.call)))])
