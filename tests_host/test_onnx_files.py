"""ONNX files that are refused, the files that people give in their place, and their inputs."""

import io
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest
from PIL import Image

from tests_host.helpers.onnx_models import FIXTURES, forest, written
from viperlite_tools import api
from viperlite_tools.catalogue import check
from viperlite_tools.compiler.reading import read_model_bytes
from viperlite_tools.data.inputs import InputOptions
from viperlite_tools.data.labels import class_index
from viperlite_tools.errors import DataError, ModelError

BESIDE = FIXTURES / "resnet_new20.onnx"


def test_weights_that_were_left_behind(tmp_path):
    with pytest.raises(ModelError, match=r"'resnet_new20.onnx.data', which is missing. Copy"):
        api.open_model(shutil.copy(BESIDE, tmp_path))


def test_weights_that_were_cut_short(tmp_path):
    (tmp_path / "resnet_new20.onnx.data").write_bytes(bytes(100))
    with pytest.raises(ModelError, match="damaged or incomplete"):
        api.open_model(shutil.copy(BESIDE, tmp_path))


@pytest.mark.parametrize("location", ["../weights", "{}/weights", "link"])
def test_weights_outside_the_folder_are_not_read(location, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "link").symlink_to(shutil.copy(f"{BESIDE}.data", tmp_path / "weights"))
    model = onnx.load(BESIDE, load_external_data=False)
    for each in (entry for x in model.graph.initializer for entry in x.external_data):
        each.value = location.format(tmp_path) if each.key == "location" else each.value
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match="outside its folder"):
        api.open_model(folder / "m.onnx")


@pytest.mark.parametrize(
    ("shape", "fixed"),
    [
        ("N,3", (1, 3)),
        ("?,3", (1, 3)),
        ("5,batch,3", (5, 1, 3)),
        ("1,T,3", None),
        ("seq,1,3", None),
    ],
)
def test_only_a_batch_may_be_open(shape, fixed, tmp_path):
    path = written(tmp_path, f"float[{shape}] x", "y = Relu(x)")
    if fixed:
        assert api.open_model(path).inputs[0].shape == fixed
    else:
        with pytest.raises(ModelError, match=r"open shape \[.*only the batch"):
            api.open_model(path)


def test_the_batch_of_a_recurrent_layer_comes_after_its_time(tmp_path):
    body, weights = "y = RNN <hidden_size=2> (x, w, r)", {"w": (1, 2, 3), "r": (1, 2, 2)}
    graph = api.open_model(written(tmp_path, "float[5,s0,3] x", body, **weights))
    assert graph.inputs[0].shape == (5, 1, 3)
    with pytest.raises(ModelError, match="open shape"):
        api.open_model(written(tmp_path, "float[s0,1,3] x", body, **weights))


def test_every_refusal_is_listed_with_its_fix(tmp_path):
    body = """a = Cos(x) b = Cos(a) s = Shape(b) k = ConstantOfShape(s) c = Add(b, k)
        d, e, f = DynamicQuantizeLinear(c) g = MatMulInteger(d, d) h = Conv(x, w) y = Relu(h)"""
    with pytest.raises(ModelError) as refusal:
        api.open_model(written(tmp_path, "float[1,1,2,2,2] x", body, w=(1, 1, 1, 1, 1)))
    assert str(refusal.value).splitlines() == [
        "test.onnx cannot be imported (3 problems)",
        '  Cos "a" and 1 more: this operator is not supported',
        "    fix: Rebuild the model without it. docs/onnx.md lists the operators.",
        '  MatMulInteger "g": this operator is not supported',
        "    fix: Quantise it in the QDQ format, or give the float model to `viperlite quantize`.",
        '  Conv "h": it works in 3 dimensions',
        "    fix: Use one or two.",
    ]


def test_a_network_converted_to_float16_is_not_called_damaged(tmp_path):
    body = "a = Relu(half) half = Cast <to = 10> (x) y = Cast <to = 1> (a)"
    with pytest.raises(ModelError, match="Export it in float32"):
        api.open_model(written(tmp_path, "float[1,4] x", body))


def test_a_constant_past_the_limit_is_not_computed(tmp_path):
    body = "k = ConstantOfShape(s) y = Add(x, k)"
    with pytest.raises(ModelError, match="the limit is"):
        api.open_model(written(tmp_path, "float[1] x", body, s=[10**6, 10**6]))


