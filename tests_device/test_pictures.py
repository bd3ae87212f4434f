"""From a camera's bytes to a label."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests_device.helpers.boards import LOCAL
from tests_device.helpers.programs import load, value
from tests_host.helpers.cells import colour_fomo
from tests_host.helpers.frames import frame_of, with_white_sides
from tests_host.helpers.graphs import chain, operator, tensor
from tests_host.helpers.impulses import image_export, zipped
from tests_host.helpers.networks import echo
from viperlite_tools import api
from viperlite_tools.errors import BoardError, ViperliteError
from viperlite_tools.tflite_writer import write_tflite

on_local = pytest.mark.boards(*LOCAL)
UNIT = {"scale": 1 / 255, "zero_point": -128}


def scene(width, height):
    """Smooth, and different in each channel and each direction."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return Image.fromarray(np.uint8(255 * np.dstack([x, y, 1 - x * y])))


def fed(board, frame):
    """What a network that echoes its input gives for a frame."""
    return np.array(value(board, f"locked(m.feed, {frame!r}) and m.scores"))


def check_against_pillow(board, folder, camera, shape, black=0, white=1, **quantization):
    graph = api.open_model(echo(shape, **quantization), camera=camera, pixel_range=(black, white))
    load(board, graph)
    image = scene(graph.options.camera.width, graph.options.camera.height)
    frame = frame_of(image, graph.options.camera.format)
    real, stored = fed(board, frame), value(board, "bytes(m.output(0))")

    is_planar = shape[1] == 3
    height, width, channels = (*shape[2:], 3) if is_planar else shape[1:]
    expected = ImageOps.fit(image, (width, height), Image.Resampling.BILINEAR)
    if channels == 1 or graph.options.camera.format == "gray":
        expected = expected.convert("L").convert("L" if channels == 1 else "RGB")
    expected = np.asarray(expected).transpose(2, 0, 1) if is_planar else np.asarray(expected)
    error = abs((real - black) / (white - black) * 255 - expected.ravel())
    assert error.mean() < 3.5 and error.max() < 12

    image.save(folder / "scene.png")
    (folder / "scene.bin").write_bytes(frame)
    for row in api.Inputs(graph, [folder / "scene.png", folder / "scene.bin"]):
        assert row.arrays[0].tobytes() == stored


def test_a_frame_becomes_what_pillow_makes_of_it_and_what_run_sends(board, tmp_path):
    check_against_pillow(board, tmp_path, "41x30:rgb565", (1, 12, 12, 3), **UNIT)


@on_local
@pytest.mark.parametrize(
    ("camera", "shape", "options"),
    [
        ("40x30:rgb565le", (1, 12, 10, 1), {"black": -1, "scale": 1 / 128}),
        ("30x50:rgb888", (1, 3, 10, 12), {"white": 255}),
        ("31x31:rgb888", (1, 9, 9, 1), {"dtype": "int16", "scale": 2**-14}),
        ("200x150:gray", (1, 8, 8, 3), {"dtype": "uint8", "scale": 1 / 255}),
        ("20x20:gray", (1, 24, 24, 1), {"black": 1, "white": 0}),
    ],
)
def test_each_format_layout_and_type(board, tmp_path, camera, shape, options):
    check_against_pillow(board, tmp_path, camera, shape, **options)


