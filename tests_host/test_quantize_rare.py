"""What calibration seldom or never saw. The file is held to the float model on fresh rows."""

import numpy as np
import pytest

from tests_host.helpers.float_networks import Network, outputs
from tests_host.helpers.graphs import constant
from viperlite_tools import api
from viperlite_tools.api.calibration import read_sample
from viperlite_tools.device.progress import silent
from viperlite_tools.quantizer.rows import held_out


@pytest.fixture
def quantize(tmp_path):
    """Gives the report, and both models' outputs on the fresh rows."""

    def run(net, data, fresh):
        report = api.quantize(net.graph(), data, tmp_path / "out.tflite")
        return report, outputs(net.graph(), fresh), outputs(api.open_model(report.path), fresh)

    return run


def linear(net, weights, bias=0.0, **options):
    weights = np.atleast_2d(weights).astype(float)
    biases = np.zeros(len(weights)) + bias
    return net.add("FULLY_CONNECTED", weights, biases, shape=(1, len(weights)), **options)


@pytest.mark.parametrize("falls", [25, 2])
@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("has_sigmoid", [True, False])
def test_a_rare_class_is_kept(quantize, falls, has_labels, has_sigmoid):
    net = linear(Network(1, 6), [3, 0.04, -0.08, 0.13, 0.02, -0.03], -7)
    rows, fresh, labels = net.rows(1000) / 5, net.rows(20) / 5, np.arange(1000) < falls
    rows[labels, 0, 0], fresh[:10, 0, 0] = np.linspace(3, 4.5, falls), np.linspace(3, 4.5, 10)
    data = {"x": rows, "y": labels} if has_labels else rows
    report, expected, found = quantize(net.add("LOGISTIC") if has_sigmoid else net, data, fresh)
    assert found == pytest.approx(expected, abs=0.03 if has_sigmoid else 0.15)
    assert report.outliers == []
    if has_labels:
        assert report.after.score.accuracy == report.agreement == 1


@pytest.mark.parametrize(("flagged", "effect"), [(20, 200), (1, 200), (2, 60), (0, 12)])
def test_a_rare_flag_keeps_its_effect(quantize, flagged, effect):
    net = linear(Network(1, 3), [2, 0.5, effect], 4)
    rows, fresh = (net.rows(count) * [5, 11, 0] + [20, 50, 0] for count in (1000, 100))
    rows[:flagged, 0, 2] = fresh[::2, 0, 2] = 1
    targets = outputs(net.graph(), rows) + net.rng.standard_normal((1000, 1))
    _, expected, found = quantize(net, {"x": rows, "y": targets}, fresh)
    assert np.sqrt(np.mean((found - expected) ** 2)) < 0.45  # its own error of 1 grows by a tenth


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("flagged", [1, 2])
def test_a_rare_flag_has_room_on_other_rows(quantize, flagged, seed):
    net = linear(Network(1, 3, seed=seed), [1, 1, 5])
    rows, fresh = (net.rows(count) * [1, 1, 0] for count in (1000, 200))
    rows[:flagged], fresh[:, 0, 2] = [0, 0, 1], 1
    _, expected, found = quantize(net, rows, fresh)
    assert np.quantile(abs(found - expected), 0.97) < 0.2


def test_a_rare_flag_that_decides_only_on_other_rows_is_kept(quantize):
    net = linear(Network(1, 2), [3, 0.5]).add("LOGISTIC")
    rows, fresh = (net.rows(count) * [1, 0] for count in (1000, 100))
    rows[0], fresh[:, 0, 1] = [2, 40], 40
    _, expected, found = quantize(net, rows, fresh)
    assert found == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("has_labels", [True, False])
def test_the_only_row_of_a_class_is_no_outlier(quantize, has_labels):
    net = linear(Network(1, 2), [[0, 0], [2, 0], [2, 1]], [0, 0, -3]).add("SOFTMAX", beta=1.0)
    rows, fresh = (net.rng.uniform(-4, [4, 2], (count, 1, 2)) for count in (200, 100))
    rows[0], fresh[:, 0, 1] = [3, 40], 40
    labels = outputs(net.graph(), rows).argmax(1)
    report, expected, found = quantize(
        net, {"x": rows, "y": labels} if has_labels else rows, fresh
    )
    assert (found.argmax(1) == expected.argmax(1)).all() and report.recalled == ["input:1"]


def test_a_class_that_no_row_gets_is_named(quantize):
    net = linear(Network(1, 2), [[1, 0], [0, 0], [0, 1]], [0, -9, 0]).add("SOFTMAX", beta=1.0)
    report, *_ = quantize(net, net.rows(), net.rows(1))
    assert [note for note in report.notes if note.startswith("No row gets class 1,")]


def test_a_held_out_row_that_loses_its_answer_is_calibrated_on(quantize):
    net = linear(Network(1, 2), [1, 1])
    rows = net.rng.uniform(-1, 1, (200, 1, 2))
    number = held_out(np.zeros(200), False).argmax()
    rows[number] = 2.5  # beyond the others, and too near to be an outlier
    report, expected, found = quantize(net, rows, rows)
    assert report.recalled == [f"input:{number + 1}"] and report.held_out_rows == 49
    assert found == pytest.approx(expected, abs=0.05)


