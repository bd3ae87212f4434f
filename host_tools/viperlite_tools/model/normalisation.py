"""--mean and --std: from the values that a user gives to those that the network takes."""

from dataclasses import dataclass

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.layout import are_axes_first, has_axes
from viperlite_tools.model.options import UNSTATED


@dataclass(frozen=True)
class Normalisation:
    """Of one input. Its values come from each channel in turn, `run` at a time."""

    mean: np.ndarray  # float32, for each channel
    std: np.ndarray
    run: int

    def apply(self, values: np.ndarray) -> np.ndarray:
        """In float32, so that a board gets the same bits."""
        with np.errstate(over="ignore"):
            runs = values.astype(np.float32).reshape(-1, len(self.mean), self.run)
            normal = (runs - self.mean[:, None]) / self.std[:, None]
        return normal.reshape(values.shape).astype(float)

    def undo(self, normal: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            runs = normal.astype(np.float32).reshape(-1, len(self.mean), self.run)
            return (runs * self.std[:, None] + self.mean[:, None]).reshape(normal.shape)

    def seems_applied_twice(self, normal: np.ndarray, ends: tuple[float, float] | None) -> bool:
        """Whether many rows were like normalised ones before `apply`, and are not after it.

        Where the values have known `ends`, many below those show it.
        """
        runs = normal.reshape(-1, len(self.mean), self.run)
        if ends:
            least = self.of_each_channel(np.array([min(ends) - 0.01 * np.ptp(ends)]))
            return bool(np.mean(runs < least) > 0.1)
        centres, spreads = runs.mean((0, 2), float), runs.std((0, 2), float)
        were_normal = (abs(centres * self.std + self.mean) < 1) & (spreads * self.std < 2)
        are_odd = ((abs(centres) > 2) & (abs(self.mean) > 2)) | (spreads < 0.03)
        return bool(were_normal.all() and (are_odd & (spreads * self.std > 0.1)).any())

    def of_each_channel(self, values: np.ndarray) -> np.ndarray:
        """A row for each channel."""
        return (values.astype(np.float32) - self.mean[:, None]) / self.std[:, None]


def normalisation(model: Model, tensor: Tensor) -> Normalisation | None:
    options = model.options
    if not options.mean and not options.std:
        return None
    mean, std = (np.array(x, np.float32) for x in (options.mean or [0], options.std or [1]))
    count = max(len(mean), len(std))
    if {len(mean), len(std)} - {1, count}:
        raise UsageError(f"--mean has {len(mean)} values and --std {len(std)}: give as many")
    mean, std = np.broadcast_arrays(mean, std)
    sizes = [x.size for x in model.inputs]
    if count == 1:
        return Normalisation(mean, std, tensor.size)
    if count == sum(sizes):
        start = sum(sizes[: model.inputs.index(tensor)])
        return Normalisation(mean[start:][: tensor.size], std[start:][: tensor.size], 1)
    axes = options.axes or ()
    if len(sizes) > 1 or not has_axes(tensor, count) or len(axes) not in (0, count):
        raise UsageError(
            f"--mean and --std are for {count} channels, and {model.name} takes "
            f"{', '.join(axes or map(str, model.inputs))}. Give one value, one for each channel "
            f"or axis, or one for each of its {sum(sizes):,} values"
        )
    is_planar = are_axes_first(tensor, count, options.layout or UNSTATED)
    return Normalisation(mean, std, tensor.size // count if is_planar else 1)


def normalised_range(model: Model, ends: tuple[float, float]) -> tuple[float, float]:
    """The least and the greatest that the first input gets, of values between `ends`."""
    scaling = normalisation(model, model.inputs[0])
    values = scaling.of_each_channel(np.array(ends)) if scaling else np.array(ends)
    return float(values.min()), float(values.max())
