"""Imports the server from RAM. The host sends this file as source, and then calls it."""

from __future__ import annotations

from typing import Any


def _import_server(mpy: bytes) -> Any:
    import io
    import sys

    import vfs

    class OneFile:
        def mount(self, readonly: bool, format: bool) -> None:
            pass

        def umount(self) -> None:
            pass

        def stat(self, path: str) -> tuple[int, ...]:
            if path != "/_viperlite_server.mpy":
                raise OSError(2)
            return (0x8000,) + (0,) * 9

        def open(self, path: str, mode: str) -> io.BytesIO:
            return io.BytesIO(mpy)

    vfs.mount(OneFile(), "/_viperlite")
    sys.path.insert(0, "/_viperlite")
    try:
        return __import__("_viperlite_server").serve
    finally:
        sys.path.pop(0)
        vfs.umount("/_viperlite")
