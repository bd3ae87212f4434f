"""A model that is ready for a board, and what the host needs to know to talk about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler.firmware import LOADER, loader_module
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.channels import Narrowed
from viperlite_tools.model import Model
from viperlite_tools.plan.memory import Demand
from viperlite_tools.table.places import ArenaBuffer, Place, PlacedTensor, Stage, Stop


@dataclass(frozen=True)
class CompiledLayer:
    operator: Operator
    fused: bool  # a neighbour or `predict()` does its work
    macs: int
    time: int  # an estimate with the weights in RAM, in cycles
    weight_bytes: int
    streamed_bytes: int  # that it reads if they are not
    missed_lines: int  # of a data cache, which `time` leaves out


@dataclass(frozen=True)
class CompiledModel(Demand):
    graph: Model
    target: Target
    cores: int
    table: bytes = field(repr=False)
    code: dict[str, bytes] = field(repr=False)  # by name, for either number of cores
    runtime_files: list[str]  # of `code`; the rest is in the table
    inputs: list[PlacedTensor]
    outputs: list[PlacedTensor]
    layers: list[CompiledLayer] = field(repr=False)  # the graph's operators, then its decoder
    stages: list[Stage] = field(repr=False)
    stops: list[Stop] = field(repr=False)
    places: dict[Tensor, Place] = field(repr=False)
    narrowed: dict[Tensor, Narrowed] = field(repr=False)  # by the graph's tensor
    buffers: list[ArenaBuffer] = field(repr=False)

    def place(self, tensor: Tensor) -> Place | None:
        """None for a constant, and for a tensor that is fused away or is never whole."""
        return self.places.get(self.narrowed.get(tensor, tensor))

    def dropped_channels(self) -> dict[int, list[int]]:
        """By layer number: the channels of its output that the board does not compute."""
        return {
            op.index: self.narrowed[op.output].dropped
            for op in self.graph.operators
            if op.outputs and op.output in self.narrowed
        }

    def encode(self, arrays: Sequence[np.ndarray]) -> list[bytes]:
        """The bytes that the arena takes for inputs of the file's own types."""
        return [port.from_raw(array) for port, array in zip(self.inputs, arrays, strict=True)]

    def files(self, name: str) -> dict[str, bytes]:
        """By path under lib/viperlite, in the order in which to copy them."""
        runtime = {file: self.code[file] for file in self.runtime_files}
        return {LOADER: loader_module(self.target), **runtime, f"models/{name}.vlt": self.table}

    @property
    def sweeps(self) -> list[Stage]:
        """The stages in which several layers run together."""
        return [stage for stage in self.stages if len(stage.layers) > 1]

    @property
    def streamed_bytes(self) -> int:
        """That a run reads from flash, if no weights are in RAM."""
        return sum(layer.streamed_bytes for layer in self.layers)

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)
