"""The module that a table names first. It makes a model, and then leaves the heap.

So does each of its stages, before the next comes: checking.py, preparing.py and binding.py.
Each `load()` imports them all anew, so they must have no machine code, which an ESP32 never frees.
What a model needs later is in model.py.
"""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from viperlite.embedded import Code
from viperlite.heap import collect_after, largest_free_block
from viperlite.table import HEADER_BYTES

if TYPE_CHECKING:
    from viperlite import model as runtime
    from viperlite.table import File

# Between collections. Garbage splits the free heap, but a collection looks through the arena.
_COLLECTING_BYTES = 8192


def Model(
    name: str,
    file: File,
    files: list[str],
    import_file: Callable[[str], Any],
    arena: Any = None,
    ops: dict[str, Any] | None = None,
    stream: bool | None = None,
    cores: int | None = None,
) -> runtime.Model:
    _forget_this_module()
    collect_after(_COLLECTING_BYTES)
    resident, code = import_file(files[0]), Code(name, file)
    gc.collect()
    description = code.module(HEADER_BYTES, False).check(code, resident.Routine, cores)
    gc.collect()
    model: runtime.Model = resident.Model(name, file, description)
    gone: Any = None
    try:
        second_core = import_file(files[-1]) if model.cores > 1 else None
        preparing, binding = description["stages"]
        parts = code.module(preparing, False).prepare(model, code, description, arena, stream)
        gc.collect()
        collect_after(2 * _COLLECTING_BYTES)  # binding makes less garbage
        binder = code.module(binding, False).Binder(model, description, *parts)
        binder.read(ops or {}, second_core and second_core.both)
        model.streamed_bytes = binder.streamed_bytes
        if second_core:
            second_core.start()
            model._second_core, model._calls = second_core, [(second_core.guarded, model._calls)]
    except MemoryError:
        model = parts = binder = gone
        gc.collect()
        needed, advice = description["heap"], "load it before anything else"
        if stream is False:
            needed, advice = needed + sum(description["blocks"]), "leave its weights in flash"
        whole = description["arena"] + sum(description["state"])
        raise MemoryError(
            "model %r needs about %d bytes of heap, %d of them in one piece, and %d are free, "
            "the largest block being about %d: %s, or use a board with more RAM"
            % (name, needed, whole, gc.mem_free(), largest_free_block(), advice)
        )
    model.reset()
    return model


def _forget_this_module() -> None:
    package, _, stem = __name__.rpartition(".")
    # Removing a name alone would leave its value where the collector still finds it.
    gone: Any = None
    sys.modules[__name__] = gone
    del sys.modules[__name__]
    setattr(sys.modules[package], stem, gone)