@pytest.mark.parametrize(
    ("fit", "bar", "size", "shape", "options"),
    [
        ("pad", 0, (32, 16), (1, 8, 8, 3), UNIT),
        ("letterbox", 114, (16, 32), (1, 3, 8, 8), {}),
        ("letterbox", 114, (16, 32), (1, 8, 8, 1), {"dtype": "int16", "scale": 2**-14}),
    ],
)
def test_bars_have_their_colour_in_the_inputs_own_scale(
    board, tmp_path, fit, bar, size, shape, options
):
    is_planar, camera = shape[1] == 3, f"{size[0]}x{size[1]}:rgb888"
    mean = np.array([0.1, 0.2, 0.3] if is_planar else [0])
    scaling = {"mean": mean.tolist(), "std": [1] * 3} if is_planar else {"pixel_range": "0..1"}
    graph = api.open_model(echo(shape, **options), camera=camera, fit=fit, **scaling)
    load(board, graph)
    image = scene(*size)
    padded = ImageOps.pad(image, (8, 8), Image.Resampling.BOX, (bar,) * 3)
    expected = np.asarray(padded.convert("L") if shape[-1] == 1 else padded) / 255 - mean
    expected = expected.transpose(2, 0, 1) if is_planar else expected
    board.exec("m.input(0)[:] = b'U' * len(m.input(0))")
    assert fed(board, image.tobytes()) == pytest.approx(expected.ravel(), abs=0.006)

    (tmp_path / "scene.bin").write_bytes(image.tobytes())
    [row] = api.Inputs(graph, tmp_path / "scene.bin")
    assert row.arrays[0].tobytes() == value(board, "bytes(m.output(0))")


@on_local
@pytest.mark.parametrize("side", [16, 20, 24, 40, 57])
def test_the_finest_stripes_become_grey_and_the_sides_stay_out(board, side):
    load(board, echo((1, 8, 8, 1), **UNIT), camera=f"{side + 20}x{side}:rgb565")
    y, x = np.mgrid[:side, :side]
    for pattern in (x, y, x + y):
        image = with_white_sides(Image.fromarray(np.uint8(pattern % 2 * 255)), side + 20, side)
        assert fed(board, frame_of(image, "rgb565")) == pytest.approx(0.5, abs=0.005)


def test_a_training_picture_is_not_cropped_twice(tmp_path):
    scene(12, 12).save(tmp_path / "square.png")
    graph = echo((1, 12, 12, 3), **UNIT)
    [plain] = api.Inputs(graph, tmp_path)
    [framed] = api.Inputs(api.open_model(graph, camera="64x36:rgb888"), tmp_path)
    assert abs(plain.arrays[0].astype(int) - framed.arrays[0]).max() < 12  # half a pixel


@on_local
def test_a_large_frame_is_made_in_bands(board):
    load(board, echo((1, 100, 100, 1), **UNIT), camera="400x400:gray")
    board.exec("m.feed(b''.join(bytes([row // 4]) * 400 for row in range(400)))")
    assert (
        value(board, "bytes(m.output(0))") == np.arange(128, 228, dtype="u1").repeat(100).tobytes()
    )


@on_local
def test_without_a_camera_a_frame_has_the_models_size_and_may_lie_in_its_input(board):
    load(board, echo((1, 16, 16, 1), scale=2 / 255))
    board.exec("frame = m.input(0)\nframe[:] = bytes(range(256))\nm.feed(frame)")
    assert value(board, "m.scores") == pytest.approx(np.linspace(-1, 1, 256), abs=0.005)
    for given in ("bytes(512)", "[0] * 256"):
        with pytest.raises(BoardError, match=r"ValueError: .*256 bytes of a 16x16:gray frame"):
            board.exec(f"m.feed({given})")


@on_local
def test_a_frame_that_would_overwrite_itself_is_refused(board):
    load(board, echo((1, 3, 8, 8), **UNIT))
    with pytest.raises(BoardError, match="another buffer"):
        board.exec("m.feed(m.input(0))")


@on_local
def test_a_pixel_range_is_never_guessed(board):
    graph = echo((1, 8, 8, 1))
    load(board, graph)
    with pytest.raises(BoardError, match=r"ValueError: .*--pixel-range"):
        board.exec("m.feed(bytes(64))")
    for model, options, message in [
        (graph, {"camera": "8x8:gray"}, "--pixel-range"),
        (graph, {"camera": "8x8:yuv"}, "rgb565le"),
        (graph, {"camera": "800x800:gray", "pixel_range": "0..1"}, "smaller"),
        (echo((1, 33)), {"camera": "8x8:gray"}, "not one picture"),
    ]:
        with pytest.raises(ViperliteError, match=message):
            api.open_model(model, **options)


