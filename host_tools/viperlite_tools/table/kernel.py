"""Which code a step calls."""

from __future__ import annotations

import functools
import importlib
import typing
from dataclasses import dataclass, field
from types import ModuleType

from viperlite.kernels.language import Record


@dataclass(frozen=True)
class Kernel:
    """A file under firmware/viperlite/kernels, and the constants that specialise its `run`."""

    name: str  # "softmax", "float32.pool"
    parameters: tuple[tuple[str, int], ...] = ()
    source: str | None = field(default=None, repr=False)  # a user's code, in place of a file
    is_optional: bool = False  # a board leaves out its steps whose blocks are not in RAM

    @property
    def uses_vector_unit(self) -> bool:
        return self.name.startswith("vector.")

    @functools.cached_property
    def is_bound(self) -> bool:
        """Whether `load()` reads its steps' records, so that no patch may change them later."""
        return self.source is not None or hasattr(self._module, "bind_step")

    @property
    def _module(self) -> ModuleType:
        return importlib.import_module(f"viperlite.kernels.{self.name}")

    @functools.cached_property
    def record(self) -> type[Record]:
        """What a kernel declares its argument to be: `def run(p: Conv, ...)`."""
        return typing.get_type_hints(self._module.run)["p"]

    @functools.cached_property
    def fields(self) -> dict[str, bool]:
        return self.record.fields()


@functools.lru_cache(maxsize=None, typed=True)  # so that each reads its annotations once
def kernel(name: str, **parameters: int) -> Kernel:
    return Kernel(name, tuple(sorted(parameters.items())))
