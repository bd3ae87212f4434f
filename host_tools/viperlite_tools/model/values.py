"""The real values that a model's inputs can take."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.fixed_point import dequantize, quantize
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, data_of, has
from viperlite_tools.model import Model
from viperlite_tools.model.normalisation import normalisation, normalised_range


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and np.dtype(tensor.dtype).kind in "iu"


def core_input(graph: Graph, tensor: Tensor) -> Tensor:
    """The tensor that sets an input's range: under a float wrapper, the int8 one."""
    wiring = Wiring.of(graph)
    while not is_quantized(tensor):
        readers = [op for op in wiring.readers(tensor) if not has(op, Trait.SHAPE_ONLY)]
        if len(readers) != 1 or not _keeps_values(readers[0]):
            break
        tensor = readers[0].output
    return tensor


def core_output(graph: Graph, tensor: Tensor) -> Tensor:
    """The tensor that an output's values were rounded in, or else the output."""
    wiring, found = Wiring.of(graph), tensor
    while (op := wiring.writer(found)) and _passes_steps_on(op):
        found = data_of(op)
    return found if is_quantized(found) else tensor


def _keeps_values(op: Operator) -> bool:
    if op.kind == "RAW_SAMPLES":  # an export's block, which may also scale or drop axes
        return op.options["scale"] == 1 and op.output.size == op.inputs[0].size
    return has(op, Trait.RESHAPE | Trait.CONVERSION)


def _passes_steps_on(op: Operator) -> bool:
    return op.kind == "DEQUANTIZE" or (has(op, Trait.MOVEMENT) and not has(op, Trait.JOIN))


def takes_missing_values(graph: Graph) -> bool:
    """Whether NaN means something to it: trees have a branch for that, and imputers a value."""
    return all(x.dtype == "float32" for x in graph.inputs) and any(
        op.kind == "TREE_ENSEMBLE" or (op.kind == "NOT_EQUAL" and op.inputs[0] is op.inputs[1])
        for op in graph.operators
    )


def real_range(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest real value that the tensor can hold."""
    dtype = np.dtype(tensor.dtype)
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    with np.errstate(over="ignore"):  # a damaged file may have any scale
        low, high = dequantize(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max]), tensor)
    return float(low), float(high)


def to_raw(tensor: Tensor, real: np.ndarray) -> np.ndarray:
    """Real values in the tensor's own type. Floats saturate too, and never become infinite."""
    real = np.clip(real, *real_range(tensor))
    return real >= 0.5 if tensor.dtype == "bool" else quantize(real, tensor)


@dataclass(frozen=True)
class Limits:
    """Tells a spike, which saturates, from an input that is on another scale altogether.

    A value is far out if it misses the range by more than the range is wide. A spike is a few of
    those. Other units put most values there, apart from zeros, which are the same in all units.
    The board applies the same rule, in `Input.write`.
    """

    range: tuple[float, float]  # for messages, so before --mean and --std; the rest are after them
    near: tuple[float, float]  # values outside these count as saturated,
    far: tuple[float, float]  # and values outside these are far out
    spike: int  # this many far values are never more than a spike
    step: float  # between two values that the input can hold; 0 where none is too small

    @classmethod
    def of(cls, model: Model, tensor: Tensor) -> Self:
        core = core_input(model, tensor)
        low, high = real_range(core)
        shown = low, high
        if core.dtype == "float32" and (declared := declared_range(model)):
            shown = min(declared), max(declared)
            least, greatest = normalised_range(model, declared)
            low, high = min(0, least), max(0, greatest)
        elif scaling := normalisation(model, tensor):
            ends = np.array(shown)[:, None] * scaling.std + scaling.mean
            shown = float(ends.min()), float(ends.max())
        step = core.scale if is_quantized(core) else 0
        near, far = ((low - margin, high + margin) for margin in (0.51 * step, high - low))
        if model.options.autoencoder:  # which is there for rows that are far too large or small
            return cls(shown, near, far, tensor.size, 0)
        return cls(shown, near, far, max(1, min(tensor.size - 1, 3), tensor.size // 32), step)

    def count_clipped(self, values: np.ndarray) -> int:
        return _count_outside(values, *self.near)

    def is_too_large(self, values: np.ndarray) -> bool:
        far = _count_outside(values, *self.far)
        return far > self.spike and 4 * far > int(np.count_nonzero(values))

    def count_lost(self, values: np.ndarray) -> int | None:
        """How many are too small for the input's steps. None if any is over a step from 0."""
        if not abs(values).max(initial=0) < 1.5 * self.step:
            return None
        steps = values / self.step
        return int(np.count_nonzero(abs(steps - np.rint(steps)) > 0.1 * abs(steps)))


def declared_range(model: Model) -> tuple[float, float] | None:
    """The ends of a sound's or a picture's values, where an option gives them."""
    if model.options.sound:
        return -1.0, 1.0
    return None if model.front_end else model.options.pixel_range


def _count_outside(values: np.ndarray, low: float, high: float) -> int:
    return int(np.count_nonzero((values < low) | (values > high)))
