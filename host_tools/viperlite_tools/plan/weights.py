"""Where a model's weights lie: in RAM, or in flash, from which a run streams them.

A step's constants, end to end, are its block. Streamed blocks pass through one buffer, so a block
is read again unless the step before that had weights used it too. The board's `load()` keeps all
blocks in RAM if they fit, and otherwise as many as fit of those that `worth_keeping` names.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from viperlite.table import (
    HEAP_RESERVE,
    LOADING_BYTES,
    SMALL_BYTES,
    UNCONTESTED_RESERVE,
    larger_growth,
    most_growth,
    spare_growth,
)
from viperlite_tools.plan.memory import Demand, Memory, spilled_code
from viperlite_tools.table.program import Block, Program, Step

_WORTH_RAM = 0.02  # of a run's time
_SHORTEST_READ = 512  # bytes: to start a read takes about as long as streaming this many
_LOST_TO_GAPS = 4096  # of an ESP32's heap, which is in several regions


def block_bytes(block: Block) -> int:
    return sum(len(constant.data) for constant in block)


def flash_reads(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps before which a block has to be read, if none is in RAM."""
    buffered: Block = ()
    for step in steps:
        if step.constants and step.constants != buffered:
            buffered = step.constants
            yield step


def streamed_bytes(steps: Iterable[Step]) -> int:
    return sum(block_bytes(step.constants) for step in flash_reads(steps))


def worth_keeping(program: Program) -> list[Block]:
    """The blocks to keep in RAM if only some fit, the most valuable first.

    They are those that a run reads again and again, and those whose reading takes longer
    than their steps, unless all that would hardly be noticed. Each read has a cost of
    its own, so small blocks come first. An embedding, of which a run reads little, comes last.
    """
    reads = Counter(step.constants for step in flash_reads(program.steps))
    front_end = program.graph.front_end
    if front_end and front_end.streaming:
        return list(reads)  # all, in order: the first layers run several times for each result
    work: Counter[Block] = Counter()
    for step in program.steps:
        work[step.constants] += step.time
    cost = {x: program.costs.streamed_byte * max(block_bytes(x), _SHORTEST_READ) for x in reads}
    slow = [x for x, count in reads.items() if count > 1 or cost[x] > work[x]]
    if sum(cost[x] * reads[x] for x in slow) < _WORTH_RAM * work.total():
        return []
    optional = {step.constants for step in program.steps if step.kernel.is_optional}
    return sorted(slow, key=lambda x: (x in optional, -reads[x], block_bytes(x)))


def all_fit_in_ram(memory: Memory, demand: Demand) -> bool:
    """Whether `load()` keeps every block in RAM, if it is left to choose."""
    reserve = HEAP_RESERVE - LOADING_BYTES
    available = memory.heap_bytes - reserve
    if memory.system_blocks:  # an ESP32, whose heap grows into the largest of them
        first_region = memory.heap_bytes - max(memory.system_blocks)
        largest = max(memory.system_blocks) - spilled_code(memory, demand)
        large = demand.arena_bytes + demand.extension_bytes
        free = first_region - (demand.heap_bytes - demand.machine_code_bytes - large)
        is_over_a_doubling = spare_growth(first_region, largest) < large < most_growth(largest)
        if demand.extension_bytes > free and is_over_a_doubling:
            growth = most_growth(largest)
        elif demand.arena_bytes > first_region:
            growth = demand.arena_bytes  # it gets a region of just its size
        else:
            growth = spare_growth(first_region, largest)
            if demand.heap_bytes - demand.machine_code_bytes < first_region:  # not yet grown
                growth = max(growth, larger_growth(first_region, largest))
        available = first_region + min(largest - reserve, growth - UNCONTESTED_RESERVE)
        available += demand.machine_code_bytes - _LOST_TO_GAPS
    more = demand.weight_bytes - demand.block_bytes  # the largest block stays in the buffer
    needed = demand.heap_bytes + more + demand.program_bytes
    return needed <= available or more <= SMALL_BYTES
