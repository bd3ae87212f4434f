"""A label that hangs on a tie may differ from ONNX Runtime's. No other label may."""

from dataclasses import replace

import numpy as np
import pytest

from tests_host.helpers.onnx_models import FIXTURES, written
from viperlite_tools import api
from viperlite_tools.oracle import NumPy, Oracle
from viperlite_tools.oracle.onnx_runtime import OnnxRuntime

SCIKIT_LEARN = FIXTURES.with_name("scikit_learn")
CLASSIFIERS = [FIXTURES / f"sk_{name}.onnx" for name in ("logistic", "mlp")]
CLASSIFIERS += sorted(SCIKIT_LEARN.glob("svc_of*.onnx"))


def differences(graph, rows):
    original = OnnxRuntime(graph)
    with Oracle(graph, NumPy) as oracle:
        found = (original.difference([row], oracle.run([row]).tensors) for row in rows)
        return list(filter(None, found))


def random_rows(graph, count):
    return np.float32(np.random.default_rng(0).normal(0, 8, (count, *graph.inputs[0].shape)))


def rows_on_a_boundary(graph, count=6):
    """Neighbours with different labels, found by halving the way between two rows."""
    with Oracle(graph, NumPy) as oracle:

        def label(row):
            y = oracle.run([row]).tensors[graph.outputs[0]]
            return y.argmax() if graph.labels else y.item()

        first, *others = random_rows(graph, 100)
        own = label(first)
        for far in [row for row in others if label(row) != own][:count]:
            near = first
            for _ in range(26):
                middle = (near + far) / 2
                near, far = (middle, far) if label(middle) == own else (near, middle)
            yield from (near, far)


@pytest.mark.parametrize(
    "path", CLASSIFIERS + sorted(SCIKIT_LEARN.glob("one_class*.onnx")), ids=lambda path: path.stem
)
def test_either_label_is_right_on_the_boundary(path):
    graph = api.open_model(path)
    assert (rows := list(rows_on_a_boundary(graph)))
    assert not differences(graph, rows)


@pytest.mark.parametrize("path", CLASSIFIERS, ids=lambda path: path.stem)
def test_a_wrong_class_fails_on_every_other_row(path):
    graph = api.open_model(path)
    found = differences(graph, rows := random_rows(graph, 10))
    names = graph.original.classes
    graph.original = replace(graph.original, classes=(*names[1:], names[0]))
    assert (len(found), len(differences(graph, rows))) == (0, len(rows))


def test_scores_that_are_equal_on_both_sides_must_give_the_same_class(tmp_path):
    body = """label, y = ai.onnx.ml.LinearClassifier
        <classlabels_ints=[1, 2], coefficients=[0.5, 0.5], intercepts=[0.0, 0.0]>(x)"""
    graph = api.open_model(written(tmp_path, "float[1,1] x", body, outputs="label, y"))
    assert not differences(graph, rows := random_rows(graph, 1))
    graph.original = replace(graph.original, classes=("2", "1"))
    assert differences(graph, rows)


def test_a_score_of_zero_as_of_a_forest_fitted_to_equal_rows(tmp_path):
    body = "p = Pow(two, x) y = Sub(half, p) b = Less(y, zero) label = Cast<to=7>(b)"
    constants = {"two": 2.0, "half": 0.5, "zero": 0.0}
    graph = api.open_model(written(tmp_path, "float[1,1] x", body, 18, "label, y", **constants))
    rows = np.float32(-1 + np.arange(-4, 5) * 2.0**-24).reshape(-1, 1, 1)
    assert not differences(graph, rows)
    next(op for op in graph.operators if op.kind == "LESS").kind = "LESS_EQUAL"
    assert differences(graph, rows)


def test_the_best_of_dequantised_scores(tmp_path):
    body = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) y = ArgMax<axis=1>(d)"
    graph = api.open_model(written(tmp_path, "float[1,8] x", body, s=0.1, z=np.int8(3)))
    assert not differences(graph, random_rows(graph, 2))
