"""What a board has of RAM, and what a plan asks of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

_GAPS_OF_LOADING = 8192  # importing the runtime leaves about this much in small pieces


class Memory(Protocol):
    @property
    def heap_bytes(self) -> int: ...
    @property
    def largest_buffer(self) -> int: ...
    @property
    def system_blocks(self) -> list[int]: ...
    @property
    def filesystem_bytes(self) -> int: ...


@dataclass(frozen=True)
class Demand:
    arena_bytes: int  # activations, scratch and state
    weight_bytes: int
    block_bytes: int  # the buffer that streamed weights pass through
    extension_bytes: int  # of the extensions' buffers, such as a window of sound
    heap_bytes: int  # about the least that `load()` needs, with the weights streamed
    code_bytes: int  # that it loads
    machine_code_bytes: int  # of those, the most that an ESP32 keeps outside its heap
    frame_bytes: int  # the user's program holds a camera's frame, in one piece,
    reserve_bytes: int  # and this much more

    @property
    def program_bytes(self) -> int:
        return self.frame_bytes + self.reserve_bytes

    @property
    def largest_buffer(self) -> int:
        return max(self.arena_bytes, self.block_bytes)


class Need(NamedTuple):
    needed: int  # bytes
    free: int
    what: str
    advice: str = ""


def needs(memory: Memory, demand: Demand) -> tuple[Need, Need]:
    """Of the model, with its weights streamed, and of the program around it."""
    frame = f"{demand.frame_bytes:,} for a frame of --camera" if demand.frame_bytes else ""
    reserve = f"{demand.reserve_bytes:,} for --reserve" if demand.reserve_bytes else ""
    of_heap = _counting("of heap", frame, reserve)
    in_one_piece = memory.largest_buffer - spilled_code(memory, demand)
    piece, has_frame = _largest_piece(memory, demand)
    return (
        Need(demand.heap_bytes + demand.program_bytes, memory.heap_bytes, of_heap),
        Need(piece, in_one_piece, _counting("in one piece", frame * has_frame)),
    )


def shortfall(wants: Iterable[Need], is_rough: bool = False) -> str:
    """In words; empty if all are met."""
    return "; ".join(
        f"it needs {'about ' * is_rough}{needed:,} bytes {what}, and {free:,} are free{advice}"
        for needed, free, what, advice in wants
        if needed > free
    )


def _counting(what: str, *parts: str) -> str:
    return f"{what}, with {' and '.join(filter(None, parts))}" if any(parts) else what


def _largest_piece(memory: Memory, demand: Demand) -> tuple[int, bool]:
    """What is asked of the largest free block, and whether the frame is part of that."""
    smaller, larger = sorted((demand.largest_buffer, demand.frame_bytes))
    elsewhere = memory.heap_bytes - max(memory.system_blocks, default=memory.largest_buffer)
    others = demand.heap_bytes - demand.largest_buffer + _GAPS_OF_LOADING
    if memory.system_blocks:
        others -= demand.machine_code_bytes
    if smaller <= max(0, elsewhere - others):
        return larger, larger == demand.frame_bytes
    # An ESP32's heap grows by no less than its first region, so the buffer that comes first may
    # take that much of the block.
    return larger + max(smaller, elsewhere if memory.system_blocks else 0), True


def spilled_code(memory: Memory, demand: Demand) -> int:
    """What machine code takes of an ESP32's largest block, once it has filled the others."""
    if not memory.system_blocks:
        return 0
    return max(0, demand.machine_code_bytes - sum(sorted(memory.system_blocks)[:-1]))
