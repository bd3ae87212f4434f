"""What is taken for an autoencoder, for an outlier detector, and for a normal row."""

import numpy as np
import pytest

from tests_host.helpers.graphs import constant, single, tensor
from tests_host.helpers.networks import conv_net
from tests_host.helpers.onnx_models import FIXTURES, original_results, written
from viperlite_tools import api
from viperlite_tools.data.normal_labels import normal_labels
from viperlite_tools.errors import DataError, ModelError, UsageError
from viperlite_tools.oracle import Oracle, onnx_runtime

SCIKIT_LEARN = FIXTURES.with_name("scikit_learn")
EXPECTED = np.load(SCIKIT_LEARN / "expected.npz")


def outputs_of(path, rows):
    """The first output of each row, once all have been held to ONNX Runtime's."""
    graph, found = api.open_model(path), []
    original = onnx_runtime.for_the_import_of(graph)
    with Oracle(graph) as oracle:
        for row in rows[:, None]:
            tensors = oracle.run([row]).tensors
            assert original.difference([row], tensors) is None
            found.append(tensors[graph.outputs[0]].ravel())
    return graph, np.array(found)


@pytest.mark.parametrize("name", ["svc_of_two", "svc_probabilities_scaled", "svc_of_four_scaled"])
def test_a_linear_svc_names_scikit_learns_class(name):
    graph, scores = outputs_of(SCIKIT_LEARN / f"{name}.onnx", EXPECTED["rows"])
    expected = EXPECTED[name].astype(int) if EXPECTED[name].dtype == bool else EXPECTED[name]
    assert [graph.labels[n] for n in scores.argmax(1)] == list(map(str, expected))
    assert graph.normality is None


def test_a_linear_svr_is_one_dense_layer():
    graph, found = outputs_of(SCIKIT_LEARN / "svr.onnx", EXPECTED["rows"])
    np.testing.assert_allclose(found.ravel(), EXPECTED["svr"], atol=1e-4)
    assert ([op.kind for op in graph.operators], graph.normality) == (["FULLY_CONNECTED"], None)


@pytest.mark.parametrize(
    ("name", "message"), [("rbf", "its kernel is rbf"), ("probabilities", "probability=False")]
)
def test_other_support_vector_machines_are_refused(name, message):
    with pytest.raises(ModelError, match=message):
        api.open_model(SCIKIT_LEARN / f"refused_{name}.onnx")


@pytest.mark.parametrize("name", ["isolation", "isolation_scaled"])
def test_an_isolation_forest_is_one_layer_of_trees(name):
    kinds = [op.kind for op in api.open_model(SCIKIT_LEARN / f"{name}.onnx").operators]
    assert kinds.count("TREE_ENSEMBLE") == 1 and len(kinds) < 15


@pytest.mark.parametrize(("sign", "normality"), [("Neg", 0), ("Identity", None)])
def test_a_detector_is_found_by_what_it_computes(tmp_path, sign, normality):
    """With the other sign it is a regression with a logarithmic link."""
    stump = """ai.onnx.ml.TreeEnsembleRegressor <n_targets = 1, nodes_treeids = [0, 0, 0],
        nodes_nodeids = [0, 1, 2], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
        nodes_featureids = [0, 0, 0], nodes_values = [0.5, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
        target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 3.0]>"""
    body = f"""column = Gather <axis = 1> (x, last) a = {stump} (column) b = {stump} (x)
        root = Sqrt(a) both = Add(root, b) power = {sign}(both) e = Exp(power) y = Sub(half, e)"""
    path = written(tmp_path, "float[1, 3] x", body, last=[2], half=0.5)
    rows = EXPECTED["rows"][:20, :3]
    graph, found = outputs_of(path, rows)
    np.testing.assert_allclose(
        found, [x["y"][0] for x in original_results(path, rows[:, None])], 1e-5
    )
    assert graph.normality == normality


def test_an_output_that_is_not_the_input_rebuilt_is_refused():
    x, y = tensor((1, 8, 3), "float32"), tensor((1, 3, 8), "float32")
    for network in (conv_net(), single("TRANSPOSE", [x, constant([0, 2, 1])], y)):
        with pytest.raises(UsageError, match="one output of the same shape"):
            api.open_model(network, autoencoder=True)


@pytest.mark.parametrize(
    ("labels", "settings", "normal"),
    [
        ("Normal,bearing,imbalance", {}, "Normal"),
        ("normal_id_00,anomaly_id_00,abnormal", {}, "normal_id_00"),
        ("no fault,not_ok,NotNormal", {}, "no fault"),
        ("normal_no_load,fault_no_2,fault-free", {}, "normal_no_load,fault-free"),
        ("0,1", {"named": ["False"]}, "0"),
        ("ok,\uff2f\uff2b,NG", {}, "ok,\uff2f\uff2b"),
        ("0.0,1.0", {"named": ["1"]}, "1.0"),
        ("idle,run,jam", {"named": ["idle", "run"]}, "idle,run"),
        ("0,1", {"column": "is_anomaly"}, "0"),
        ("True,False", {"column": "healthy"}, "True"),
        ("idle,wave,anomaly", {"usual": ["idle", "wave", "circle"]}, "idle,wave"),
        ("idle,fault,anomaly", {"usual": ["idle", "fault"]}, "idle"),
    ],
)
def test_labels_that_show_which_rows_are_normal(labels, settings, normal):
    assert normal_labels(labels.split(","), **{"named": []} | settings) == set(normal.split(","))


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        ("0,1", {}, "--normal LABEL"),
        ("1,-1", {"column": "anomaly"}, "--normal LABEL"),
        ("ok,no_load_fault", {}, "--normal LABEL"),
        ("ok,fault_study_normal,fault", {}, "--normal LABEL"),
        ("fault,imbalance", {}, "--normal LABEL"),
        ("idle,wav,anomaly", {"usual": ["idle", "wave"]}, "--normal LABEL"),
        ("0,1", {"named": ["ok"]}, "labels are 0, 1"),
        ("normal,good", {}, "every row is normal"),
    ],
)
def test_labels_that_do_not(labels, settings, message):
    with pytest.raises(DataError, match=message):
        normal_labels(labels.split(","), **{"named": []} | settings)
