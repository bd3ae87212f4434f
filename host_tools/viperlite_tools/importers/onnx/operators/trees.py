"""Decision trees, random forests and gradient boosting."""

import graphlib
import math
from collections import defaultdict
from typing import Any

import numpy as np

from viperlite_tools.graph import Tensor
from viperlite_tools.graph.forests import Branch, Forest, Leaf, Tree
from viperlite_tools.importers.onnx.leaves import of_one_tree
from viperlite_tools.importers.onnx.nodes import Choice, Node, Unsupported, converts
from viperlite_tools.importers.onnx.operators.classical import class_names, features, transformed
from viperlite_tools.importers.onnx.values import Value, join


@converts("TreeEnsembleRegressor")
def regressor(node: Node, x: Value) -> Value:
    forest = _forest(node, "target")
    sums = _sums(x, forest, node.get("n_targets"))
    if node.require("aggregate_function", "SUM", "AVERAGE") == "AVERAGE":
        sums = sums / len(forest)
    node.require("post_transform", "NONE")
    return _with_base(node, sums)


@converts("TreeEnsembleClassifier")
def classifier(node: Node, x: Value) -> tuple[Choice, Value]:
    forest, names = _forest(node, "class"), class_names(node)
    if len(names) != 2 or len(set(node.get("class_ids"))) > 1:
        scores = transformed(node, _with_base(node, _sums(x, forest, len(names))))
        return Choice(scores, names), scores
    # Leaves score only the second class: as a probability if none is negative, else as a margin.
    if set(node.get("class_ids")) != {0} or len(_numbers(node, "base_values")) > 1:
        raise Unsupported("it scores two classes in a way that ONNX leaves open")
    score = _with_base(node, _sums(x, forest, 1))
    is_logistic = node.require("post_transform", "NONE", "LOGISTIC") == "LOGISTIC"
    if min(_numbers(node, "class_weights")) >= 0 and not is_logistic:
        scores = join([1 - score, score], 1)
    else:
        scores = transformed(node, score * np.array([-1, 1]))
    return Choice(scores, names), scores


def _numbers(node: Node, name: str) -> list[Any]:
    return np.ravel(node.get(f"{name}_as_tensor", node.get(name, []))).tolist()


def _with_base(node: Node, sums: Value) -> Value:
    base = _numbers(node, "base_values")
    return sums + np.array(base) if any(base) else sums


def _sums(x: Value, forest: Forest, count: int) -> Value:
    x = features(x)
    nodes = (node for tree in forest.trees for node in tree.values())
    if unsound := [node for node in nodes if not _is_sound(node, x.shape[1], count)]:
        raise ValueError(f"{unsound[0]} does not suit {x.shape[1]} features and {count} outputs")
    rows, forest = _on_all_columns(x, forest)
    y = x.holding(x.layers.add("TREE_ENSEMBLE", [rows], (x.shape[0], count), forest=forest))
    return of_one_tree(y, rows, *forest.trees) if y.size == len(forest) == 1 else y


def _on_all_columns(x: Value, forest: Forest) -> tuple[Tensor, Forest]:
    """Trees that are given some columns of a row can find those in the row itself."""
    rows = x.stored()
    op = x.layers.writers.get(rows)
    if not op or op.kind not in ("GATHER", "STRIDED_SLICE") or op.inputs[0].shape[:-1] != (1,):
        return rows, forest
    whole, *places = op.inputs
    if whole.data is not None or any(each.data is None for each in places):
        return rows, forest
    if op.kind == "STRIDED_SLICE":
        columns = range(*(each.values[1] for each in places))
    elif op.options["axis"] == 1:
        columns = places[0].values.ravel().tolist()
    else:
        return rows, forest

    def moved(node: Branch | Leaf) -> Branch | Leaf:
        return node._replace(feature=columns[node.feature]) if isinstance(node, Branch) else node

    return whole, Forest([{n: moved(node) for n, node in tree.items()} for tree in forest.trees])


def _forest(node: Node, role: str) -> Forest:
    """The file lists all nodes and all weights in columns. A tree's first node is its root."""
    scores = defaultdict(list)
    columns = [
        _numbers(node, f"{role}_{name}") for name in ("treeids", "nodeids", "ids", "weights")
    ]
    for tree, number, target, weight in zip(*columns, strict=True):
        scores[tree, number].append((target, weight))
    names = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
    columns = [_numbers(node, f"nodes_{name}") for name in names]
    columns.append(_numbers(node, "nodes_missing_value_tracks_true") or [0] * len(columns[0]))
    trees = defaultdict(dict)
    for tree, number, mode, *rest in zip(*columns, strict=True):
        is_leaf = mode == "LEAF"
        trees[tree][number] = (
            Leaf(tuple(scores[tree, number])) if is_leaf else Branch(mode[7:], *rest)
        )
    return Forest(list(map(_in_order, trees.values())))


def _in_order(tree: Tree) -> Tree:
    """The nodes that the root leads to, each before its children. A circle is a ValueError."""
    children, unseen = {}, [next(iter(tree))]
    while unseen:
        if (number := unseen.pop()) not in children:
            node = tree[number]
            children[number] = (node.if_true, node.if_false) if isinstance(node, Branch) else ()
            unseen += children[number]
    order = list(graphlib.TopologicalSorter(children).static_order())
    return {number: tree[number] for number in reversed(order)}


def _is_sound(node: Branch | Leaf, depth: int, count: int) -> bool:
    if isinstance(node, Leaf):
        return all(0 <= output < count for output, _ in node.scores)
    is_known = node.comparison in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")
    return is_known and 0 <= node.feature < depth and not math.isnan(node.threshold)
