"""A float graph and a type for each layer in, a quantised graph out."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from viperlite_tools.catalogue import lowering_for
from viperlite_tools.graph import Graph, Operator, Tensor, renumbered
from viperlite_tools.kinds import Trait, data_of, has
from viperlite_tools.kinds.variables import Variable, Variables
from viperlite_tools.kinds.weighted import LSTM
from viperlite_tools.model import Model
from viperlite_tools.oracle.engines import is_beyond_tflm
from viperlite_tools.oracle.repairs import repair
from viperlite_tools.passes import int8
from viperlite_tools.passes.tensors import floats
from viperlite_tools.quantizer import layers, weights
from viperlite_tools.quantizer.aliases import guards
from viperlite_tools.quantizer.ranges import Ranges, covering
from viperlite_tools.tflite_schema import default_options

TYPES = ("int8", "int16", "float32")  # from the fastest to the most exact

LayerTypes = Mapping[Operator, str]
"""The least type of each layer that computes. Those that are not in it are int8."""


class Quantizer:
    """Inputs and outputs stay float32, so that the result can take the original's place."""

    def __init__(self, graph: Model, ranges: Ranges) -> None:
        self.graph, self._ranges = graph, ranges
        self._variables = Variables(graph).by_handle
        self._copies = {op: group for group in layers.copies(graph) for op in group}
        self._dequantized = {
            op.output: op.inputs[0]
            for op in graph.operators
            if op.kind == "DEQUANTIZE" and op.inputs[0].dtype == "int8"
        }
        self._constants: dict[tuple[object, ...], Tensor] = {}
        self._form, self._layer = functools.cache(self._new_form), functools.cache(self._new_layer)

    def type_of(self, op: Operator, least: str) -> str:
        """The first type from `least` on that a layer can have."""
        return next(dtype for dtype in TYPES[TYPES.index(least) :] if self._layer(op, dtype))

    def types(self, least_types: LayerTypes) -> dict[Operator, str]:
        """The type of every layer.

        A layer that only selects values rounds nothing. It takes the lower of the type that its
        readers want, which is found backwards, and the type that arrives, which is found forwards.
        """
        operators, types = self.graph.operators, {}
        wanted = dict.fromkeys(self.graph.outputs, "float32")
        for op in reversed(operators):
            types[op] = least_types.get(op, "int8")
            if has(op, Trait.SELECTION):
                types[op] = _highest([wanted[y] for y in op.outputs if y in wanted] or TYPES)
            else:
                types[op] = self.type_of(op, types[op])
            wanted |= {x: _highest([types[op], wanted.get(x, "int8")]) for x in op.inputs}
        given = dict.fromkeys(self._dequantized, "int8")
        for op in operators:
            if has(op, Trait.SELECTION):
                computed = [x for x in floats(op.inputs) if x.data is None]
                arriving = _highest([given.get(x, "float32") for x in computed] or TYPES)
                types[op] = self.type_of(op, min(arriving, types[op], key=TYPES.index))
            given.update({y: types[op] for y in op.outputs if y not in given})
        return types

    def convert(self, least_types: LayerTypes) -> tuple[Model, list[Operator | None]]:
        """The graph, and for each of its layers the float one that it stands for."""
        types = self.types(least_types)
        origins: dict[Operator, Operator | None] = {}
        made = {x: x for x in self.graph.inputs} | self._dequantized  # the first form of each
        present = set(made.values())

        def provide(form: Tensor, original: Tensor) -> None:
            """Add a conversion, if nothing gives the tensor in this form yet."""
            if form not in present and original in made:
                origins[int8.conversion(made[original], form)] = None
                present.add(form)

        for op in self.graph.operators:
            if op.outputs and op.output in self._dequantized:
                continue  # it is made again if some layer needs it
            layer = self._layer(op, types[op])
            assert layer
            for form, original in zip(layer.inputs, op.inputs, strict=True):
                provide(form, original)
            origins.update(dict.fromkeys(repair(layer), op))
            made.update(zip(op.outputs, layer.outputs, strict=True))
            present.update(layer.outputs)
        for y in self.graph.outputs:
            provide(y, y)
        stored = {
            self._variables[op.inputs[0]]: self._form(op.inputs[1], types[op])
            for op in self.graph.operators
            if op.kind == "ASSIGN_VARIABLE"
        }
        subgraphs = [self._initialiser(each, stored) for each in self.graph.subgraphs]
        graph = replace(self.graph, operators=list(origins), subgraphs=subgraphs)
        added = guards(graph)
        operators = [each for op in origins for each in (op, added.get(op)) if each]
        graph.operators = renumbered(operators)
        return graph, list(map(origins.get, operators))

    def _initialiser(self, subgraph: Graph, stored: dict[Variable, Tensor]) -> Graph:
        def converted(op: Operator) -> Operator:
            form = stored.get(self._variables[op.inputs[0]]) if op.inputs else None
            if not form or not form.quantization or op.inputs[1].dtype != "float32":
                return op
            value = int8.quantized(op.inputs[1], form.dtype, form.quantization)
            return replace(op, inputs=[op.inputs[0], value])

        return replace(subgraph, operators=list(map(converted, subgraph.operators)))

    def _new_form(self, tensor: Tensor, dtype: str) -> Tensor:
        """A float tensor in one of the types. Other tensors have only the one form."""
        if dtype == "float32" or tensor.dtype != "float32":
            return tensor
        if (given := self._dequantized.get(tensor)) and given.dtype == dtype:
            return given
        form = int8.quantized(tensor, dtype, self._ranges.quantization(tensor, dtype))
        is_port = tensor in self.graph.inputs + self.graph.outputs
        return replace(form, name=f"{tensor.name}/{dtype}") if is_port else form

    def _new_layer(self, op: Operator, dtype: str) -> Operator | None:
        """None where we or TFLM could not run it."""
        if dtype == "float32":
            return replace(op, inputs=list(map(self._shared, op.inputs)))
        if not _may_become(op, dtype):
            return None
        layer = self._quantized(op, dtype)
        layer = replace(layer, inputs=list(map(self._shared, layer.inputs)))
        entry = lowering_for(layer)
        is_lost = is_beyond_tflm(layer) and not is_beyond_tflm(op)
        return layer if entry and not entry.problem(layer) and not is_lost else None

    def _quantized(self, op: Operator, dtype: str) -> Operator:
        outputs = [self._form(y, dtype) for y in op.outputs]
        if (fixed := int8.fixed_output(op, dtype)) and fixed != outputs[0].quantization:
            outputs = [replace(outputs[0], name=f"{op.output.name}/fixed", quantization=fixed)]
        if op.kind == LSTM:
            return weights.of_lstm(op, self._form(data_of(op), dtype), outputs[0], self._ranges)
        if op.kind == "SVDF":
            return weights.of_svdf(op, self._form(data_of(op), dtype), outputs[0], self._ranges)
        if has(op, Trait.WEIGHTED):
            x = self._form(data_of(op), dtype)
            # A correction for the mean would give each copy of a layer a bias of its own.
            mean = self._ranges.mean_input(op) if len(self._copies[op]) == 1 else None
            return replace(op, inputs=weights.of_weighted(op, x, mean), outputs=outputs)
        options = op.options
        if "pot_scale_int16" in default_options(op.kind):  # our scales are not powers of two
            options = options | {"pot_scale_int16": False}
        inputs = [self._operand(op, x, dtype) for x in op.inputs]
        return replace(op, inputs=inputs, outputs=outputs, options=options)

    def _operand(self, op: Operator, x: Tensor, dtype: str) -> Tensor:
        if x.data is None or x.dtype != "float32" or op.kind == "ASSIGN_VARIABLE":
            return self._form(x, dtype)
        if int8.shares_scale(op):
            return int8.quantized(x, dtype, self._ranges.quantization(op.output, dtype))
        if op.kind == "BATCH_MATMUL":
            return weights.at_one_scale(x, dtype, np.iinfo(dtype).max)
        finite = np.nan_to_num(x.data)
        return int8.quantized(x, dtype, covering(float(finite.min()), float(finite.max()), dtype))

    def _shared(self, x: Tensor) -> Tensor:
        """One tensor for equal constants, so that the file holds an unrolled loop's only once."""
        if x.data is None:
            return x
        return self._constants.setdefault((str(x), x.quantization, x.data.tobytes()), x)


def _may_become(op: Operator, dtype: str) -> bool:
    """Rules out what the lowerings would take, but should not be asked to."""
    if op.lowering or op.custom_options is not None or not int8.rule_of(op).suits_quantize:
        return False
    if dtype == "int16" and not int8.rule_of(op).has_int16:
        return False
    if op.kind == "SVDF" and op.activation != "RELU":
        return False  # LiteRT has no other in integers
    if has(op, Trait.POSITION) or op.kind == "ASSIGN_VARIABLE":
        return bool(floats(op.inputs))  # these give no floats, but may take rounded ones
    # A comparison or a change of type must see exact values.
    return bool(floats(op.outputs)) and not has(op, Trait.CONVERSION) and op.kind != "CAST"


def _highest(types: list[str] | tuple[str, ...]) -> str:
    return max(types, key=TYPES.index)
