"""What a detector's file and options settle, and what is refused. No board is needed."""

import io
import json
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest

from tests_host.helpers.detector_vectors import SSD_ANCHORS, outputs
from tests_host.helpers.detectors import dense_head, planted, post_process, yolov8_head
from tests_host.helpers.graphs import chain, constant, tensor
from tests_host.helpers.onnx_models import written
from viperlite_tools import api
from viperlite_tools.catalogue import check
from viperlite_tools.data.anchors import read_anchors
from viperlite_tools.errors import ViperliteError
from viperlite_tools.importers import metadata
from viperlite_tools.tflite_writer import write_tflite

ULTRALYTICS = {"task": "detect", "stride": 32, "names": {0: "red", 1: "green"}, "args": {}}


def decoding(model, **options):
    return api.open_model(model, **options).decoder.options["decoding"]


def network(case, **how):
    return planted([each.real for each in outputs(case)], (128, 96), **how)


def with_zip(content, files):
    with zipfile.ZipFile(file := io.BytesIO(content), "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


@pytest.mark.parametrize(("unit", "percent"), [(1, False), (1 / 32, False), (1, True)])
def test_the_last_layers_show_the_units(tmp_path, unit, percent):
    found = decoding(yolov8_head(tmp_path, unit, percent), detector="yolov8")
    assert (found.factors[0], found.unit) == (1 / 32 / unit, 0.01 if percent else 1)


def test_units_that_nothing_shows_are_asked_for():
    blank = planted([np.zeros((1, 6, 20))])
    with pytest.raises(ViperliteError, match="--boxes pixels"):
        decoding(blank, detector="yolov8")
    assert decoding(blank, detector="yolov8", boxes="pixels").factors[0] == 1 / 16


def yolo(family, rows, classes, unit=(1, 1)):
    """A table in the family's usual layout, with objects in its first row and its last."""
    table = np.zeros((rows, 4 + (family == "yolov5") + classes))
    table[[0, -1], :4] = np.array([(0.2, 0.6, 0.15, 0.3), (0.7, 0.25, 0.25, 0.2)]) * (unit * 2)
    table[[0, -1], 4] = table[[0, -1], -1] = 0.9
    return (table if family == "yolov5" else table.T)[None]


@pytest.mark.parametrize("family", ["yolov5", "yolov8"])
@pytest.mark.parametrize(("rows", "classes"), [(5, 3), (7, 3), (8, 3), (10, 80), (60, 2)])
@pytest.mark.parametrize("unit", [(1, 1), (96, 64)])
def test_values_show_the_layout_and_the_units(family, rows, classes, unit):
    table = yolo(family, rows, classes, unit)
    for output in table, table.transpose(0, 2, 1):
        options = {}
        if (family, unit) == ("yolov5", (1, 1)):  # read the other way, it shows no object
            options["channels"] = "last" if output is table else "first"
        found = decoding(dense_head([output]), detector=family, **options)
        assert (found.class_count, found.factors[:2]) == (classes, (1 / unit[0], 1 / unit[1]))
        assert output.ravel()[found.parts[0].boxes.places[0, 1]] == 0.6 * unit[1]


def test_a_table_that_reads_well_either_way_is_settled_by_the_user():
    graph = dense_head([np.random.default_rng(0).random((1, 12, 6))])
    with pytest.raises(ViperliteError, match=r"last for 12 boxes of 2 classes.*first for 6 boxes"):
        decoding(graph, detector="yolov8")
    for labels, channels in ("ab", "last"), ("abcdefgh", "first"):
        assert decoding(graph, detector="yolov8", labels=[*labels]).class_count == len(labels)
        assert decoding(graph, detector="yolov8", channels=channels).class_count == len(labels)


@pytest.mark.parametrize("classes", [2, 150])
def test_a_table_with_no_object_in_it_is_not_turned_to_find_one(classes):
    table = np.zeros((1, 4 + classes, 160))
    table[:, :4] = np.random.default_rng(0).uniform(0.3, 0.9, (4, 160))
    assert decoding(dense_head([table]), detector="yolov8").class_count == classes


def test_values_show_scores_that_run_to_100():
    table = yolo("yolov5", 12, 1, (96, 64))
    found, faint = (dense_head([table * [1, 1, 1, 1, full, full]]) for full in (100, 5))
    assert decoding(found, detector="yolov5").unit == 0.01
    with pytest.raises(ViperliteError, match=r"from 0 to 4\.5.*--scores"):
        decoding(faint, detector="yolov5")
    assert decoding(faint, detector="yolov5", scores="percent").unit == 0.01


def test_logits_are_not_taken_for_scores():
    table = yolo("yolov8", 20, 2)
    table[:, 4:] = 8 * table[:, 4:] - 6
    with pytest.raises(ViperliteError, match="no sigmoid"):
        decoding(dense_head([table]), detector="yolov8")


@pytest.mark.parametrize(
    ("scores", "labels", "classes", "logits"),
    [
        ([[0.9], [0.0]], None, 1, False),
        ([[2.0], [-3.0]], None, 1, True),
        ([[0.1, 0.9], [1, 0]], None, 1, False),
        ([[0.1, 0.9, 0, 0], [1, 0, 0, 0]], None, 3, False),
        ([[0.1, 0.6], [0, 0]], None, 2, False),
        ([[0.1, 0.6], [0, 0]], ["background", "car"], 1, False),
    ],
)
def test_an_ssd_of_two_anchors(scores, labels, classes, logits):
    anchors = np.array([(0.2, 0.6, 0.15, 0.3), (0.7, 0.25, 0.25, 0.2)])
    graph = dense_head([[[(-1, 0, 1, 1)] * 2], [scores]])
    found = decoding(graph, detector="ssd", anchors=anchors, labels=labels)
    assert (found.class_count, found.logits) == (classes, logits)
    assert found.parts[0].anchors == pytest.approx(anchors)  # on no grid, so x is first


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2)])
def test_a_grid_whose_cells_are_not_square(axes):
    cells = np.broadcast_to([0.7, 0.2, 0.1], (1, 4, 4, 3)).transpose(axes)
    found = decoding(dense_head([cells]), detector="fomo")
    assert (found.grid, found.class_count) == ((4, 4), 2)
    raw = dense_head([np.zeros((1, 4, 4, 6)).transpose(axes)])
    assert decoding(raw, detector="yolov2", anchors="1,1").parts[0].classes.rows == 16


