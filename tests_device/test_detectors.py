"""From a picture to boxes, held to TFLM and to what each family's published code found."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests_device.helpers.boards import LOCAL
from tests_device.helpers.programs import ROOT, load, value
from tests_host.helpers import detector_vectors as vectors
from tests_host.helpers.detectors import planted, post_process, random_post_process, yolov8_head
from tests_host.helpers.frames import frame_of
from tests_host.helpers.graphs import chain, constant
from tests_host.helpers.onnx_models import written
from viperlite_tools import api
from viperlite_tools.cli import main
from viperlite_tools.codegen.tuning import Costs
from viperlite_tools.errors import BoardError
from viperlite_tools.oracle.reference import detection
from viperlite_tools.tflite_writer import write_tflite

on_local = pytest.mark.boards(*LOCAL)
simulated = pytest.mark.boards("local")
as_viper = pytest.mark.boards("local-micropython")  # whose kernels are the quickest to compile
SIZE = vectors.WIDTH, vectors.HEIGHT
DRAWN = [("cross", 47, 76, 48, 48), ("ring", 72, 37, 36, 36), ("triangle", 5, 23, 30, 30)]
OPTIONS = {
    "yolov8": {"detector": "yolov8"},
    "yolov5": {"detector": "yolov5"},
    "seeed": {"detector": "yolov5"},
    "yolov2": {"detector": "yolov2", "anchors": vectors.YOLO_ANCHORS},
    "yolov2 alone": {"detector": "yolov2", "anchors": "1,1.5, 2.5,2"},
    "ssd": {"detector": "ssd", "anchors": vectors.SSD_ANCHORS, "labels": ["0", "1"]},
    "blazeface": {"detector": "blazeface"},
}


def detector(case, dtype="int8", change=list, wrapped=False, **options):
    """`change` rearranges its outputs."""
    outputs = vectors.outputs(case)
    arrays = change([each.real for each in outputs])
    steps = [outputs[min(n, len(outputs) - 1)][1:] for n in range(len(arrays))]
    return api.open_model(planted(arrays, SIZE, steps, dtype, wrapped), **OPTIONS[case] | options)


def check(case, objects):
    """The best 50 are kept. Of those, some may lie outside the picture."""
    rows = np.array(json.loads(vectors.VECTORS.read_text())[case])[:50]
    rows[:, :4] = rows[:, :4].clip(0, SIZE * 2)
    rows = rows[(rows[:, 2:4].round() > rows[:, :2].round()).all(axis=1)]
    found = np.array([(x, y, x + w, y + h, score, int(n)) for n, x, y, w, h, score in objects])
    assert len(found) == len(rows) > 5
    assert found[:, :4] == pytest.approx(rows[:, :4], abs=0.51)
    assert found[:, 4:] == pytest.approx(rows[:, 4:], abs=1e-4)


def run_black(board, model):
    with api.Session(board.device, model) as session:
        [result] = session.run(np.zeros(model.inputs[0].shape))
    return result


@on_local
@pytest.mark.parametrize("case", vectors.CASES)
def test_run_finds_what_the_published_code_found(board, case):
    check(case, run_black(board, detector(case)).objects)


@as_viper
@pytest.mark.parametrize(
    ("case", "dtype", "change"),
    [
        *((case, "float32", list) for case in ("yolov5", "yolov2", "ssd", "blazeface")),
        ("seeed", "uint8", list),
        ("ssd", "int16", list),
        ("yolov8", "uint8", lambda y: [y[0].transpose(0, 2, 1)]),
        ("yolov8", "float32", lambda y: [y[0][:, 4:], y[0][:, :4]]),
        ("yolov5", "int8", lambda y: [y[0].transpose(0, 2, 1)]),
        ("yolov2", "int8", lambda y: [y[0].transpose(0, 3, 1, 2)]),
        ("ssd", "float32", lambda y: [x.transpose(0, 2, 1) for x in y[::-1]]),
        ("blazeface", "float32", lambda y: [y[n] for n in (3, 0, 2, 1)]),
    ],
)
def test_in_other_types_and_layouts(board, case, dtype, change):
    check(case, run_black(board, detector(case, dtype, change)).objects)


@as_viper
def test_ssd_with_y_first_and_anchors_in_pixels(board):
    order = [1, 0, 3, 2]
    anchors = (vectors.SSD_ANCHORS * (SIZE * 2))[:, order]
    model = detector("ssd", change=lambda y: [y[0][..., order], y[1]], anchors=anchors)
    check("ssd", run_black(board, model).objects)


@as_viper
@pytest.mark.parametrize("case", ["ssd", "yolov2"])
def test_work_that_is_cut_into_many_steps_gives_the_same(board, monkeypatch, case):
    monkeypatch.setattr(Costs, "longest_step", 20_000)
    check(case, run_black(board, detector(case)).objects)


@pytest.mark.boards("local", "local-micropython", "emulated-esp32", "emulated-pico2")
def test_feed_allocates_nothing_and_the_threshold_can_be_set(board):
    load(board, detector("yolov8", wrapped=True))
    board.exec(f"frame = bytes({SIZE[0] * SIZE[1]})")
    assert value(board, "(m.detections, m.threshold)") == ([], 0.25)
    found = value(board, "locked(m.feed, frame) and m.detections")
    check("yolov8", found)
    board.exec("m.threshold = 0.9\nm.reset()\nm.feed(frame, wait=False)\nwhile m.step(): pass")
    assert value(board, "m.detections") == [x for x in found if x[5] >= 0.9] != found
    assert value(board, "(m.label, m.score)") == found[0][::5]
    with pytest.raises(BoardError, match="from 0 to 1"):
        board.exec("m.threshold = 50")


@on_local
def test_post_process_gives_tflms_outputs(board):
    rng = np.random.default_rng(0)
    operators = [random_post_process(rng) for _ in range(12)]
    graph = chain(*operators, outputs=[y for op in operators for y in op.outputs])
    with api.Session(board.device, graph) as session:
        report = api.verify(session, rows=4)
    assert report.passed, str(report)


@as_viper
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_file_that_ends_in_post_process_needs_no_option(board, tmp_path, wrapped):
    """Converters leave out the shapes of its outputs."""
    boxes, scores = vectors.outputs("ssd")
    order, steps = [1, 0, 3, 2], [boxes[1:], scores[1:]]
    network = planted([boxes.real[..., order], scores.real], SIZE, steps, "int8", wrapped)
    options = {"max_detections": 50, "use_regular_nms": True, "x_scale": 10.0, "w_scale": 5.0}
    options |= {"nms_score_threshold": 1e-8, "nms_iou_threshold": 0.45}
    op = post_process(
        *network.outputs, constant(np.float32(vectors.SSD_ANCHORS[:, order])), **options
    )
    op.outputs = [replace(y, shape=()) for y in op.outputs]
    (tmp_path / "ssd.tflite").write_bytes(write_tflite(chain(*network.operators, op)))
    model = api.open_model(tmp_path / "ssd.tflite")
    result = run_black(board, model)
    assert [y.shape for y in result.outputs] == [(1, 50, 4), (1, 50), (1, 50), (1,)]
    check("ssd", result.objects)
    with api.Session(board.device, model) as session:
        assert api.verify(session, rows=2).passed


@as_viper
def test_verify_covers_the_decoder_even_if_noise_holds_no_objects(board, monkeypatch):
    with api.Session(board.device, detector("yolov5", threshold=1)) as session:
        report = api.verify(session, rows=2)
        assert report.passed and report.checked[-1].kind == "DECODE_OBJECTS"
        monkeypatch.setattr(detection, "_HALF", np.float32(0.51))
        assert "DECODE_OBJECTS" in api.verify(session, rows=2).problem


def scene(size, square):
    picture = Image.new("RGB", size)
    picture.paste("lime", square)
    return picture


@on_local
@pytest.mark.parametrize(
    ("options", "size", "square", "box"),
    [
        ({}, (64, 128), (16, 64, 32, 96), (12, 56, 24, 48)),
        ({"camera": "96x64:rgb565"}, (96, 64), (32, 32, 48, 48), (28, 28, 24, 24)),
        ({"camera": "96x64:rgb565"}, (128, 256), (32, 128, 64, 160), (24, 120, 48, 48)),
        ({"camera": "64x32:rgb888", "fit": "pad"}, (64, 32), (16, 16, 32, 32), (12, 12, 24, 20)),
    ],
    ids=["stretched", "a frame", "a picture for a frame", "padded"],
)
def test_boxes_are_in_the_pixels_that_were_given(board, tmp_path, options, size, square, box):
    labels, picture = ["red", "green"], scene(size, square)
    options = options | {"detector": "yolov8", "labels": labels, "pixel_range": "0..1"}
    model = api.open_model(yolov8_head(tmp_path), **options)
    picture.save(tmp_path / "scene.png")
    with api.Session(board.device, model) as session:
        [result] = session.run(tmp_path / "scene.png")
    assert [each[:5] for each in result.objects] == [("green", *box)]
    if (camera := model.options.camera) and (camera.width, camera.height) == size:
        load(board, model)
        found = value(
            board, f"locked(m.feed, {frame_of(picture, camera.format)}) and m.detections"
        )
        assert [each[:5] for each in found] == [("green", *box)]


@as_viper
@pytest.mark.parametrize(
    ("cells", "objects"),
    [
        ([(2, 2), (3, 3), (4, 4), (2, 5)], [(16, 16, 24, 32, 0.875)]),
        ([(3, 2), (2, 3)], [(16, 16, 8, 16, 0.625)]),
        ([(0, 0), (2, 0), (0, 1), (1, 1), (2, 1)], [(0, 0, 24, 16, 1.0)]),
        ([(0, 0), (2, 0)], [(16, 0, 8, 8, 0.625), (0, 0, 8, 8, 0.5)]),
    ],
    ids=["boxes touch", "down to the left", "joined from below", "apart"],
)
def test_fomos_cells_merge_as_in_the_sdk(board, cells, objects):
    """The objects are those that Edge Impulse's C++ SDK (c6bb00d266) gave."""
    grid = np.zeros((1, 8, 8, 2))
    for index, (x, y) in enumerate(cells):
        grid[0, y, x, 1] = 0.5 + index / 8
    model = api.open_model(planted([grid], (64, 64)), detector="fomo", labels=["ball"])
    assert run_black(board, model).objects == [("ball", *each) for each in objects]


