"""Answers the host's requests. It runs from RAM, so it leaves nothing on the board's flash.

`serve()` returns to the REPL when the host falls silent or Ctrl-C comes. All its state lasts, so
the host can call it again and carry on. See docs/protocol.md.
"""

from __future__ import annotations

import gc
import io
import select
import sys
from typing import Any

import micropython

from viperlite.frame import (
    APPEND,
    CHECK_FILE,
    COLLECT,
    COMMIT,
    CREATE,
    DONE,
    FAILED,
    INTERRUPTIBLE,
    INVOKE,
    LINE_MARKER,
    LIST,
    LOAD,
    MAKE_FOLDER,
    POLLED,
    READ,
    READ_FILE,
    REMOVE,
    RENAME,
    RESET,
    RUN_TO_STOP,
    SIZES,
    SPACE,
    STARTED,
    STOP,
    STOPPED,
    TIME,
    UNLOAD,
    UNREADABLE,
    WRITE,
    read_request,
    wrap_reply,
)
from viperlite.serve_files import (
    append_to_file,
    check_file,
    commit_file,
    create_file,
    file_sizes,
    free_space,
    list_folder,
    make_folder,
    read_file,
    remove_path,
    rename_file,
)
from viperlite.serve_model import (
    collect_garbage,
    invoke_model,
    load_model,
    read_memory,
    reset_model,
    run_to_stop,
    time_model,
    unload_model,
    write_memory,
)

IDLE_MS = 2000

_COMMANDS = {
    SIZES: file_sizes,
    LIST: list_folder,
    SPACE: free_space,
    READ_FILE: read_file,
    CHECK_FILE: check_file,
    MAKE_FOLDER: make_folder,
    CREATE: create_file,
    APPEND: append_to_file,
    COMMIT: commit_file,
    REMOVE: remove_path,
    RENAME: rename_file,
    LOAD: load_model,
    UNLOAD: unload_model,
    RESET: reset_model,
    WRITE: write_memory,
    READ: read_memory,
    INVOKE: invoke_model,
    RUN_TO_STOP: run_to_stop,
    TIME: time_model,
    COLLECT: collect_garbage,
}

# The latest request. One that comes again is answered from here, and is not carried out again.
_sequence = 0
_status = DONE
_result: Any = b""


def serve() -> None:
    incoming: Any = sys.stdin.buffer
    poller = select.poll()
    poller.register(incoming, select.POLLIN)
    try:
        _reply(STARTED)
        while poller.poll(IDLE_MS):
            first = incoming.read(1)
            if first in (b"\x03", b""):  # a Ctrl-C that came during a command, or the end
                break
            if first == LINE_MARKER and not _answer(incoming):
                break
    except KeyboardInterrupt:
        pass
    _reply(STOPPED)


def _answer(incoming: Any) -> bool:
    """Deal with one line, and say whether to go on."""
    try:
        request = read_request(incoming)
    except MemoryError:  # the host shortens its lines when they fail
        request = None
    if request is None:
        _reply(UNREADABLE)
        return True
    if isinstance(request, int):
        _reply(POLLED, request)
        return True
    (command, sequence, start, length), argument = request
    if command == STOP:
        return False
    _carry_out(command, sequence, argument)
    _reply(_status, _sequence, len(_result), start, memoryview(_result)[start : start + length])
    return True


def _carry_out(command: int, sequence: int, argument: bytearray) -> None:
    global _sequence, _status, _result
    try:
        # Noise can turn any byte into Ctrl-C, which must not leave a model's state half changed.
        if not command & INTERRUPTIBLE:
            micropython.kbd_intr(-1)
        if sequence > _sequence:
            _sequence, _status, _result = sequence, FAILED, b"KeyboardInterrupt: cut short"
            _status, _result = DONE, _COMMANDS[command % INTERRUPTIBLE](argument) or b""
    except Exception as error:
        gc.collect()
        traceback: Any = io.BytesIO()
        sys.print_exception(error, traceback)
        _result = traceback.getvalue()
    finally:
        micropython.kbd_intr(3)


def _reply(
    status: int, sequence: int = 0, total: int = 0, start: int = 0, part: Any = b""
) -> None:
    header, trailer = wrap_reply(status, sequence, total, start, part)
    for piece in (header, part, trailer):
        sys.stdout.buffer.write(piece)
