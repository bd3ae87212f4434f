"""Refuse a bad place for a result before any work is done."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from viperlite_tools.errors import UsageError


def check_destination(path: Path, sources: Iterable[str | os.PathLike[str] | None] = ()) -> None:
    """`sources` are the files that are being read, with "-" for standard input."""
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: permission denied")
    if not path.exists():
        return
    for source in filter(None, sources):
        status = os.fstat(sys.stdin.fileno()) if str(source) == "-" else Path(source).stat()
        if os.path.samestat(status, path.stat()):
            raise UsageError(f"{path} is being read, and would be lost. Choose another name")
