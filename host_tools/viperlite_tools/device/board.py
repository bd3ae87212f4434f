"""A connected board: code, files, deployed models and scratch runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Self

from viperlite import frame
from viperlite_tools.compiler.firmware import Module, server_module
from viperlite_tools.device import ports, server
from viperlite_tools.device.console import Console
from viperlite_tools.device.files import Files
from viperlite_tools.device.info import BoardInfo, probe
from viperlite_tools.device.link import Link
from viperlite_tools.device.progress import Progress, silent
from viperlite_tools.device.remote import Remote
from viperlite_tools.device.store import (
    SCRATCH,
    Installed,
    ModelStore,
    StoredModel,
    check_name,
)
from viperlite_tools.errors import BoardError, ModelError, TrialError, UsageError
from viperlite_tools.plan.memory import needs, shortfall

if TYPE_CHECKING:
    from viperlite_tools.compiler.compiled import CompiledModel

_ALWAYS_IN_ONE_PIECE = 32_768  # every board's first heap region has room for this
_RUNS_PER_SWEEP = 16


def connect(port: str | None = None) -> Board:
    """Stop whatever the board is running, and soft-reset it. See docs/boards.md for the ports."""
    with ExitStack() as stack:
        console = Console(stack.enter_context(ports.resolve(port)))
        stack.callback(console.close)
        console.soft_reset()
        board = Board(console, console.persist(lambda: probe(console)), stack.pop_all())
        board.address = board.port if port in (None, "auto") else port
        return board


class Board:
    """What `connect` returns. Every operation on models starts from a soft reset."""

    def __init__(self, console: Console, info: BoardInfo, cleanup: ExitStack) -> None:
        self.port = self.address = console.name  # to show, and to connect to it again
        self.info = info
        console.window = info.window
        self._console = console
        self._cleanup = cleanup
        self._link: Link | None = None
        self._used = False  # whether code or a model has run since the last soft reset
        self._untidy = False  # whether the flash may hold files that no deployed model needs
        self._made_folders: set[str] = set()
        self._runs = 0
        self._remote: Remote | None = None
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_lost(self) -> bool:
        """Whether it has stopped answering."""
        return self._console.lost

    def close(self) -> None:
        """Remove what runs have left, and leave the board at the friendly REPL."""
        if self._closed:
            return
        self._closed, self._remote = True, None
        with self._cleanup, suppress(BoardError):  # the next flash tidies what this cannot
            if self._untidy and not self._console.lost:
                self._store(fresh=False).tidy()
            if self._link and not self._console.lost:
                self.soft_reset()

    def exec(self, code: str, timeout: float = 60) -> str:
        """Run code at the REPL, and return what it prints. Its globals last between calls."""
        if self._link and not self._remote:
            self.soft_reset()  # so that the code has the whole heap
        self._pause()
        self._used = True
        return self._console.exec(code, timeout)

    def write_file(self, path: str, data: bytes) -> None:
        self._pause()
        self._console.write_file(path, data)

    def read_file(self, path: str) -> bytes:
        self._pause()
        return self._console.read_file(path)

    def soft_reset(self) -> None:
        self._pause()
        self._link = None
        self._console.soft_reset()
        self._used = False

    def install(
        self,
        name: str,
        compiled: CompiledModel,
        progress: Progress = silent,
        check: Callable[[Remote], str] | None = None,
    ) -> Installed:
        """Deploy a model for `viperlite.load(name)`, and soft-reset the board.

        `check` gets the model loaded. If it raises, what had that name keeps it.
        """
        check_name(name)
        self._check_room_for_program(compiled)
        store = self._store_for(compiled)
        trial = check and functools.partial(self._try_model, compiled, check)
        installed = store.install(compiled.files(name), progress, True, trial)
        self._untidy = False
        self.soft_reset()
        return installed

    def models(self) -> list[StoredModel]:
        return self._store().models()

    def remove(self, name: str) -> None:
        """Remove a model, and the code that only it needed."""
        self._store().remove(name)

    @contextmanager
    def run(
        self,
        compiled: CompiledModel,
        progress: Progress = silent,
        stream: bool | None = None,
    ) -> Iterator[Remote]:
        """Load a model under a scratch name.

        Its table goes when the block ends. Its code stays for the next run, until `close()`.
        """
        if stream is False:
            self._check_heap_for_weights(compiled)
        files = compiled.files(SCRATCH)
        if self._runs:  # so more are likely to follow, and each starts the server anew
            files = {self._server.file_name: self._server.mpy} | files
        sweep = (self._runs + 1) % _RUNS_PER_SWEEP == 0
        self._store_for(compiled).install(files, progress, sweep)
        self._runs += 1
        link = self._link
        assert link
        self._used = True
        try:
            self._remote = Remote(link, self.info, compiled, SCRATCH, stream)
            yield self._remote
        finally:
            loaded, self._remote = self._remote, None
            if link is self._link and link.is_settled and not self._closed:
                with suppress(BoardError):
                    if loaded:
                        link.call(frame.UNLOAD)
                    ModelStore(Files(link), self.info.lib, self._made_folders).remove_scratch()

    def _try_model(
        self, compiled: CompiledModel, check: Callable[[Remote], str], name: str
    ) -> str:
        assert self._link
        self._used = True
        try:
            remote = Remote(self._link, self.info, compiled, name, None)
        except BoardError as error:
            if "MemoryError" not in str(error):
                raise TrialError(str(error)) from None
            return "not checked: the heap has no room for it beside the serial server"
        outcome = check(remote)
        self._link.call(frame.UNLOAD)
        return outcome

    def _store_for(self, compiled: CompiledModel) -> ModelStore:
        self._check_idle()
        if compiled.target.arch != self.info.arch:
            raise UsageError(
                f"the model was compiled for {compiled.target.arch}, "
                f"and {self.port} is {self.info.arch}"
            )
        self._check_heap(compiled)
        store = self._store()
        self._untidy = True
        return store

    @property
    def _server(self) -> Module:
        return server_module(self.info.arch, self.info.machine)

    def _check_heap(self, compiled: CompiledModel) -> None:
        advice = "Use a smaller model or a board with more RAM; `viperlite inspect` has the sizes"
        if compiled.heap_bytes > self.info.free_heap:
            raise ModelError(
                f"the model needs {compiled.heap_bytes:,} bytes of heap, even with its weights "
                f"left in flash, and {self.port} has {self.info.free_heap:,} free. {advice}"
            )
        if compiled.largest_buffer <= _ALWAYS_IN_ONE_PIECE:
            return
        # An ESP32's heap is in several regions, and only trying shows how large they are.
        if self._used or self._link:
            self.soft_reset()
        try:
            self._console.ask(f"len(bytearray({compiled.largest_buffer}))")
        except BoardError as error:
            if "MemoryError" not in str(error):
                raise
            raise ModelError(
                f"the model needs {compiled.largest_buffer:,} bytes of heap in one piece, and "
                f"the {self.info.free_heap:,} that {self.port} has free are in smaller pieces. "
                + advice
            ) from None
        self.soft_reset()  # or the REPL's next names could lie beyond it, and split the heap

    def _check_room_for_program(self, compiled: CompiledModel) -> None:
        if compiled.program_bytes and (problem := shortfall(needs(self.info, compiled))):
            raise ModelError(f"the model does not fit {self.port}: {problem}")

    def _check_heap_for_weights(self, compiled: CompiledModel) -> None:
        needed = compiled.heap_bytes + compiled.weight_bytes
        if compiled.heap_bytes <= self.info.free_heap < needed:
            raise ModelError(
                f"the model needs {needed:,} bytes of heap with its {compiled.weight_bytes:,} "
                f"bytes of weights in RAM, and {self.port} has {self.info.free_heap:,} free. "
                "Leave out --no-stream, and it reads them from flash"
            )

    def _check_idle(self) -> None:
        if self._remote:
            raise UsageError(f"{self.port} is running a model: leave that `run` block first")

    def _store(self, fresh: bool = True) -> ModelStore:
        self._check_idle()
        if self._link and not self._link.is_settled:
            self.soft_reset()
        if self._used and (fresh or not self._link):
            self.soft_reset()
        if not self._link:
            self._link = self._console.persist(self._start_server)
        return ModelStore(Files(self._link), self.info.lib, self._made_folders)

    def _start_server(self) -> Link:
        root = f"{self.info.lib}/viperlite"
        if not (self._runs > 1 and server.import_stored(self._console, self._server, root)):
            server.send(self._console, self._server)
        return Link(self._console)

    def _pause(self) -> None:
        if self._link:
            self._link.pause()
