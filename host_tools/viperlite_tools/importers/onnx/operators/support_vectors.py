"""Support vector machines with a linear kernel, whose vectors add up to a dense layer."""

import itertools

import numpy as np
import onnx

from viperlite_tools.importers.onnx.nodes import Choice, Node, Unsupported, converts
from viperlite_tools.importers.onnx.operators.classical import class_names, features
from viperlite_tools.importers.onnx.operators.dense import Dense
from viperlite_tools.importers.onnx.values import Value, combine

# libsvm's search for probabilities: the least that a pair has, and the error at which it stops.
_LEAST = 1e-7
_CLOSE_ENOUGH = 0.005 / 2
_ROUNDS = 2  # for two classes it has always stopped by then


@converts("SVMRegressor")
def regressor(node: Node, x: Value) -> Value:
    node.require("one_class", 0)
    vectors = _support_vectors(node, x, node.get("n_supports"))
    weights = np.reshape(node.get("coefficients"), (1, -1)) @ vectors
    return Dense(weights, np.array(node.get("rho")[:1]))(features(x))


@converts("SVMClassifier")
def classifier(node: Node, x: Value) -> tuple[Choice, Value]:
    """Each pair of classes has a margin, and votes for its first class if that is positive."""
    names, counts = class_names(node), node.get("vectors_per_class", [])
    vectors = _support_vectors(node, x, sum(counts))
    x.layers.check_weights(len(names) ** 2 * max(len(names), x.shape[-1]) // 2)
    if len(counts) != len(names):
        raise ValueError(f"it has vectors for {len(counts)} of {len(names)} classes")
    # A vector has a coefficient for each class but its own.
    coefficients = np.reshape(node.get("coefficients"), (len(names) - 1, len(vectors)))
    of_class = np.split(np.arange(len(vectors)), np.cumsum(counts)[:-1])
    pairs = list(itertools.combinations(range(len(names)), 2))
    weights = [
        coefficients[b - 1, of_class[a]] @ vectors[of_class[a]]
        + coefficients[a, of_class[b]] @ vectors[of_class[b]]
        for a, b in pairs
    ]
    offsets = np.reshape(node.get("rho"), len(pairs))
    x = features(x)
    if len(names) == 2:

        def both_ways(slope: float, offset: float = 0) -> Value:
            """slope * margin + offset, and minus that."""
            signs = np.array([1, -1])
            return Dense(np.outer(signs * slope, weights), signs * (slope * offsets + offset))(x)

        choice = Choice(both_ways(1), names, is_apart=True)
        if not node.get("prob_a"):
            return choice, both_ways(-1)  # as ONNX Runtime has them, against its own label
        logits = both_ways(-node.get("prob_a")[0], -node.get("prob_b")[0])
        return choice, _probabilities(logits.apply("LOGISTIC"))
    if node.get("prob_a"):
        raise Unsupported(
            f"it searches for the probabilities of {len(names)} classes",
            "Train it with probability=False, which gives the same classes, or use "
            "LogisticRegression.",
        )
    margins = Dense(np.array(weights), offsets)(x)
    firsts, seconds = np.eye(len(names))[np.transpose(pairs)]
    wins = combine("GREATER", margins, 0, dtype="bool").apply("CAST", "float32")
    votes = Dense((firsts - seconds).T, seconds.sum(0))(wins)
    return Choice(votes, names, is_apart=True), margins


def _support_vectors(node: Node, x: Value, count: int) -> np.ndarray:
    if (kernel := node.get("kernel_type")) != "LINEAR":
        raise Unsupported(
            f"its kernel is {kernel.lower()}, and only a linear one is supported",
            'Train it with kernel="linear", or use an MLP, trees or an IsolationForest.',
        )
    node.require("post_transform", "NONE")
    if not count:
        raise Unsupported("it has no support vectors", "Export it as a linear model.")
    vectors = np.reshape(node.get("support_vectors"), (count, x.shape[-1]))
    largest = abs(np.reshape(node.get("coefficients"), (-1, count))).max(0)
    x.layers.terms[x.stored()] = largest @ abs(vectors)
    return vectors


def _probabilities(goal: Value) -> Value:
    """libsvm searches for them even with two classes, and stops up to 0.005 from the sigmoid.

    A round moves each of the two in turn. It is multiplied through here, so that no rounding
    error is divided by a small probability.
    """
    goal = combine("MAXIMUM", goal, _LEAST)
    others = [goal.take(1, [1]), goal.take(1, [0])]
    squares = [other * other for other in others]
    found = goal * 0 + 0.5
    for _ in range(_ROUNDS):
        error = ((found - goal).apply("ABS") * found).reduce("REDUCE_MAX", [1])
        better = found
        for which, own in enumerate(np.eye(2)):
            excess = better.take(1, [which]) * others[which]
            rest = better.take(1, [1 - which])
            excess -= rest * others[1 - which]
            better = better * squares[which] - excess * rest * own
            better /= better.reduce("SUM", [1])
        is_close = combine("LESS", error, _CLOSE_ENOUGH, dtype="bool")
        found = combine("SELECT_V2", is_close, found, better)
    return found


def one_class_score(model: onnx.ModelProto) -> str:
    """The name of a OneClassSVM's margin: an output whose sign is another output. Else "".

    An SGDOneClassSVM is plain arithmetic, which from another exporter could be a classifier.
    """
    graph = model.graph
    kinds = ("SVMRegressor", "Sub") if model.producer_name == "skl2onnx" else ("SVMRegressor",)
    writers = {name: node for node in graph.node for name in node.output}

    def source(name: str) -> onnx.NodeProto:
        while (node := writers.get(name, onnx.NodeProto())).op_type in ("Cast", "Identity"):
            name = node.input[0]
        return node

    sources = {each.name: source(each.name) for each in graph.output}
    signed = [source(node.input[0]) for node in sources.values() if node.op_type == "Sign"]
    margins = (name for name, node in sources.items() if node.op_type in kinds)
    return next((name for name in margins if sources[name] in signed), "")
