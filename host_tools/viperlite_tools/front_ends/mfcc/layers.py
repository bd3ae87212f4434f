"""Keyword networks that take a second of TensorFlow's MFCC: Arm's, and MLPerf Tiny's."""

from viperlite_tools.errors import ModelError, UsageError
from viperlite_tools.front_ends import attach_stream
from viperlite_tools.front_ends.history import history
from viperlite_tools.front_ends.mfcc.settings import BANDS, RATE, Mfcc
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.model.layout import lengths_of
from viperlite_tools.model.values import core_input, is_quantized, real_range

CLIP_MS = 1000
RESULT_MS = 200  # from one result to the next
WINDOWS_MS, STRIDES_MS = range(10, 129), range(5, 201)
# The window and stride that the training scripts use, by the number of features.
USUAL_TIMES = {
    "tf_mfcc": {25 * 10: (40, 40), 49 * 10: (40, 20), 98 * 40: (30, 10)},
    "mlperf_kws": {49 * 10: (30, 20)},
}
# A quiet frame's first coefficient is well below this. Features that are normalised, as Edge
# Impulse's MFCC is, never get near it.
QUIET = -20


def mfcc(network: Graph, name: str, times: tuple[int, int] | None) -> Graph:
    """`times` are the window and the stride in milliseconds, where they are not the usual ones."""
    features = _features(network, name)
    window_ms, stride_ms = times or _usual_times(network, name)
    if window_ms not in WINDOWS_MS or stride_ms not in STRIDES_MS:
        raise UsageError(
            f"{name} takes a window of {WINDOWS_MS[0]} to {WINDOWS_MS[-1]} ms and a stride of "
            f"{STRIDES_MS[0]} to {STRIDES_MS[-1]} ms, not {window_ms} and {stride_ms}"
        )
    frames = 1 + (CLIP_MS - window_ms) // stride_ms
    count = features.size // frames
    if count > BANDS or lengths_of(features) not in ([frames * count], [frames, count]):
        raise ModelError(
            f"{network.name} takes {features}, but a window of {window_ms} ms every {stride_ms} "
            f"ms gives {frames} frames, each of up to {BANDS} coefficients. {_give_times(name)}"
        )

    window, hop = window_ms * RATE // 1000, stride_ms * RATE // 1000
    settings = Mfcc(window, count, is_mlperf=name == "mlperf_kws")
    samples = Tensor("samples", (hop, 1), "int16")
    span = Tensor("frame", (-(-window // hop) * hop, 1), "int16")  # all of it counts for the peak
    levels = levels_operator(span, settings)
    clip = Tensor("clip", (frames, levels.output.size), "int32")
    real = Tensor("cepstra", features.shape, "float32") if is_quantized(features) else features
    layers = [
        history(samples, span, period=1),
        levels,
        history(levels.output, clip, period=RESULT_MS // stride_ms),
        cepstra_operator(clip, real, settings),
    ]
    if real is not features:
        layers.append(Operator("QUANTIZE", [real], [features]))
    return attach_stream(network, samples, layers, RATE, warm_up=window + (frames - 1) * hop)


def levels_operator(samples: Tensor, settings: Mfcc) -> Operator:
    """It gives the logarithms of a frame's highest sample, and of each mel band."""
    levels = Tensor("levels", (1 + BANDS,), "int32")
    return signal_operator("MelLevels", [samples], [levels], mfcc=settings)


def cepstra_operator(levels: Tensor, cepstra: Tensor, settings: Mfcc) -> Operator:
    return signal_operator("MelCepstra", [levels], [cepstra], mfcc=settings)


def _features(network: Graph, name: str) -> Tensor:
    match network.inputs:
        case [x] if x.dtype == "float32" or is_quantized(x):
            low, high = real_range(core_input(network, x))
            if low < QUIET:
                return x
            found = f"values from {low:.3g} to {high:.3g}, and those of {name} go below {QUIET}"
        case _:
            found = f"{', '.join(map(str, network.inputs))}, and {name} gives one real tensor"
    raise ModelError(
        f"{network.name} takes {found}. Leave the front end out, and give the model the features "
        "that it was trained on"
    )


def _usual_times(network: Graph, name: str) -> tuple[int, int]:
    if times := USUAL_TIMES[name].get(network.inputs[0].size):
        return times
    usual = " or ".join(f"{size:,}" for size in USUAL_TIMES[name])
    raise ModelError(
        f"{network.name} takes {network.inputs[0]}, and {name} knows the window and stride only "
        f"of a network with {usual} inputs. {_give_times(name)}"
    )


def _give_times(name: str) -> str:
    return f"Give the milliseconds that it was trained with, as in {name}:30/20"
