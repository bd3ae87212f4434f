import csv
import json

import numpy as np
import pytest

from viperlite_tools.data.labels import Prediction
from viperlite_tools.data.results import Result, save_results
from viperlite_tools.errors import BoardError

LABEL = '=SUM(1,"2")'


def two_rows_and_a_failure():
    outputs = [np.array([[0.1, np.inf]], np.float32), np.array([-7], np.int8)]
    yield Result("a:1", True, outputs, Prediction(0, LABEL, 0.1))
    yield Result("a:2", False, [np.zeros_like(x) for x in outputs], Prediction(0, LABEL, 0))
    raise BoardError("unplugged")


def saved(path):
    with pytest.raises(BoardError):
        save_results(two_rows_and_a_failure(), path)
    return path


def test_csv_keeps_finished_rows_and_labels_stay_text(tmp_path):
    assert list(csv.reader(saved(tmp_path / "out.csv").read_text().splitlines())) == [
        ["source", "ready", "label", "output_0_0", "output_0_1", "output_1_0"],
        ["a:1", "1", f"'{LABEL}", "0.1", "inf", "-7"],
        ["a:2", "0", "", "", "", ""],
    ]


def test_json_keeps_finished_rows(tmp_path):
    first, second = json.loads(saved(tmp_path / "out.json").read_text())
    assert (first["label"], first["output_1"]) == (LABEL, [-7])
    assert first["output_0"] == [[pytest.approx(0.1), None]]
    assert (second["ready"], second["output_0"]) == (False, None)


def test_npz_keeps_finished_rows(tmp_path):
    with np.load(saved(tmp_path / "out.NPZ")) as arrays:
        assert arrays["ready"].tolist() == [True, False]
        assert (arrays["output_0"].shape, arrays["output_0"].dtype) == ((2, 1, 2), np.float32)
        assert arrays["output_1"].tolist() == [[-7], [0]]


def test_a_run_with_no_rows_leaves_an_older_file(tmp_path):
    (tmp_path / "out.csv").write_text("older")
    assert save_results([], tmp_path / "out.csv") == 0
    assert (tmp_path / "out.csv").read_text() == "older"
