"""What is done to a graph between reading it and lowering it, in the order in which it is done.

`fusion` and `int8` are not in that order. The ONNX import and the quantiser call them, to do what
a TFLite converter has already done to its files. So their layers are TFLite's own, while those
that `absorbing` and `curves` fuse are for a board alone, and never reach a file or the oracle.
"""

from dataclasses import replace

from viperlite_tools.graph import Graph, Operator, limits, renumbered
from viperlite_tools.kinds import Trait, has
from viperlite_tools.passes.absorbing import (
    absorb_dequantizing,
    absorb_padding,
    absorb_squares,
    unwrap_floats,
)
from viperlite_tools.passes.channels import drop_channels
from viperlite_tools.passes.curves import tabulate_curves
from viperlite_tools.passes.dead_code import without_dead
from viperlite_tools.passes.dilation import restore_dilation
from viperlite_tools.passes.products import computed_weights_as_products
from viperlite_tools.passes.spectra import fuse_spectra
from viperlite_tools.passes.unrolling import Unroller
from viperlite_tools.passes.weights import expand_weights


def simplify(graph: Graph) -> Graph:
    """The model that users see, and that `verify` checks. The given graph is left as it is.

    Operators keep the numbers that they have in the file, unless it has a loop or a branch, or
    one of them becomes several. Then they are numbered as they run.
    """
    unroller = Unroller(graph)  # which also corrects shapes and folds constants
    features = [graph.front_end.features] if graph.front_end else []
    operators = without_dead(unroller.operators, unroller.outputs + features)
    limits.check("operators once its loops are unrolled", len(operators), limits.MAX_OPERATORS)
    if unroller.has_unrolled:
        operators = renumbered(operators)
    operators = restore_dilation(operators, unroller.outputs)
    operators = computed_weights_as_products(expand_weights(operators))
    operators = fuse_spectra(operators, unroller.outputs + features)

    simple = replace(graph, outputs=unroller.outputs, operators=operators)
    simple.subgraphs = _simplify_initialisers(simple)
    if unroller.has_reshaped or not _computes_as_written(graph, simple):
        simple.flatbuffer = None
    return simple


def for_the_board(graph: Graph) -> Graph:
    """The graph that is lowered. Each operator keeps its `index`, and some are fused away."""
    unwrapped = unwrap_floats(absorb_dequantizing(graph))
    return tabulate_curves(drop_channels(absorb_squares(absorb_padding(unwrapped))))


def _simplify_initialisers(graph: Graph) -> list[Graph]:
    """The other subgraphs have been unrolled, or nothing calls them."""
    called = {op.options.get("init_subgraph_index") for op in graph.operators}
    return [
        simplify(subgraph) if index in called else Graph(subgraph.name, [], [], [])
        for index, subgraph in enumerate(graph.subgraphs, 1)
    ]


def _computes_as_written(before: Graph, after: Graph) -> bool:
    """Whether TFLM can check the simplified graph by running the user's own file.

    All that may have changed is a RESHAPE's target, which Keras computes when the batch is open.
    """
    removed = set(before.operators) - set(after.operators)
    added = set(after.operators) - set(before.operators)
    initialisers = [
        pair for pair in zip(before.subgraphs, after.subgraphs, strict=True) if pair[1].operators
    ]
    return (
        all(op.kind == "RESHAPE" for op in added)
        and all(op.kind == "RESHAPE" or _computes_a_shape(op) for op in removed)
        and all(old.operators == new.operators for old, new in initialisers)
    )


def _computes_a_shape(op: Operator) -> bool:
    return has(op, Trait.SHAPE_ONLY | Trait.SLICE | Trait.JOIN) and op.output.dtype == "int32"
