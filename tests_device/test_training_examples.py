"""examples/pytorch and examples/scikit_learn, as their READMEs say to run them."""

import re
import shlex
import shutil

import pytest

from tests_device.helpers.boards import QUICK
from tests_host.helpers.stateful import EXAMPLES
from viperlite_tools.cli import main


@pytest.mark.boards(QUICK, "attached")
@pytest.mark.parametrize(
    ("folder", "model", "labels"),
    [
        ("scikit_learn", "iris.onnx", ["setosa", "virginica"]),
        ("pytorch", "waves.tflite", ["sine", "square"]),
    ],
)
def test_from_the_export_to_classify(board, folder, model, labels, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(copy := shutil.copytree(EXAMPLES / folder, tmp_path / folder))
    for line in re.findall(r"(?m)^viperlite ((?!flash).*)", (copy / "README.md").read_text()):
        assert main([f"local:{tmp_path}" if x == "local" else x for x in shlex.split(line)]) == 0
    assert float(re.findall(r"accuracy ([\d.]+)% \(", capsys.readouterr().out)[-1]) > 95
    board.flash(model, model.partition(".")[0])
    assert board.exec((copy / "main.py").read_text()).split()[::2] == labels
