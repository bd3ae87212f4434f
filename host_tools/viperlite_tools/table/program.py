"""What operators are lowered to: steps, each one call of a kernel, and the buffers they use."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from viperlite.table import NO_BLOCK
from viperlite_tools.codegen.tuning import Costs, Tuning, aligned
from viperlite_tools.errors import ModelError
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.table.kernel import Kernel

MAX_STEPS = NO_BLOCK - 1  # the table numbers blocks in 16 bits
STEP_CYCLES = Costs.longest_step  # of viper on a Pico
HAND_OVER_CALLS = 4  # giving the second core a step, and waiting for it, is as slow as this many
BLOCK_BYTES = 10240  # the constants that a step should keep to: they size the streaming buffer


@dataclass(eq=False)
class Buffer:
    """Bytes in the arena that live from layer `first` to layer `last`; -1 is before the run."""

    name: str
    nbytes: int
    first: int
    last: int
    kind: str = "scratch"  # or "tensor", or "rows" of a tensor that is never whole


@dataclass(eq=False)
class State:
    """Bytes that last from one run to the next. `reset()` restores `data`."""

    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Constant:
    data: bytes = field(repr=False)


Block = tuple[Constant, ...]
"""A step's constants, which lie end to end."""


@dataclass(frozen=True)
class Address:
    base: Buffer | State | Constant
    offset: int = 0

    def __add__(self, distance: int) -> Address:
        return Address(self.base, self.offset + int(distance))

    def rounded_down(self, alignment: int) -> Address:
        return Address(self.base, self.offset - self.offset % alignment)


Field = Tensor | Address | np.ndarray | int


@dataclass(frozen=True, eq=False)
class Step:
    layer: int
    kernel: Kernel
    fields: dict[str, Address | int]
    time: int  # estimated, in cycles
    partner: Step | None = None  # what the second core does meanwhile, with the same constants

    def beside(self, partner: Step, target: Machine) -> Step:
        time = max(self.time, partner.time) + HAND_OVER_CALLS * target.tuning.costs.call
        return replace(self, time=round(time), partner=partner)

    @functools.cached_property
    def constants(self) -> Block:
        bases = (value.base for value in self.fields.values() if isinstance(value, Address))
        return tuple(dict.fromkeys(base for base in bases if isinstance(base, Constant)))


@dataclass(frozen=True)
class Span:
    """Some bytes of a tensor, and where they are for now."""

    tensor: Tensor
    start: int
    nbytes: int
    address: Address


@dataclass(frozen=True)
class Task:
    """The steps of a layer, or of one band of its rows, and all the memory that they touch."""

    layer: int
    end: int  # in the program's steps
    reads: list[Span]
    writes: list[Span]
    scratch: list[Buffer]
    is_band: bool = False
    moved: tuple[Span, Span] | None = None  # from and to: earlier rows of its output, first of all


class Machine(Protocol):
    """What a lowering may know of the board."""

    @property
    def arch(self) -> str: ...
    @property
    def tuning(self) -> Tuning: ...
    @property
    def inline_assembler(self) -> str | None: ...
    @property
    def word_bits(self) -> int: ...


