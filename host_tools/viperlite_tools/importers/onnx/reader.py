"""Follows a file's nodes: computes those that are known on the host, and converts the others."""

import itertools
import math
from collections import ChainMap
from collections.abc import Iterable, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from viperlite_tools.errors import Malformed, ViperliteError
from viperlite_tools.graph import Operator, limits
from viperlite_tools.importers.onnx.layers import Layers
from viperlite_tools.importers.onnx.leaves import folded
from viperlite_tools.importers.onnx.narrowing import only_indices
from viperlite_tools.importers.onnx.nodes import Choice, Node, Unsupported
from viperlite_tools.importers.onnx.operators import CONVERTERS
from viperlite_tools.importers.onnx.values import Value, join
from viperlite_tools.importers.onnx.versions import broadcast_as_today, check_version

_LONGEST_PARAMETER = 1024  # a longer constant is data, and shapes do not depend on its values
_MOST_WINDOW_VALUES = 2**22  # the reference evaluator copies them all, with their indices
_FOUR_BYTES = (onnx.TensorProto.FLOAT, onnx.TensorProto.INT32)  # on the board
_FOUR_BYTES += (onnx.TensorProto.DOUBLE, onnx.TensorProto.INT64)
_OF_SHAPES = ("Shape", "Size")
# These most often work out shapes, so after a refusal they are not blamed.
_OF_CONSTANTS = ("ConstantOfShape", "Mod", "Floor", "Ceil", "Range", "Trilu")
_CONTROL_FLOW = ("If", "Loop")
_OF_CHOICES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze")
_FIXED_STEPS = "Export the model by tracing, with a fixed number of steps."
_FIXES = {
    ("QLinear", "QGemm", "Integer", "DynamicQuantize"): (
        "Quantise it in the QDQ format, or give the float model to `viperlite quantize`."
    ),
    ("Scan",): "From scikit-learn, use a linear model, an MLP or trees.",
    ("TopK",): "Rebuild the model without it. From Ultralytics, export with end2end=False.",
    ("NonMaxSuppression",): "Export it without that, as with nms=False, and give --detector.",
    ("Fused", "Nchwc"): "Give the file as it was before ONNX Runtime optimised it.",
}


@dataclass(frozen=True)
class Binding:
    """What a name in the file stands for."""

    value: Any  # a Value, an array, a Choice or a list; None after a node that was refused
    element: int = 0  # its type in the file, which may be wider than the board's


Scope = MutableMapping[str, Binding]


