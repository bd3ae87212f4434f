"""All the lowerings that there are, and every reason why a graph cannot run with them."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections import defaultdict

from tflite import BuiltinOperator

from viperlite_tools import front_ends, lower
from viperlite_tools.errors import ModelError, plural
from viperlite_tools.front_ends.tflm_signal.operators.logarithm import float_features
from viperlite_tools.graph import Graph, Operator, Problem
from viperlite_tools.kinds.variables import Variables
from viperlite_tools.lower.registry import REGISTRY, Lowering, signature_of
from viperlite_tools.lower.shared.lookup import BY_TABLE

PORT_TYPES = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32")

_REEXPORT = "Convert with full int8 quantisation (TFLITE_BUILTINS_INT8), or leave it all float32."
_IN_FLOAT32 = "Cast its inputs to float32, and export the ONNX file again."
_INT32 = "Make those values int32, as with keras.Input(dtype=...) or tf.argmax(output_type=...)."
_BUILTINS = "Replace that layer, and convert without tf.lite.OpsSet.SELECT_TF_OPS."


@functools.cache
def lowerings() -> dict[str, list[Lowering]]:
    """By operator name. Each file registers its own as it is imported."""
    for package in (lower, front_ends):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return REGISTRY


def lowering_for(op: Operator) -> Lowering | None:
    if op.lowering:
        return op.lowering
    if op.table is not None:
        return BY_TABLE
    return next((entry for entry in lowerings().get(op.kind, ()) if entry.accepts(op)), None)


def check(graph: Graph) -> None:
    """Raise a ModelError that lists all the problems."""
    # Layers with the same problem share an entry, so that a long model gives a short message.
    layers = defaultdict(list)
    # Reversed, so that a layer with several problems keeps its first.
    of_variables = {problem.operator: problem for problem in Variables(graph).problems[::-1]}
    of_audio = {problem.operator: problem for problem in float_features(graph)}
    problems = (of_audio.get(op) or _problem(op) or of_variables.get(op) for op in graph.operators)
    for problem in filter(None, problems):
        op = problem.operator
        fix = _IN_FLOAT32 if graph.original and problem.fix == _REEXPORT else problem.fix
        layers[op.kind, problem.finding, problem.rule, fix].append(str(op.index))
    entries = [
        f"  {plural('layer', len(indices))} {', '.join(indices)}, {kind}: {finding}\n"
        f"    rule: {rule}\n    fix:  {fix}"
        for (kind, finding, rule, fix), indices in layers.items()
    ]
    entries += [
        f"  the {role} {tensor.name!r} is {tensor}\n"
        f"    rule: Inputs and outputs hold integers or float32, and are not empty.\n"
        f"    fix:  {_REEXPORT}"
        for role, tensors in (("input", graph.inputs), ("output", graph.outputs))
        for tensor in tensors
        if tensor.dtype not in PORT_TYPES or not tensor.size
    ]
    if entries:
        count = f"{len(entries)} {plural('problem', len(entries))}"
        raise ModelError("\n".join([f"{graph.name} cannot be compiled ({count})", *entries]))


def _problem(op: Operator) -> Problem | None:
    if op.custom_options is not None and op.kind in vars(BuiltinOperator):
        rule = "A custom operator has a name of its own."
        return Problem(op, "it is custom, with a builtin name", rule, "Rename it.")
    if entry := lowering_for(op):
        return entry.problem(op)
    if op.kind in lowerings():
        known = [signature for entry in lowerings()[op.kind] for signature in entry.signatures]
        finding = f"its types are {signature_of(op)}"
        fix = _INT32 if any(x.dtype == "int64" for x in op.inputs[:1] + op.outputs) else _REEXPORT
        return Problem(op, finding, f"The types are {', or '.join(known)}.", fix)
    if op.kind.startswith("Flex"):
        return Problem(op, "it needs the whole of TensorFlow", "See docs/operators.md.", _BUILTINS)
    if op.custom_options is not None:
        fix = (
            "Register it in a Python file, and pass that with --ops: see docs/custom-operators.md."
        )
        return Problem(op, "this custom operator is not registered", "It needs a kernel.", fix)
    fix = "Rebuild the model without it, or register your own with --ops."
    return Problem(op, "this operator is not supported", "See docs/operators.md.", fix)
