"""Where a model's arena and weights go in the heap.

`gc.mem_free()` takes as long as a small model's whole run many times over.
So small buffers are simply made.
"""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import MAY_BE_ESP32
from viperlite.table import (
    EXTRA_GROWTH,
    HEAP_RESERVE,
    LOADING_BYTES,
    SMALL_BYTES,
    UNCONTESTED_RESERVE,
    larger_growth,
    most_growth,
    spare_growth,
)

if TYPE_CHECKING:
    from viperlite.model import Model
    from viperlite.steps import Steps

_FOR_PORTS = 8192  # of heap, for the inputs, outputs and extensions, and their garbage


class Allocator:
    def __init__(self, model: Model, description: dict[str, Any]) -> None:
        self._table, self._steps, self._description = model._table, model._steps, description
        self._slack = 0  # the heap that `_new_arena` has won for the program

    def grow_once(self, arena: Any) -> None:
        """Where doubling an ESP32's heap is too little for the model, have it grow by more.

        That must come first: a second growth would take all that is left of the drivers' block.
        """
        description = self._description
        sizes = description["blocks"]
        block = _system_block() if sum(sizes) > SMALL_BYTES else 0
        if not block:
            return
        free = gc.mem_free() - block
        heap = free + gc.mem_alloc()
        large = buffers = description["buffers"]
        if arena is None:
            large += description["arena"] + sum(description["state"])
        needed = sum(sizes) + 32 * len(sizes) + self._taken_later() + UNCONTESTED_RESERVE
        needed += large - free
        doubling, most = spare_growth(heap, block), larger_growth(heap, block)
        if buffers > free and doubling < large < most_growth(block):  # as with a window of sound
            _after_growing(most_growth(block), 0)
        elif doubling - _FOR_PORTS < needed <= most:
            _after_growing(min(needed + _FOR_PORTS, most), 0)

    def _taken_later(self) -> int:
        """By the steps, each about as much as it takes of the table, and by the program."""
        steps = self._table.stops.start - self._description["steps_at"]
        return steps + max(self._description["reserve"], self._slack)

    def regions(self, arena: Any) -> list[memoryview]:
        """Activations and scratch, then each state buffer.

        They share one arena, the caller's if there is one. State that does not fit in the
        caller's goes to the heap.
        """
        steps = self._steps
        used, state = self._description["arena"], self._description["state"]
        view = _bytes_of(self._new_arena(used + sum(state)) if arena is None else arena, steps)
        if len(view) < used:
            raise ValueError(
                "model %r needs an arena of %d bytes, and this one has %d"
                % (self._table.name, used, len(view))
            )
        # Where kernels need more than whole words, the arena has the bytes to spare for that.
        alignment = self._description["alignment"]
        excess = _misalignment(view, steps) % alignment
        used -= excess
        regions = [view[-excess % alignment : used]]
        for size in state:
            if used + size <= len(view):
                regions.append(view[used : used + size])
                used += size
            else:
                regions.append(memoryview(bytearray(size)))
        return regions

    def _new_arena(self, size: int) -> bytearray:
        """On an ESP32, in a region of heap that has room for the program too.

        A large arena would get a region of just its size. When the heap next grew, as for a small
        second model, it would take all that is left of the drivers' block.
        """
        if not MAY_BE_ESP32:
            return bytearray(size)
        block = _system_block() if size > SMALL_BYTES else 0
        if not block:
            return bytearray(size)
        free, reserve = gc.mem_free() - block, self._description["reserve"]
        region = min(size + reserve + EXTRA_GROWTH, most_growth(block))
        usual = max(size, free + gc.mem_alloc())
        if size <= free or region <= max(usual, size + reserve):
            return bytearray(size)
        self._slack = region - usual
        return _after_growing(region, size)

    def read_blocks(self, stream: bool | None, buffer: memoryview) -> dict[int, Any]:
        """The blocks of constants that stay in RAM. The others are streamed through `buffer`."""
        if stream:
            return {}
        sizes = self._description["blocks"]
        # The largest block takes no more in RAM than the buffer that it would pass through.
        is_settled = stream is False or sum(sizes) - len(buffer) <= SMALL_BYTES
        chosen = range(len(sizes)) if is_settled else self._choose_blocks(len(buffer))
        largest = sizes.index(len(buffer)) if sizes and len(chosen) == len(sizes) else None
        try:
            blocks = {x: buffer if x == largest else bytearray(sizes[x]) for x in chosen}
        except MemoryError:
            if stream is None:
                return {}
            raise
        for block, content in blocks.items():
            self._table.seek(self._description["block_starts"][block])
            self._table.readinto(content)
        return blocks

    def _choose_blocks(self, largest: int) -> Any:
        sizes = self._description["blocks"]
        taken, free = self._taken_later(), gc.mem_free()
        available = free + LOADING_BYTES - HEAP_RESERVE - taken
        # If not all blocks fit, those that are slowest to stream get this much.
        budget = available * 5 // 6
        if MAY_BE_ESP32:  # LOADING_BYTES come back in small pieces, which hold no large buffer
            available = min(available, _uncontested(free) - UNCONTESTED_RESERVE - taken)
            budget = min(budget, available)
        if sum(sizes) - largest + 32 * len(sizes) <= available:  # a buffer's own 32 bytes
            return range(len(sizes))
        chosen = []
        for block in self._description.pop("slow_blocks"):
            if sizes[block] <= budget:
                budget -= sizes[block]
                chosen.append(block)
        return chosen


def _system_block() -> int:
    """An ESP32's largest, into which its heap grows."""
    try:
        esp32: Any = __import__("esp32")
        return max(region[2] for region in esp32.idf_heap_info(esp32.HEAP_DATA))
    except (ImportError, ValueError):
        return 0


def _after_growing(region: int, size: int) -> bytearray:
    """A buffer, once an ESP32's heap has a new region. If that stays empty, it is given back."""
    collects = gc.isenabled()
    gc.disable()  # or that would happen at once
    try:
        ([None] * (region // 4)).clear()  # unlike garbage, a cleared list is free at once
        return bytearray(size)
    finally:
        if collects:
            gc.enable()


def _uncontested(free: int) -> int:
    """gc.mem_free() counts the whole of the system's largest block, which drivers need too."""
    block = _system_block()
    free -= block
    return free + spare_growth(free + gc.mem_alloc(), block) if block else free


def collect_after(allocated: int) -> None:
    """Or, with -1, only when the heap is full. The loader puts back the program's own setting."""
    getattr(gc, "threshold", int)(allocated)  # a SAMD has none


def largest_free_block() -> int:
    """To within a thirtieth. Only trying shows it, and an attempt that fails leaves nothing."""
    size = gc.mem_free()
    while size > 32:
        try:
            return len(bytearray(size))
        except MemoryError:
            size -= size // 32
    return 0


def _misalignment(view: memoryview, steps: Steps) -> int:
    distance = bytearray(4)  # from its own bytes: the heap's blocks start on multiples of 16
    steps.point(distance, 0, view, 0)
    return distance[0] % 16


def _bytes_of(arena: Any, steps: Steps) -> memoryview:
    """A caller's buffer as bytes that kernels can write to in whole words."""
    try:
        view = memoryview(arena)
        view[:0] = b""  # fails unless the items are bytes, and writable
    except (TypeError, ValueError):
        raise ValueError("the arena must be a bytearray, or a memoryview of one")
    if _misalignment(view, steps) % 4:
        raise ValueError("the arena must start at a multiple of 4 bytes")
    return view
