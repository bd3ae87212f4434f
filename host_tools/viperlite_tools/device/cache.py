"""Programs that are built or installed on first use."""

import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from viperlite_tools.errors import UsageError


class Unavailable(UsageError):
    """This computer lacks what it takes to start that board. Tests skip on it."""


def provide(name: str, fill: Callable[[Path], None]) -> Path:
    """The cache folder `name`, which one process fills while any others wait."""
    root = user_cache_path("viperlite", ensure_exists=True)
    folder = root / name
    complete = folder / ".complete"
    with FileLock(root / f"{name}.lock"):
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            complete.touch()
    return folder
