"""`eval` and `run --plot` of a detector, from its pictures to the report."""

import json

import pytest
from PIL import Image

from tests_device.helpers.boards import LOCAL
from tests_host.helpers.cells import BACKGROUND, BALL, CUP, colour_fomo
from viperlite_tools import api, cli
from viperlite_tools.data import boxes
from viperlite_tools.errors import UsageError

pytestmark = pytest.mark.boards(LOCAL[0])

FAINT_CUP = (255, 0, 220)  # which scores 0.25


@pytest.fixture
def pictures(tmp_path):
    """A ball that is found, a cup that is too faint to be, and a cup where there is none."""
    (tmp_path / "set").mkdir()
    for name, colour, label in [("a", BALL, "0"), ("b", FAINT_CUP, "1"), ("c", CUP, None)]:
        picture = Image.new("RGB", (32, 32), BACKGROUND)
        picture.paste(colour, (20, 4, 24, 8))
        picture.resize((96, 64), Image.Resampling.NEAREST).save(tmp_path / f"set/{name}.png")
        if label:
            (tmp_path / f"set/{name}.txt").write_text(f"{label} 0.7 0.2 0.4 0.4")
    (tmp_path / "set/classes.txt").write_text("ball\ncup")
    api.convert(colour_fomo(), tmp_path / "model.tflite", pixel_range="0..1")
    return tmp_path / "set"


def test_the_fixture_asserts_a_detectors_figures(board, pictures):
    model = board.load(pictures.parent / "model.tflite")
    report = model.assert_detection(pictures, map50=0.75, precision=0.5, recall=0.5)
    assert [(x.label, x.average_precision) for x in report.classes] == [("ball", 1), ("cup", 0.5)]
    for figure in ("map50", "precision", "recall"):
        with pytest.raises(AssertionError, match=r"is below 0\.8"):
            model.assert_detection(pictures, **{figure: 0.8})
    assert model.run(pictures / "b.png")[0].objects == []  # the threshold is as it was
    with pytest.raises(UsageError, match="use assert_detection"):
        model.assert_accuracy(pictures, 0.5)


def test_the_commands_report_and_draw(pictures, capsys, monkeypatch):
    def viperlite(line):
        assert not cli.main([*line.split(), "--port", "local:board"])
        return capsys.readouterr().out

    monkeypatch.chdir(pictures.parent)
    report = json.loads(viperlite("eval model.tflite set --json --plot curves.png"))
    assert (report["mean_average_precision"], report["backgrounds"]) == (0.75, 1)
    assert "as Edge Impulse does" in viperlite("eval model.tflite set")
    assert len(viperlite("run model.tflite set --plot all.jpg").splitlines()) == 3
    assert [Image.open(name).format for name in ("curves.png", "all.jpg")] == ["PNG", "JPEG"]


def test_eval_reads_each_label_file_once(pictures, monkeypatch):
    read = []
    monkeypatch.setattr(boxes, "read_text", lambda path: read.append(path) or path.read_text())
    monkeypatch.chdir(pictures.parent)
    assert not cli.main(["eval", "model.tflite", "set", "--port", "local:board"])
    assert [path.name for path in read] == ["a.txt", "b.txt"]
