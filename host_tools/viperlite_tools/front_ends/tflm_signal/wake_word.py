"""A streaming microWakeWord network, from PCM to detections."""

from dataclasses import replace

from viperlite_tools.errors import ModelError
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.front_ends.tflm_signal.layers import with_front_end
from viperlite_tools.front_ends.tflm_signal.tables import CHANNELS, RATE
from viperlite_tools.graph import Graph, Tensor
from viperlite_tools.passes.int8 import one_scale

REST_FRAMES = 100  # under the cutoff, before the next utterance can be detected
EMBEDDING = 96  # the values that openWakeWord's networks take for each step of time
CERTAIN = 255  # the network's output for a probability of 1


def is_wake_word_network(network: Graph) -> bool:
    inputs = [(x.dtype, len(x.shape), x.shape[:1], x.shape[-1:]) for x in network.inputs]
    outputs = [(y.dtype, y.size) for y in network.outputs]
    return inputs == [("int8", 3, (1,), (CHANNELS,))] and outputs == [("uint8", 1)]


def wake_word(network: Graph, phrase: str, step_ms: int, window: int, cutoff: float) -> Graph:
    """Its last output is the average of `window` probabilities at a detection, and otherwise 0."""
    if [(x.dtype, x.shape[2:]) for x in network.inputs] == [("float32", (EMBEDDING,))]:
        raise ModelError(
            f"{network.name} is an openWakeWord model. It hears through a second network that is "
            "too large for a microcontroller, and a manifest does not change that. Use a "
            "microWakeWord model, such as those in esphome/micro-wake-word-models, or train one"
        )
    if not is_wake_word_network(network):
        takes, gives = (", ".join(map(str, each)) for each in (network.inputs, network.outputs))
        raise ModelError(
            f"{network.name} takes {takes} and gives {gives}, but a wake word's network takes "
            f"int8[1,N,{CHANNELS}] and gives uint8[1,1]. Use the quantised streaming model"
        )
    frames = network.inputs[0].shape[1]
    level = int(cutoff * CERTAIN)  # ESPHome rounds it down before it multiplies by the window
    options = {"window": window, "cutoff": level, "frames": frames, "rest": REST_FRAMES}
    score = Tensor("detection", (1,), "uint8", one_scale(1 / CERTAIN))
    detector = signal_operator("WakeWordDetector", network.outputs, [score], **options)
    graph = with_front_end(
        network, step_ms * RATE // 1000, frames, wake_word=True, detector=detector
    )
    return replace(graph, labels=(phrase,))
