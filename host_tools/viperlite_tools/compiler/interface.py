"""The part of a table that a program meets: its inputs and outputs, `predict` and `feed`."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from viperlite_tools.codegen import Module, build_module
from viperlite_tools.codegen.target import Target
from viperlite_tools.front_ends import real_values
from viperlite_tools.front_ends.anomaly import anomaly_extensions
from viperlite_tools.front_ends.pictures import picture_extensions
from viperlite_tools.graph import Extension, Routine
from viperlite_tools.model import Model
from viperlite_tools.model.outputs import has_classes
from viperlite_tools.model.state import sequence_state
from viperlite_tools.plan.layout import Layout
from viperlite_tools.table.kernel import Kernel, kernel
from viperlite_tools.table.places import PlacedTensor
from viperlite_tools.table.writer import describe_port, describe_settings

# Of heap, for each input or output after the first, with its description.
_INPUT_BYTES = 870
_OUTPUT_BYTES = 330


class Interface:
    def __init__(
        self,
        model: Model,
        inputs: list[PlacedTensor],
        outputs: list[PlacedTensor],
        layout: Layout,
        target: Target,
        build: Callable[[Kernel, Target], Module],
        kernels: Collection[Kernel],
    ) -> None:
        self._model, self._target, self._build = model, target, build
        self.code: dict[str, bytes] = {}  # the extensions and their kernels, by file name
        self._first = len(kernels)  # they follow those in the description's `code`
        extensions = _extensions(model, inputs, layout)
        extensions += anomaly_extensions(model, {x.tensor: x.stored for x in inputs + outputs})
        extensions = _tests_of_the_chip(target, kernels) + (
            extensions or _direct_way(model, target)
        )
        self.buffer_bytes = self.heap_bytes = sum(each.heap_bytes for each in extensions)
        self.heap_bytes += sum(len(real_values.norms(model, x)) for x in model.inputs)
        self.heap_bytes += _INPUT_BYTES * len(inputs[1:]) + _OUTPUT_BYTES * len(outputs[1:])
        self.description = {
            "inputs": list(map(self._input, inputs)),
            "outputs": list(map(describe_port, outputs)),
            "buffers": self.buffer_bytes,
            "classes": has_classes(model),
            "extensions": [self._extension(each, inputs + outputs, layout) for each in extensions],
        }

    def _input(self, port: PlacedTensor) -> dict[str, Any]:
        model, description = self._model, describe_port(port)
        takes_pixels = model.front_end and model.front_end.kind == "image"
        if real_values.fits_a_float(port.stored) and not takes_pixels:
            routine = real_values.converter(model, port.tensor, port.stored)
            description["routine"] = self._routine(routine)
            description["limits"] = real_values.describe_limits(model, port.tensor)
            description["norms"] = b64encode(real_values.norms(model, port.tensor)).decode()
        return description

    def _extension(
        self, extension: Extension, ports: list[PlacedTensor], layout: Layout
    ) -> list[Any]:
        settings, tensors = describe_settings(extension.settings, ports, layout.places)
        names = [name for name, value in settings.items() if isinstance(value, Routine)]
        routines = {name: self._routine(settings.pop(name)) for name in names}
        module = build_module(f"extensions.{extension.module}", self._target)
        return [self._include(module), settings, tensors, routines]

    def _routine(self, routine: Routine) -> list[Any]:
        called = kernel(routine.kernel, **routine.parameters)
        names = called.record.fields()
        assert routine.fields.keys() <= names.keys(), f"{routine} does not match its record"
        record = [int(routine.fields.get(name, 0)) for name in names]
        return [self._include(self._build(called, self._target)), record]

    def _include(self, module: Module) -> int:
        self.code[module.file_name] = module.mpy
        return self._first + list(self.code).index(module.file_name)


def _direct_way(model: Model, target: Target) -> list[Extension]:
    """For a model with no other extension, since those have their say in `predict`."""
    is_plain = len(model.inputs) == 1 and model.outputs and not model.front_end
    return [Extension("direct", {})] if is_plain and target.wants_shortcuts else []


def _tests_of_the_chip(target: Target, kernels: Iterable[Kernel]) -> list[Extension]:
    unit = target.tuning.vector_unit
    if not (unit and any(each.uses_vector_unit for each in kernels)):
        return []
    settings = {"routine": Routine("vector.trials", {}, {}), "fallback": target.chip.fallback}
    return [Extension("known_answers", settings | unit.known_answers())]


def _extensions(model: Model, inputs: list[PlacedTensor], layout: Layout) -> list[Extension]:
    """A front end's, then those that follow from the network and the user's options."""
    extensions = list(model.extensions)
    for index, port in enumerate(inputs):
        if not real_values.fits_a_float(port.stored):
            limits = np.iinfo(port.stored.dtype)
            settings = {"input": index, "range": [limits.min, limits.max]}
            extensions.append(Extension("integers", settings))
    if state := [tensor for tensor in sequence_state(model) if tensor in layout.places]:
        extensions.append(Extension("sequences", {str(n): x for n, x in enumerate(state)}))
    return extensions + (picture_extensions(model, inputs[0].stored) if inputs else [])
