"""Makes a plain network's input a window that slides over a sensor's samples, or over a sound."""

import re
from dataclasses import replace

from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Extension, FrontEnd, Routine, Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.layout import are_axes_first, has_axes, lengths_of
from viperlite_tools.model.state import is_stream

_TYPES = ("int8", "uint8", "int16", "float32")
_MICROPHONE = re.compile(r"mic(rophone)?|audio|sound|pcm", re.IGNORECASE)
_PIECE = 256  # samples of a sound that become floats at a time


def is_plain(model: Model) -> bool:
    """Whether nothing but a window stands before its network."""
    return not model.front_end or model.front_end.features in model.inputs


def with_window(model: Model) -> Model:
    """By its --axes or its --sound, in place of any window that it has."""
    options = model.options
    given = "--sound" if options.sound else "--axes"
    if not is_plain(model) or options.camera:
        taken = "pictures" if options.camera else "what its front end says"
        raise UsageError(f"{model.name} takes {taken}: leave out {given}")
    if options.sound and (options.axes or options.rate):
        raise UsageError(
            f"{model.name} takes a sound at {options.sound} Hz: leave out --axes and --rate"
        )
    if len(model.inputs) != 1 or model.inputs[0].dtype not in _TYPES:
        raise UsageError(
            f"{model.name} takes {', '.join(map(str, model.inputs))}, and {given} needs one "
            f"input of {', '.join(_TYPES)}. Give predict() the inputs yourself"
        )
    network = replace(model, front_end=None, extensions=())
    # A model that remembers must see each sample once.
    is_streaming = is_stream(network)
    if options.sound:
        return _with_sound(network, options.sound, is_streaming)
    return _with_axes(network, options.axes or (), is_streaming)


def _with_axes(network: Model, names: tuple[str, ...], is_streaming: bool) -> Model:
    [window], options, count = network.inputs, network.options, len(names)
    if count == 1 and _MICROPHONE.fullmatch(names[0]):
        raise UsageError(
            "--axes takes values as they are, and a microphone's need scaling. For a sound give "
            f"--sound RATE in its place, and for a sensor another name than {names[0]}"
        )
    if len(lengths_of(window)) > 2 or not has_axes(window, count):
        raise UsageError(
            f"the model's input is {window}, which is no window of {count} "
            f"{'axis' if count == 1 else 'axes'} ({', '.join(names)}). Name each value of a sample"
        )
    axes_first = are_axes_first(window, count, options.layout)
    stride = _stride(window, count, is_streaming)
    settings = {"stride": stride, "axes": count, "axes_first": axes_first}
    feeder = Extension("samples", settings | {"streams": is_streaming}, 4 * window.size)
    front_end = FrontEnd(
        "sensor", network, window, names, options.rate or 0.0, stride, axes_first=axes_first
    )
    if count > 1:
        options = replace(options, layout="axes" if axes_first else "samples")
    extensions = (feeder, Extension("scores"))
    return replace(network, front_end=front_end, extensions=extensions, options=options)


def _with_sound(network: Model, rate: int, is_streaming: bool) -> Model:
    [window] = network.inputs
    if len(lengths_of(window)) > 1:
        raise UsageError(
            f"{network.name} takes {window}, which is no list of mono samples. If those are "
            "features, export the model with the layers that compute them"
        )
    stride = _stride(window, 1, is_streaming)
    settings = {"stride": stride, "piece": _PIECE, "to_floats": Routine("take_pcm", {}, {})}
    feeder = Extension("pcm", settings | {"streams": is_streaming}, 2 * window.size + 6 * _PIECE)
    front_end = FrontEnd("audio", network, window, ("audio",), rate, stride)
    return replace(network, front_end=front_end, extensions=(feeder, Extension("scores")))


def _stride(window: Tensor, axes: int, is_streaming: bool) -> int:
    length = window.size // axes
    return length if is_streaming else max(1, length // 4)
