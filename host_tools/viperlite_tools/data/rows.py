"""Numbers from any source, as the inputs of one invocation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from viperlite_tools.data.recordings import random_samples
from viperlite_tools.data.sound import FULL_SCALE
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.indices import table_lengths
from viperlite_tools.model.normalisation import normalisation, normalised_range
from viperlite_tools.model.pictures import takes_whole_pixels
from viperlite_tools.model.values import (
    Limits,
    core_input,
    is_quantized,
    real_range,
    takes_missing_values,
    to_raw,
)


@dataclass(frozen=True)
class Row:
    """The inputs of one invocation."""

    source: str  # "digit.png", "walk.csv:12"
    arrays: list[np.ndarray]  # in the types and shapes of the model file's inputs
    label: str | None = None
    saturated: int = 0  # how many values lay outside their input's range
    time: float | None = None  # a window's start: in seconds, or in samples if it has no rate
    wrong_scale: str | None = None  # why the model's answer to it would mean nothing
    lost: int | None = None  # if all its values are within a step of 0: those that rounding ruins
    continues: bool = False  # a later hop of the window at `time`, where the model takes hops
    given: np.ndarray | None = None  # for an autoencoder: the values, unless they were raw
    size: tuple[int, int] | None = None  # the width and height of the picture that it was


class RowMaker:
    """Quantises values for a model, and says what is wrong with them."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._limits = [Limits.of(model, tensor) for tensor in model.inputs]
        self._scalings = [normalisation(model, tensor) for tensor in model.inputs]
        self._takes_whole_pixels = takes_whole_pixels(model)
        self._has_gaps = takes_missing_values(model)
        start = model.original and model.original.describes(model) and model.original.double_check
        self._check_doubles = start() if start else None

    def make(
        self,
        source: str,
        parts: Sequence[np.ndarray],
        raw: bool,
        locate: Callable[[int], str],
        label: str | None = None,
    ) -> Row:
        converted, saturated, start, wrong_scale, lost = [], 0, 0, None, []
        exact = {}
        for tensor, limits, scaling, part in zip(
            self._model.inputs, self._limits, self._scalings, parts, strict=True
        ):
            with np.errstate(invalid="ignore"):
                given = np.asarray(part, np.float64).ravel()
            values = scaling.apply(given) if scaling and not raw else given
            is_stored = is_quantized(tensor) and raw
            known = np.where(np.isnan(values), 0, values) if raw and self._has_gaps else values
            if problem := _first_problem(tensor, known, is_stored):
                raise DataError(f"{locate(start + problem[0])}: {problem[1]}")
            exact[tensor.name] = values.reshape(tensor.shape)
            lost.append(None if is_stored else limits.count_lost(values))
            if not is_stored:
                saturated += limits.count_clipped(values)
                wrong_scale = wrong_scale or self._wrong_scale(given, values, limits)
                values = to_raw(tensor, values)
            converted.append(values.astype(tensor.dtype).reshape(tensor.shape))
            start += tensor.size
        if self._check_doubles:
            self._check_doubles(source, exact)
        all_lost = None if None in lost else sum(lost)
        row = Row(source, converted, label, saturated, wrong_scale=wrong_scale, lost=all_lost)
        if self._model.options.autoencoder and not raw:
            return replace(row, given=np.array(parts[0], np.float64).ravel())
        return row

    def _wrong_scale(self, given: np.ndarray, values: np.ndarray, limits: Limits) -> str | None:
        if limits.is_too_large(values):
            low, high = limits.range
        elif self._takes_whole_pixels and given.max() <= 1 and (given % 1).any():
            low, high = 0, 255
        else:
            return None
        return (
            f"its values run from {given.min():.4g} to {given.max():.4g}, "
            f"and the model takes {low:.4g} to {high:.4g}"
        )

    def too_small(self, row: Row) -> Row:
        """The last of some rows that are all lost. One alone may be a sensor at rest."""
        low, high = self._limits[0].range
        reason = (
            "every value of the input lands within a step of 0, and the model takes "
            f"{low:.4g} to {high:.4g}"
        )
        return replace(row, wrong_scale=reason)


def raw_advice(model: Model) -> str:
    """The end of a sentence on values that do not fit. --raw changes nothing for a float32."""
    is_useful = all(map(is_quantized, model.inputs))
    return ", or give --raw if they are quantised already" if is_useful else ""


def random_rows(model: Model, count: int, seed: int = 0) -> list[Row]:
    """Rows that are spread evenly over each input's range, or around zero where it has none."""
    generator, lengths = np.random.default_rng(seed), table_lengths(model)

    def draw(tensor: Tensor) -> np.ndarray:
        core = core_input(model, tensor)
        if tensor in lengths and not is_quantized(core):
            return to_raw(tensor, generator.integers(lengths[tensor], size=tensor.shape))
        if model.front_end and model.front_end.kind != "image":
            samples = random_samples(model.front_end, tensor, generator)
            if model.options.sound:
                samples = np.interp(
                    samples, (-FULL_SCALE, FULL_SCALE), normalised_range(model, (-1, 1))
                )
            return to_raw(tensor, samples)
        if is_quantized(core) or tensor.dtype in ("int8", "uint8", "int16", "bool"):
            return to_raw(tensor, generator.uniform(*real_range(core), tensor.shape))
        if np.dtype(tensor.dtype).kind == "f":
            return to_raw(tensor, generator.standard_normal(tensor.shape))
        return to_raw(tensor, generator.integers(-1000, 1000, tensor.shape))

    return [Row(f"random:{n + 1}", [draw(t) for t in model.inputs]) for n in range(count)]


def _first_problem(tensor: Tensor, values: np.ndarray, is_stored: bool) -> tuple[int, str] | None:
    bad, problem = ~np.isfinite(values), "is not a finite number"
    is_plain_integer = np.dtype(tensor.dtype).kind in "iu" and not is_quantized(tensor)
    if not bad.any() and (is_stored or is_plain_integer):
        limits = np.iinfo(tensor.dtype)
        bad = (values % 1 != 0) | (values < limits.min) | (values > limits.max)
        problem = f"is not {tensor.dtype}, a whole number from {limits.min} to {limits.max}"
        if is_stored:
            problem += ". Leave out --raw for real values"
    index = int(bad.argmax())
    return (index, f"{values[index]:g} {problem}") if bad[index] else None