@pytest.mark.parametrize(
    ("channels", "options"),
    [(35, {"detector": "yolov2", "anchors": "1,1,2,2"}), (1, {"detector": "fomo"})],
)
def test_a_grid_is_not_turned_to_suit_the_options(channels, options):
    with pytest.raises(ViperliteError, match="Check --detector"):
        decoding(planted([np.zeros((1, 12, 12, channels))]), **options)


def cube(folder, softmax, axes):
    """A convolution to six channels on a grid of six by six, with its output's axes so."""
    body = f"""
        grid = Conv <strides = [8, 8]> (x, weights)
        scores = {"Softmax <axis = 1>" if softmax else "Identity"} (grid)
        y = Transpose <perm = {axes}> (scores)
    """
    return written(folder, "float[1, 3, 48, 48] x", body, weights=np.zeros((6, 3, 8, 8)))


@pytest.mark.parametrize(("axes", "step"), [([0, 1, 2, 3], 1), ([0, 2, 3, 1], 6)])
@pytest.mark.parametrize("options", [{"detector": "yolov2", "anchors": "1,1"}, {}])
def test_the_last_convolution_shows_the_channels_of_a_cube(tmp_path, axes, step, options):
    found = decoding(cube(tmp_path, not options, axes), **options)
    assert np.diff(found.parts[0].classes.places[:2, 0]) == step


@pytest.mark.parametrize(
    "options", [{"detector": "yolov2", "anchors": "1,1"}, {"detector": "fomo"}]
)
def test_a_cube_that_shows_no_channels_is_settled_by_the_user(options):
    graph = dense_head([np.full((1, 6, 6, 6), 1 / 6)], size=(48, 48))
    with pytest.raises(ViperliteError, match="--channels first"):
        decoding(graph, **options)
    for channels, step in ("first", 1), ("last", 6):
        found = decoding(graph, channels=channels, **options)
        assert np.diff(found.parts[0].classes.places[:2, 0]) == step


