"""Arithmetic on a tree's result is done to its leaves, and a sum of trees becomes one forest.

skl2onnx writes an IsolationForest as trees that each give their leaf's number, with some 25 nodes
after each to turn that into a path length. All of it becomes one layer.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.forests import Branch, Forest, Leaf, Tree
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.importers.onnx.nodes import Node
from viperlite_tools.importers.onnx.values import Value
from viperlite_tools.passes.fusion import as_affine

_KEEP_THE_VALUE = ("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze")
_OF_ONE_ELEMENT = {"Add", "Sub", "Mul", "Div", "Sum", "Max", "Min", "Neg", "Log", "Exp", "Sqrt"}
_OF_ONE_ELEMENT |= {"Cast", "LabelEncoder", "Equal", "Greater", "Less", "Where"}
_WHOLE_FLOATS = 2**24


@dataclass(frozen=True, eq=False)
class TreeSum(Value):
    """One number: the sum of the leaves that a row reaches."""

    features: Tensor
    trees: list[Tree]


@dataclass(frozen=True, eq=False)
class ByLeaf(TreeSum):
    """Of one tree."""

    splits: Tree  # as the file has it, so the same object in all that is computed from it
    values: np.ndarray  # a row for each leaf, in the file's type


def of_one_tree(y: Value, features: Tensor, tree: Tree) -> ByLeaf:
    leaves = (node for node in tree.values() if isinstance(node, Leaf))
    values = [[sum(np.float32(score) for _, score in leaf.scores)] for leaf in leaves]
    return ByLeaf(y.layers, y.tensor, y.positions, features, [tree], tree, np.array(values, "f4"))


def folded(node: Node, compute: Callable[[Node], tuple[Any, ...]]) -> Value | None:
    """A node's result as trees, if it can be. `compute` runs a node on constants."""
    sums = [x for x in node.inputs if isinstance(x, TreeSum)]
    if not sums:
        return None
    first = sums[0]
    if node.kind in _KEEP_THE_VALUE and first is node.inputs[0]:
        return replace(first, positions=first.positions.reshape(node.shape))

    def is_known(x: Any) -> bool:
        if isinstance(x, ByLeaf) and isinstance(first, ByLeaf):
            return x.splits is first.splits
        return isinstance(x, np.ndarray) and x.size == 1

    if (
        isinstance(first, ByLeaf)
        and node.kind in _OF_ONE_ELEMENT
        and all(map(is_known, node.inputs))
    ):
        columns = [x.values if isinstance(x, ByLeaf) else x.reshape(1, 1) for x in node.inputs]
        return _with_leaves(node, first, compute(replace(node, inputs=columns))[0])
    is_sum = node.kind in ("Add", "Sum") and len(sums) == len(node.inputs)
    if is_sum and all(x.features is first.features and x.tensor.dtype == "float32" for x in sums):
        trees = [tree for x in sums for tree in x.trees]
        if len(set(map(id, trees))) == len(trees):  # or each of a few nodes could double them
            return _summed(node, first, trees)
    return None


def _with_leaves(node: Node, x: ByLeaf, values: np.ndarray) -> ByLeaf | None:
    """None for a type that the float32 of a leaf does not hold."""
    dtype = {"float32": "float32", "bool": "bool", "int64": "int32"}.get(values.dtype.name)
    if not dtype or (dtype == "int32" and abs(values.astype(float)).max() > _WHOLE_FLOATS):
        return None
    scores = iter(values.astype(float).ravel().tolist())
    tree = {
        number: each if isinstance(each, Branch) else Leaf(((0, next(scores)),))
        for number, each in x.splits.items()
    }
    y: Value = _summed(node, x, [tree])
    if dtype == "bool":
        y = y.holding(
            y.layers.add("NOT_EQUAL", [y.tensor, y.layers.constant([0.0])], (1, 1), dtype)
        )
    elif dtype == "int32":
        y = y.apply("CAST", dtype)
    positions = y.positions.reshape(node.shape)
    return replace(x, tensor=y.tensor, positions=positions, trees=[tree], values=values)


def _summed(node: Node, x: TreeSum, trees: list[Tree]) -> TreeSum:
    y = x.layers.add("TREE_ENSEMBLE", [x.features], (1, 1), forest=Forest(trees))
    return TreeSum(x.layers, y, x.positions.reshape(node.shape), x.features, trees)


def isolation_score(operators: Sequence[Operator], outputs: Sequence[Tensor]) -> Tensor | None:
    """The first output that is c - exp(-lengths), where no leaf has a negative length."""
    wiring = Wiring(operators, outputs)
    for y in outputs:
        power, slope, _ = _before_scaling(y, wiring)
        if power and power.kind == "EXP" and slope == -1:
            trees, slope, offset = _before_scaling(power.inputs[0], wiring)
            if trees and trees.kind == "TREE_ENSEMBLE" and not offset:
                nodes = (node for tree in trees.options["forest"].trees for node in tree.values())
                scores = (x for node in nodes if isinstance(node, Leaf) for _, x in node.scores)
                if all(slope * score <= 0 for score in scores):
                    return y
    return None


def _before_scaling(y: Tensor, wiring: Wiring) -> tuple[Operator | None, float, float]:
    """The operator of whose result `y` is a multiple plus a constant, and those two numbers."""
    slope, offset = 1.0, 0.0
    while (op := wiring.writer(y)) and y.size == 1:
        if step := as_affine(op):
            offset += slope * step.offset.item()
            y, slope = step.x, slope * step.scale.item()
        elif op.kind == "RESHAPE":
            y = op.inputs[0]
        else:
            return op, slope, offset
    return None, slope, offset
