"""viperlite on the board: `viperlite.load(name)` gives a model that `viperlite flash` put there.

This loader is the only file that models share across releases, and it stays in the heap, so it is
this small. Each table names the runtime that it was compiled with.
"""

from __future__ import annotations

import gc
import sys
from typing import TYPE_CHECKING, Any

from viperlite.bootstrap import _import_mpy
from viperlite.table import checksum_of_rest, needed_files

if TYPE_CHECKING:
    from typing import TypedDict, Unpack

    from viperlite.model import Model

    class Options(TypedDict, total=False):
        arena: bytearray | None
        ops: dict[str, Any] | None
        stream: bool | None
        cores: int | None


_FOLDER = __file__.rpartition("/")[0]


def load(name: str, *arguments: Any, **options: Unpack[Options]) -> Model:
    """load(name, arena=None, ops=None, stream=None, cores=None): see docs/repl.md."""
    try:
        file = open("%s/models/%s.vlt" % (_FOLDER, name), "rb")
    except OSError:
        raise ValueError(
            "there is no model %r on this board, which has %r: put it there with `viperlite flash`"
            % (name, models())
        )
    # Collect often, or what lives long lands among the garbage and splits the free heap.
    gc.collect()
    threshold: Any = getattr(gc, "threshold", int)  # a SAMD has none, and int() does nothing
    usual = threshold()
    threshold(4096)
    try:
        try:
            files = needed_files(file)
        except ValueError as problem:
            raise ValueError("model %r is damaged, %s: flash it again" % (name, problem))
        return module(files[0]).Model(name, file, files[1:], module, *arguments, **options)
    except BaseException:
        file.close()
        raise
    finally:
        threshold(usual)


def models() -> list[str]:
    """The names of the models on this board."""
    import os  # here, because that searches the filesystem first

    try:
        files = os.listdir(_FOLDER + "/models")
    except OSError:
        return []
    return sorted(file[:-4] for file in files if file.endswith(".vlt"))


def module(name: str) -> Any:
    """Import a code file, whose name ends in its CRC-32: damaged machine code would crash."""
    name = name.partition(".")[0]
    # There is one second core, so the models of all releases share the first worker that comes.
    qualified = "viperlite." + (name[:-9] if name.startswith("second_core_") else name)
    if qualified not in sys.modules:
        try:
            with open("%s/%s.mpy" % (_FOLDER, name), "rb") as file:
                checksum = checksum_of_rest(file, memoryview(bytearray(512)), 0)
                file.seek(0)
                # An ordinary import would search the filesystem four times more.
                code = checksum == int(name[-8:], 16) and _import_mpy("_vl", file)
        except OSError:
            code = None
        except ValueError as problem:
            raise ValueError(
                "%s.mpy was compiled for another chip or firmware (%s): flash the model again"
                % (name, problem)
            )
        if not code:
            raise ValueError("%s.mpy is missing or damaged: flash the model again" % name)
        code.__name__ = qualified  # by which a runtime may remove itself
        sys.modules[qualified] = code
    return sys.modules[qualified]
