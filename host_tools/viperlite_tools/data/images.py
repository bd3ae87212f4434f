"""A picture as a model's input."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from viperlite_tools.errors import DataError
from viperlite_tools.graph import Tensor
from viperlite_tools.model.camera import bar_level
from viperlite_tools.model.outputs import is_vector
from viperlite_tools.model.pictures import picture_of
from viperlite_tools.model.views import letterboxed

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".tif", ".tiff")
SUFFIXES += (".pbm", ".pgm", ".ppm", ".pnm", ".tga")

_MODES = {1: "L", 3: "RGB"}


def unpack_pixels(packed: np.ndarray, name: str) -> np.ndarray:
    """Red, green and blue from 0xRRGGBB, which is how Edge Impulse Studio lists a picture."""
    is_pixel = (packed >= 0) & (packed <= 0xFFFFFF) & (packed % 1 == 0)
    if not is_pixel.all():
        raise DataError(f"{name}: {packed[~is_pixel][0]:g} is not a pixel of the form 0xRRGGBB")
    return packed.astype(np.int64)[..., None] >> [16, 8, 0] & 255


def unpack_rows(content: Any, pixels: int, name: str) -> Any:
    """Unpack the arrays in `content` whose rows have one number for each pixel."""
    if isinstance(content, Mapping):
        return {key: unpack_rows(value, pixels, name) for key, value in content.items()}
    try:
        array = np.asarray(content)
    except ValueError:  # rows of different lengths, which the caller reports
        return content
    if array.shape[-1:] != (pixels,) or array.dtype.kind not in "iuf" or array.itemsize < 4:
        return content
    return unpack_pixels(array, name).reshape(-1, 3 * pixels)


def read_image(path: Path, white_level: float | None = None) -> Image.Image:
    """As a viewer shows it: upright, opaque, and with 8 bits to a channel."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path) as file:
                is_deep = any(";16" in str(tile[3]) for tile in file.tile)
                is_deep &= file.format in ("PNG", "TIFF")
                level = white_level or (
                    65535 if file.format == "PPM" and file.mode == "I" else None
                )
                image = ImageOps.exif_transpose(file)
    except (
        OSError,
        ValueError,
        SyntaxError,
        Image.DecompressionBombError,
        Image.DecompressionBombWarning,
    ) as error:
        raise DataError(f"{path} cannot be read as an image: {error}") from None
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(path, np.asarray(image), level)
    elif is_deep and np.asarray(image.convert("RGB")).max() < 128:
        # Pillow has kept only the upper byte of each channel.
        raise DataError(
            f"{path} has 16 bits to a colour and uses less than half of their range, as a camera "
            "with fewer bits does. Save it with 8 bits to a colour"
        )
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image


def _to_8_bits(path: Path, values: np.ndarray, white: float | None) -> Image.Image:
    """Scale a deep picture so that `white` becomes 255.

    Cameras store 8, 10, 12 or 14 bits in 16. So white is taken to be 65535 only if the top bit is
    in use, or if every value is a byte repeated, which makes it a multiple of 257.
    """
    low, high = values.min(), values.max()
    if white is None and values.dtype.kind == "f":
        white = 1 if high <= 1 else None
    elif white is None and values.itemsize == 2 and (high >= 2**15 or not (values % 257).any()):
        white = 65535
    if white is None:
        raise DataError(
            f"{path} has {8 * values.itemsize}-bit values from {low:g} to {high:g}, and does not "
            "say which is white. Give --white-level, such as 255 for 8 bits or 4095 for 12"
        )
    if not 0 <= low <= high <= white:
        raise DataError(
            f"{path} has values from {low:g} to {high:g}, and black to white is 0 to {white:g}. "
            "Give the --white-level of all the pictures, or save them with 8 bits"
        )
    return Image.fromarray(np.round(values / white * 255).astype(np.uint8))


def _letterbox(
    image: Image.Image, size: tuple[int, int], resample: Image.Resampling
) -> np.ndarray:
    """As Ultralytics does it, with OpenCV's filter, which does not widen when it shrinks."""
    (left, width), (top, height) = letterboxed(image.size, size)
    pixels = np.full((size[1], size[0], len(image.mode)), bar_level("letterbox"), np.uint8)
    whole = Image.Transform.EXTENT, (0, 0, *image.size)
    for channel, band in enumerate(image.split()):
        # In floats, since Pillow would round bytes down.
        inner = band.convert("F").transform((width, height), *whole, resample)
        pixels[top : top + height, left : left + width, channel] = np.asarray(inner).round()
    return pixels


_RESIZERS = {
    "stretch": Image.Image.resize,
    "crop": ImageOps.fit,
    "pad": ImageOps.pad,
    "letterbox": _letterbox,
}


def fitted(
    path: Path, image: Image.Image, tensor: Tensor, smooth: bool, fit: str = "stretch"
) -> np.ndarray:
    """The picture as uint8, converted and fitted to the tensor, in the tensor's order."""
    height, width, channels, planar = _layout(path, tensor, image.height, image.width)
    resampling = Image.Resampling.BILINEAR if smooth else Image.Resampling.NEAREST
    resize = _RESIZERS[fit]
    pixels = np.asarray(resize(image.convert(_MODES[channels]), (width, height), resampling))
    return (pixels.transpose(2, 0, 1) if planar else pixels).reshape(tensor.shape)


def _layout(path: Path, tensor: Tensor, height: int, width: int) -> tuple[int, int, int, bool]:
    """Height, width, channels, and whether the channels come first."""
    if is_vector(tensor) and tensor.size in (height * width, 3 * height * width):
        return height, width, tensor.size // (height * width), False
    if (picture := picture_of(tensor)) and (height == width or not is_vector(tensor)):
        return picture
    is_batch = len(tensor.shape) == 4 and tensor.shape[0] > 1
    if is_batch and picture_of(replace(tensor, shape=tensor.shape[1:])):
        raise DataError(
            f"{path} is one image, but the model's input is {tensor}, a batch of "
            f"{tensor.shape[0]}. Export it with a batch of 1"
        )
    raise DataError(
        f"{path} is an image, but the model's input is {tensor}, "
        "not height by width with 1 or 3 channels"
    )