@pytest.mark.parametrize(
    "damage",
    [{"nodes_featureids": [4, 0, 0]}, {"nodes_truenodeids": [0] * 3}, {"target_ids": [9] * 6}],
)
def test_an_unsound_tree(damage, tmp_path):
    with pytest.raises(ModelError, match=r"damaged.*TreeEnsembleRegressor"):
        api.open_model(forest(tmp_path, np.random.default_rng(0), trees=1, depth=1, **damage))


@pytest.mark.parametrize("name", ["sensor_new20", "sk_tree", "qdq_torch"])
def test_a_damaged_file_gives_a_model_or_a_clear_error(name):
    rng, content = np.random.default_rng(0), (FIXTURES / f"{name}.onnx").read_bytes()
    refused = 0
    for attempt in range(48):
        damaged = bytearray(content)
        damaged[rng.integers(len(content))] = rng.integers(256)
        try:
            cut = len(content) if attempt % 8 else rng.integers(len(content))
            check(read_model_bytes(bytes(damaged[:cut]), "m.onnx"))
        except ModelError:
            refused += 1
    assert refused > 6


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


class Witness:
    def __reduce__(self):
        return pytest.fail, ("the pickle was loaded",)


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (zipped(**{"model/data.pkl": pickle.dumps(Witness())}), r"PyTorch.*torch\.onnx\.export\("),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), r"PyTorch.*torch\.onnx\.export\("),
        (pickle.dumps(["sklearn.tree", Witness()]), r"scikit-learn.*skl2onnx\.to_onnx\("),
        (pickle.dumps(Witness()), r"a pickle.*torch\.onnx\.export.*skl2onnx"),
        (zipped(**{"metadata.json": '{"keras_version": "3"}'}), r"Keras.*from_keras_model\("),
    ],
)
def test_what_training_saves_is_named_with_the_line_that_exports_it(content, advice):
    with pytest.raises(ModelError, match=f"(?s)^model is .*{advice}"):
        read_model_bytes(content, "model")


def test_other_models_do_not_wait_for_onnx_to_be_imported():
    code = "import sys, viperlite_tools.cli, viperlite_tools.api; sys.exit('onnx' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_picture_arrives_channel_by_channel(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 14, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    [row] = api.Inputs(api.open_model(BESIDE, pixel_range="0..1"), tmp_path / "picture.png")
    np.testing.assert_allclose(row.arrays[0][0], pixels.transpose(2, 0, 1) / 255, 1e-6)


@pytest.mark.parametrize("axes", [None, "x,y,z"])
def test_a_window_with_a_sample_on_each_line_arrives_axis_by_axis(axes, tmp_path):
    samples = np.arange(60.0).reshape(20, 3) ** 0.5
    np.savetxt(tmp_path / "window.csv", samples, delimiter=",", header="x,y,z", comments="")
    graph = api.open_model(FIXTURES / "sensor_new20.onnx", axes=axes)
    [row] = api.Inputs(graph, tmp_path / "window.csv")
    np.testing.assert_allclose(row.arrays[0][0], samples.T, 1e-6)


def test_nan_is_a_missing_value_only_when_raw_and_to_a_model_that_knows_it():
    def rows(name, raw):
        graph = api.open_model(FIXTURES / f"{name}.onnx")
        return list(api.Inputs(graph, np.float32([1, np.nan, 0, 0, 0]), InputOptions(raw=raw)))

    assert np.isnan(rows("sk_boosted_gaps", True)[0].arrays[0][0, 1])
    for name, raw in (("sk_boosted_gaps", False), ("sk_linear", True)):
        with pytest.raises(DataError, match="not a finite number"):
            rows(name, raw)


def test_classes_that_are_numbers_are_not_taken_for_their_positions():
    assert [class_index(x, ("1", "2", "3"), 3, "row") for x in ("1", "1.0", "3.0")] == [0, 0, 2]
    with pytest.raises(DataError, match="none of the labels: 1, 2, 3"):
        class_index("0", ("1", "2", "3"), 3, "row")


def test_a_saved_models_folder_is_told_how_to_become_a_tflite(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    with pytest.raises(ModelError, match=r"(?s)SavedModel.*quantize.*from_saved_model"):
        api.open_model(tmp_path)
