from viperlite_tools.fixed_point import quantize_multiplier, rescale
from viperlite_tools.graph import Operator
from viperlite_tools.ops import rules
from viperlite_tools.ops.registry import lowering
from viperlite_tools.ops.shared.lookup import look_up
from viperlite_tools.program import Program


@lowering(
    "QUANTIZE",
    "int8 -> int8|uint8",
    "uint8 -> int8",
    rules=(rules.same_shape, rules.quantized),
)
def lower(op: Operator, program: Program) -> None:
    x, y = op.inputs[0], op.output
    multiplier, shift = quantize_multiplier(x.scale / y.scale)
    look_up(program, x, y, lambda v: rescale(v - x.zero_point, multiplier, shift) + y.zero_point)
