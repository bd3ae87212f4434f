import math

from viperlite_tools.front_ends.tflm_signal.operators.common import vectors
from viperlite_tools.graph import Operator
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program


def one_shift(op: Operator) -> str | None:
    """The second output is one number."""
    return None if op.outputs[1].size == 1 else f"it is {op.outputs[1]}"


@lowering(
    "SignalFftAutoScale MicroFrontendScale",
    "int16 -> int16 int32",
    rules=(vectors, rules.same_size, one_shift),
)
def lower(op: Operator, program: Program) -> None:
    x, (y, shift) = op.inputs[0], op.outputs
    program.step(
        kernel(
            "tflm_signal.auto_scale",
            skips_lowest=op.kind == "MicroFrontendScale",
            unrolled=1 if program.tuning.is_lean else math.gcd(x.size, 4),
        ),
        cycles=11 * x.size,
        src=x,
        dst=y,
        shift=shift,
        count=x.size,
    )
