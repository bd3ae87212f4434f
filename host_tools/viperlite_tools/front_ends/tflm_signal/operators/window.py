import math

from viperlite_tools.front_ends.tflm_signal.operators.common import (
    MAX_LENGTH,
    few_frames,
    out_of_range,
    settings,
)
from viperlite_tools.graph import Operator
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program


def whole_frames(op: Operator) -> str | None:
    """A frame has up to 4,096 samples, each with a weight, and the shift is from 0 to 31."""
    x, weights = op.inputs
    if weights.shape != x.shape[-1:] or weights.size > MAX_LENGTH:
        return f"weights {weights} for {x}"
    return out_of_range(op, shift=range(32))


@lowering(
    "SignalWindow",
    "int16 int16 -> int16",
    rules=(rules.not_empty, rules.constant_parameters, rules.same_size, few_frames, whole_frames),
)
def lower(op: Operator, program: Program) -> None:
    x, weights, shift = op.inputs[0], op.inputs[1].values, settings(op)["shift"]
    attenuates = bool(weights.min() >= 0 and int(weights.max()) <= 1 << shift)
    unrolled = 1 if program.tuning.is_lean else math.gcd(weights.size, 4)
    for start in range(0, x.nbytes, weights.nbytes):
        program.step(
            kernel("tflm_signal.window", attenuates=attenuates, unrolled=unrolled),
            cycles=8 * weights.size,
            src=program.address(x) + start,
            dst=program.address(op.output) + start,
            weights=weights,
            count=weights.size,
            shift=shift,
        )
