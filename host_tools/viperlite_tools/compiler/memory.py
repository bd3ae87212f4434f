"""Whether a compiled model fits a board's RAM, and the user's limit."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.errors import ModelError


class Memory(Protocol):
    @property
    def heap_bytes(self) -> int: ...
    @property
    def largest_buffer(self) -> int: ...
    @property
    def system_blocks(self) -> list[int]: ...


def needs(memory: Memory, compiled: CompiledModel) -> Iterator[tuple[int, int, str]]:
    """Bytes that it needs with its weights streamed, those that are free, and of what."""
    yield compiled.heap_bytes, memory.heap_bytes, "of heap"
    in_one_piece = memory.largest_buffer - spilled_code(memory, compiled)
    yield compiled.largest_buffer, in_one_piece, "in one piece"


def spilled_code(memory: Memory, compiled: CompiledModel) -> int:
    """What machine code takes of an ESP32's largest block, once it has filled the others."""
    if not memory.system_blocks:
        return 0
    return max(0, compiled.machine_code_bytes - sum(sorted(memory.system_blocks)[:-1]))


def check_arena(compiled: CompiledModel) -> None:
    """Refuse the smallest plan that there is, if it is over the user's limit."""
    graph, least = compiled.graph, compiled.arena_bytes
    if graph.max_arena and least > graph.max_arena:
        live = np.zeros(len(compiled.layers), int)
        for buffer in compiled.buffers:
            live[max(buffer.first, 0) : buffer.last + 1] += buffer.nbytes
        cause = f", which {compiled.layers[live.argmax()].operator} sets" if live.size else ""
        raise ModelError(
            f"{graph.name} cannot run in an arena of {graph.max_arena:,} bytes. The least is "
            f"{least:,}{cause}: give --max-arena {least} or more, or use a smaller model"
        )
