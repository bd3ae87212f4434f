import numpy as np

from viperlite_tools.build import kernel
from viperlite_tools.fixed_point import activation_range, quantize_multiplier, rescale
from viperlite_tools.graph import Operator
from viperlite_tools.ops import rules
from viperlite_tools.ops.registry import lowering
from viperlite_tools.ops.shared.broadcasting import (
    broadcast,
    look_up_with_scalar,
    shapes_broadcast,
)
from viperlite_tools.ops.shared.scales import bounded, symmetric_int16
from viperlite_tools.ops.shared.views import width_of
from viperlite_tools.program import Program

CYCLES = 230


def _factors(op: Operator) -> list[float]:
    a, b = op.inputs
    return [a.scale * b.scale / op.output.scale]


@lowering(
    "MUL",
    "int8 int8 -> int8",
    "int16 int16 -> int16",
    rules=(
        shapes_broadcast,
        rules.known_activation,
        rules.quantized,
        symmetric_int16,
        bounded(_factors),
    ),
    options=("fused_activation_function",),
)
def lower(op: Operator, program: Program) -> None:
    (a, b), y = op.inputs, op.output
    multiplier, shift = quantize_multiplier(*_factors(op))
    low, high = activation_range(op.options["fused_activation_function"], y)

    def multiply(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        product = (first - a.zero_point) * (second - b.zero_point)
        return np.clip(rescale(product, multiplier, shift) + y.zero_point, low, high)

    if look_up_with_scalar(program, op, multiply):
        return
    broadcast(
        program,
        kernel("multiply", width=width_of(y), prelu=False),
        CYCLES,
        (a, b),
        y,
        a_zero_point=a.zero_point,
        b_zero_point=b.zero_point,
        multiplier=multiplier,
        shift=shift,
        positive_multiplier=0,
        positive_shift=0,
        zero_point=y.zero_point,
        low=low,
        high=high,
    )
