"""What a network's shapes and scales show of the pictures that it takes."""

import math
from typing import NamedTuple

import numpy as np

from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.kinds import Trait, has
from viperlite_tools.model import Model
from viperlite_tools.model.layout import lengths_of
from viperlite_tools.model.options import LETTERBOXED_FILES
from viperlite_tools.model.outputs import is_vector, source_of
from viperlite_tools.model.values import core_input, is_quantized, real_range

LEAST_SIDE = 8  # less than this is a few axes of a sensor

_USUAL_RANGES = ((0.0, 255.0), (0.0, 1.0), (-1.0, 1.0))
_MOST_PRINTED = 1000
_SLACK = 0.15  # of a range's width
_IMAGENET = "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225"
_ANY_RANGE = f"--pixel-range 0..255, 0..1 or -1..1, or --mean and --std (ImageNet's: {_IMAGENET})"
_IMAGENET_RANGE = (-2.118, 2.64)


class Picture(NamedTuple):
    height: int
    width: int
    channels: int
    planar: bool  # whether the channels come first


def picture_of(tensor: Tensor) -> Picture | None:
    """How a picture would lie in the tensor. One that is flat is taken for a grey square."""
    match lengths_of(tensor):
        case [rows, columns]:
            return Picture(rows, columns, 1, False)
        case [rows, columns, 3]:
            return Picture(rows, columns, 3, False)
        case [3, rows, columns]:
            return Picture(rows, columns, 3, True)
        case [size] if (side := math.isqrt(size)) ** 2 == size and side >= LEAST_SIDE:
            return Picture(side, side, 1, False)
    return None


def fit_of(model: Model, is_frame: bool) -> str:
    """How a camera's frame, or else a picture in a file, gets the shape of the input."""
    if model.front_end:
        return model.front_end.fit
    if model.options.fit == LETTERBOXED_FILES:
        return "crop" if is_frame else "letterbox"
    return model.options.fit or ("crop" if is_frame else "stretch")


def known_pixel_range(model: Model) -> tuple[float, float] | None:
    """The real values of black and white: as given, or as the input's quantisation shows them."""
    options = model.options
    if options.pixel_range:
        return options.pixel_range
    if options.mean or options.std:
        suits_fractions = all(0 <= x <= 1 for x in (*(options.mean or ()), *(options.std or ())))
        return (0.0, 1.0) if suits_fractions else None
    core = core_input(model, model.inputs[0])
    low, high = real_range(core)
    if core.dtype == "uint8" and _is_about((-1, 1), low, high, slack=1 / 255):
        return low, high  # it takes pixels as they are, where -1..1 would put each between steps
    usual = _USUAL_RANGES if is_quantized(core) and not _is_symmetric(model, core) else ()
    return next((ends for ends in usual if _is_about(ends, low, high)), None)


def _is_symmetric(graph: Graph, core: Tensor) -> bool:
    """Whether its quantiser centres every range on 0, as it then does for pixels from 0 to 1."""
    if core.dtype != "int8":
        return core.dtype == "int16"
    sums = [op.output for op in graph.operators if has(op, Trait.WEIGHTED)]
    if any(x.zero_point for x in (core, *sums)):
        return False
    # In a .tflite, a linear layer or two on centred pixels may well be centred by chance.
    rectifies = any(has(op, Trait.RECTIFIER) or op.activation == "RELU" for op in graph.operators)
    return bool(graph.original) or len(sums) > 2 or rectifies


def _is_about(ends: tuple[float, float], low: float, high: float, slack: float = _SLACK) -> bool:
    """Calibration images need not have reached pure black or white."""
    black, white = ends
    return max(abs(low - black), abs(high - white)) <= slack * (white - black)


