"""A processing block as an export describes it, and the register of those that viperlite knows."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from viperlite_tools.errors import Malformed, ModelError
from viperlite_tools.front_ends import edge_impulse
from viperlite_tools.graph import Operator, Tensor


@dataclass(frozen=True)
class Block:
    export: str  # the file's name
    kind: str  # the x of ei_dsp_config_x_t
    settings: dict[str, Any]  # by the export's own field names, which vary with its age
    samples: Tensor  # one window of all the axes, [samples, axes]
    axes: tuple[int, ...]  # the columns of `samples` that this block reads
    rate: float
    size: int  # of its features, as the export declares
    network_input: Tensor | None  # set where the block may write it, as the only one to feed it

    @property
    def version(self) -> int:
        return self.settings.get("implementation_version", 1)

    def features(self) -> Tensor:
        return Tensor(f"{self.kind} features", (1, self.size), "float32")

    def check_version(self, newest: int) -> None:
        if self.version not in range(1, newest + 1):
            known = f"versions 1 to {newest}" if newest > 1 else "version 1"
            raise self.refuse(f"it is version {self.version}, and viperlite knows {known}")

    def check_window(self, limit: int) -> None:
        if (window := self.samples.shape[0]) > limit:
            raise self.refuse(f"its window has {window:,} samples, and the limit is {limit:,}")

    def check_size(self, size: int) -> None:
        """`size` is the number of features that the settings give."""
        if size != self.size or size < 1:
            raise Malformed(f"its {self.kind} block gives {size} features, and claims {self.size}")

    def refuse(self, reason: str) -> ModelError:
        name = self.kind.replace("_", " ")
        return ModelError(f"{self.export} cannot run, because of its {name} block: {reason}")


Build = Callable[[Block], list[Operator]]
"""The last operator's output is the block's features."""


@dataclass(frozen=True)
class BlockType:
    build: Build
    audio: bool  # whether its samples are 16-bit PCM, where it has one axis


_TYPES: dict[str, BlockType] = {}


def block_type(kind: str, audio: bool = False) -> Callable[[Build], Build]:
    def register(build: Build) -> Build:
        _TYPES[kind] = BlockType(build, audio)
        return build

    return register


@functools.cache
def block_types() -> dict[str, BlockType]:
    for module in pkgutil.iter_modules(edge_impulse.__path__, f"{edge_impulse.__name__}."):
        importlib.import_module(module.name)
    return _TYPES
