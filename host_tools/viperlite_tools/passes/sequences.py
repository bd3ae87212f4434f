"""The lists in which a recurrent layer keeps a tensor for each step. Only the host sees them.

A converter writes them as FlexTensorList operators, or as one tensor that each step slices and
joins again. Either way the board only joins the finished list, once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from viperlite_tools.errors import ModelError
from viperlite_tools.graph import Operator, Tensor, limits
from viperlite_tools.kinds import output_shapes
from viperlite_tools.passes.folding import ConstantFolder


@dataclass(frozen=True)
class LazyRow:
    """An item that is cut from a tensor only when it is read."""

    whole: Tensor
    index: int


TensorList = tuple[Tensor | LazyRow | None, ...]
TensorOrList = Tensor | TensorList


class Sequences:
    def __init__(self, folder: ConstantFolder) -> None:
        self._folder = folder
        self._rows: dict[Tensor, list[Tensor]] = {}  # of tensors that were joined on axis 0

    def add(
        self, op: Operator, inputs: list[TensorOrList], is_in_loop: bool
    ) -> Sequence[TensorOrList]:
        """What the outputs of any operator become."""
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if op.kind.startswith("FlexTensorList") or len(tensors) < len(inputs):
            return [self._on_list(op, inputs)]
        if is_in_loop and op.kind == "CAST" and [x.dtype for x in tensors] == [op.output.dtype]:
            return tensors  # older converters put one after each step, which would hide its rows
        rows = self._rows_from(replace(op, inputs=tensors)) if is_in_loop else None
        if rows is None:
            return self._folder.add(op, tensors)
        if rows:
            joined = self._make(op, "CONCATENATION", rows, axis=0)
        else:
            empty = np.empty((0, *tensors[0].shape[1:]), op.output.dtype)
            joined = replace(op.output, shape=empty.shape, data=empty)
        self._rows[joined] = rows
        return [joined]

    def _rows_from(self, op: Operator) -> list[Tensor] | None:
        """The rows of its output, where it only picks from rows that are known."""
        if op.kind == "SLICE" and op.inputs[0] in self._rows and (shapes := output_shapes(op)):
            x, begin, _ = op.inputs
            if shapes[0][1:] == x.shape[1:]:
                return self._rows[x][begin.values[0] :][: shapes[0][0]]
        if op.kind == "CONCATENATION" and op.options["axis"] == 0 and op.output.dtype != "int32":
            parts = [self._rows_of(x) for x in op.inputs]
            is_plain = op.activation == "NONE"
            if is_plain and None not in parts:
                return [row for part in parts for row in part or ()]
        return None

    def _rows_of(self, x: Tensor) -> list[Tensor] | None:
        if x not in self._rows and x.data is not None and x.shape:
            return [replace(x, shape=row.shape, data=row) for row in x.data[:, None]]
        return self._rows.get(x, [x] if x.shape[:1] == (1,) else None)

    def _on_list(self, op: Operator, inputs: list[TensorOrList]) -> TensorOrList:
        match op.kind.removeprefix("FlexTensorList"), inputs:
            case "Reserve", [_, Tensor(data=np.ndarray(size=1) as length)]:
                limits.check("items in a list", length.item(), limits.MAX_OPERATORS)
                return (None,) * length.item()
            case "FromTensor", [Tensor(shape=(length, *_)) as whole, _]:
                limits.check("items in a list", length, limits.MAX_OPERATORS)
                return tuple(LazyRow(whole, index) for index in range(length))
            case "SetItem", [tuple(items), Tensor() as position, Tensor() as item]:
                index = _index(op, position, items)
                return *items[:index], item, *items[index + 1 :]
            case "GetItem", [tuple(items), Tensor() as position, _]:
                return self._read(op, items[_index(op, position, items)])
            case "Stack", [tuple(items), _] if items:
                tensors = [self._read(op, item) for item in items]
                return self._make(op, "PACK", tensors, axis=0, values_count=len(items))
        raise _too_dynamic(op)

    def _read(self, op: Operator, item: Tensor | LazyRow | None) -> Tensor:
        if item is None:
            raise _too_dynamic(op)
        if isinstance(item, Tensor):
            return item
        index = Tensor("step", (), "int32", data=np.array(item.index, np.int32))
        return self._make(op, "GATHER", [item.whole, index], axis=0, batch_dims=0)

    def _make(self, op: Operator, kind: str, inputs: list[Tensor], **options: int) -> Tensor:
        """Another operator in the place of `op`."""
        output = replace(op.output, quantization=inputs[0].quantization, is_open=True)
        made = Operator(kind, inputs, [output], options, index=op.index)
        [result] = self._folder.add(made, inputs)
        return result


def _index(op: Operator, position: Tensor, items: TensorList) -> int:
    if position.data is None or position.size != 1 or not 0 <= position.data.item() < len(items):
        raise _too_dynamic(op)
    return position.data.item()


def _too_dynamic(op: Operator) -> ModelError:
    return ModelError(
        f"{op} uses a list in a way that cannot be followed before the model runs. Give the model "
        "a fixed number of steps, and write each item before it is read"
    )