class GraphReader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.layers = Layers()
        self.problems: dict[tuple[str, str, str], list[str]] = {}  # the nodes that have each
        self._opsets = {
            "" if each.domain == "ai.onnx" else each.domain: each.version
            for each in model.opset_import
        }
        self.wide: dict[Operator, int] = {}  # the type of those that are int64 or double there
        self._indices = only_indices(model.graph)
        self._constant_bytes = self._loop_nodes = self._loop_depth = 0

    def refuse(self, kind: str, name: str, refusal: Unsupported) -> None:
        self.problems.setdefault((kind, refusal.finding, refusal.fix), []).append(name)

    def follow(self, graph: onnx.GraphProto, scope: Scope) -> list[Any]:
        """The values of a graph's outputs."""
        for each in graph.initializer:
            scope[each.name] = Binding(numpy_helper.to_array(each), each.data_type)
        self._visit_all(graph.node, scope)
        return [_find(scope, each.name).value for each in graph.output]

    def _visit_all(self, nodes: Iterable[onnx.NodeProto], scope: Scope, caller: str = "") -> None:
        for proto in nodes:
            self.layers.name = caller or next(filter(None, proto.output), "")
            name = caller or proto.name or self.layers.name
            inputs = [_find(scope, each) if each else None for each in proto.input]
            self._count_in_loop()
            try:
                results = self._visit(proto, inputs, scope)
            except Unsupported as refusal:
                self.refuse(proto.op_type, name, refusal)
                results = []
            except (Malformed, ViperliteError):
                raise
            except Exception as error:  # onnx and NumPy have no one error for unsound operands
                reason = _reason(error)
                raise Malformed(f'its {proto.op_type} "{name}" is unsound: {reason}') from error
            for index, output in enumerate(proto.output):
                scope[output] = results[index] if index < len(results) else Binding(None)

    def _visit(
        self, proto: onnx.NodeProto, bindings: list[Binding | None], scope: Scope
    ) -> Sequence[Binding]:
        kind, domain = proto.op_type, "" if proto.domain == "ai.onnx" else proto.domain
        inputs: list[Any] = [each and each.value for each in bindings]
        if not onnx.defs.has(kind, self._opsets.get(domain, 0), domain):
            raise _unknown(kind)
        schema: Any = onnx.defs.get_schema(kind, self._opsets[domain], domain)
        check_version(proto, schema, self._opsets)
        has_function = schema.has_function or schema.has_context_dependent_function
        if kind == "ZipMap":  # it pairs the scores with their names, which a model has anyway
            return [_find(scope, proto.input[0])]
        if any(each and each.value is None for each in bindings):
            if has_function or kind in (
                *CONVERTERS,
                "LabelEncoder",
                *_OF_SHAPES,
                *_OF_CONSTANTS,
                *_CONTROL_FLOW,
            ):
                return []
            raise _unknown(kind)
        if inputs and isinstance(inputs[0], Choice):
            if kind not in _OF_CHOICES:
                raise Unsupported("it computes with a class's name")
            return [Binding(inputs[0])]
        if kind == "If":
            return self._branch(Node(proto, schema, inputs, []), scope)
        if kind == "Loop":
            return self._loop(Node(proto, schema, inputs, []), bindings, scope)
        if any(each.HasField("g") for each in proto.attribute):
            raise _unknown(kind)

        if kind == "STFT" and bindings[0] and inputs[0].ndim == 2:  # as TorchScript exports it
            inputs[0] = inputs[0].reshape((*inputs[0].shape, 1))
            bindings[0] = replace(bindings[0], value=inputs[0])
        node = Node(proto, schema, inputs, self._infer(proto, schema, bindings))
        node = replace(node, inputs=broadcast_as_today(node))
        if kind in _OF_SHAPES:
            shape = np.array(inputs[0].shape[node.get("start", 0) : node.get("end")], np.int64)
            results = shape if kind == "Shape" else np.array(shape.prod())
        elif all(isinstance(x, np.ndarray | None) for x in inputs) and "Random" not in kind:
            results = self._compute(node)
        elif not (results := folded(node, self._compute)):
            results = self._convert(node, bindings) if kind in CONVERTERS else NotImplemented
        if results is NotImplemented:
            if not has_function:
                raise _unknown(kind)
            return self._expand(node, bindings)
        results = results if isinstance(results, tuple) else (results,)
        return [Binding(x, _element(t)) for x, t in zip(results, node.types, strict=False)]

    def _convert(self, node: Node, bindings: list[Binding | None]) -> Any:
        for each in node.types:
            size = math.prod(_known_shape(each)) * (4 if _element(each) in _FOUR_BYTES else 1)
            limits.check(f'bytes in "{self.layers.name}"', size, limits.MAX_TENSOR_BYTES)
        first = len(self.layers.operators)
        results = CONVERTERS[node.kind](node, *node.inputs)
        made = self.layers.operators[first:]
        if any(each and each.element == onnx.TensorProto.DOUBLE for each in bindings):
            self.wide |= dict.fromkeys(made, onnx.TensorProto.DOUBLE)
        is_index = node.kind == "Gather" or node.proto.output[0] in self._indices
        if _element(node.types[0]) == onnx.TensorProto.INT64 and not is_index:
            self.wide |= dict.fromkeys(made, onnx.TensorProto.INT64)
        return results

    def _infer(
        self, proto: onnx.NodeProto, schema: onnx.defs.OpSchema, bindings: list[Binding | None]
    ) -> list[onnx.TypeProto]:
        """The types of the outputs. This also holds the node to the standard."""
        given = {name: each for name, each in zip(proto.input, bindings, strict=True) if each}
        data = {
            name: numpy_helper.from_array(each.value)
            for name, each in given.items()
            if isinstance(each.value, np.ndarray) and each.value.size <= _LONGEST_PARAMETER
        }
        types = {name: _type(each) for name, each in given.items()} | {"": onnx.TypeProto()}
        opsets = [helper.make_opsetid(*each) for each in self._opsets.items()]
        if schema.deprecated:  # `onnx` will not look at it. The one that we take keeps its type.
            return [types[proto.input[0]]]
        # Pad's axes may be int32, which `onnx` cannot read.
        if proto.op_type == "Pad" and (axes := data.get("".join(proto.input[3:]))):
            data[proto.input[3]] = numpy_helper.from_array(
                numpy_helper.to_array(axes).astype("i8")
            )
        found = shape_inference.infer_node_outputs(schema, proto, types, data, None, opsets)
        for each in found.values():
            count = math.prod(_known_shape(each))
            limits.check(f'values in "{self.layers.name}"', count, limits.MAX_TENSOR_BYTES)
        return [found.get(name, onnx.TypeProto()) for name in proto.output]

    def _compute(self, node: Node) -> tuple[Any, ...]:
        if node.kind == "Constant" and (value := node.get("value")) is not None:
            return (value,)
        from onnx.reference import ReferenceEvaluator  # slow to import, and often not needed

        if count := _window_values(node):
            what = f'values in the windows over the constant of "{self.layers.name}"'
            limits.check(what, count, _MOST_WINDOW_VALUES)
        feeds = dict(zip(node.proto.input, node.inputs, strict=True))
        inputs, outputs = (
            [helper.make_empty_tensor_value_info(name) for name in names if name]
            for names in (feeds, node.proto.output)
        )
        graph = helper.make_graph([node.proto], "constant", inputs, outputs)
        opsets = self._opsets
        if node.kind.endswith("uantizeLinear"):  # which it has only in their later, wider forms
            opsets = opsets | {"": max(opsets[""], 19)}
        try:
            with np.errstate(all="ignore"):
                results = ReferenceEvaluator(graph, opsets).run(None, feeds)
        except Exception as error:  # it lacks some sound cases, and has no one error for them
            raise Unsupported(f"its constants could not be computed: {_reason(error)}") from None
        arrays = tuple(x if isinstance(x, list) else np.asarray(x) for x in results)
        self._constant_bytes += sum(x.nbytes for x in arrays if isinstance(x, np.ndarray))
        limits.check("bytes of constants", self._constant_bytes, limits.MAX_CONSTANT_BYTES)
        return arrays

    def _branch(self, node: Node, scope: Scope) -> list[Binding]:
        if isinstance(condition := node.inputs[0], Value):
            raise Unsupported(
                "its condition depends on the model's input",
                "Export each branch as a model, and choose between them in your program.",
            )
        graph, inner = node.get("then_branch" if condition else "else_branch"), ChainMap({}, scope)
        self.follow(graph, inner)
        return [inner[each.name] for each in graph.output]

    def _loop(self, node: Node, bindings: list[Any], scope: Scope) -> list[Binding]:
        """Follow the body once for each pass."""
        body, (count, condition, *carried), passes = node.get("body"), bindings, []
        if count and not isinstance(count.value, np.ndarray):
            raise Unsupported("its end depends on the model's input", _FIXED_STEPS)
        goes_on = condition or Binding(np.array(True), onnx.TensorProto.BOOL)
        self._loop_depth += 1
        try:
            for number in range(count.value.item()) if count else itertools.count():
                if condition and not isinstance(goes_on.value, np.ndarray):
                    raise Unsupported("its end depends on the model's input", _FIXED_STEPS)
                if condition and not goes_on.value:
                    break
                self._count_in_loop()
                given = Binding(np.array(number, np.int64), onnx.TensorProto.INT64), goes_on
                names = (each.name for each in body.input)
                inner = ChainMap(dict(zip(names, [*given, *carried], strict=True)), scope)
                self.follow(body, inner)
                goes_on, *results = (inner[each.name] for each in body.output)
                if any(each.value is None for each in (goes_on, *results)):
                    return []
                carried = results[: len(carried)]
                passes.append(results[len(carried) :])
        finally:
            self._loop_depth -= 1
        if not passes and len(node.proto.output) > len(carried):
            raise Unsupported("it has no passes to collect values from")
        return carried + [_stacked(each) for each in zip(*passes, strict=True)]

    def _count_in_loop(self) -> None:
        self._loop_nodes += bool(self._loop_depth)
        limits.check("nodes or more to run in loops", self._loop_nodes, limits.MAX_LOOP_NODES)

    def _expand(self, node: Node, bindings: list[Binding | None]) -> list[Binding]:
        """Follow the function by which the standard defines an operator."""
        schema: Any = node.schema  # whose stubs lack its functions
        version = self._opsets[schema.domain]
        if schema.has_function:
            versions = schema.function_opset_versions
            version = max((each for each in versions if each <= version), default=versions[0])
            body = schema.get_function_with_opset_version(version)
        else:
            versions = schema.context_dependent_function_opset_versions
            version = max((each for each in versions if each <= version), default=versions[0])
            types = [(_type(x) if x else onnx.TypeProto()).SerializeToString() for x in bindings]
            body = schema.get_context_dependent_function_with_opset_version(
                version, node.proto.SerializeToString(), types
            )
        function = onnx.FunctionProto.FromString(body)
        attributes = {name: each.default_value for name, each in schema.attributes.items()}
        attributes |= {each.name: each for each in node.proto.attribute}
        scope = {name: each for name, each in zip(function.input, bindings, strict=False) if each}
        absent = set(function.input) - set(scope)
        for inner in function.node:
            inner.input[:] = ["" if name in absent else name for name in inner.input]
            for each in [each for each in inner.attribute if each.ref_attr_name]:
                inner.attribute.remove(each)
                if (given := attributes[each.ref_attr_name]).type:
                    inner.attribute.append(given)
                    inner.attribute[-1].name = each.name
        outer, self._opsets = self._opsets, self._opsets | {schema.domain: version}
        try:
            self._visit_all(function.node, scope, self.layers.name)
        except Malformed as error:  # the node itself is sound, and the function is not the file's
            raise Unsupported(f"the standard's definition of it fails here: {error}") from None
        finally:
            self._opsets = outer
        return [scope.get(name, Binding(None)) for name in function.output]


