"""Quantised files on a board."""

import numpy as np
import pytest

from tests_host.helpers.float_networks import CENTRES, UNITS, outputs, tabular
from viperlite_tools import api
from viperlite_tools.graph.fixed_point import dequantize

pytestmark = pytest.mark.boards("emulated-esp32c3")


def test_the_board_takes_real_values_and_knows_the_class_names(board, tmp_path):
    net, path = tabular(), tmp_path / "tabular.tflite"
    rows = net.rows() * UNITS + CENTRES
    model = api.open_model(net.graph(), labels=["red", "green", "blue"])
    api.quantize(model, rows, path)
    api.flash(board, path, "quantised")
    try:
        call = f"viperlite.load('quantised').classify({rows[0, 0].tolist()})"
        answer = board.exec(f"import viperlite\nprint({call})")
    finally:
        board.remove("quantised")
    assert model.labels[outputs(model, rows[:1]).argmax()] in answer


@pytest.mark.parametrize(
    ("model", "data", "label_column", "least"),
    [
        ("exports/wine_f32.tflite", "exports/wine.csv", None, 0.99),
        ("more/hand_keypoints.tflite", "more/hand_keypoints.csv", "1", 0.95),
    ],
)
def test_public_models_keep_their_accuracy(
    board, shared, tmp_path, model, data, label_column, least
):
    graph, path = api.open_model(shared / "models" / model), tmp_path / "int8.tflite"
    options = api.InputOptions(label_column=label_column)
    inputs = api.Inputs(graph, shared / "models" / data, options)
    report = api.quantize(graph, inputs, path)
    assert report.after.score.accuracy >= max(least, report.before.score.accuracy - 0.01)
    with api.Session(board, path) as session:
        assert api.verify(session, np.stack([row.arrays[0] for row in inputs])[:20]).passed


def test_a_quantised_network_costs_what_a_converters_does(shared, tmp_path):
    folder, path = shared / "models/mlperf", tmp_path / "kws.tflite"
    theirs = api.open_model(folder / "kws_ref_model.tflite")
    files = sorted(folder.glob("samples/kws/*.dat"))
    rows = dequantize(np.stack([np.fromfile(file, np.int8) for file in files]), theirs.inputs[0])
    report = api.quantize(folder / "kws_ref_model_float32.tflite", rows, path)
    costs = api.inspect(theirs, "pico")
    assert report.after.time < 1.1 * costs.time
    assert report.after.arena_bytes < 1.1 * costs.arena_bytes
