"""A whole file: its weights, its inputs and its outputs."""

import functools
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import external_data_helper

from viperlite_tools.errors import Malformed, ModelError, plural
from viperlite_tools.graph import Checkpoint, Graph, Original, Tensor, limits, renumbered
from viperlite_tools.graph.shapes import check_shape, numbered
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.importers import metadata
from viperlite_tools.importers.onnx.doubles import DoubleCheck
from viperlite_tools.importers.onnx.layers import NARROWED, Layers, Unsupported
from viperlite_tools.importers.onnx.leaves import isolation_score
from viperlite_tools.importers.onnx.narrowing import losses
from viperlite_tools.importers.onnx.nodes import Choice, names_of
from viperlite_tools.importers.onnx.operators.support_vectors import one_class_score
from viperlite_tools.importers.onnx.quantized import on_stored_integers, use_integers
from viperlite_tools.importers.onnx.reader import Binding, GraphReader
from viperlite_tools.importers.onnx.values import Value
from viperlite_tools.importers.source import ModelFile
from viperlite_tools.passes.fusion import fuse
from viperlite_tools.passes.spectra.frames import transforms

_INPUT_TYPES = ("float32", "int8", "uint8", "int16", "int32")
_MOST_NODES = 4 * limits.MAX_OPERATORS  # many of which only work out shapes
_WINDOWS = {"Conv", "ConvTranspose", "MaxPool", "AveragePool"}
_IN_ANY_LAYOUT = {"Add", "Sub", "Mul", "Div", "Cast", "Clip", "Identity", "Pad", "Relu", "Resize"}
_IN_ANY_LAYOUT |= {"BatchNormalization", "InstanceNormalization"}
_IN_ANY_LAYOUT |= {"QuantizeLinear", "DequantizeLinear"}
_DECISIONS = {"Binarizer", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Sign"}


def read_graph(source: ModelFile) -> Graph:
    model = _load(source)
    reader, scope, inputs = GraphReader(model), {}, []
    layers, constants = reader.layers, {each.name for each in model.graph.initializer}
    for each in model.graph.input:
        if each.name not in constants:
            inputs.append(x := _input(source, model.graph, each))
            value = Value(layers, x, numbered(x.shape))
            layers.name = f"{x.name}, channels last"
            if value.ndim > 2 and _reaches_a_window(model.graph, x.name):
                order = [0, *range(2, value.ndim), 1]
                value = value.holding(value.stored(order), order)
            scope[x.name] = Binding(value, each.type.tensor_type.elem_type)
    results = reader.follow(model.graph, scope)
    _refuse(source, reader.problems)

    named = dict(zip((each.name for each in model.graph.output), results, strict=True))
    outputs, label = _outputs(layers, named, inputs)
    output_tensors = list(outputs.values())
    operators = layers.for_outputs(output_tensors)
    lossy = losses(operators, output_tensors, reader.wide)
    for op, refusal in [*lossy, *on_stored_integers(operators)]:
        reader.refuse(op.kind, op.output.name, refusal)
    _refuse(source, reader.problems)
    normality = isolation_score(operators, output_tensors) or outputs.get(one_class_score(model))
    operators = fuse(operators, output_tensors)
    operators, renamed = use_integers(operators, inputs, output_tensors)
    computed = {op.output for op in operators}
    has_spectra = any(transforms(operators, Wiring(operators, output_tensors)))
    checkpoints = {
        name: Checkpoint(tensor, value.positions, scope[name].element)
        for name in _checkpoints(model.graph, has_spectra)
        if isinstance(value := scope[name].value, Value)
        and (tensor := renamed.get(value.tensor, value.tensor)) in computed
        and (tensor.dtype == "float32") == (value.tensor.dtype == "float32")
    }
    classes = named[label].names if label else _zipped_names(model.graph)
    doubles = {
        name
        for name, each in scope.items()
        if each.element == onnx.TensorProto.DOUBLE and isinstance(each.value, Value | np.ndarray)
    }
    has_doubles = any(isinstance(scope[name].value, Value) for name in doubles)
    return Graph(
        source.path.stem,
        inputs,
        output_tensors,
        renumbered(operators),
        labels=classes,
        normality=output_tensors.index(normality) if normality in output_tensors else None,
        stated=metadata.of_onnx({each.key: each.value for each in model.metadata_props}),
        original=Original(
            model.SerializeToString(),
            frozenset([*inputs, *computed, *outputs.values()]),
            tuple(outputs),
            label,
            classes,
            checkpoints,
            functools.partial(DoubleCheck, model, doubles, label) if has_doubles else None,
            layers.terms,
        ),
    )


def _load(source: ModelFile) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(source.content)
    except DecodeError:
        raise Malformed("it starts as ONNX does, and cannot be decoded") from None
    if not model.opset_import:
        raise Malformed("it names no ONNX opset")
    if _takes_halves(model.graph):
        raise ModelError(
            f"{source.path.name} computes in float16. Export it in float32, as with half=False"
        )
    tensors = list(_tensors(model))
    count = sum(math.prod(each.dims) for each in tensors)
    limits.check("values in its constants", count, limits.MAX_CONSTANT_BYTES // 4)
    for each in filter(external_data_helper.uses_external_data, tensors):
        _load_beside(source, each)
    try:
        limits.check("nodes", _node_count(model), _MOST_NODES)
        for each in tensors:
            onnx.numpy_helper.to_array(each)
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (KeyError, RuntimeError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise Malformed(f"a constant or a function is unsound: {error}") from None


def _takes_halves(graph: onnx.GraphProto) -> bool:
    """As after ONNX Runtime's conversion, whose casts are out of order and look like damage."""
    inputs = {each.name for each in graph.input}
    casts = (node for node in graph.node if node.op_type == "Cast" and inputs & set(node.input))
    return any(each.i == onnx.TensorProto.FLOAT16 for node in casts for each in node.attribute)


def _node_count(model: onnx.ModelProto) -> int:
    """Once its functions, which may call each other, are written out."""
    bodies = {(each.domain, each.name, each.overload): each.node for each in model.functions}

    @functools.cache
    def of_call(key: tuple[str, str, str]) -> int:
        return of_nodes(bodies[key]) if key in bodies else 1

    def of_nodes(nodes: Sequence[onnx.NodeProto]) -> int:
        calls = sum(of_call((each.domain, each.op_type, each.overload)) for each in nodes)
        return calls + sum(of_nodes(each.g.node) for node in nodes for each in node.attribute)

    return of_nodes(model.graph.node)


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    if isinstance(message, onnx.TensorProto):
        yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if isinstance(value, Message) else value:
                yield from _tensors(each)
        elif field.type == field.TYPE_STRING:  # protobuf gives bytes for what is not UTF-8
            texts = [value] if isinstance(value, str | bytes) else value
            if field.name != "doc_string" and any(isinstance(each, bytes) for each in texts):
                raise Malformed(f"a {field.name} in it is not text")


def _load_beside(source: ModelFile, tensor: onnx.TensorProto) -> None:
    folder = source.path.parent.resolve()
    location = next((each.value for each in tensor.external_data if each.key == "location"), "")
    keeps = f"{source.path.name} keeps its weights in {location!r}"
    try:
        if not (path := (folder / location).resolve()).is_relative_to(folder):
            raise ModelError(
                f"{keeps}, which is outside its folder and is not read. Export it again with the "
                "weights beside it, or with external_data=False"
            )
        if not path.is_file():
            raise ModelError(f"{keeps}, which is missing. Copy that file to {folder}")
        limits.check("bytes of weights", path.stat().st_size, limits.MAX_FILE_BYTES)
        external_data_helper.load_external_data_for_tensor(tensor, str(folder))
    except (OSError, TypeError, ValueError, onnx.checker.ValidationError) as error:
        raise Malformed(f"its weights in {location!r} cannot be read: {error}") from None
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _input(source: ModelFile, graph: onnx.GraphProto, described: onnx.ValueInfoProto) -> Tensor:
    kind, where = described.type.tensor_type, f'the input "{described.name}" of {source.path.name}'
    name = (
        onnx.TensorProto.DataType.Name(kind.elem_type) if 0 < kind.elem_type < 17 else "no tensor"
    )
    dtype = {"FLOAT": "float32", "DOUBLE": "float64"}.get(name, name.lower())
    if NARROWED.get(dtype, dtype) not in _INPUT_TYPES:
        raise ModelError(f"{where} is {dtype}. Export the model with inputs of float32")
    if any(d.HasField("dim_value") and not d.dim_value for d in kind.shape.dim):
        raise ModelError(f"{where} has a length of 0. Export the model with a batch size of 1")
    lengths = [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in kind.shape.dim]
    # Recurrent layers put time first, unless PyTorch is told otherwise.
    readers = {node.op_type for node in graph.node if described.name in node.input[:1]}
    batch_axis = int(not readers.isdisjoint(("LSTM", "GRU", "RNN")))
    is_fixed = (
        isinstance(n, int) or _is_batch(n, axis == batch_axis) for axis, n in enumerate(lengths)
    )
    if not kind.HasField("shape") or not all(is_fixed):
        raise ModelError(
            f"{where} has the open shape [{', '.join(map(str, lengths))}], and a board needs a "
            "fixed one. Export it again, with only the batch left open, or with no dynamic axes"
        )
    shape = tuple(length if isinstance(length, int) else 1 for length in lengths)
    check_shape(tensor := Tensor(described.name, shape, NARROWED.get(dtype, dtype)))
    return tensor


def _is_batch(name: str, is_in_its_place: bool) -> bool:
    if is_in_its_place:
        return not re.search("seq|time|len|step|^t$", name, re.IGNORECASE)
    return bool(re.search("batch|^[nb]$", name, re.IGNORECASE))


def _reaches_a_window(graph: onnx.GraphProto, name: str) -> bool:
    """Whether an input reaches a convolution or a pool, through nodes that work in any layout.

    If so, its channels are moved last at once, and the nodes on the way need no TRANSPOSE.
    """
    reached = {name}
    for node in graph.node:
        if reached.intersection(node.input):
            if node.op_type in _WINDOWS:
                return True
            if node.op_type in _IN_ANY_LAYOUT:
                reached.update(node.output)
    return False


def _refuse(source: ModelFile, problems: dict[tuple[str, str, str], list[str]]) -> None:
    entries = [
        f'  {kind} "{names[0]}"{f" and {len(names) - 1} more" * (len(names) > 1)}: {finding}\n'
        f"    fix: {fix}"
        for (kind, finding, fix), names in problems.items()
    ]
    if entries:
        count = f"{len(entries)} {plural('problem', len(entries))}"
        raise ModelError("\n".join([f"{source.path.name} cannot be imported ({count})", *entries]))


def _outputs(
    layers: Layers, named: dict[str, Any], inputs: Sequence[Tensor]
) -> tuple[dict[str, Tensor], str | None]:
    """The tensors by their names in the file, and the name of the output that is a class's name.

    That one gives way to the scores, from which the board finds the name and a score as well.
    """
    label = next((name for name, value in named.items() if isinstance(value, Choice)), None)
    values = {name: value for name, value in named.items() if name != label}
    if label:
        scores = named[label].scores
        # The scores come first: the file's own output of their size, if it has one.
        alike = (n for n, x in values.items() if isinstance(x, Value) and x.size == scores.size)
        values = {label if named[label].is_apart else next(alike, label): scores} | values
    outputs: dict[str, Tensor] = {}
    for name, value in values.items():
        layers.name = name
        if isinstance(value, np.ndarray) and not value.size:
            raise ModelError(f'the output "{name}" is empty: export the model without it')
        if isinstance(value, np.ndarray) and value.dtype.kind in "fiu":
            try:
                tensor = layers.constant(value)
            except Unsupported as refusal:
                raise ModelError(
                    f'the output "{name}": {refusal.finding}. {refusal.fix}'
                ) from None
        elif isinstance(value, Value):
            if value.tensor.dtype == "bool":
                value = value.apply("CAST", "int8")
            tensor = value.stored()
            if tensor in (*inputs, *outputs.values()):  # each output needs a tensor of its own
                tensor = layers.reshape(tensor, tensor.shape, anew=True)
        else:
            raise ModelError(
                f'the output "{name}" is no tensor of numbers: export the model without it'
            )
        tensor.name = name
        outputs[name] = tensor
    return outputs, label


def _zipped_names(graph: onnx.GraphProto) -> tuple[str, ...]:
    lists = (each for node in graph.node if node.op_type == "ZipMap" for each in node.attribute)
    return next((names_of(onnx.helper.get_attribute_value(each)) for each in lists), ())


def _checkpoints(graph: onnx.GraphProto, has_spectra: bool) -> Iterator[str]:
    """The tensors whose last bit could change a later result by more than a tolerance."""
    chosen_from = {
        node.output[0]: node.input[0] for node in graph.node if node.op_type == "Gather"
    }
    for node in graph.node:
        if node.op_type == "Log" and has_spectra:  # the weakest bins are only rounding
            yield node.input[0]
        elif node.op_type == "QuantizeLinear":
            yield node.output[0]
        elif node.op_type.startswith(("TreeEnsemble", "ArgM")):
            yield chosen_from.get(node.input[0], node.input[0])
        elif node.op_type in _DECISIONS:
            yield from node.input
