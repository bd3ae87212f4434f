"""`m.anomaly` and `eval` of it, for autoencoders, scikit-learn's detectors and exports."""

import json
import re
import runpy
import shlex
import shutil

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL, QUICK
from tests_device.helpers.programs import ROOT, floats, load, value
from tests_host.helpers.graphs import chain, constant, operator, random_values, tensor
from tests_host.helpers.networks import echo
from tests_host.helpers.onnx_models import FIXTURES
from viperlite_tools import api
from viperlite_tools.cli import main
from viperlite_tools.errors import BoardError, UsageError
from viperlite_tools.graph.fixed_point import dequantize, quantize
from viperlite_tools.oracle import Oracle

SCIKIT_LEARN = FIXTURES.with_name("scikit_learn")
EXPECTED = np.load(SCIKIT_LEARN / "expected.npz")
MEAN, STD = np.float32([100, -2000, 0.5]), np.float32([30, 700, 0.01])
on_local = pytest.mark.boards(*LOCAL)


def autoencoder(dtype):
    """Of 24 values, with random weights. Its output takes the place of its input in the arena."""
    rng, is_float = np.random.default_rng(0), dtype == "float32"
    layers, x = [], tensor((1, 24), dtype, None if is_float else 0.02, 3 * (dtype == "int8"))
    for width in (4, 24):
        weights = random_values(rng, (width, x.size))
        weights = (
            constant(np.float32(weights / 500)) if is_float else constant(weights, scale=0.002)
        )
        y = tensor((1, width), dtype, None if is_float else 0.03, -5 * (dtype == "int8"))
        layers.append(operator("FULLY_CONNECTED", [x, weights, None], y))
        x = y
    return chain(*layers)


def error_of(network, given, mean=0.0, std=1.0):
    """By TFLM and float64. All are flat, in the network's order."""
    [x], [y] = network.inputs, network.outputs
    with Oracle(network) as oracle:
        rebuilt = oracle.run([quantize((given - mean) / std, x)]).tensors[y]
    return pytest.approx(
        np.mean((given - (dequantize(rebuilt, y).ravel().astype(float) * std + mean)) ** 2), 1e-4
    )


@pytest.mark.parametrize(("dtype", "layout"), [("int8", "axes"), ("float32", "samples")])
def test_every_way_to_run_an_autoencoder_gives_its_error(board, dtype, layout):
    network, order = autoencoder(dtype), "F" if layout == "axes" else "C"
    samples = np.float32(np.random.default_rng(1).normal(MEAN, 2 * STD, (11, 3)))
    scaling = [np.tile(each, (8, 1)).ravel(order) for each in (MEAN, STD)]
    first, second = (
        error_of(network, x.ravel(order), *scaling) for x in (samples[:8], samples[3:])
    )
    options = {"axes": "x,y,z", "stride": 3, "layout": layout, "mean": MEAN, "std": STD}
    graph = api.open_model(network, autoencoder=True, **options)
    assert [result.anomaly for result in board.load(graph).run(samples)] == [first, second]

    load(board, graph)
    board.exec(f"flat = {floats(samples)}")
    assert value(board, "m.anomaly") is None
    assert value(board, "locked(m.feed, flat[:24]) and (m.anomaly, m.label)") == (first, None)
    board.exec("m.feed(flat[24:], wait=False)\nwhile m.step(): pass")
    assert value(board, "m.anomaly") == second
    board.exec("m.predict([flat[n : n + 3] for n in range(0, 24, 3)])")
    assert value(board, "[m.anomaly, m.anomaly]") == [first, first]

    # What a failed predict() was given is not taken for the next input.
    with pytest.raises(BoardError, match="not a number"):
        board.exec("m.predict([[float('nan')] * 3] * 8)")
    for stored in (quantize(np.linspace(-end, end, 24), network.inputs[0]) for end in (1, 2)):
        given = dequantize(stored, network.inputs[0]).ravel() * scaling[1] + scaling[0]
        board.exec(f"m.input()[:] = {stored.tobytes()}\nlocked(type(m).invoke, m)")
        assert value(board, "m.anomaly") == error_of(network, given, *scaling)