class Program:
    def __init__(self, graph: Graph, target: Machine, cores: int = 1) -> None:
        self.graph = graph
        self.target = target
        self.cores = cores
        self.tuning, self.costs = target.tuning, target.tuning.costs
        self.layer = -1  # the position of the operator that is being lowered
        self.scratch_limit: int | None = None  # that it should keep to, if the plan says
        self.can_use_less_scratch: set[int] = set()  # the layers that have asked for an allowance
        self.steps: list[Step] = []
        self.tasks: list[Task] = []
        self.buffers: list[Buffer] = []
        self.states: list[State] = []
        self.addresses: dict[Tensor, Address] = {}
        self.joined_in: dict[Tensor, tuple[Tensor, int]] = {}  # tensors that go within a later one
        self._leads: dict[tuple[Buffer, Buffer], tuple[int, int]] = {}  # each with its layer
        self.macs = [0] * len(graph.operators)
        self.wiring = Wiring.of(graph)
        self._live_bytes = self._count_live_bytes()
        self._peak_bytes = max(
            (
                live - self._largest_saving(op)
                for live, op in zip(self._live_bytes, graph.operators, strict=True)
            ),
            default=0,
        )

    @property
    def operator(self) -> Operator:
        return self.graph.operators[self.layer]

    def rewound(self, layer: int) -> Program:
        """A copy of a finished program with no work in it, in which to lower one layer again."""
        again = copy.copy(self)
        again.layer, again.macs, again.addresses = layer, self.macs.copy(), self.addresses.copy()
        again.steps, again.tasks, again.buffers, again.states, again._leads = [], [], [], [], {}
        return again

    # Memory

    def address(self, tensor: Tensor) -> Address:
        """Where a tensor is. The first call gives it a place, and each keeps it alive."""
        if tensor not in self.addresses:
            self.addresses[tensor] = self._new_place(tensor)
        return self._keep_alive(self.addresses[tensor])

    def _new_place(self, tensor: Tensor) -> Address:
        if tensor.is_variable:
            start = tensor.zero_point if tensor.dtype == "int8" else 0
            return self.state(tensor.name, np.full(tensor.size, start, tensor.dtype))
        if tensor.data is not None:
            return self.constant(tensor.data)
        if tensor in self.joined_in:
            whole, offset = self.joined_in[tensor]
            return self.address(whole) + offset
        self.buffers.append(Buffer(tensor.name, tensor.nbytes, self.layer, self.layer, "tensor"))
        return Address(self.buffers[-1])

    def _keep_alive(self, address: Address) -> Address:
        if isinstance(address.base, Buffer):
            address.base.last = max(address.base.last, self.layer)
        return address

    def whole_spans(self, tensors: Iterable[Tensor], keep: bool = True) -> list[Span]:
        """Of those tensors that lie in the arena. With `keep`, they live on to this layer."""
        placed = [(x, self.addresses[x]) for x in tensors if x in self.addresses]
        return [
            Span(x, 0, x.nbytes, self._keep_alive(address) if keep else address)
            for x, address in placed
            if isinstance(address.base, Buffer)
        ]

    def constant(self, data: np.ndarray | bytes) -> Address:
        """Read-only bytes. They are in RAM during the steps that point at them, and only then."""
        return Address(Constant(self._padded(data)))

    def scratch(self, nbytes: int, name: str = "scratch") -> Address:
        """Bytes that the steps of this layer share, with no particular contents at its start."""
        self.buffers.append(Buffer(name, int(nbytes), self.layer, self.layer))
        return Address(self.buffers[-1])

    def state(self, name: str, initial: np.ndarray | bytes) -> Address:
        self.states.append(State(name, self._padded(initial)))
        return Address(self.states[-1])

    def _padded(self, data: np.ndarray | bytes) -> bytes:
        content = data if isinstance(data, bytes) else data.tobytes()
        return content.ljust(aligned(len(content), self.tuning.alignment), b"\0")

    def alias(self, tensor: Tensor, address: Address) -> None:
        """Let a tensor be bytes that are already there. Kernels count on aligned addresses."""
        assert tensor not in self.addresses and address.offset % self.tuning.alignment == 0
        self.addresses[tensor] = self._keep_alive(address)

    def overwrite(
        self, output: Tensor, source: Tensor, lead: int = 0, among: Sequence[Tensor] = ()
    ) -> None:
        """Allow an output to overlap an input, if it starts `lead` bytes or more below it.

        That is: output byte `n` is written only after the last read of input byte `n - lead`.
        It takes effect only where nothing else needs the input any longer. `among` are all the
        tensors that are read meanwhile, if those are more than this layer's inputs.
        """
        to, of = self.address(output), self.address(source)
        shared = (
            output in self.joined_in
            or to.base is of.base
            or any(
                other is not source
                and other in self.addresses
                and self.addresses[other].base is of.base
                for other in among or self.operator.inputs
            )
        )
        if isinstance(to.base, Buffer) and isinstance(of.base, Buffer) and not shared:
            self._leads[to.base, of.base] = max(0, int(lead) + to.offset - of.offset), self.layer

    def leads(self) -> dict[tuple[Buffer, Buffer], int]:
        """By output and input, once all is lowered: the overlaps that have taken effect."""
        return {pair: lead for pair, (lead, at) in self._leads.items() if pair[1].last == at}

    def scratch_allowance(self, usual: range) -> int:
        """The scratch for a layer that is faster with more: what the arena has to spare."""
        self.can_use_less_scratch.add(self.layer)
        if self.scratch_limit is not None:
            return self.scratch_limit
        spare = max(0, self._peak_bytes - self._live_bytes[self.layer]) + self._peak_bytes // 5
        return min(max(spare, usual.start), usual.stop)

    def _count_live_bytes(self) -> list[int]:
        operators = self.graph.operators
        changes = [0] * (len(operators) + 2)
        births = [(x, 0) for x in self.graph.inputs]
        births += [(x, i) for i, op in enumerate(operators) for x in op.outputs]
        for tensor, first in births:
            changes[first] += tensor.size
            changes[self.wiring.last_use(tensor) + 1] -= tensor.size
        return np.cumsum(changes[:-2]).tolist()

    @staticmethod
    def _largest_saving(op: Operator) -> int:
        return min((x.size for x in (*op.inputs[:1], *op.outputs[:1])), default=0)

    # Work

    def step(self, kernel: Kernel, cycles: float, **fields: Field) -> None:
        """Call a kernel, whose viper would take about `cycles` on a Pico.

        `fields` are its record's; an array among them becomes a constant.
        """
        self.tuned_step(kernel, cycles * self.costs.other_kernels, **fields)

    def tuned_step(self, kernel: Kernel, cost: float, **fields: Field) -> None:
        """The same, for a kernel whose cost was worked out from the target's own `costs`."""
        layout = kernel.fields
        assert fields.keys() == layout.keys(), (
            f"{kernel.name} differs in {set(fields) ^ set(layout)}"
        )
        record: dict[str, Address | int] = {}
        for name, is_address in layout.items():
            value = fields[name]
            if isinstance(value, Tensor):
                value = self.address(value)
            elif isinstance(value, np.ndarray) and is_address:
                value = self.constant(value)
            assert isinstance(value, Address) == is_address, f"{kernel.name}.{name} is {value!r}"
            record[name] = self._keep_alive(value) if isinstance(value, Address) else int(value)
        self.add_steps([Step(self.layer, kernel, record, round(cost + self.costs.call))])

    def is_worth_sharing(self, time: float) -> bool:
        return self.cores > 1 and is_worth_sharing(time, self.target)

    def pair_last_steps(self) -> None:
        """Run the last two at once. Neither may touch what the other writes."""
        step, partner = self.steps[-2:]
        assert step.constants == partner.constants
        self.steps[-2:] = [step.beside(partner, self.target)]

    @contextlib.contextmanager
    def repeat(self, times: int) -> Iterator[None]:
        """Take the steps made inside `times` times. Each repeat costs a board one word of RAM."""
        start = len(self.steps)
        yield
        steps, self.steps = self.steps[start:], self.steps[:start]
        for _ in range(times):
            self.add_steps(steps)

    def add_steps(self, steps: Sequence[Step]) -> None:
        self.steps += steps
        if len(self.steps) > MAX_STEPS:
            raise ModelError(
                f"{self.graph.name} is too large for a board: by {self.operator} it has more than "
                f"{MAX_STEPS:,} steps of work. Use a smaller model or input."
            )

    def tuned_slices(self, count: int, cost_each: float, multiple: int = 1) -> Iterator[range]:
        """`slices`, for `tuned_step`."""
        return parts(count, int(self.costs.longest_step / cost_each), multiple)

    def count_macs(self, count: int) -> None:
        self.macs[self.layer] += int(count)


def is_worth_sharing(time: float, target: Machine) -> bool:
    """Whether to give the second core that much work. Small steps stay on one."""
    return time > 2 * HAND_OVER_CALLS * target.tuning.costs.call


def slices(count: int, cycles_each: float, multiple: int = 1) -> Iterator[range]:
    """`range(count)` in parts that each fit one step, so Ctrl-C and `step()` get their turn."""
    return parts(count, int(STEP_CYCLES / max(cycles_each, 1)), multiple)


def parts(count: int, limit: int, multiple: int = 1) -> Iterator[range]:
    """`range(count)` in as few, even parts as keep to `limit`, each starting on a multiple."""
    units = -(-count // multiple)
    total = -(-units // max(1, limit // multiple))
    for part in range(total):
        start, stop = (-(-units * n // total) * multiple for n in (part, part + 1))
        yield range(start, min(stop, count))


def words(*columns: np.ndarray | Sequence[int]) -> np.ndarray:
    """Columns of integers as rows of 32-bit words, wrapped as C would."""
    return np.stack([np.asarray(column, np.int64) for column in columns], -1).astype("<i4")
