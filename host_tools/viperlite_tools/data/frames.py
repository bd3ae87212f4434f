"""A picture as a camera would give it, and a camera's frame as a board would shrink it."""

from pathlib import Path

import numpy as np
from PIL.Image import Image

from viperlite_tools.data import images
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.camera import GAIN_BITS, Boxes, Camera, bar_level
from viperlite_tools.model.pictures import Picture, fit_of, picture_of


def photograph(path: Path, image: Image, model: Model) -> np.ndarray:
    """A picture as the channels of a frame, by row and column.

    One of another size fills the part that the model sees, so that it is not cropped twice.
    """
    camera, _, down, across = _geometry(model)
    frame = np.zeros((camera.height, camera.width, len(camera.whites)), np.uint8)
    part = frame if image.size == (camera.width, camera.height) else frame[down.span, across.span]
    fit = fit_of(model, is_frame=True)
    part[...] = images.fitted(path, image, Tensor("frame", part.shape, "uint8"), True, fit)
    if camera.pixel_bytes == 2:  # RGB565 keeps the top 5, 6 and 5 bits
        return frame >> np.array([3, 2, 3])
    return frame


def read_frames(path: Path, camera: Camera) -> np.ndarray:
    """A file of the camera's own bytes, as the channels of each frame."""
    size = path.stat().st_size
    if size == 0 or size % camera.frame_bytes:
        raise DataError(
            f"{path} has {size:,} bytes, and a frame of {camera} has {camera.frame_bytes:,}. "
            "Leave out --camera for a file of the model's own inputs"
        )
    dtype = {"rgb565": ">u2", "rgb565le": "<u2"}.get(camera.format, "u1")
    frames = np.memmap(path, dtype, mode="r")
    return frames.reshape(size // camera.frame_bytes, camera.height, camera.width, -1)


def unpack(frame: np.ndarray, camera: Camera) -> np.ndarray:
    if camera.pixel_bytes == 2:  # RGB565, whose fields start at these bits
        return (frame >> [11, 5, 0]) & camera.whites
    return frame


def shrink(channels: np.ndarray, model: Model) -> np.ndarray:
    """The pixels that `feed()` gives the model for this frame, in the order of its input."""
    camera, picture, down, across = _geometry(model)
    sums = channels.astype(np.int64)
    for axis, boxes in enumerate((down, across)):
        sums = sums.take(boxes.starts[:, None] + np.arange(boxes.size), axis).sum(axis + 1)
    levels = sums * camera.gains(down.size * across.size, grey=picture.channels == 1)
    if picture.channels == 1:
        levels = levels.sum(axis=2, keepdims=True)
    pixels = np.full(picture[:3], bar_level(fit_of(model, is_frame=True)), np.uint8)
    inside = pixels[down.margin :, across.margin :][: down.total, : across.total]
    inside[...] = (levels + (1 << (GAIN_BITS - 1))) >> GAIN_BITS  # rounded to the nearest
    return pixels.transpose(2, 0, 1) if picture.planar else pixels


def _geometry(model: Model) -> tuple[Camera, Picture, Boxes, Boxes]:
    camera, picture = model.options.camera, picture_of(model.inputs[0])
    assert camera and picture
    fit = fit_of(model, is_frame=True)
    return camera, picture, *camera.boxes(picture.height, picture.width, fit)