def test_a_row_that_is_far_out_excuses_no_error_on_the_others(quantize):
    net = Network(1, 4).dense(16, "RELU").dense(1)
    rows = net.rows()
    rows[7] *= 1e4
    report, expected, found = quantize(net, rows, net.rows())
    assert report.recalled == ["input:8"] and report.outliers == []
    assert np.std(found - expected) < 0.05 * expected.std()


BASIS = np.linalg.qr(np.random.default_rng(0).standard_normal((12, 12)))[0]
DEVIATIONS = np.r_[4, 3, 2, np.full(9, 0.1)]  # of normal rows, along each row of the basis


def mean(net):
    return net.add("MEAN", constant([1], "int32"), shape=(1, 1), keep_dims=True)


def residual(net):
    linear(net, np.r_[BASIS[:3], -BASIS[:3]], fused_activation_function="RELU")
    return linear(net, np.r_[BASIS[:3], -BASIS[:3]].T).add("SUB", net.input)


def whitened(net):
    return linear(net, BASIS / DEVIATIONS[:, None])


DISTANCES = {
    "squared error": lambda net: mean(residual(net).add("MUL", net.last)),
    "absolute error": lambda net: mean(residual(net).add("ABS")),
    "each feature's error": lambda net: residual(net).add("SQUARE"),
    "Mahalanobis": lambda net: linear(whitened(net).add("SQUARE"), np.ones(12)).add("SQRT"),
    "log-likelihood": lambda net: linear(whitened(net).add("SQUARE"), np.full(12, -0.5), 3),
    "from a centre": lambda net: mean(net.dense(8, "RELU").add("SQUARED_DIFFERENCE", np.ones(8))),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_a_distance_keeps_rising_beyond_the_calibration(quantize, name):
    net = DISTANCES[name](Network(1, 12))
    rows = net.rows(340) * DEVIATIONS @ BASIS
    fresh = rows[300:] + net.rows(40) * np.repeat([0, 1, 3, 10], 10)[:, None, None]
    report, expected, found = quantize(net, rows[:300], fresh)
    assert (abs(found - expected).sum(1) < 0.15 * abs(expected).sum(1)).all()
    assert "distance" in {layer.reason for layer in report.kept}


GATES = {
    "SiLU": lambda net: net.add("LOGISTIC"),
    "hard swish": lambda net: net.add("ADD", np.full(1, 3)).add("RELU6").add("DIV", np.full(1, 6)),
    "a square within it": lambda net: net.add("SQUARE").add("TANH").add("ADD", np.ones(1)),
    "a learnt gate": lambda net: net.dense(16, "RELU6"),
}


@pytest.mark.parametrize("name", GATES)
def test_a_gate_is_no_distance(quantize, name):
    net = Network(1, 16).dense(16, "RELU")
    gated = net.last
    report, *_ = quantize(GATES[name](net).add("MUL", gated), net.rows(), net.rows(1))
    assert "distance" not in {layer.reason for layer in report.kept}


@pytest.mark.parametrize("seed", [1, 3, 6, 14])
def test_a_unit_that_seldom_fires_does_not_saturate(quantize, seed):
    net = Network(1, 20, seed=seed)
    weights = net.rng.standard_normal((16, 20)) / 20**0.5
    sizes = np.logspace(-1, 1, 16)  # so that a scale for each is worth having
    biases = np.r_[np.zeros(8), np.full(8, -2.3)]
    linear(net, weights * sizes[:, None], biases * sizes, fused_activation_function="RELU")
    gains = np.r_[np.ones(8), np.full(8, 8)] / sizes
    linear(net, net.rng.standard_normal((5, 16)) * gains).add("SOFTMAX", beta=1.0)
    _, expected, found = quantize(net, net.rows(100), net.rows(1500))
    is_confident = expected.max(1) > 0.95
    assert (found.argmax(1) == expected.argmax(1))[is_confident].all()


def test_a_sample_of_a_long_file_has_its_rare_rows():
    net = Network(1, 6).classify()
    graph, rows, labels = net.graph(), net.rows(4000), np.arange(4000) % 2
    rows[:, 0, 5], labels[[5, 2000, 3999]] = 0, 2
    rows[[17, 3000], 0, 5] = 1e-3
    inputs = api.Inputs(graph, {"x": rows, "y": labels})
    found = read_sample(graph, graph, inputs, 200, False, silent).rows
    assert len(found) == 200
    assert np.count_nonzero(found.truths == 2) == 3
    assert np.count_nonzero(found.arrays[0][:, 0, 5]) == 2


@pytest.mark.parametrize("size", [1, 30])
def test_file_names_are_no_labels_for_a_model_without_classes(quantize, tmp_path, size):
    net = Network(1, 4).dense(size)
    (tmp_path / "rows").mkdir()
    for number, row in enumerate(net.rows(24)):
        np.save(tmp_path / f"rows/{number}.npy", row)
    report, *_ = quantize(net, tmp_path / "rows", net.rows(1))
    assert report.after.score is report.agreement is None
