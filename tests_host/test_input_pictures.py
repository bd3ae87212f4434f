"""Pictures, as rows for a model."""

import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.input_rows import GREY, model, read, values
from viperlite_tools.errors import DataError
from viperlite_tools.model import Model
from viperlite_tools.model.pictures import known_pixel_range


@pytest.mark.parametrize(
    ("scale", "zero_point", "black", "white"),
    [(1, -128, 0, 255), (1 / 255, -128, 0, 1), (2 / 255, -1, -1, 1)],
)
def test_the_pixel_range_comes_from_the_int8_core(tmp_path, scale, zero_point, black, white):
    core = tensor((1, 2, 2, 3), scale=scale, zero_point=zero_point)
    graph = chain(operator("QUANTIZE", [tensor(core.shape, "float32")], core))
    Image.new("RGB", (9, 5), (255, 0, 255)).save(tmp_path / "a.bmp")
    (row,) = read(graph, tmp_path / "a.bmp")
    assert (values([row]), row.saturated) == ([[white, black, white] * 4], 0)


@pytest.mark.parametrize(("scale", "zero_point"), [(1 / 128, 128), (2 / 255, 128), (2 / 255, 127)])
def test_a_uint8_input_from_minus_one_to_one_gets_each_pixels_byte(tmp_path, scale, zero_point):
    pixels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    (row,) = read(model(tensor((1, 16, 16), "uint8", scale, zero_point)), tmp_path / "a.png")
    assert row.arrays[0].tobytes() == pixels.tobytes()


@pytest.mark.parametrize("image", [tensor((1, 2, 2), "float32"), tensor((1, 2, 2), scale=0.02)])
def test_an_unknown_pixel_range_is_asked_for(tmp_path, image):
    Image.new("L", (2, 2), 255).save(tmp_path / "a.png")
    with pytest.raises(DataError, match="--pixel-range"):
        read(model(image), tmp_path / "a.png")
    (row,) = read(model(image), tmp_path / "a.png", pixel_range=(0, 2))
    assert values([row]) == [[2 if image.dtype == "float32" else 100] * 4]


def test_images_are_read_as_a_viewer_shows_them(tmp_path):
    graph = model(tensor((1, 2, 2, 1), "float32"))
    picture = np.array([[0, 255], [64, 128]], np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(picture[::-1, ::-1]).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(picture.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([picture * 0, 255 - picture])).save(tmp_path / "ink.png")
    assert values(read(graph, tmp_path, pixel_range=(0, 255))) == [[0, 255, 64, 128]] * 3


PICTURE = np.array([[0, 255], [64, 128]])


@pytest.mark.parametrize(
    ("name", "stored", "white"),
    [
        ("a.png", PICTURE.astype("u2") * 16, 4080),
        ("a.png", PICTURE.astype("u2"), 255),
        ("a.tif", PICTURE.astype("i4"), 255),
        ("a.tif", PICTURE.astype("f4"), 255),
    ],
)
def test_a_deep_picture_that_does_not_show_its_white_needs_it_given(tmp_path, name, stored, white):
    Image.fromarray(stored).save(tmp_path / name)
    with pytest.raises(DataError, match=f"values from 0 to {white}, .* --white-level"):
        read(GREY, tmp_path, pixel_range=(0, 255))
    with pytest.raises(DataError, match="black to white is 0 to 100"):
        read(GREY, tmp_path, pixel_range=(0, 255), white_level=100)
    rows = read(GREY, tmp_path, pixel_range=(0, 255), white_level=white)
    assert values(rows) == [[0, 255, 64, 128]]


def test_a_deep_picture_may_show_its_white(tmp_path, saved):
    Image.fromarray(np.float32(PICTURE / 255)).save(tmp_path / "a.tif")
    saved(b"P5 2 2 1020\n" + (4 * PICTURE).astype(">u2").tobytes(), "a.pgm")
    assert values(read(GREY, tmp_path, pixel_range=(0, 255))) == [[0, 255, 64, 128]] * 2


def test_twelve_bits_of_colour_in_sixteen_are_refused(saved):
    def png(level):
        chunks = (
            b"IHDR" + struct.pack(">2I5B", 1, 1, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(struct.pack(">x3H", level, level, level)),
            b"IEND",
        )
        parts = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
        return saved(b"\x89PNG\r\n\x1a\n" + b"".join(parts), "a.png")

    assert values(read(GREY, png(65535), pixel_range=(0, 255))) == [[255] * 4]
    with pytest.raises(DataError, match="16 bits to a colour"):
        read(GREY, png(4095), pixel_range=(0, 255))


@pytest.mark.parametrize(
    ("dtype", "last_zero_point", "known"),
    [("int16", 0, None), ("int8", 0, None), ("int8", -9, (-1, 1))],
)
def test_symmetric_ranges_do_not_show_where_black_is(dtype, last_zero_point, known):
    scale, weights = 1 / np.iinfo(dtype).max, constant(np.ones((1, 1, 1, 1)), "int8", scale=1)
    maps = [tensor((1, 8, 8, 1), dtype, scale, zero) for zero in (0, 0, 0, last_zero_point)]
    graph = chain(*(operator("CONV_2D", [x, weights], y) for x, y in itertools.pairwise(maps)))
    assert known_pixel_range(Model.of(graph)) == known
