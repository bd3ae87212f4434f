"""How a detector's outputs lie, and their units: what shows that, and what must be asked."""

import numpy as np
import onnx
import pytest

from tests_host.helpers.detector_vectors import SSD_ANCHORS, outputs
from tests_host.helpers.detectors import decoding, dense_head, network, planted, yolov8_head
from tests_host.helpers.onnx_models import written
from viperlite_tools import api
from viperlite_tools.errors import ViperliteError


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


def cube(folder, last, axes):
    """A convolution to six channels on a grid of six by six, with its output's axes so."""
    body = f"""
        grid = Conv <strides = [8, 8]> (x, weights)
        scores = {last} (grid)
        y = Transpose <perm = {axes}> (scores)
    """
    return written(folder, "float[1, 3, 48, 48] x", body, weights=np.zeros((6, 3, 8, 8)))


@pytest.mark.parametrize(("axes", "step"), [([0, 1, 2, 3], 1), ([0, 2, 3, 1], 6)])
@pytest.mark.parametrize("options", [{"detector": "yolov2", "anchors": "1,1"}, {}])
def test_the_last_convolution_shows_the_channels_of_a_cube(tmp_path, axes, step, options):
    found = decoding(
        cube(tmp_path, "Identity" if options else "Softmax <axis = 1>", axes), **options
    )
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


def test_a_picture_with_its_channels_first_does_not_show_the_order_of_corners(tmp_path):
    body = "mean = ReduceMean <keepdims = 0> (x) boxes = Add(mean, corners) y = Mul(mean, ones)"
    corners, ones = np.float32([[[0.1, 0.2, 0.5, 0.4]] * 5]), np.ones((1, 5, 1))
    path = written(tmp_path, "float[1, 3, 16, 16] x", body, corners=corners, ones=ones)
    file = onnx.load(path)
    file.graph.output.append(onnx.helper.make_empty_tensor_value_info("boxes"))
    onnx.save(file, path)
    with pytest.raises(ViperliteError, match="--box-order xy"):
        decoding(path, detector="ssd")
    assert decoding(path, detector="ssd", box_order="yx").parts[0].boxes.places[0, 0] == 1


@pytest.mark.parametrize("grids", [[(6, 2), (3, 1), (2, 1)], [(2, 2), (1, 1)], [(1, 4), (2, 6)]])
def test_narrow_grids_show_that_y_is_first(grids):
    anchors = [
        ((y + 0.5) / rows, (x + 0.5) / columns, 0.2, 0.3)
        for rows, columns in grids
        for y, x in np.ndindex(rows, columns)
    ]
    graph = planted([np.zeros((1, len(anchors), length)) for length in (4, 1)])
    found = decoding(graph, detector="ssd", anchors=anchors)
    assert found.parts[0].boxes.places[0].tolist() == [1, 0, 3, 2]


@pytest.mark.parametrize(("order", "columns"), [("xy", [0, 1, 2, 3]), ("yx", [1, 0, 3, 2])])
def test_boxes_that_are_clipped_to_the_picture_show_their_order(order, columns):
    anchors = [
        ((x + 0.5) / side, (y + 0.5) / (side // 2), size * ratio, size / ratio)
        for side, size in ((8, 0.2), (4, 0.5), (2, 0.8))
        for y, x in np.ndindex(side // 2, side)
        for ratio in (1, 1.4, 0.7, 1.7, 0.6)
    ]
    centres, sizes = np.hsplit(np.array(anchors), 2)
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)[:, columns]
    found = decoding(planted([corners[None], np.zeros((1, len(corners), 1))]), detector="ssd")
    assert found.parts[0].boxes.places[0].tolist() == columns


def test_corners_of_no_size_and_levels_that_round_differently():
    points = np.tile(SSD_ANCHORS[::2, :2], 2)[None]
    halves = np.repeat([0.498, 0.502], 72).reshape(1, 48, 3)
    for family in "ssd", "yolov8":
        assert decoding(planted([points, halves]), detector=family).coding.name == "CORNERS"


def test_published_anchors_may_outgrow_a_small_grid():
    voc = "1.08,1.19,3.42,4.41,6.63,11.38,9.42,5.11,16.62,10.52"
    assert decoding(planted([np.zeros((1, 2, 2, 30))]), detector="yolov2", anchors=voc).parts


@pytest.mark.parametrize("family", ["yolov8", "ssd"])
def test_the_last_layers_show_corners_or_centres(family):
    centres, sizes = np.hsplit(SSD_ANCHORS, 2)
    forms = {
        "CENTRES": SSD_ANCHORS,
        "CORNERS": np.hstack([centres - sizes / 2, centres + sizes / 2]),
    }
    for coding, boxes in forms.items():
        graph = planted([boxes[None], np.full((1, 96, 3), 0.5)])
        if (family, coding) == ("yolov8", "CENTRES"):
            graph = planted([boxes[None, ::2], np.full((1, 48, 3), 0.5)])  # one in each place
        assert decoding(graph, detector=family).coding.name == coding


@pytest.mark.parametrize("family", ["ssd", "fomo"])
@pytest.mark.parametrize(
    ("labels", "first"), [(["background", "cat", "dog"], 1), (["cat", "dog", "background"], 0)]
)
def test_the_labels_say_where_the_background_is(tmp_path, family, labels, first):
    if family == "ssd":
        graph, options = network("ssd"), {"anchors": SSD_ANCHORS}
    else:
        graph, options = planted([np.full((1, 4, 4, 3), 1 / 3)]), {}
    model = api.open_model(graph, detector=family, labels=labels, **options)
    api.convert(model, tmp_path / "copy.tflite")
    for each in model, api.open_model(model), api.open_model(tmp_path / "copy.tflite"):
        [part] = each.decoder.options["decoding"].parts
        assert each.labels == ("cat", "dog")
        assert part.classes.places[0].tolist() == [first, first + 1]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3, 4), (0, 3, 1, 2, 4), (0, 3, 4, 1, 2)])
def test_a_raw_grid_may_have_an_axis_of_anchors(axes):
    cells = outputs("yolov2")[0].real.reshape(1, 6, 8, 2, 8)
    graph = planted([turned := cells.transpose(axes)], (128, 96))
    second = decoding(graph, detector="yolov2", anchors="1,1,2,2").parts[1]
    assert (
        turned.ravel()[second.boxes.places].tolist() == cells[..., 1, :4].reshape(-1, 4).tolist()
    )


@pytest.mark.parametrize(
    ("last", "options", "words"),
    [
        ("Sigmoid", {"detector": "fomo"}, "with a softmax"),
        ("LogSoftmax <axis = 1>", {"detector": "fomo"}, "with a softmax"),
        ("Sigmoid", {"detector": "yolov2", "anchors": "1,1"}, "ends with sigmoids"),
        ("Identity", {"detector": "yolov2", "anchors": "20,20"}, "divide them by 8"),
    ],
)
def test_a_grid_that_would_be_misread_is_refused(tmp_path, last, options, words):
    with pytest.raises(ViperliteError, match=words):
        decoding(cube(tmp_path, last, [0, 1, 2, 3]), **options)