def test_values_that_never_ran_are_not_taken_for_the_next_input(board):
    network = autoencoder("int8")
    row = np.float32(np.linspace(-1, 1, 24))
    load(board, network, autoencoder=True, axes="x,y,z", layout="samples")
    board.exec(f"view = m.input()\nm.feed({floats(row)}, wait=False)")
    stored = quantize(-row, network.inputs[0])
    board.exec(f"view[:] = {stored.tobytes()}\nm.invoke()")
    given = dequantize(stored, network.inputs[0]).ravel()
    assert value(board, "m.anomaly") == error_of(network, given)


@on_local
def test_the_error_rises_far_beyond_what_the_input_holds(board, tmp_path, capsys):
    network = autoencoder("int8")
    rows = np.float32([np.linspace(-size, size, 24) for size in (1e-3, 30, 300, 3000)])
    expected = [error_of(network, row) for row in rows]
    load(board, network, autoencoder=True)
    assert [value(board, f"m.predict({floats(row)}) and m.anomaly") for row in rows] == expected

    api.convert(network, path := tmp_path / "kept.tflite", autoencoder=True)
    command = ["run", str(path), str(tmp_path / "rows.npy"), "--port", f"local:{tmp_path}"]
    for some in (slice(1), slice(None)):  # a machine that has stopped is no mistake either
        np.save(tmp_path / "rows.npy", rows[some])
        assert main([*command, "-o", str(tmp_path / "out.npz")]) == 0
        assert np.load(tmp_path / "out.npz")["anomaly"].tolist() == expected[some]
        assert "warning" not in capsys.readouterr().err


@on_local
def test_raw_rows_and_verify_have_the_files_own_tensors(board):
    network = autoencoder("int8")
    model = board.load(network, autoencoder=True, mean=5, std=2)
    stored = random_values(np.random.default_rng(0), (1, 24))
    [result] = model.run(stored, raw=True)
    given = dequantize(stored, network.inputs[0]).ravel() * 2 + 5
    assert (result.output.dtype, result.anomaly) == ("int8", error_of(network, given, 5, 2))
    model.assert_matches_tflm(rows=1)


@on_local
def test_sound_and_int16_and_uint8(board):
    pcm = np.random.default_rng(2).integers(-32768, 32768, 600).astype(np.int16)
    for dtype, scale, zero_point in (("int16", 1e-5, 0), ("uint8", 0.004, 130)):
        network = echo((1, 600), dtype, scale=scale, zero_point=zero_point)
        load(board, network, autoencoder=True, sound=8000)
        found = value(board, f"locked(m.feed, {pcm.tobytes()}) and m.anomaly")
        assert found == error_of(network, pcm / 32768)


@pytest.mark.boards(QUICK)
def test_mlperfs_autoencoder(board, shared):
    network = api.open_model(shared / "models/mlperf/ad01_int8.tflite")
    row = np.float32(np.random.default_rng(0).normal(-30, 40, 640))
    load(board, network, autoencoder=True)
    assert value(board, f"m.predict({floats(row)}) and m.anomaly") == error_of(network, row)


@on_local
@pytest.mark.parametrize("name", ["isolation", "isolation_scaled", "one_class", "one_class_sgd"])
def test_an_outlier_detector_scores_as_scikit_learn_does(board, name):
    path, rows = SCIKIT_LEARN / f"{name}.onnx", EXPECTED["rows"][:20]
    expected = pytest.approx(-EXPECTED[f"{name}_scores"][:20], abs=1e-4)
    model = board.load(path)
    results = model.run(rows)
    assert [result.anomaly for result in results] == expected
    assert [result.output.item() for result in results] == EXPECTED[name][:20].tolist()
    assert model.assert_matches_tflm(rows).matches_original
    load(board, path)
    assert value(board, f"[m.predict(row) and m.anomaly for row in {rows.tolist()}]") == expected


