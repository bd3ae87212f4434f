"""Reading YOLO's labels, and scoring a detector's boxes against them."""

import numpy as np
import pytest
from PIL import Image

from tests_host.helpers import scenes
from tests_host.helpers.cells import colour_fomo
from viperlite_tools import api
from viperlite_tools.api import detection
from viperlite_tools.api.detection import Class, Labelled, Sighting
from viperlite_tools.data.results import DetectedObject
from viperlite_tools.errors import DataError

# From pycocotools 2.0: see helpers/scenes.py.
COCO = {
    0: [(0.354241956, 17, 23), (0.341443241, 18, 25), (0.439344871, 24, 40)],
    1: [(0.258595682, 10, 20), (0.263715657, 17, 36), (0.439224901, 25, 29)],
    2: [(0.456497599, 22, 28), (0.444852755, 20, 15), (0.405508455, 26, 24)],
}


def detector(**options):
    return api.open_model(colour_fomo(), pixel_range="0..1", **options)


@pytest.fixture
def by_overlap(monkeypatch):
    monkeypatch.setattr(detection, "finds_cells", lambda _: False)


def scored(pictures, size, **options):
    """Each picture has its true and its found rows, as `scenes` gives them."""
    truths, sightings = [], []
    for true, found in pictures:
        true = np.array(true, float).reshape(-1, 5)
        true[:, 3:] += true[:, 1:3]
        truths.append(true / (1, *size, *size))
        sightings.append(Sighting(size, [DetectedObject(f"{x[0]:g}", *x[1:]) for x in found]))
    classes = [Class(str(n), str(n), n) for n in range(scenes.CLASSES)]
    return detection.score(detector(**options), Labelled(truths, classes, []), sightings)


@pytest.mark.parametrize("seed", COCO)
def test_the_figures_are_those_of_pycocotools(seed, by_overlap):
    report = scored(scenes.scenes(seed), (scenes.WIDTH, scenes.HEIGHT))
    found = [(x.average_precision, x.correct, x.false) for x in report.classes]
    assert np.array(found) == pytest.approx(np.array(COCO[seed]), abs=1e-8)
    averages, correct, false = np.transpose(COCO[seed])
    assert report.mean_average_precision == pytest.approx(averages.mean())
    assert report.precision == correct.sum() / (correct + false).sum()
    assert report.recall == correct.sum() / sum(len(true) for true, _ in scenes.scenes(seed))


def test_an_object_is_judged_by_what_the_crop_leaves_of_it(by_overlap):
    # The model sees from 50 to 150 across: none of the first, 1/4 of the second, 3/5 of the third.
    true = [(0, 0, 0, 40, 20), (0, 20, 30, 40, 20), (0, 120, 60, 50, 20)]
    found = [(0, 50, 30, 10, 20, 0.9), (0, 130, 60, 20, 20, 0.8)]
    for options in ({"fit": "crop"}, {"camera": "200x100:rgb888"}):
        report = scored([(true, found)], (200, 100), **options)
        assert (report.objects, report.cut_off, report.correct, report.false) == (1, 2, 1, 0)
    report = scored([(true, found)], (200, 100), fit="pad")
    assert (report.objects, report.cut_off, report.correct, report.false) == (3, 0, 0, 2)


def test_fomo_is_judged_by_the_distance_between_centres():
    true = [(0, 10, 10, 40, 40), (0, 80, 80, 10, 10), (1, 0, 80, 10, 10)]
    # 0 and 19 from the first centre, 21 from the second, and on the third with the wrong class.
    found = [(0, x - 2, y - 2, 4, 4, 0.9) for x, y in [(30, 30), (49, 30), (85, 64), (5, 85)]]
    report = scored([(true, found)], (100, 100))
    assert (report.correct, report.false, report.missed) == (2, 2, 2)
    assert [x.precision for x in report.classes] == [0.5, None]


def labelled(folder, files, given=".", labels=("ball", "cup")):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", (8, 8)).save(folder / name)
        else:
            (folder / name).write_bytes(content.encode())
    return detection.labelled(api.Inputs(detector(labels=labels), folder / given))


