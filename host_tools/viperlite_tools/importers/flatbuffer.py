"""Read a .tflite file."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags

from viperlite_tools import tflite_schema as schema
from viperlite_tools.errors import Malformed, ModelError, UsageError
from viperlite_tools.graph import Graph, Operator, Tensor, limits
from viperlite_tools.graph.shapes import OPAQUE_TYPES, check_shape
from viperlite_tools.importers import checks, metadata
from viperlite_tools.importers.source import ModelFile
from viperlite_tools.model import Model
from viperlite_tools.model.options import UNSTATED, Options

# The schema package checks no offsets. These are the ways in which it trips over a bad one.
_BAD_OFFSET = (struct.error, IndexError, TypeError, ValueError, OverflowError)
# Some converters give a constant of zeros, such as an LSTM's first state, a scale of 0. Any other
# means the same, and this one is too small to cost a sum precision.
_SCALE_OF_ZEROS = 2.0**-27
_PYTORCH_INPUT = "serving_default_args_"  # as litert-torch names them
_ACCELERATORS = {
    "ethos-u": "an Arm Ethos-U by Vela",
    "edgetpu-custom-op": "an Edge TPU",
    "NeutronGraph": "an NXP Neutron accelerator",
}


def recognise(source: ModelFile) -> bool:
    return source.content[4:8] == schema.IDENTIFIER


def read(source: ModelFile) -> Graph:
    try:
        return _File(source.content).read(source.path.stem)
    except _BAD_OFFSET:
        raise Malformed(f"it points outside its {len(source.content):,} bytes") from None


def _element(parent: Any, field: str, index: int) -> Any:
    count = getattr(parent, f"{field}Length")()
    if not 0 <= index < count:
        raise Malformed(f"it refers to number {index} of its {count} {field}")
    return getattr(parent, field)(index)


def _is_all_zeros(tensor: Tensor) -> bool:
    return tensor.dtype in ("int8", "int16") and tensor.data is not None and not tensor.data.any()


def _check_steps_are_fixed(graph: Graph, table: Any) -> None:
    """An open length counts as 1, so a loop over it would forget each step before the next.

    A model that is given its state, or keeps it, may well be meant to take a step at a time.
    """
    kinds = {op.kind for op in graph.operators}
    if "WHILE" in kinds and "VAR_HANDLE" not in kinds and len(graph.inputs) == 1:
        x = graph.inputs[0]
        signature = schema.vector(table.Tensors(x.index), "ShapeSignature")
        after_batch = zip(x.shape[1:], signature[1:], strict=False)
        if any(stored == 1 and declared == -1 for stored, declared in after_batch):
            raise ModelError(
                f'the model loops over "{x.name}", whose length is left open, and a board runs a '
                "fixed list of steps. Give the number of steps in place of None, as in "
                "keras.Input((50, 3)), and convert it again: the weights stay the same"
            )


class _File:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.model: Any = tflite.Model.GetRootAs(content)
        self.constant_bytes = 0
        self.suits_tflm = True

    def read(self, name: str) -> Graph:
        if self.model.Version() != schema.VERSION:
            raise Malformed(f"its schema version is {self.model.Version()}, not {schema.VERSION}")
        count = self.model.SubgraphsLength()
        if count == 0:
            raise Malformed("it holds no graph")
        limits.check("subgraphs", count, limits.MAX_OPERATORS)
        tables = [self.model.Subgraphs(index) for index in range(count)]
        operator_count = sum(table.OperatorsLength() for table in tables)
        limits.check("operators", operator_count, limits.MAX_OPERATORS)

        graph, *subgraphs = (_Subgraph(self, table).read(name) for table in tables)
        graph.subgraphs = subgraphs
        _check_steps_are_fixed(graph, tables[0])
        graph.flatbuffer = self.content if self.suits_tflm and not self.is_planned() else None
        graph.labels = tuple(map(str, self.metadata(schema.LABELS) or ()))
        graph.stated = metadata.of_tflite(self.content, self.entry("TFLITE_METADATA"))
        is_from_pytorch = any(x.name.startswith(_PYTORCH_INPUT) for x in graph.inputs)
        training = self.metadata(schema.TRAINING)
        if not training:
            return Model.of(graph, Options(layout=UNSTATED)) if is_from_pytorch else graph
        try:
            # Through `of_training` again, so that a file cannot name code to run, as --ops does.
            stored = Options().updated(**training).of_training()
        except UsageError as error:
            raise Malformed(f"in its metadata, {error}") from None
        return Model.of(graph, Options(**stored))

    def entry(self, name: str) -> bytes | None:
        entries = map(self.model.Metadata, range(self.model.MetadataLength()))
        found = [self.buffer(x.Buffer()) for x in entries if x.Name() == name.encode()]
        return bytes(found[0]) if found else None

    def metadata(self, name: str) -> Any:
        return None if (entry := self.entry(name)) is None else json.loads(entry)

    def is_planned(self) -> bool:
        """Whether the file places its own tensors. TFLM then cannot keep them all for `verify`."""
        count = self.model.MetadataLength()
        limits.check("entries of metadata", count, limits.MAX_OPERANDS)
        names = (self.model.Metadata(index).Name() for index in range(count))
        return b"OfflineMemoryAllocation" in names

    def kind(self, index: int) -> tuple[str, bool]:
        """The name of an operator code, and whether it is a custom one."""
        code = _element(self.model, "OperatorCodes", index)
        # BuiltinCode() reads small codes from the old field alone, which some writers leave at 0.
        number = max(code.BuiltinCode(), code._tab.GetSlot(10, 0, Int32Flags))
        if number == tflite.BuiltinOperator.CUSTOM:
            return schema.text(code.CustomCode()), True
        return schema.BUILTIN_NAMES.get(number, f"BUILTIN_{number}"), False

    def buffer(self, index: int) -> memoryview:
        if index == 0 and self.model.BuffersLength() == 0:
            return memoryview(b"")
        buffer = _element(self.model, "Buffers", index)
        if buffer.Offset() > 1:
            return self.appended(buffer.Offset(), buffer.Size())
        return memoryview(buffer.DataAsNumpy() if buffer.DataLength() else b"")

    def appended(self, offset: int, size: int) -> memoryview:
        """Bytes that are stored after the flatbuffer, where TFLM does not look."""
        if offset + size > len(self.content):
            raise Malformed(
                f"it has {len(self.content):,} bytes, but data up to {offset + size:,}"
            )
        self.suits_tflm = False
        return memoryview(self.content)[offset : offset + size]


class _Subgraph:
    def __init__(self, file: _File, table: Any) -> None:
        self.file = file
        self.table = table
        self.tensors: dict[int, Tensor] = {}

    def read(self, name: str) -> Graph:
        inputs = self._tensors(schema.vector(self.table, "Inputs"))
        operators = [self._operator(index) for index in range(self.table.OperatorsLength())]
        for tensor in inputs:
            tensor.data = None
        return Graph(name, inputs, self._tensors(schema.vector(self.table, "Outputs")), operators)

    def _operator(self, index: int) -> Operator:
        table = self.table.Operators(index)
        kind, is_custom = self.file.kind(table.OpcodeIndex())
        if kind in _ACCELERATORS:  # here, as its scratch tensors would be reported as damage
            raise ModelError(
                f"the model is compiled for {_ACCELERATORS[kind]}: give the one from before that "
                'step, or in Edge Impulse Studio deploy it as the plain "C++ library"'
            )
        inputs = schema.vector(table, "Inputs")
        op = Operator(
            kind,
            self._tensors([number for number in inputs if number != -1]),
            self._tensors(schema.vector(table, "Outputs")),
            omitted=tuple(position for position, number in enumerate(inputs) if number == -1),
            intermediates=self._tensors(schema.vector(table, "Intermediates")),
            index=index,
        )
        if not is_custom:
            op.options = self._options(op, table)
        elif (offset := table.LargeCustomOptionsOffset()) > 1:
            op.custom_options = bytes(self.file.appended(offset, table.LargeCustomOptionsSize()))
        else:
            op.custom_options = bytes(schema.vector(table, "CustomOptions"))
        return op

    def _options(self, op: Operator, table: Any) -> dict[str, Any]:
        defaults = schema.default_options(op.kind)
        wanted = schema.option_table(op.kind)
        found = schema.OPTION_TABLES.get(table.BuiltinOptionsType(), "unknown options")
        stored = table.BuiltinOptions()
        if not defaults or found == "NONE" or stored is None:
            return defaults
        if found != wanted:
            raise Malformed(f"{op} has {found} in place of {wanted}")
        return schema.read_options(found, self.file.content, stored.Pos)

    def _tensors(self, indices: Sequence[int]) -> list[Tensor]:
        limits.check("inputs or outputs in one list", len(indices), limits.MAX_OPERANDS)
        for index in indices:
            if index not in self.tensors:
                self.tensors[index] = self._tensor(index)
        return [self.tensors[index] for index in indices]

    def _tensor(self, index: int) -> Tensor:
        table = _element(self.table, "Tensors", index)
        name = schema.text(table.Name()) or f"tensor_{index}"
        dtype = schema.DTYPES.get(table.Type())
        if dtype is None:
            raise ModelError(
                f'tensor "{name}" has the unknown type {table.Type()}: '
                "convert the model to int8 or float32"
            )
        if table.Sparsity() is not None:
            raise ModelError(
                f'tensor "{name}" is stored sparse: '
                "convert the model without tf.lite.Optimize.EXPERIMENTAL_SPARSITY"
            )

        shape = schema.vector(table, "Shape")
        if shape[:1] == (-1,):  # most converters put 1 here, and -1 in shape_signature
            shape = (1, *shape[1:])
            self.file.suits_tflm = False
        is_packed = dtype == "int4"
        tensor = Tensor(name, shape, "int8" if is_packed else dtype, index=index)
        tensor.is_variable = bool(table.IsVariable())
        tensor.is_open = not shape or -1 in schema.vector(table, "ShapeSignature")
        check_shape(tensor)

        # TFLM starts a variable at its zero point, whatever its buffer holds.
        if not tensor.is_variable and dtype not in OPAQUE_TYPES:
            content = self.file.buffer(table.Buffer())
            if content or tensor.size == 0:
                tensor.data = self._data(tensor, content, is_packed)
            elif is_packed:
                raise ModelError(f'tensor "{name}" is int4: convert with int8 activations')

        if stored := table.Quantization():
            scales = schema.vector(stored, "Scale")
            zero_points = schema.vector(stored, "ZeroPoint")
            if scales == (0,) and _is_all_zeros(tensor):
                scales = (_SCALE_OF_ZEROS,)
                self.file.suits_tflm = False
            axis = stored.QuantizedDimension()
            tensor.quantization = checks.quantization(tensor, scales, zero_points, axis)
        return tensor

    def _data(self, tensor: Tensor, content: memoryview, is_packed: bool) -> np.ndarray:
        needed = (tensor.size + 1) // 2 if is_packed else tensor.nbytes
        if len(content) != needed:
            raise Malformed(
                f'tensor "{tensor.name}" is {tensor}, which takes {needed:,} bytes, '
                f"but has {len(content):,}"
            )
        self.file.constant_bytes += tensor.nbytes
        limits.check("bytes of constants", self.file.constant_bytes, limits.MAX_CONSTANT_BYTES)
        values = np.frombuffer(content, tensor.dtype)
        if is_packed:  # two signed values to a byte, the first in the low half
            values = np.stack([values << 4, values], axis=1).ravel()[: tensor.size] >> 4
        return values.reshape(tensor.shape)
