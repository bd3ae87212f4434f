"""Imports a module from an open file. The host sends this as source, to start the server."""

from __future__ import annotations

from typing import Any


def _import_mpy(name: str, file: Any) -> Any:
    import sys

    import vfs

    wanted = "/%s.mpy" % name

    class OneFile:
        def mount(self, readonly: bool, format: bool) -> None:
            pass

        def umount(self) -> None:
            pass

        def stat(self, path: str) -> tuple[int, ...]:
            if path != wanted:
                raise OSError(2)
            return (0x8000,) + (0,) * 9

        def open(self, path: str, mode: str) -> Any:
            return file

    vfs.mount(OneFile(), "/_viperlite")
    sys.path.insert(0, "/_viperlite")
    try:
        __import__(name)
        return sys.modules[name]
    finally:
        gone: Any = None  # `del` alone would leave the module where the collector still finds it
        sys.modules[name] = file = gone
        del sys.modules[name]
        sys.path.remove("/_viperlite")  # which the module may have moved from the front
        vfs.umount("/_viperlite")