@simulated
def test_fomo_with_its_channels_first(board, tmp_path):
    body = """
        cells = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (x)
        y = Softmax <axis = 1> (cells)
    """
    scene((32, 16), (8, 0, 16, 8)).save(tmp_path / "scene.png")
    model = board.load(written(tmp_path, "float[1, 3, 8, 16] x", body), pixel_range="0..1")
    [result] = model.run(tmp_path / "scene.png")
    assert [each[:5] for each in result.objects] == [("1", 8, 0, 8, 8)]


@as_viper
def test_run_sums_up_a_large_output_and_names_the_option(board, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.tflite").write_bytes(write_tflite(planted([vectors.outputs("yolov5")[0].real])))
    Image.new("L", (16, 16)).save("black.png")

    def printed(*options):
        assert main(["run", "m.tflite", "black.png", "--port=local-micropython", *options]) == 0
        return capsys.readouterr()

    summary = printed()
    assert (
        summary.out.startswith("black.png: [1, 200, 8] from 0 to") and "--detector" in summary.err
    )
    assert " size " in printed("--detector", "yolov5", "--overlap", "0.2").out
    assert len(printed("--raw").out.split()) == 1 + 200 * 8


@pytest.mark.boards("emulated-esp32c3")
def test_the_example_finds_each_shape_where_it_was_drawn(board):
    folder = ROOT / "examples/detector"
    board.flash(folder / "shapes.tflite", "shapes", camera="128x128:rgb565")
    rows = Image.open(folder / "sheet.png").resize((128, 32))  # the imitation repeats each
    board.write_file("played.bin", frame_of(rows, "rgb565"))
    board.exec((ROOT / "tests_device/fixtures/imitation_arducam.py").read_text())
    program = (folder / "main.py").read_text()
    printed = board.exec(f"try:\n exec({program!r})\nexcept EOFError:\n pass", timeout=200)
    board.exec("import os\nos.remove('played.bin')")
    found = sorted(re.findall(r"(\w+) at (\d+),(\d+) size (\d+)x(\d+)", printed))
    assert [each[0] for each in found] == [each[0] for each in DRAWN]
    boxes = np.array([each[1:] for each in found], int)
    assert boxes == pytest.approx(np.array([each[1:] for each in DRAWN]), abs=6)


@simulated
def test_flash_suggests_no_label_for_a_table(tmp_path, viperlite_port, capsys):
    (path := tmp_path / "m.tflite").write_bytes(write_tflite(planted([np.zeros((1, 3, 3))])))
    assert main(["flash", str(path), f"--port={viperlite_port}:{tmp_path / 'board'}"]) == 0
    assert "if m.feed(frame): print(bytes(m.output(0)))" in capsys.readouterr().out