@pytest.mark.parametrize(("order", "columns"), [("xy", [0, 1, 2, 3]), ("yx", [1, 0, 3, 2])])
def test_a_grid_or_the_user_says_whether_y_is_first(order, columns):
    def first_box(graph, **options):
        return decoding(graph, detector="ssd", **options).parts[0].boxes.places[0].tolist()

    anchors, scores = SSD_ANCHORS[:, columns], np.zeros((1, 96, 1))
    shuffled = np.random.default_rng(0).permutation(anchors)
    assert first_box(network("ssd"), anchors=anchors) == columns
    assert first_box(network("ssd"), anchors=shuffled, box_order=order) == columns

    in_rows, in_no_order = (
        planted([np.hstack([x[:, :2] - x[:, 2:] / 2, x[:, :2] + x[:, 2:] / 2])[None], scores])
        for x in (anchors, shuffled)
    )
    assert first_box(in_rows) == first_box(in_no_order, box_order=order) == columns
    with pytest.raises(ViperliteError, match="--box-order xy"):
        first_box(in_no_order)


def test_a_shape_says_nothing_and_ultralytics_metadata_says_all(tmp_path):
    path = yolov8_head(tmp_path)
    assert api.open_model(path).decoder is None
    file = onnx.load(path)
    onnx.helper.set_model_props(file, {name: str(x) for name, x in ULTRALYTICS.items()})
    onnx.save(file, path)
    api.convert(path, tmp_path / "copy.tflite", threshold=0.7)
    for model in map(api.open_model, (path, tmp_path / "copy.tflite")):
        assert (model.labels, model.options.pixel_range) == (("red", "green"), (0, 1))
        assert model.options.detector == "yolov8"
    assert decoding(model).threshold == 0.7


@pytest.mark.parametrize(
    ("name", "text", "family"),
    [
        ("metadata.json", json.dumps(ULTRALYTICS), "yolov8"),
        ("temp_meta.txt", str(ULTRALYTICS), "yolov8"),
        ("meta.txt", "{'stride': 32, 'names': ['red', 'green']}", "yolov5"),
        ("metadata.json", json.dumps(ULTRALYTICS | {"task": "pose"}), None),
        ("metadata.json", json.dumps(ULTRALYTICS | {"args": {"nms": True}}), None),
        ("metadata.json", "{damaged", None),
    ],
)
def test_the_zip_after_a_tflite_gives_the_family(tmp_path, name, text, family):
    content = write_tflite(planted([np.full((1, 20, 6 + (family == "yolov5")), 0.5)]))
    (tmp_path / "m.tflite").write_bytes(with_zip(content, {name: text}))
    model = api.open_model(tmp_path / "m.tflite")
    assert (model.options.detector, model.labels) == (family, ("red", "green") * bool(family))


def flatbuffer(root):
    """A dict is a table by its fields' numbers. A float is a float32, and an int one byte."""
    builder = flatbuffers.Builder()

    def write(value):
        if isinstance(value, bytes):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            return builder.CreateVectorOfTables([write(each) for each in value])
        places = {n: write(x) for n, x in value.items() if not isinstance(x, int | float)}
        builder.StartObject(max(value) + 1)
        for n, x in value.items():
            if n in places:
                builder.PrependUOffsetTRelativeSlot(n, places[n], 0)
            else:
                (builder.PrependInt8Slot if isinstance(x, int) else builder.PrependFloat32Slot)(
                    n, x, 0
                )
        return builder.EndObject()

    builder.Finish(write(root))
    return bytes(builder.Output())


def test_tflite_support_gives_labels_anchors_and_pixels():
    anchors = [dict(enumerate(row)) for row in SSD_ANCHORS.tolist()]
    scales = {6: 10.0, 7: 8.0, 8: 5.0, 9: 4.0, 10: 1, 11: 1}
    custom = {0: b"DETECTOR_METADATA", 1: flatbuffer({1: {0: {0: anchors}}, 2: scales})}
    pixels = {4: [{0: 1, 1: {0: np.float32([127.5]), 1: np.float32([127.5])}}]}
    support = flatbuffer({3: [{2: [pixels], 3: [{6: [{0: b"l.txt", 2: 3}]}], 9: [custom]}]})
    graph = network("ssd")
    graph.stated = metadata.of_tflite(with_zip(b"", {"l.txt": "a\nb\nc\n"}), support)
    assert graph.stated.pixel_range == (-1, 1)
    assert api.open_model(graph).labels == ("a", "b", "c")
    found = decoding(graph)
    assert (found.factors, found.logits) == ((0.1, 0.125, 0.2, 0.25), True)
    assert found.parts[0].anchors == pytest.approx(SSD_ANCHORS)
    assert found.parts[0].boxes.places[0].tolist() == [1, 0, 3, 2]  # its boxes have y first
    for length in range(0, len(support), 97):
        metadata.of_tflite(b"", support[:length])


