"""Gives a model that takes pictures its `feed(frame)`, and a detector its `detections`."""

import base64

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Extension, Graph, Operator, Routine, Tensor
from viperlite_tools.graph.fixed_point import quantize
from viperlite_tools.model import Model
from viperlite_tools.model.camera import GAIN_BITS, Camera, bar_level
from viperlite_tools.model.normalisation import normalisation
from viperlite_tools.model.pictures import (
    LEAST_SIDE,
    Picture,
    fit_of,
    known_pixel_range,
    picture_of,
    pixel_range,
    takes_whole_pixels,
)
from viperlite_tools.model.views import view_of

_PIXELS_IN_A_CALL = 100_000  # read from the frame: about 20 ms on a Pico
_WRITING_PIXELS = 10  # as many as could be read in the time that one takes to write


def check_camera(model: Model) -> None:
    """Object to --camera before a board is touched."""
    if not _picture(model):
        raise UsageError(
            f"{model.name} takes {', '.join(map(str, model.inputs))}, not one picture with 1 or 3 "
            "channels: leave out --camera"
        )
    if not takes_frames(model):
        raise UsageError("--camera needs one --mean and --std, or one for each of its channels")
    picture_extensions(model, model.inputs[0])


def takes_frames(model: Model) -> bool:
    """Whether the user says so, or the model's shape and range show it."""
    if not (picture := _picture(model)):
        return False
    if _means(model) not in (1, picture.channels):  # a table has a row for each channel
        return False
    is_evident = min(picture[:2]) >= LEAST_SIDE and known_pixel_range(model)
    return bool(model.front_end or model.options.camera or model.options.pixel_range or is_evident)


def picture_extensions(model: Model, stored: Tensor) -> list[Extension]:
    """`stored` is the input as the arena holds it. An export has extensions for its own size."""
    objects = [_objects(model, model.decoder)] if model.decoder else []
    if not (picture := _picture(model)) or not takes_frames(model):
        return objects
    if model.front_end:
        pixels = np.arange(256, dtype=np.uint8)
        fit = model.front_end.fit
        camera = model.options.camera
        return [*objects, _feeder(camera, picture, fit, pixels)] if camera else objects
    black, white = pixel_range(model)
    real = black + np.arange(256) / 255 * (white - black)
    if scaling := normalisation(model, model.inputs[0]):
        real = scaling.of_each_channel(real)
    own = Camera(picture.width, picture.height, "gray" if picture.channels == 1 else "rgb888")
    checks = [Extension("whole_pixels")] if takes_whole_pixels(model) else []
    fit = fit_of(model, is_frame=True)
    feeder = _feeder(model.options.camera or own, picture, fit, quantize(real, stored))
    return [feeder, *(objects or [Extension("scores")]), *checks]


def _objects(model: Model, decoder: Operator) -> Extension:
    decoding = decoder.options["decoding"]
    settings = {
        "listed": decoder.output,
        "limits": decoder.inputs[-1],
        "threshold": decoding.threshold,
        "view": view_of(model),
        "numbers": [decoding.numbers.start, decoding.numbers.stop],
    }
    return Extension("objects", settings)


def _means(model: Model) -> int:
    scaling = normalisation(model, model.inputs[0])
    return len(scaling.mean) if scaling else 1


def _picture(graph: Graph) -> Picture | None:
    if len(graph.inputs) != 1 or (graph.front_end and graph.front_end.kind != "image"):
        return None
    return picture_of(graph.inputs[0]) if np.dtype(graph.inputs[0].dtype).itemsize <= 4 else None


def _feeder(camera: Camera, picture: Picture, fit: str, levels: np.ndarray) -> Extension:
    """`levels` is what the input holds for each pixel value from 0 to 255, or a row by channel."""
    down, across = camera.boxes(picture.height, picture.width, fit)
    height, width, box = down.total, across.total, down.size * across.size
    frame_row = camera.width * camera.pixel_bytes
    pixel = levels.itemsize * (1 if picture.planar else picture.channels)
    gains = camera.gains(box, grey=picture.channels == 1)
    red, green, blue = (*gains, 0, 0)[:3]  # a grey camera has only one
    routine = Routine(
        "take_frame",
        {
            "pixel_bytes": camera.pixel_bytes,
            "high_byte": camera.format == "rgb565le",
            "across": across.size,
            "grey": picture.channels == 1,
            "item_bytes": levels.itemsize,
            "table_step": 256 if levels.size > 256 else 0,
            "padded": (height, width) != picture[:2],
        },
        {
            "top": down.first,
            "left": across.first,
            "down": down.step,
            "right": across.step,
            "row_bytes": pixel * width,
            "frame_row": frame_row,
            "box_rows": frame_row * down.size,
            "picture_row": pixel * picture.width,
            "picture_pixel": pixel,
            "picture_channel": levels.itemsize
            * (picture.height * picture.width if picture.planar else 1),
            "margin": pixel * (down.margin * picture.width + across.margin),
            "rows": height,
            "plane_bytes": pixel * picture.height * picture.width,
            "bar": bar_level(fit) << GAIN_BITS,
            "red_gain": red,
            "green_gain": green,
            "blue_gain": blue,
        },
    )
    band = max(1, _PIXELS_IN_A_CALL // (width * (box + _WRITING_PIXELS)))
    settings = {
        "routine": routine,
        "frames": [str(camera), camera.frame_bytes],
        "in_place": not picture.planar and (camera.height, camera.width) == picture[:2],
        "levels": base64.b64encode(levels.tobytes()).decode(),
        "bands": [*range(band, height, band), height],
    }
    return Extension("camera", settings, levels.nbytes)
