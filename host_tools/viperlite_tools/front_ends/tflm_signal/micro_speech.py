"""Keyword networks in the form of TFLM's micro_speech example, which hear a second at a time."""

from dataclasses import replace

from viperlite_tools.errors import ModelError
from viperlite_tools.front_ends.tflm_signal.layers import with_front_end
from viperlite_tools.front_ends.tflm_signal.tables import CHANNELS, FRAME, RATE
from viperlite_tools.graph import Extension, FrontEnd, Graph, Operator, Tensor
from viperlite_tools.model.layout import lengths_of
from viperlite_tools.passes.int8 import one_scale

FRAMES = 49
HOP = 320  # samples, or 20 ms
PERIOD = 10  # frames from one result to the next
INPUT_SCALE = 26 / 255  # features run from 0 to about 26


def is_micro_speech(network: Graph) -> bool:
    """Whether it is either of the example's two models: the preprocessor, or a network."""
    if len(network.inputs) != 1 or network.front_end:
        return False
    (x,) = network.inputs
    # The scale tells these features from others of the same shape, such as Edge Impulse's.
    return is_preprocessor(network) or (
        lengths_of(x) in ([FRAMES * CHANNELS], [FRAMES, CHANNELS])
        and (x.dtype, x.zero_point) == ("int8", -128)
        and abs(x.scale / INPUT_SCALE - 1) < 0.15
    )


def micro_speech(network: Graph) -> Graph:
    if [(x.dtype, x.size) for x in network.inputs] == [("float32", FRAMES * CHANNELS)]:
        network = _taking_int8(network)
    if not is_micro_speech(network):
        found = ", ".join(f"{x} with a scale of {x.scale:.3g}" for x in network.inputs)
        raise ModelError(
            f"{network.name} takes {found}, but micro_speech's front end gives {FRAMES} by "
            f"{CHANNELS} int8 features with a scale near {INPUT_SCALE:.3g}. Leave the front end "
            "out, and give the model the features that it was trained on"
        )
    if is_preprocessor(network):
        frames = FrontEnd("audio", network, network.outputs[0], ("audio",), RATE, HOP)
        feeder = Extension("pcm", {"stride": HOP, "streams": True}, network.inputs[0].nbytes)
        return replace(network, front_end=frames, extensions=(feeder,))
    return with_front_end(network, HOP, PERIOD, wake_word=False)


def _taking_int8(network: Graph) -> Graph:
    """A float network, as it is before it is quantised, behind the features' own type."""
    features = Tensor("features", network.inputs[0].shape, "int8", one_scale(INPUT_SCALE, -128))
    operators = [Operator("DEQUANTIZE", [features], network.inputs), *network.operators]
    return replace(network, inputs=[features], operators=operators, flatbuffer=None)


def is_preprocessor(model: Graph) -> bool:
    first = [(op.kind, op.inputs[:1]) for op in model.operators[:1]]
    return (
        not model.front_end
        and first == [("SignalWindow", model.inputs)]
        and model.inputs[0].size == FRAME
    )
