from viperlite_tools.front_ends.tflm_signal.operators.common import vectors
from viperlite_tools.graph import Operator
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program


@lowering(
    "SignalFilterBankSquareRoot",
    "uint64 int32 -> uint32",
    rules=(rules.not_empty, vectors, rules.same_shape),
)
def lower(op: Operator, program: Program) -> None:
    x, shift = op.inputs
    program.step(
        kernel("tflm_signal.square_root"),
        cycles=200 * x.size,
        src=x,
        dst=op.output,
        shift=shift,
        count=x.size,
    )
