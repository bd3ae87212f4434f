"""Downloads are laid out here as Teachable Machine's converter lays them out."""

import json
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests_host.helpers.graphs import chain, operator, tensor
from viperlite_tools import api
from viperlite_tools.errors import DataError, ModelError, UsageError
from viperlite_tools.tflite_writer import write_tflite

NAMES = ("Class 1", "2 fingers", "Cão")
LABELS = "0 Class 1\n1 2 fingers\n2 Cão\n".encode()


def network(dtype="float32", scale=None, zero_point=0):
    image, mean = (tensor((1, n, n, 3), dtype, scale, zero_point) for n in (8, 1))
    window = {"stride_w": 8, "stride_h": 8, "filter_width": 8, "filter_height": 8}
    return write_tflite(chain(operator("MAX_POOL_2D", [image], mean, padding="VALID", **window)))


def sketch(model):
    array = ", ".join(map(hex, model))
    return {
        "tm_template_script.ino": b"void setup() {}",
        "person_detect_model_data.cpp": f"alignas(8) const unsigned char g[] = {{{array}}};",
        "model_settings.cpp": "const char* kCategoryLabels[kCategoryCount] = {\n"
        '    "Class 1","2 fingers","Cão",\n};',
    }


def saved(folder, files):
    """The zip, and the folder that it unpacks to."""
    with zipfile.ZipFile(folder / "download.zip", "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
        archive.extractall(folder / "download")
    return folder / "download.zip", folder / "download"


@pytest.fixture
def photo(tmp_path):
    pixels = np.random.default_rng(1).integers(0, 256, (8, 14, 3), np.uint8)
    pixels[0, 3] = 0, 255, 128
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def given(model, photo, **options):
    [row] = api.Inputs(api.open_model(model, **options), photo)
    return row.arrays[0].reshape(8, 8, 3)


def centre(photo):
    return np.asarray(ImageOps.fit(Image.open(photo), (8, 8)), float)


def floats(pixels):
    return pixels / 127.5 - 1


# With what each one's sample code gives the network.
DOWNLOADS = {
    "floating point": ({"model_unquant.tflite": network(), "labels.txt": LABELS}, floats),
    "embedded": ({"vww_96_grayscale_quantized.tflite": network(), "labels.txt": LABELS}, floats),
    "quantized": ({"model.tflite": network("uint8", 2 / 255, 127), "labels.txt": LABELS}, abs),
    "from 2020": ({"model.tflite": network("uint8", 1 / 255, 0), "labels.txt": LABELS}, abs),
    "Arduino": (sketch(network("int8", 0.00658, -25)), lambda pixels: pixels - 128),
}


@pytest.mark.parametrize("kind", DOWNLOADS)
def test_a_download_has_its_labels_and_takes_what_its_sample_code_gives(kind, photo, tmp_path):
    files, scaled = DOWNLOADS[kind]
    archive, folder = saved(tmp_path, files)
    api.convert(archive, tmp_path / "plain.tflite")
    for model in (archive, folder, folder / next(iter(files)), tmp_path / "plain.tflite"):
        assert api.open_model(model).labels == NAMES
        assert given(model, photo) == pytest.approx(scaled(centre(photo)), abs=1e-6)


def test_a_download_may_be_zipped_again_on_a_mac_or_saved_on_windows(tmp_path):
    labels = b"\xef\xbb\xbf" + LABELS.replace(b"\n", b"\r\n") + b"\r\n"
    files = {"mine/model_unquant.tflite": network(), "mine/labels.txt": labels}
    files |= {"__MACOSX/mine/._model_unquant.tflite": b"?", "__MACOSX/mine/._labels.txt": b"?"}
    assert api.open_model(saved(tmp_path, files)[0]).labels == NAMES


@pytest.mark.parametrize(
    ("name", "model", "labels"),
    [
        ("model_unquant.tflite", network(), b"cat\ndog\nbird\n"),
        ("model_unquant.tflite", network(), b"0 cat\n1 dog\n"),
        ("mine.tflite", network(), LABELS),
        ("model.tflite", network(), LABELS),
        ("model.tflite", network("uint8", 0.0187, 114), LABELS),
    ],
    ids=["no numbers", "too few", "another name", "not quantised", "ImageNet's range"],
)
def test_another_model_gets_nothing_from_the_labels_beside_it(
    name, model, labels, photo, tmp_path
):
    path = saved(tmp_path, {name: model, "labels.txt": labels})[1] / name
    assert api.open_model(path).labels == ()
    with pytest.raises(DataError, match="does not show which pixel values"):
        given(path, photo)


def test_a_folder_that_only_looks_like_a_download_gets_no_scaling(photo, tmp_path):
    for model in saved(tmp_path, {"model.tflite": network(), "labels.txt": LABELS}):
        with pytest.raises(DataError, match="does not show which pixel values"):
            given(model, photo)


def test_options_replace_what_a_download_says(photo, tmp_path):
    archive, _ = saved(tmp_path, DOWNLOADS["floating point"][0])
    stretched = Image.open(photo).resize((8, 8), Image.Resampling.BILINEAR)
    found = given(archive, photo, pixel_range="0..255", fit="stretch")
    assert found == pytest.approx(np.asarray(stretched), abs=1e-4)
    with pytest.raises(UsageError, match="already says how its pixels are scaled"):
        api.open_model(archive, mean=0.5, std=0.5)


def for_browsers(**metadata):
    return {"metadata.json": json.dumps(metadata), "model.json": '{"keras": 1}', "weights.bin": ""}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"keras_model.h5": b"\x89HDF", "labels.txt": LABELS}, "for Keras.*Quantized"),
        ({"model.savedmodel/saved_model.pb": b"", "labels.txt": LABELS}, "SavedModel.*Quantized"),
        ({"model_edgetpu.tflite": b"?", "labels.txt": LABELS}, "Edge TPU.*Quantized"),
        (for_browsers(tmVersion="2.4"), r"TensorFlow\.js.*Quantized"),
        (for_browsers(tmVersion="2.4", packageName="@teachablemachine/pose"), "pose model"),
        (for_browsers(wordLabels=["clap"]), "audio model"),
    ],
)
def test_a_download_that_cannot_run_says_which_to_choose(files, message, tmp_path):
    archive, folder = saved(tmp_path, files)
    for model in (archive, folder, folder / next(iter(files)).partition("/")[0]):
        with pytest.raises(ModelError, match=message):
            api.open_model(model)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"soundclassifier_with_metadata.tflite": b"?"}, "audio model"),
        ({"model_unquant.tflite": network(), "model.tflite": network()}, "holds 2 models"),
        ({"model_unquant.tflite": network(), "labels.txt": b"0 a\n1 b"}, "2 labels for the out"),
        ({"model_unquant.tflite": network()[:200]}, "download.zip is damaged"),
    ],
)
def test_other_faults_of_a_download_are_named(files, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        api.open_model(saved(tmp_path, {"labels.txt": LABELS} | files)[0])
