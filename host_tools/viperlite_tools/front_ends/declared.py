"""Holds what the user declares of an input against what the model shows of it."""

from dataclasses import replace

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.real_values import fits_a_float
from viperlite_tools.front_ends.windows import is_plain
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import reconstruction
from viperlite_tools.model.normalisation import normalisation, normalised_range
from viperlite_tools.model.pictures import LEAST_SIDE, known_pixel_range, picture_of
from viperlite_tools.model.values import Limits, core_input, declared_range, real_range

_FEWEST_STEPS = 4


def checked(model: Model) -> Model:
    """A colour picture with --mean or --std also gets the pixel range that they imply."""
    options = model.options
    if options.layout == "axes" and not is_plain(model):
        raise UsageError(f"{model.name} has a front end of its own: leave out --layout")
    if options.autoencoder:
        if not is_plain(model):
            raise UsageError(f"{model.name} has a front end of its own: leave out --autoencoder")
        reconstruction(model)
    if options.fit and (model.front_end or not picture_of(model.inputs[0])):
        raise UsageError(f"{model.name} is no plain model of pictures: leave out --fit")
    if options.mean or options.std:
        _check_normalisation(model)
        picture = picture_of(model.inputs[0])
        if picture and picture.channels == 3 and min(picture[:2]) >= LEAST_SIDE:
            model = replace(model, options=replace(options, pixel_range=known_pixel_range(model)))
    if ends := declared_range(model):
        _check_range(model, ends)
    return model


def _check_normalisation(model: Model) -> None:
    if not is_plain(model):
        raise UsageError(f"{model.name} has a front end of its own: leave out --mean and --std")
    for tensor in model.inputs:
        if not fits_a_float(tensor) or tensor.dtype == "bool":
            raise UsageError(f"{model.name} takes {tensor}: leave out --mean and --std")
        normalisation(model, tensor)
    mean, std = model.options.mean, model.options.std
    if (
        model.options.pixel_range == (0, 255)
        and mean
        and std
        and 0 < min(mean) <= max(mean + std) < 1
    ):
        raise UsageError(
            "--mean and --std are those of pixels from 0 to 1, and --pixel-range is 0..255. Give "
            "--pixel-range 0..1: pictures and frames are scaled to that first"
        )


def _check_range(model: Model, ends: tuple[float, float]) -> None:
    core = core_input(model, model.inputs[0])
    if core.dtype == "float32":
        return
    (low, high), far = normalised_range(model, ends), Limits.of(model, model.inputs[0]).far
    # A quiet recording may have set a sound's range, so only a picture can be too wide for it.
    is_too_wide = not model.options.sound and not far[0] <= low <= high <= far[1]
    if is_too_wide or high - low < _FEWEST_STEPS * core.scale:
        what, fix = "pixels", "Check --pixel-range, --mean and --std"
        if model.options.sound:
            what, fix = "sound", "If it was trained on 16-bit counts, give --std 1/32768"
        covered = "{:.4g} to {:.4g}".format(*real_range(core))
        raise UsageError(
            f"{model.name} would get {what} from {low:.4g} to {high:.4g}, and its input covers "
            f"{covered}. {fix}"
        )
