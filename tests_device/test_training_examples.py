"""The examples that train a model, as their READMEs say to run them."""

import re
import shlex
import shutil

import numpy as np
import pytest
import soundfile

from tests_device.helpers.boards import QUICK
from tests_device.helpers.programs import STAND_IN_MICROPHONE
from tests_host.helpers.stateful import EXAMPLES
from viperlite_tools.cli import main


def accuracy_by_the_readme(folder, capsys):
    for line in re.findall(r"(?m)^viperlite ((?!flash).*)", (folder / "README.md").read_text()):
        port = f"local:{folder.parent}"
        assert main([port if x == "local" else x for x in shlex.split(line)]) == 0
    return float(re.findall(r"accuracy ([\d.]+)% \(", capsys.readouterr().out)[-1])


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
    assert accuracy_by_the_readme(copy, capsys) > 95
    board.flash(model, model.partition(".")[0])
    assert board.exec((copy / "main.py").read_text()).split()[::2] == labels


@pytest.mark.boards("emulated-esp32")
def test_from_recordings_to_words_heard(board, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(copy := shutil.copytree(EXAMPLES / "spoken_words", tmp_path / "words"))
    assert accuracy_by_the_readme(copy, capsys) > 90
    board.flash("words.tflite", "words")
    clips = (f"recordings/{word}/0.flac" for word in ("yes", "noise", "stop", "noise", "go"))
    pcm = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in clips])
    board.write_file("sound.pcm", pcm.tobytes())
    code = STAND_IN_MICROPHONE + (copy / "main.py").read_text()
    heard = board.exec(f"{code}import os; os.remove('sound.pcm'); del sys.modules['machine']")
    assert heard.split()[1::2] == ["yes", "stop", "go"]
