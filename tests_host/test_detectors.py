"""What a detector's file and options settle, and what is refused. No board is needed."""

import io
import json
import zipfile

import flatbuffers
import numpy as np
import onnx
import pytest
from PIL import Image

from tests_host.helpers.detector_vectors import SSD_ANCHORS
from tests_host.helpers.detectors import (
    decoding,
    network,
    planted,
    post_process,
    yolov8_head,
)
from tests_host.helpers.graphs import chain, constant, tensor
from viperlite_tools import api, cli
from viperlite_tools.catalogue import check
from viperlite_tools.data.anchors import read_anchors
from viperlite_tools.errors import ViperliteError
from viperlite_tools.importers import metadata
from viperlite_tools.model.views import view_of
from viperlite_tools.tflite_writer import write_tflite

ULTRALYTICS = {"task": "detect", "stride": 32, "names": {0: "red", 1: "green"}, "args": {}}
BY_COLUMNS = SSD_ANCHORS[np.argsort(SSD_ANCHORS[:, 0], kind="stable")]


def with_zip(content, files):
    with zipfile.ZipFile(file := io.BytesIO(content), "a") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return file.getvalue()


def test_a_detector_that_cannot_be_decoded_says_why(tmp_path, capsys):
    content = write_tflite(planted([np.zeros((1, 3, 3))]))
    (path := tmp_path / "m.tflite").write_bytes(
        with_zip(content, {"metadata.json": json.dumps(ULTRALYTICS)})
    )
    assert cli.main(["convert", str(path), "-o", str(tmp_path / "copy.tflite")]) == 0
    assert "no boxes: m gives float32[1,3,3], and yolov8 gives" in capsys.readouterr().err


def from_ultralytics(folder, **entries):
    content = write_tflite(planted([np.full((1, 20, 6), 0.5)], (8, 8)))
    metadata = {"metadata.json": json.dumps(ULTRALYTICS | entries)}
    (path := folder / "m.tflite").write_bytes(with_zip(content, metadata))
    return path


def test_pictures_are_letterboxed_for_a_model_from_ultralytics(tmp_path):
    """The numbers are from its LetterBox and scale_boxes, in version 8.4."""
    expected = np.full((8, 8), 114)
    expected[2:5] = [
        [118, 224, 74, 181, 31, 138, 196, 94],
        [111, 217, 67, 174, 24, 131, 189, 87],
        [104, 210, 60, 167, 17, 124, 182, 80],
    ]
    picture = tmp_path / "wide.png"
    Image.fromarray(np.uint8(np.arange(9 * 23).reshape(9, 23) * 37 % 256)).save(picture)
    api.convert(path := from_ultralytics(tmp_path), tmp_path / "copy.tflite")
    for model in map(api.open_model, (path, tmp_path / "copy.tflite")):
        [row] = api.Inputs(model, picture)
        assert row.arrays[0].ravel().tolist() == (expected.ravel() - 128).tolist()
        across, down = view_of(model, (2300, 900))
        assert across.start + across.length * 1 / 8 == pytest.approx(287.5)
        assert down.start + down.length * 3 / 8 == pytest.approx(300)
        assert view_of(api.open_model(model, camera="32x16:gray"))[0] == (8, 16, 32)  # cropped
    assert view_of(api.open_model(path, fit="stretch"), (2300, 900))[1] == (0, 900, 900)


def test_a_model_of_another_task_is_refused_by_that_name(tmp_path):
    with pytest.raises(ViperliteError, match="'pose', and only 'detect' is decoded"):
        api.open_model(from_ultralytics(tmp_path, task="pose"), detector="yolov8")


def test_another_family_does_not_inherit_the_files_options(tmp_path):
    path = tmp_path / "m.tflite"
    api.convert(network("ssd"), path, detector="yolov8", channels="last", boxes="pixels")
    assert decoding(path, detector="ssd", anchors=SSD_ANCHORS).coding.name == "OFFSETS"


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


def test_anchors_saved_by_columns(tmp_path):
    np.save(tmp_path / "anchors.npy", SSD_ANCHORS.T)
    assert read_anchors(tmp_path / "anchors.npy") == tuple(SSD_ANCHORS.ravel())


@pytest.mark.parametrize(
    ("case", "options", "words"),
    [
        ("yolov2", {"detector": "yolov2"}, "Give --anchors"),
        ("yolov2", {"detector": "yolov2", "anchors": "1,2,3,4,5,6"}, "each of 3 anchors"),
        ("yolov2", {"detector": "yolov2", "anchors": "absent.txt"}, "cannot read the anchors"),
        ("yolov2", {"detector": "ssd"}, "Check --detector"),
        ("ssd", {"detector": "ssd"}, "Give --anchors.* 96 boxes.*'priors'$"),
        ("ssd", {"detector": "ssd", "boxes": "fractions"}, "offsets from anchors, not corners"),
        ("ssd", {"detector": "ssd", "anchors": BY_COLUMNS}, "--box-order xy"),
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
