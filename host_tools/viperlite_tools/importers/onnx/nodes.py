"""What a converter is given, and how it is found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import onnx

from viperlite_tools.importers.onnx.layers import Unsupported
from viperlite_tools.importers.onnx.values import Value

Converter = Callable[..., Any]
"""From a Node and its inputs to an output, a tuple of them, or NotImplemented.

An input is a Value, an array if it is constant, or None. NotImplemented stands for the function
by which the standard defines the operator.
"""

CONVERTERS: dict[str, Converter] = {}

_Converter = TypeVar("_Converter", bound=Converter)


def converts(kinds: str) -> Callable[[_Converter], _Converter]:
    def register(converter: _Converter) -> _Converter:
        CONVERTERS.update(dict.fromkeys(kinds.split(), converter))
        return converter

    return register


@dataclass(frozen=True)
class Choice:
    """The name of the class with the highest score. The board works that out by itself."""

    scores: Value
    names: tuple[str, ...]
    is_apart: bool = False  # the best of the file's own scores may be another class


@dataclass(frozen=True)
class Node:
    proto: onnx.NodeProto
    schema: onnx.defs.OpSchema
    inputs: Sequence[Any]
    types: Sequence[onnx.TypeProto]  # of the outputs, as the standard infers them

    @property
    def kind(self) -> str:
        return self.proto.op_type

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        dimensions = [each.tensor_type.shape.dim for each in self.types]
        is_known = all(each.tensor_type.HasField("shape") for each in self.types)
        if not is_known or not all(d.HasField("dim_value") for each in dimensions for d in each):
            raise Unsupported("its shape depends on the input's values", "Give it a fixed shape.")
        return [tuple(d.dim_value for d in each) for each in dimensions]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    def get(self, name: str, default: Any = None) -> Any:
        """A parameter. Many are attributes in early opsets, and constant inputs in later ones."""
        for attribute in self.proto.attribute:
            if attribute.name == name:
                return _plain(onnx.helper.get_attribute_value(attribute))
        for formal, given in zip(self.schema.inputs, self.inputs, strict=False):
            if formal.name == name and given is not None:
                return constant(given, name).tolist()
        usual = self.schema.attributes.get(name)
        if usual and usual.default_value.type:
            return _plain(onnx.helper.get_attribute_value(usual.default_value))
        return default

    def require(self, name: str, *allowed: Any) -> Any:
        if (found := self.get(name, allowed[0])) not in allowed:
            choices = " or ".join(map(str, allowed))
            wanted = f"without {name}" if allowed == (None,) else f"with {name} set to {choices}"
            raise Unsupported(f"its {name} is {found}", f"Rebuild the model {wanted}.")
        return found


def constant(operand: Any, role: str) -> np.ndarray:
    if not isinstance(operand, np.ndarray):
        raise Unsupported(
            f"it takes {role} from another layer, and needs a constant",
            "Export the model in eval() mode, with its parameters.",
        )
    return operand


def names_of(classes: Sequence[Any]) -> tuple[str, ...]:
    return tuple(str(_plain(each)) for each in classes)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
