"""What a user's kernel sees of its layer. The host appends this to the user's own code."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import ENDED

if TYPE_CHECKING:  # the host appends these too
    CUSTOM_KERNELS: dict[str, Any] = {}
    CUSTOM_LAYERS: list[Any] = []


class KernelTensor:
    """`data` is its bytes, for viper. Indexing gives its stored values, in a flat order."""

    def __init__(self, description: tuple[Any, ...], view: memoryview) -> None:
        self.dtype, self.shape, self.size, self._format, scale, self.zero_point = description
        self.scale = struct.unpack("<f", scale)[0]
        self._width = struct.calcsize(self._format)
        self.data = view[: self.size * self._width]

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Any:
        return struct.unpack_from(self._format, self.data, self._offset(index))[0]

    def __setitem__(self, index: int, value: Any) -> None:
        struct.pack_into(self._format, self.data, self._offset(index), value)

    def _offset(self, index: int) -> int:
        if not -self.size <= index < self.size:
            raise IndexError("index %d of a tensor with %d values" % (index, self.size))
        return index % self.size * self._width


class KernelLayer:
    def __init__(self, description: tuple[Any, ...], views: list[memoryview]) -> None:
        self.name, self.options, inputs, outputs, scratch_bytes, state_bytes = description
        tensors = [KernelTensor(*each) for each in zip(inputs + outputs, views)]
        self.inputs, self.outputs = tensors[: len(inputs)], tensors[len(inputs) :]
        self.scratch, self.state = views[-2][:scratch_bytes], views[-1][:state_bytes]


def bind_step(
    record: bytearray, views: list[memoryview], ops: dict[str, Any], _: Any
) -> tuple[Callable[[Any], Any], KernelLayer]:
    layer = KernelLayer(CUSTOM_LAYERS[struct.unpack_from("<I", record)[0]], views)
    kernel = ops.get(layer.name, CUSTOM_KERNELS[layer.name])
    if not callable(kernel):
        raise ValueError(
            "the custom operator %r has no kernel: pass one as load(name, ops={%r: kernel})"
            % (layer.name, layer.name)
        )
    return lambda layer: ENDED if kernel(layer) is False else 0, layer