def _window_values(node: Node) -> int:
    """How many a convolution or a pool reads. 0 for any other node."""
    if "kernel_shape" not in node.schema.attributes:
        return 0
    x = node.inputs[0]
    window = node.get("kernel_shape") or node.inputs[1].shape[2:]
    places = x.shape if node.kind == "ConvTranspose" else node.shape
    return math.prod([*x.shape[:2], *places[2:], *window])


def _reason(error: Exception) -> str:
    return " ".join(str(error).split())[:200]


def _find(scope: Scope, name: str) -> Binding:
    if name not in scope:
        raise Malformed(f'"{name}" is read before it has a value')
    return scope[name]


def _stacked(parts: Sequence[Binding]) -> Binding:
    rows = [each.value.reshape((1, *each.value.shape)) for each in parts]
    is_computed = any(isinstance(each, Value) for each in rows)
    return Binding(join(rows, 0) if is_computed else np.concatenate(rows), parts[0].element)


def _type(binding: Binding) -> onnx.TypeProto:
    if isinstance(binding.value, list):
        return helper.make_sequence_type_proto(
            helper.make_tensor_type_proto(binding.element, None)
        )
    return helper.make_tensor_type_proto(
        binding.element or onnx.TensorProto.FLOAT, binding.value.shape
    )


def _known_shape(kind: onnx.TypeProto) -> list[int]:
    """Or no lengths, if any of them is open."""
    lengths = kind.tensor_type.shape.dim
    return [d.dim_value for d in lengths] if all(d.HasField("dim_value") for d in lengths) else []


def _element(kind: onnx.TypeProto) -> int:
    return kind.tensor_type.elem_type or kind.sequence_type.elem_type.tensor_type.elem_type


def _unknown(kind: str) -> Unsupported:
    fixes = (fix for words, fix in _FIXES.items() if any(word in kind for word in words))
    fix = next(fixes, "Rebuild the model without it. docs/onnx.md lists the operators.")
    return Unsupported("this operator is not supported", fix)
