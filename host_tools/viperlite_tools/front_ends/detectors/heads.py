"""What a detector's last layers show of the meaning of its outputs.

A file does not say whether its boxes are in pixels, or its scores run to 100. But the layers
after the last weights only do a family's own arithmetic. Given zeros, they put each box on its
anchor and give each class a score of a half, in the file's own units. Where a
network has no such layers, the values that it gives for a few pictures are the evidence.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.graph.detection import Columns
from viperlite_tools.graph.fixed_point import dequantize, quantize
from viperlite_tools.kinds import Trait, has
from viperlite_tools.model import Model
from viperlite_tools.model.outputs import last_layers
from viperlite_tools.model.pictures import Picture, known_pixel_range
from viperlite_tools.model.values import core_output, is_quantized, real_range

Trial = Callable[[Graph, list[np.ndarray]], dict[Tensor, np.ndarray]]
"""Runs a graph on this computer, and gives what each layer wrote."""
Pair = tuple[Columns, Columns]  # of boxes and their scores

_MOST_FRACTION = 8  # of the picture, that a box can reach
_STRIPE = 50  # a stored value: it fits every type, and no rounding takes it to 0


@dataclass(frozen=True)
class Head:
    model: Model
    family: str
    picture: Picture
    trial: Trial

    def passes(self, table: Columns, traits: Trait) -> bool:
        """Whether one of its last layers has any of the traits."""
        return any(has(op, traits) for op in last_layers(self.model, table.tensor))

    def _after_weights(self, fill: Callable[[Tensor], ArrayLike]) -> dict[Tensor, np.ndarray]:
        """The outputs, when each tensor that the last layers start from is filled so."""
        outputs, front_end = self.model.outputs, self.model.front_end
        layers = last_layers(front_end.network if front_end else self.model, *outputs)
        written = {y for op in layers for y in op.outputs}
        read = dict.fromkeys([*(x for op in layers for x in op.inputs), *outputs])
        inputs = [x for x in read if x not in written and x.data is None]
        filled = [np.full(x.shape, fill(x), x.dtype) for x in inputs]
        values = dict(zip(inputs, filled, strict=True))
        values |= self.trial(Graph(self.model.name, inputs, outputs, layers), filled)
        return self._real_outputs(values)

    @functools.cached_property
    def _blanks(self) -> dict[Tensor, np.ndarray]:
        return self._after_weights(lambda x: x.zero_point)

    @functools.cached_property
    def _stripes(self) -> dict[Tensor, np.ndarray]:
        """As `_blanks`, but every other channel of a convolution has another value."""
        weighted = (op.output for op in self.model.operators if has(op, Trait.WEIGHTED))
        maps = {y for y in weighted if len(y.shape) == 4}
        return self._after_weights(
            lambda x: np.arange(x.shape[-1]) % 2 * _STRIPE if x in maps else x.zero_point
        )

    def follows_channels(self, cells: Columns) -> bool:
        """Whether its columns are the last convolution's channels: all its rows are then alike."""
        values = self._stripes[cells.tensor][cells.places]
        return bool(values.min() < values.max() and (values == values[0]).all())

    def _real_outputs(self, values: dict[Tensor, np.ndarray]) -> dict[Tensor, np.ndarray]:
        outputs = self.model.outputs
        return {y: dequantize(values[y] if y.data is None else y.data, y).ravel() for y in outputs}

    def blank(self, table: Columns) -> np.ndarray:
        """Its real values when the last layers with weights give zeros."""
        return self._blanks[table.tensor][table.places]

    @functools.cached_property
    def _samples(self) -> list[dict[Tensor, np.ndarray]]:
        model, [x] = self.model, self.model.inputs
        if model.front_end or any(op.lowering for op in model.operators):  # only a board runs it
            return [self._blanks]
        black, white = known_pixel_range(model) or (0, 1)
        noise = np.random.default_rng(0).uniform(black, white, x.shape)
        pictures = np.full(x.shape, black), np.full(x.shape, white), noise
        runs = (self.trial(model, [quantize(picture, x)]) for picture in pictures)
        return [self._real_outputs(values) for values in runs]

    def seen(self, table: Columns) -> np.ndarray:
        """Its rows for black, white and noise. The whole network runs, so it is a last resort."""
        return np.vstack([sample[table.tensor][table.places] for sample in self._samples])

    def gives_chances(self, table: Columns) -> bool | None:
        """Whether what is seen of it is from 0 to 1, to within an int8 step. Zeros do not show."""
        seen = self.seen(table)
        return bool(seen.min() > -0.01 and seen.max() < 1.01) if seen.any() else None

    def sums_to_one(self, table: Columns) -> bool:
        """Whether each row that is seen does, as after a softmax that other layers spell out."""
        return np.allclose(self.seen(table).sum(axis=1), 1, atol=0.02)

    def box_factors(self, boxes: Columns) -> tuple[float, ...]:
        """From the file's units to fractions of the picture."""
        units = self.model.options.boxes or self._units(boxes)
        if not units:
            raise UsageError(
                f"{self.model.name} does not show whether its boxes are in pixels or in fractions "
                f"of the picture. If it does give {self.family}'s finished boxes, give --boxes "
                "pixels or --boxes fractions"
            )
        size = (self.picture.width, self.picture.height) if units == "pixels" else (1, 1)
        return (1 / size[0], 1 / size[1]) * 2

    def _units(self, boxes: Columns) -> str | None:
        """The last anchor is near the far edge. Failing that, its range or its values show."""
        farthest = self.blank(boxes[:2]).max()
        if 1 / 4 < farthest < 2:
            return "fractions"
        if farthest > (far := max(2, min(self.picture[:2]) / 4)):
            return "pixels"
        if self.model.stated.boxes:
            return self.model.stated.boxes
        core = core_output(self.model, boxes.tensor)
        low, high = real_range(core)
        if is_quantized(core) and low >= -high / 3:  # logits are as often negative
            if high >= min(self.picture[:2]) / 2:
                return "pixels"
            if high < _MOST_FRACTION:
                return "fractions"
        seen = self.seen(boxes)
        if seen.min() <= -seen.max() / 3 or not seen[: boxes.rows].any():  # black has boxes too
            return None
        return "fractions" if seen.max() < 2 else "pixels" if seen.max() > far else None

    @property
    def is_background_first(self) -> bool:
        return self.model.options.background != "last"

    def without_background(self, scores: Columns) -> Columns:
        return scores[1:] if self.is_background_first else scores[:-1]

    def anchors(self, columns: int, meaning: str) -> np.ndarray:
        """The user's."""
        given = self.model.options.anchors
        assert not isinstance(given, Path)
        if not given or len(given) % columns:
            found = f"--anchors has {len(given)} numbers" if given else "its file has none"
            raise UsageError(
                f"{self.model.name} needs the anchors that it was trained with, and {found}. "
                f"Give --anchors, with {meaning}"
            )
        return np.reshape(given, (-1, columns))

    def mismatch(self, expected: str) -> UsageError:
        outputs = ", ".join(map(str, self.model.outputs))
        return UsageError(
            f"{self.model.name} gives {outputs}, and {self.family} gives {expected}. Check "
            "--detector: docs/detectors.md has each family's outputs"
        )


def is_background(label: str) -> bool:
    return label.strip("_").lower() == "background"


def tables_of(tensor: Tensor) -> list[Columns]:
    """The ways to read it as a table: by rows, and by columns. None if it has more axes."""
    shape = tensor.shape[1:] if len(tensor.shape) > 2 and tensor.shape[0] == 1 else tensor.shape
    shape = shape if len(shape) == 2 else [length for length in shape if length > 1]
    if len(shape) not in (1, 2):
        return []
    table = Columns.of(tensor, shape[0])
    return [table, table.transposed]
