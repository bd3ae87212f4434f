"""The second stage of `load()`: the code, the buffers, the inputs and the outputs."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

from viperlite.heap import Allocator, collect_after
from viperlite.kernels.language import MAY_BE_ESP32

if TYPE_CHECKING:
    from viperlite.embedded import Code
    from viperlite.model import Model

_FEW_PORTS = 8  # the garbage of many more would split the heap


def prepare(
    model: Model, code: Code, description: dict[str, Any], arena: Any, stream: bool | None
) -> tuple[list[Any], dict[int, Any], memoryview]:
    """The modules that the description names, the blocks in RAM, and a buffer for the others."""
    # Code comes first: on an ESP32 it needs RAM that a growing heap would take. Then the buffers,
    # from large to small, while the heap still has its largest gaps.
    modules = list(map(code.module, description.pop("code")))
    gc.collect()
    collect_after(-1)
    allocator = Allocator(model, description)
    if MAY_BE_ESP32 and not stream:
        allocator.grow_once(arena)
    model.memory = allocator.regions(arena)
    buffer = memoryview(bytearray(max(description["blocks"] or [0])))
    if len(description["inputs"]) + len(description["outputs"]) > _FEW_PORTS:
        collect_after(4096)
    model._connect(description, modules)
    collect_after(-1)
    return modules, allocator.read_blocks(stream, buffer), buffer
