"""Tensors of which a board computes only some channels. A channel is a place on the last axis."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from viperlite_tools.errors import plural
from viperlite_tools.graph import Graph, Tensor


@dataclass(eq=False, kw_only=True)
class Narrowed(Tensor):
    whole: Tensor = field(repr=False)  # the user's
    kept: np.ndarray = field(repr=False)  # for each channel of that, whether it is here

    @classmethod
    def of(cls, whole: Tensor, kept: np.ndarray) -> Narrowed:
        shape = (*whole.shape[:-1], int(kept.sum()))
        return cls(whole.name, shape, whole.dtype, whole.quantization, whole=whole, kept=kept)

    @property
    def dropped(self) -> list[int]:
        return np.flatnonzero(~self.kept).tolist()

    def widened(self, data: bytes) -> np.ma.MaskedArray:
        """Its bytes in the shape of the user's tensor, with the dropped channels masked."""
        values = np.ma.masked_array(np.zeros(self.whole.shape, self.dtype), mask=True)
        values[..., self.kept] = np.frombuffer(data, self.dtype).reshape(self.shape)
        return values


def completed(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """With `others` in the channels that are masked."""
    if not np.ma.is_masked(values):
        return values
    return np.where(np.ma.getmaskarray(values), others.reshape(values.shape), values)


def narrowed_in(graph: Graph) -> dict[Tensor, Narrowed]:
    """By the user's tensor that each stands for."""
    return {y.whole: y for op in graph.operators for y in op.outputs if isinstance(y, Narrowed)}


def as_runs(channels: Sequence[int]) -> str:
    """Such as "0-3, 7"."""
    runs = np.split(channels, np.flatnonzero(np.diff(channels) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def describe_dropped(dropped: dict[int, list[int]]) -> Iterator[str]:
    """Lines for a report, from the channels by layer number."""
    yield "channels that cannot change the output, and are not computed:"
    layers: dict[tuple[int, ...], list[int]] = {}
    for layer, channels in dropped.items():
        layers.setdefault(tuple(channels), []).append(layer)
    for channels, alike in layers.items():
        name = f"{plural('layer', len(alike))} {as_runs(alike)}"
        line = f"  {name} ({len(channels)} dropped): {as_runs(channels)}"
        yield from textwrap.wrap(line, 96, subsequent_indent="    ", break_on_hyphens=False)
