"""One file per operator. Each registers its lowerings, and this package finds the files itself."""

from __future__ import annotations

import functools
import importlib
import pkgutil

from viperlite_tools.ops.registry import REGISTRY, Lowering


@functools.cache
def lowerings() -> dict[str, list[Lowering]]:
    """By operator name."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return REGISTRY
