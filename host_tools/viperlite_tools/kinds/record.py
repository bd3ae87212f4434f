"""What can be said of a kind of operator."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from viperlite_tools.graph import Operator, Quantization, Tensor

Shape = tuple[int, ...]

ShapeRule = Callable[..., Any]
"""From an operator and its input tensors to the shape of its output, or to a list of shapes."""

Fold = Callable[..., Any]
"""From an operator and the values of its inputs to its output, or to a list of outputs.

It gives None unless NumPy's result is TFLM's bit for bit. The board then runs the operator.
"""

AffineRule = Callable[[Any, bool], tuple[Any, Any] | None]
"""For an operator that is `scale * x + offset` when any other operand is a constant.

From that constant, and whether x is the first operand, to the scale and the offset, or to None.
"""

Stored = Callable[..., Any]
"""From an int8 operator and the stored values of its operands to what TFLM gives for them.

With two operands it is monotonic in each. A reduction takes a value for each line of equal ones.
"""


class Trait(enum.Flag):
    """What passes, the planner and the quantiser need to know, without knowing the operator."""

    NONE = 0

    # Which inputs an output element depends on.
    ELEMENTWISE = enum.auto()  # those at its own place, after broadcasting
    LAST_AXIS = enum.auto()  # one row of the data, along its last axis
    WINDOWED = enum.auto()  # a window that slides over an image
    CHANNELWISE = enum.auto()  # those of one channel, which is a place on the last axis
    REDUCTION = enum.auto()  # all those along some axes
    SHAPE_ONLY = enum.auto()  # none: it reads the input's shape

    # What it makes of their values.
    SELECTION = enum.auto()  # chooses among them, so they may be rounded before or after it
    MOVEMENT = enum.auto()  # a selection by place alone, whatever the values are
    RESHAPE = enum.auto()  # a movement that leaves every byte where it is
    PERMUTES_AXES = enum.auto()  # a movement that only puts the axes in another order
    SLICE = enum.auto()  # a movement that cuts out one strided part
    JOIN = enum.auto()  # a movement that lays its inputs side by side
    PAD = enum.auto()  # a movement that adds margins of one value
    GREATEST = enum.auto()  # a selection of the greatest among some values of one tensor
    POSITION = enum.auto()  # a selection that gives the place of a value, not the value
    AVERAGE = enum.auto()  # blends them, with weights that add up to 1
    CONVERSION = enum.auto()  # gives the same numbers in another type
    WEIGHTED = enum.auto()  # sums their products with constant filters, and a bias
    MULTIPLY_ADDS = enum.auto()  # is mostly sums of products, as any weighted one is
    SUMS = enum.auto()  # has the rounding error of its largest term, however small the result
    CANCELS = enum.auto()  # may leave little of them but their last bits
    FOURIER = enum.auto()  # gives their spectrum
    RECTIFIER = enum.auto()  # is linear on each side of zero, so a positive factor passes through
    MAGNITUDE = enum.auto()  # can drop their signs: by a square, or by a product of two of them
    ACTIVATION = enum.auto()  # is a clamp, which an operator before it may apply instead
    PROBABILITY = enum.auto()  # gives probabilities
    SOFTMAX = enum.auto()  # ranks a row's classes against each other
    GATE = enum.auto()  # puts them through a sigmoid

    # What it does besides.
    TAKES_ACTIVATION = enum.auto()  # any import may fuse an activation into it
    DEQUANTIZES = enum.auto()  # it reads quantised inputs as well as the floats they stand for
    VARIABLE = enum.auto()  # it makes, reads or writes resource variables
    SIDE_EFFECT = enum.auto()  # it must run even if nothing reads its outputs
    REMEMBERS = enum.auto()  # it keeps values for a later run, outside any variable tensor
    CONTROL_FLOW = enum.auto()  # it calls subgraphs, which the host unrolls
    PARTIAL_WRITER = enum.auto()  # TFLM leaves part of its output as it found it
    WIDE_BIAS = enum.auto()  # in int16, TFLM reads its bias as int64 even if it is not
    IN_PLACE_IN_LITERT = enum.auto()  # LiteRT may write its output over an input


class Scale(enum.Enum):
    """Where a quantised operator's output gets its scale and zero point."""

    FREE = enum.auto()  # the kernel rescales to any
    SHARED = enum.auto()  # they are those of its inputs
    FIXED = enum.auto()  # TFLite prescribes them


@dataclass(frozen=True)
class Int8Rule:
    scale: Scale
    _: KW_ONLY
    fixed: Quantization | None = None
    # Inputs beyond these give the same int8 output, so a quantiser spends no steps on them.
    saturates: tuple[float, float] = (-math.inf, math.inf)
    # False where TFLM or LiteRT lacks the 16-bit form, or where the two disagree about it.
    has_int16: bool = True
    # False where the layer of a QDQ file stays in float32. An import promises the file's values to
    # within one step, and these kernels have not been held to that.
    replaces_qdq: bool = True
    # False where 256 even steps are too few for its range, so that `quantize` keeps it in float32.
    suits_quantize: bool = True


FREE, SHARED = Int8Rule(Scale.FREE), Int8Rule(Scale.SHARED)


def fixed_scale(steps_in_one: int, zero_point: int, **others: Any) -> Int8Rule:
    fixed = Quantization((1 / steps_in_one,), (zero_point,))
    return Int8Rule(Scale.FIXED, fixed=fixed, **others)


def never(op: Operator) -> bool:
    return False


def always(op: Operator) -> bool:
    return True


def in_int16(op: Operator) -> bool:
    return any(x.dtype == "int16" for x in op.inputs)


def unless_it_gives(*dtypes: str) -> Callable[[Operator], bool]:
    """For an operator that TFLM has in these types, and not with int64 indices."""
    return lambda op: op.output.dtype not in dtypes or op.inputs[-1].dtype == "int64"


@dataclass(frozen=True)
class Kind:
    name: str  # in the TFLite schema, or a custom operator's own
    traits: Trait = Trait.NONE
    _: KW_ONLY
    inputs: tuple[str, ...] = ("data",)  # the role of each, by its position in a file
    shape: ShapeRule | None = None
    fold: Fold | None = None
    stored: Stored | None = None
    affine: AffineRule | None = None
    # With None, a QDQ file's layer stays in float32, and `quantize` takes the scale to be free
    # wherever it finds an integer lowering.
    int8: Int8Rule | None = None
    # The axes of a weighted operator's filters along which lie the output's channels, and the
    # input's.
    weight_axes: tuple[int, int] = (0, 0)
    tflm_lacks: Callable[[Operator], bool] = never
    # How a .tflite file has it.
    is_custom: bool = False
    option_table: str | None = None  # where that is not named after the operator
    versions: tuple[int, int, int] = (1, 1, 1)  # as float32, int8 and int16


def same_shape(op: Operator, x: Tensor, *_: Tensor) -> Shape:
    return x.shape


def with_axis(shape: Shape, axis: int, *lengths: int) -> Shape:
    """`shape` with other lengths in the place of one."""
    axis = range(len(shape))[axis]
    return *shape[:axis], *lengths, *shape[axis + 1 :]


def is_plain_arithmetic(op: Operator) -> bool:
    """Whether it computes on unscaled numbers. Quantised arithmetic is left to the board."""
    dtype = op.output.dtype
    is_scaled = any(x.quantization for x in (*op.inputs, *op.outputs) if x.dtype == dtype)
    return dtype in ("int32", "int64", "float32") and not is_scaled