@on_local
def test_eval_gives_scikit_learns_curve(board):
    model = board.load(SCIKIT_LEARN / "isolation.onnx")
    data = {"x": EXPECTED["rows"], "y": np.where(EXPECTED["is_abnormal"], -1, 1)}
    report = model.assert_auc(data, 0.5)
    false_alarms, caught = EXPECTED["curve"]
    assert len(caught) < len(data["y"])  # some scores are tied
    assert report.auc == pytest.approx(EXPECTED["auc"])
    np.testing.assert_allclose(report.curve()[1:], EXPECTED["curve"])
    alarm = report.alarm
    assert alarm.caught_rate - alarm.false_alarm_rate == pytest.approx(max(caught - false_alarms))
    assert alarm.caught == sum(-EXPECTED["isolation_scores"][data["y"] < 0] > alarm.threshold)
    assert report.alarm_within(0.1).caught_rate == caught[false_alarms <= 0.1].max()

    few = {"x": data["x"][:9], "y": EXPECTED["is_abnormal"][:9].astype(int)}
    with pytest.raises(AssertionError, match="the area is below 2"):
        model.assert_auc(few, 2, normal=0)
    with pytest.raises(UsageError, match="use assert_auc"):
        model.assert_accuracy(few, 0.5, normal=0)


@on_local
def test_any_one_number_is_a_score_if_the_normal_rows_are_named(board):
    data = {"x": np.float32([[1], [3], [2], [4]]), "y": np.array(["a", "a", "b", "c"])}
    assert board.load(echo((1, 1), scale=0.5)).assert_auc(data, 0, normal="a").auc == 0.75


@on_local
def test_an_export_is_judged_on_its_classes_unless_the_labels_speak_of_anomalies(board, tmp_path):
    folder = ROOT / "examples/gesture"
    model = board.load(folder / "export", stride="1s")
    samples = np.loadtxt(folder / "recording.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3))[
        :190
    ]
    np.save(tmp_path / "idle.npy", samples)
    assert isinstance(api.evaluate(model.session, tmp_path), api.Evaluation)
    np.save(tmp_path / "anomaly_1.npy", np.random.default_rng(0).normal(0, 40, samples.shape))
    report = model.assert_auc(tmp_path, 1)
    assert report.normal_scores.tolist() == [result.anomaly for result in model.run(samples)]


@pytest.mark.boards(QUICK, "attached")
def test_from_normal_vibration_to_an_alarm(board, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(copy := shutil.copytree(ROOT / "examples/vibration", tmp_path / "copy"))
    runpy.run_path("simulate.py")
    for line in re.findall(r"(?m)^viperlite ((?!flash).*)", (copy / "README.md").read_text()):
        words = [f"local:{tmp_path}" if x == "local" else x for x in shlex.split(line)]
        assert main([*words, "--json"]) == 0
        printed = capsys.readouterr()
    report = json.loads(printed.out)
    assert (report["auc"], report["false_alarms"], report["caught_rate"]) == (1, 0, 1)
    program = (copy / "main.py").read_text()
    threshold = float(re.findall(r"THRESHOLD = (\S+)", program)[0])
    assert max(report["normal_scores"]) < threshold < min(report["abnormal_scores"])

    board.flash("fan.tflite", "fan", axes="ax,ay,az")
    parts = [np.loadtxt(f"test/{x}.csv", delimiter=",", skiprows=1) for x in ("normal", "bearing")]
    board.write_file(
        "played.bin", np.round(np.vstack(parts)[16:560] / 3.9).astype("<i2").tobytes()
    )
    board.exec((ROOT / "tests_device/fixtures/imitation_adxl345.py").read_text())
    printed = board.exec(f"I2C.hertz = 400\ntry:\n exec({program!r})\nexcept EOFError:\n pass")
    board.exec("import os\nos.remove('played.bin')")
    assert printed.split()[::2] == ["ok"] * 14 + ["ALARM"] * 3