LINE, BOX = "1 0.5 0.25 0.5 0.25", [1, 0.25, 0.125, 0.75, 0.375]
TREES = {"images/val/a.1.jpg": None, "images/val/b.jpg": None, "labels/val/a.1.txt": LINE}
ROBOFLOW = {"valid/images/a.jpg": None, "valid/images/b.jpg": None, "valid/labels/a.txt": LINE}
FLAT = {"a.png": None, "a.txt": LINE, "b.png": None, "b.txt": "\n"}


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (FLAT | {"classes.txt": "Cup\r\nBall\r\n"}, "."),
        (FLAT | {"obj.names": "cup\nball", "obj.data": "classes = 2"}, "*.png"),
        (TREES | {"data.yaml": "names:\n  1: ball\n  0: cup", "labels/val.cache": ""}, "."),
        (TREES | {"my.yml": "path: /gone\nval: images/val\nnames: [cup, ball]"}, "my.yml"),
        (TREES | {"a.yaml": "val: v.txt\nnames: [cup, ball]", "v.txt": "./images/val"}, "a.yaml"),
        (ROBOFLOW | {"data.yaml": "val: ../valid/images\nnames: ['cup', 'ball']"}, "data.yaml"),
        (ROBOFLOW | {"data.yaml": "names:\n- cup\n- ball"}, "valid/images"),
    ],
)
def test_a_data_set_is_read_as_its_tool_left_it(files, given, tmp_path):
    found = labelled(tmp_path / "my/set", files, given)
    assert [each.tolist() for each in found.objects] == [[BOX], []]
    assert [(each.label, each.number) for each in found.classes] == [("ball", 1), ("cup", 0)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff1\t.5\t.25\t5e-1\t.25 \r\n\r\n",
        "1.0,0.5,0.25,0.5,0.25",
        "1, 0.5, 0.25, 0.5, 0.25",
        "1;0,5;0,25;0,5;0,25\n;;;;",
        f"# class x y w h\n{LINE}\n{LINE}",
        f"{LINE} 0.87",
        "1 0.25 0.125 0.75 0.125 0.5 0.375",
    ],
)
def test_labels_are_read_as_people_save_them(text, tmp_path):
    assert labelled(tmp_path, FLAT | {"a.txt": text}).objects[0].tolist() == [BOX]


def test_classes_that_one_side_lacks_are_left_out(tmp_path):
    found = labelled(tmp_path, FLAT | {"data.yaml": "names: [no, cup, ball]"})
    assert (found.classes, found.left_out) == ([("ball", "ball", 2), ("cup", "cup", 1)], ["no"])


def test_a_model_without_labels_takes_the_data_sets_names(tmp_path):
    found = labelled(tmp_path, FLAT | {"classes.txt": "ball\ncup"}, labels=None)
    assert found.classes == [("ball", "1", 0), ("cup", "2", 1)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": "", "a.xml": "<annotation/>"}, "no picture has any labelled object"),
        ({"a.txt": "\n1 40 30 20 10"}, r"a\.txt, line 2 has 40.*fractions"),
        ({"a.txt": "1 nan 0.5 0.5 0.5"}, "has nan"),
        ({"a.txt": "cup 0.5 0.5 0.5 0.5"}, "class as a number"),
        ({"a.txt": "1 0.5 0.5 0.5"}, "x_centre y_centre width height"),
        ({"a.txt": f"{LINE} 0.4 0.2 0.6 0.3"}, "polygon, or a box with keypoints"),
        ({"a.txt": "2 0.5 0.5 0.5 0.5"}, "3 classes and the model 2"),
        ({"classes.txt": "ball"}, "has class 1.*only 1"),
        ({"classes.txt": "ball\nmug"}, "has mug, where the model has cup"),
        ({"data.yaml": "names: [ball"}, "not YAML"),
        ({"data.yaml": "names: {1: ball, 2: cup}"}, "number them from 0"),
        ({"c.heic": ""}, "does not read"),
    ],
)
def test_labels_that_could_be_misread_are_refused(files, message, tmp_path):
    with pytest.raises(DataError, match=message):
        labelled(tmp_path, FLAT | files)


def test_a_box_is_drawn_on_the_upright_picture(tmp_path):
    photo, exif = Image.new("RGB", (600, 400)), Image.Exif()
    exif[0x0112] = 6  # the camera was on its side
    photo.save(tmp_path / "photo.jpg", exif=exif)
    objects = [DetectedObject("$ball_", 100, 300, 200, 150, 0.9)]
    result = api.Result(str(tmp_path / "photo.jpg"), True, [], objects=objects)
    api.plot_pictures([result], tmp_path / "drawn.png")
    drawn = Image.open(tmp_path / "drawn.png").convert("RGB")
    assert drawn.size == (400, 600)
    left, top, right, bottom = drawn.getbbox()
    assert (left, right, bottom) == pytest.approx((100, 300, 450), abs=2)
    assert 275 < top < 295  # the label
