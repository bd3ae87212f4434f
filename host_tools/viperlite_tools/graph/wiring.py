"""Who writes each tensor, and who reads it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from viperlite_tools.graph import Graph, Operator, Tensor


class Wiring:
    """A snapshot of operators in the order in which they run. Make a new one after a change."""

    def __init__(self, operators: Sequence[Operator], outputs: Iterable[Tensor] = ()) -> None:
        self._outputs = set(outputs)
        self._end = len(operators)
        self._writers = {y: op for op in operators for y in op.outputs}
        self._readers: dict[Tensor, list[Operator]] = {}
        self._last_uses: dict[Tensor, int] = {}
        for position, op in enumerate(operators):
            for tensor in op.inputs:
                self._readers.setdefault(tensor, []).append(op)
            for tensor in (*op.inputs, *op.outputs):
                self._last_uses[tensor] = position

    @classmethod
    def of(cls, graph: Graph) -> Wiring:
        return cls(graph.operators, graph.outputs)

    def writer(self, tensor: Tensor) -> Operator | None:
        """None for an input, a constant or a variable."""
        return self._writers.get(tensor)

    def readers(self, tensor: Tensor) -> list[Operator]:
        """In order. An operator that takes the tensor twice is listed twice."""
        return self._readers.get(tensor, [])

    def is_output(self, tensor: Tensor) -> bool:
        return tensor in self._outputs

    def only_reader(self, tensor: Tensor) -> Operator | None:
        """The operator that has a tensor to itself. The caller reads a graph's outputs too."""
        readers = self.readers(tensor)
        return readers[0] if len(readers) == 1 and tensor not in self._outputs else None

    def last_use(self, tensor: Tensor) -> int:
        """The position of the last operator that needs a tensor. An output outlives them all."""
        return self._end if tensor in self._outputs else self._last_uses.get(tensor, 0)


def leading_to(
    ends: Iterable[Tensor], operators: Sequence[Operator], is_barrier: Callable[[Operator], bool]
) -> list[Operator]:
    """Those that some tensors come from, in order. The walk back stops short of each barrier."""
    needed, found = set(ends), []
    for op in reversed(operators):
        if needed.intersection(op.outputs) and not is_barrier(op):
            needed.update(op.inputs)
            found.append(op)
    return found[::-1]
