"""Progress bars on standard error, when that is a terminal."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class Bars:
    """A `progress.Progress` that shows one bar at a time, and leaves nothing behind."""

    def __init__(self) -> None:
        self.enabled = sys.stderr.isatty()
        self._display: Progress | None = None
        self._task = ""

    def __call__(self, task: str, done: int, total: int | None) -> None:
        if task != self._task or done == total:
            self.close()
        if not self.enabled or done == total:
            return
        self._display = self._display or _start(task, total)
        self._task = task
        self._display.update(self._display.task_ids[0], completed=done, total=total)

    def close(self) -> None:
        if self._display:
            self._display.stop()
            self._display = None


def _start(task: str, total: int | None) -> Progress:
    from rich import progress
    from rich.console import Console

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.add_task(task, total=total)
    display.start()
    return display