@pytest.mark.parametrize(
    "text",
    ["w1,h1\n1,2.5\n.5,4e0", "[[1, 2.5], [0.5, 4]]", "float a[2][2] = {1.f, 2.5f, /*3*/ .5, 4};"],
)
def test_anchors_in_a_file(tmp_path, text):
    (tmp_path / "anchors").write_text(text)
    assert read_anchors(tmp_path / "anchors") == (1, 2.5, 0.5, 4)


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        ("yolov2", {"detector": "yolov2"}, "Give --anchors"),
        ("yolov2", {"detector": "yolov2", "anchors": "1,2,3,4,5,6"}, "each of 3 anchors"),
        ("yolov2", {"detector": "yolov2", "anchors": "absent.txt"}, "cannot read the anchors"),
        ("yolov2", {"detector": "ssd"}, "Check --detector"),
        ("ssd", {"detector": "ssd"}, "Give --anchors.* 96 boxes.*'priors'$"),
        ("ssd", {"detector": "ssd", "boxes": "fractions"}, "offsets from anchors, not corners"),
        ("ssd", {"detector": "ssd", "anchors": SSD_ANCHORS[1:]}, "96 boxes, and there are 95"),
        ("yolov8", {"detector": "yolov8", "anchors": "1,2"}, "leave out --anchors"),
        ("yolov8", {"detector": "yolov8", "box_order": "yx"}, "leave out --box-order"),
        ("ssd", {"detector": "ssd", "anchors": SSD_ANCHORS, "scores": "percent"}, "leave out"),
        ("yolov8", {"detector": "yolov8", "labels": ["one"]}, "has 3 classes"),
        ("yolov8", {"detector": "yolov8", "threshold": 50}, "from 0 to 1"),
        ("yolov8", {"detector": "yolov9"}, "yolov2 or yolov5"),
        ("yolov8", {"threshold": 0.5}, "Give --detector"),
    ],
)
def test_refusals(case, options, words):
    with pytest.raises(ViperliteError, match=words):
        api.open_model(network(case), **options)


def test_another_family_or_task_is_refused(tmp_path):
    with pytest.raises(ViperliteError, match="give --detector yolov8"):
        decoding(yolov8_head(tmp_path), detector="yolov5")
    with pytest.raises(ViperliteError, match="Check --detector"):
        decoding(yolov8_head(tmp_path, masks=3), detector="yolov8")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_classes_per_detection": 2}, "beyond its outputs"),
        ({"num_classes": 5}, "for 5 classes"),
        ({"x_scale": 0.0}, "x_scale is 0"),
        ({"num_classes": "two"}, "num_classes is two"),
    ],
)
def test_a_post_process_that_cannot_run_is_refused(options, words):
    inputs = (tensor((1, 96, length), "float32") for length in (4, 3))
    with pytest.raises(ViperliteError, match=words):
        check(chain(post_process(*inputs, constant(np.float32(SSD_ANCHORS)), **options)))


def test_published_detectors_show_their_units(shared):
    folder = shared / "models/detectors"
    seeed = decoding(folder / "sscma_yolov5_tiny_face.tflite", detector="yolov5")
    assert (seeed.factors[0], seeed.unit) == (1 / 192, 0.01)
    with pytest.raises(ViperliteError, match="give --detector yolov5"):
        decoding(folder / "sscma_yolov5_tiny_face.tflite", detector="yolov8")
    ultra = decoding(folder / "ultraface_slim_320.onnx", detector="ssd")
    assert (ultra.coding.name, ultra.factors[0], ultra.class_count) == ("CORNERS", 1, 1)