def pixel_range(model: Model) -> tuple[float, float]:
    if known := known_pixel_range(model):
        return known
    if model.options.mean or model.options.std:
        raise DataError(
            "--mean and --std are not those of pixels from 0 to 1. Give the range that they are "
            "for, such as --pixel-range 0..255"
        )
    core = core_input(model, model.inputs[0])
    low, high = real_range(core)
    reason = f"its input covers {low:.4g} to {high:.4g}"
    if core.dtype == "float32":
        reason = "its input is float32, with no quantisation"
        fix = _ANY_RANGE
    elif _is_symmetric(model, core):
        reason = f"its quantisation is symmetric, from {low:.4g} to {high:.4g}, wherever black is"
        fix = _ANY_RANGE
    elif _is_about(_IMAGENET_RANGE, low, high, slack=0.05):
        reason += ", as after ImageNet's normalisation"
        fix = f"{_IMAGENET} if training used that, or else its own --mean and --std"
    else:
        ends = (np.format_float_positional(x, 4, fractional=False, trim="-") for x in (low, high))
        offers = [f"{b:g}..{w:g}" for b, w in _USUAL_RANGES if _is_part_of((b, w), low, high)]
        ranges = " or ".join(dict.fromkeys([*offers, "..".join(ends)]))
        fix = f"--pixel-range {ranges} if those were black and white, or else --mean and --std"
    raise DataError(
        f"the model does not show which pixel values it was trained on: {reason}. Give {fix}"
    )


def _is_part_of(ends: tuple[float, float], low: float, high: float) -> bool:
    """Whether dull calibration images could have given this range."""
    black, white = ends
    slack = _SLACK * (white - black)
    is_inside = black - slack <= low and high <= white + slack and (low < 0 or black >= 0)
    return is_inside and high - low > (white - black) / 4


def takes_whole_pixels(model: Model) -> bool:
    """Whether it takes 0..255, so that fractions from 0 to 1 would be a black picture to it."""
    picture = len(model.inputs) == 1 and not model.front_end and picture_of(model.inputs[0])
    return (
        bool(picture) and min(picture[:2]) >= LEAST_SIDE and known_pixel_range(model) == (0, 255)
    )


def grids_of(tensor: Tensor) -> list[tuple[str, np.ndarray]]:
    """Its places by row, column and channel, for each place where its channels may be.

    A fifth axis is of anchors, each with its share of the channels.
    """
    if len(tensor.shape) not in (4, 5) or tensor.shape[0] != 1:
        return []
    places = np.arange(tensor.size).reshape(tensor.shape[1:])
    ways = [("last", places), ("first", np.moveaxis(places, (-2, -1), (0, 1)))]
    if places.ndim == 4:
        ways.append(("last", np.moveaxis(places, 0, 2)))
    return [(channels, grid.reshape(*grid.shape[:2], -1)) for channels, grid in ways]


def elongation(rows: int, columns: int, picture: Picture) -> float:
    """The longer side over the shorter, of a cell of such a grid over the picture."""
    sides = rows * picture.width, columns * picture.height
    return max(sides) / min(sides)


def is_fomo(graph: Graph) -> bool:
    """Whether a bare network takes a picture, and gives a softmax for each cell of a grid."""
    if graph.front_end or len(graph.inputs) != 1 or len(graph.outputs) != 1:
        return False
    [x], [output] = graph.inputs, graph.outputs
    picture = len(x.shape) == len(output.shape) == 4 and picture_of(x)
    if not picture or not (grids := grids_of(output)):
        return False
    shapes = (places.shape for _, places in grids)
    rows, columns, classes = min(shapes, key=lambda x: elongation(x[0], x[1], picture))
    is_grid = 1 < rows < picture.height and not picture.height % rows + picture.width % columns
    return is_grid and classes > 1 and source_of(graph, output).name == "SOFTMAX"


def may_be_a_detector(model: Model) -> bool:
    """Whether it takes a picture, and gives tables of more numbers than anyone would read."""
    picture = (
        len(model.inputs) == 1 and len(model.inputs[0].shape) > 2 and picture_of(model.inputs[0])
    )
    numbers = sum(y.size for y in model.outputs if not is_vector(y))
    return bool(picture) and min(picture[:2]) >= LEAST_SIDE and numbers > _MOST_PRINTED


def object_threshold(model: Model) -> float | None:
    """The score that a detector's objects need. None for any other model."""
    return model.decoder.options["decoding"].threshold if model.decoder else None
