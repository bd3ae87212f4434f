"""One record for each kind of operator, and the questions that the records answer.

Other packages ask about traits and roles. None keeps a list of operators of its own.
"""

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import (
    detection,
    elementwise,
    movement,
    program,
    reductions,
    tflm_custom,
    transforms,
    weighted,
)
from viperlite_tools.kinds.record import Kind, Scale, Shape, Trait

__all__ = [
    "KINDS",
    "UNKNOWN",
    "Kind",
    "Scale",
    "Trait",
    "bias_of",
    "channel_scales",
    "data_of",
    "fold",
    "has",
    "is_product",
    "kind_of",
    "operand",
    "output_shapes",
    "parameters_of",
    "position_of",
    "weights_of",
]

_FAMILIES = (elementwise, movement, weighted, reductions, program, tflm_custom, detection)
_FAMILIES += (transforms,)
KINDS = {kind.name: kind for family in _FAMILIES for kind in family.KINDS}
UNKNOWN = Kind("unknown")


def kind_of(op: Operator) -> Kind:
    """Its record. A custom operator that borrows a builtin's name is not that builtin."""
    kind = KINDS.get(op.kind, UNKNOWN)
    return kind if kind.is_custom == (op.custom_options is not None) else UNKNOWN


def has(op: Operator, traits: Trait) -> bool:
    """Whether it has any of them. Nothing is assumed of a layer that a user's kernel runs."""
    return not op.lowering and bool(kind_of(op).traits & traits)


def is_product(op: Operator) -> bool:
    """Whether it multiplies its first input by its last, element by element."""
    return not op.lowering and kind_of(op).name in ("MUL", "SQUARE")


def operand(op: Operator, role: str) -> Tensor | None:
    """The input in that role. None where it is left out, or the operator has no such role."""
    roles = kind_of(op).inputs
    return op.input(roles.index(role)) if role in roles else None


def position_of(op: Operator, role: str) -> int:
    """Where in `op.inputs` the input in that role is. It must be present."""
    in_the_file = kind_of(op).inputs.index(role)
    return in_the_file - sum(gap < in_the_file for gap in op.omitted)


def data_of(op: Operator) -> Tensor:
    """The input that it works on, which is not always the first."""
    return operand(op, "data") or op.inputs[0]


def parameters_of(op: Operator) -> list[Tensor]:
    """Every input but the data, in order. One tensor may be both."""
    parameters = list(op.inputs)
    parameters.remove(data_of(op))
    return parameters


def weights_of(op: Operator) -> Tensor:
    weights = operand(op, "weights")
    assert weights, f"{op} has no weights"
    return weights


def bias_of(op: Operator) -> Tensor | None:
    return operand(op, "bias")


def channel_scales(op: Operator) -> np.ndarray:
    """For a layer with weights, from each channel's sum to the output's steps."""
    x, weights = data_of(op), weights_of(op)
    assert weights.quantization
    products = np.array(weights.quantization.scales) * x.scale
    return np.broadcast_to(products / op.output.scale, op.output.shape[-1:])


def output_shapes(op: Operator) -> list[Shape] | None:
    """What follows from its inputs. A converter stores 1 for each length that it cannot work out.

    None where they cannot be known. If the inputs are wrong, the operator's rules will say how.
    """
    rule = kind_of(op).shape
    if rule is None:
        return None
    try:
        found = rule(op, *op.inputs)
        shapes = [tuple(map(int, x)) for x in (found if isinstance(found, list) else [found])]
    except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError):
        return None  # AssertionError: a parameter is computed at run time
    is_sound = len(shapes) == len(op.outputs) and all(n >= 0 for x in shapes for n in x)
    return shapes if is_sound else None


def fold(op: Operator) -> list[np.ndarray] | None:
    """Its outputs, if they are known before a run. None where the board has to compute them."""
    kind = kind_of(op)
    if kind.fold is None or not op.inputs or not op.outputs:
        return None
    if op.activation != "NONE":
        return None
    if Trait.SHAPE_ONLY in kind.traits:
        values = [np.empty(op.inputs[0].shape, [])]
    elif _has_constant_inputs(op):
        values = [x.values for x in op.inputs]
    else:
        return None
    results = kind.fold(op, *values)
    if results is None:
        return None
    return [np.asarray(each) for each in (results if isinstance(results, list) else [results])]


def _has_constant_inputs(op: Operator) -> bool:
    roles = kind_of(op).inputs
    lacks_an_input = any(roles[position : position + 1] != ("bias",) for position in op.omitted)
    has_state = any(tensor.is_variable for tensor in op.inputs + op.outputs)
    return all(x.data is not None for x in op.inputs) and not lacks_an_input and not has_state