@on_local
@pytest.mark.parametrize(
    ("mode", "fit"),
    [
        ("FIT_SHORTEST", ImageOps.fit),
        ("FIT_LONGEST", ImageOps.pad),
        ("SQUASH", Image.Image.resize),
    ],
)
def test_an_export_fits_a_frame_as_its_resize_mode_says(board, tmp_path, mode, fit):
    labels = tuple(map(str, range(8 * 8 * 3)))
    export = image_export(echo((1, 8, 8, 3), **UNIT), 8, 8, "RGB", labels).write(tmp_path)
    with (export / "model-parameters/model_metadata.h").open("a") as header:
        header.write(f"\n#define EI_CLASSIFIER_RESIZE_MODE EI_CLASSIFIER_RESIZE_{mode}\n")
    load(board, export, camera="32x16:rgb888")
    image = scene(32, 16)
    expected = np.asarray(fit(image, (8, 8), Image.Resampling.BOX)).ravel()
    for _ in range(2):  # the second finds the arena used
        assert fed(board, image.tobytes()) * 255 == pytest.approx(expected, abs=1.5)


@on_local
@pytest.mark.parametrize("labels", [None, "ball cup", "background ball cup", "zip"])
def test_a_bare_fomo_network_gives_detections(board, tmp_path, labels):
    picture = np.full((8, 8, 3), (255, 0, 0), np.uint8)
    picture[:2, 2:6], picture[6:, 6:] = (0, 255, 0), (0, 0, 200)
    Image.fromarray(picture).save(tmp_path / "scene.png")
    if labels == "zip":
        files = {"trained.tflite": write_tflite(colour_fomo(8)), "ei_object_detection.py": b""}
        files["labels.txt"] = b"background\r\nball\r\ncup"
        (tmp_path / "openmv.zip").write_bytes(zipped(files))
        graph = api.open_model(tmp_path / "openmv.zip")
    else:
        graph = api.open_model(
            colour_fomo(8), labels=labels and labels.split(), pixel_range="0..1"
        )
    ball, cup = ("ball", "cup") if labels else (1, 2)
    load(board, graph)
    found = value(board, f"locked(m.feed, {picture.tobytes()}) and m.detections")
    assert [each[:5] for each in found] == [(ball, 2, 0, 4, 2), (cup, 6, 6, 2, 2)]
    [result] = board.load(graph).run(tmp_path / "scene.png")
    assert [each[:5] for each in result.objects] == [(str(x[0]), *x[1:5]) for x in found]


@on_local
def test_an_unpacked_openmv_classifier_gives_a_label(board, tmp_path):
    image, mean = tensor((1, 8, 8, 3), "float32"), tensor((1, 1, 1, 3), "float32")
    window = {"stride_w": 8, "stride_h": 8, "filter_width": 8, "filter_height": 8}
    network = chain(operator("AVERAGE_POOL_2D", [image], mean, padding="VALID", **window))
    (tmp_path / "trained.tflite").write_bytes(write_tflite(network))
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    load(board, tmp_path)
    assert value(board, "m.feed(b'\\0\\xff\\x80' * 64) and (m.label, m.score)") == ("green", 1)
    (tmp_path / "labels.txt").write_text("red\n")
    with pytest.raises(ViperliteError, match="1 labels for the output"):
        api.open_model(tmp_path)


@pytest.mark.boards("emulated-pico2", "attached")
def test_the_published_digits_in_wide_frames(board, shared, tmp_path):
    model = shared / "models/hobby/emlearn_mnist_int8.tflite"
    graph, labels = api.open_model(model, camera="84x56:rgb565"), []
    load(board, graph)
    for digit in range(10):
        sample = Image.open(shared / f"models/tflm/samples/mnist_sample{digit}.png")
        image = with_white_sides(sample, 84, 56)
        image.save(tmp_path / f"{digit}.png")
        board.write_file("frame.bin", frame_of(image, "rgb565"))
        board.exec("with open('frame.bin', 'rb') as file: locked(m.feed, file.read())")
        labels.append(value(board, "m.label"))
    board.exec("import os\nos.remove('frame.bin')")
    assert labels == list(range(10))
    assert [each.prediction.index for each in board.load(graph).run(tmp_path)] == labels
