"""The operators that turn a detector's scores into a short list of boxes."""

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.detection import post_process_options
from viperlite_tools.kinds.record import Kind, Shape, Trait


def _list_shapes(op: Operator, *_: Tensor) -> list[Shape]:
    """Converters leave them out."""
    options = post_process_options(op)
    length = int(options["max_detections"]) * int(options["max_classes_per_detection"])
    return [(1, length, 4), (1, length), (1, length), (1,)]


POST_PROCESS = Kind(
    "TFLite_Detection_PostProcess",
    Trait.DEQUANTIZES,
    inputs=("boxes", "scores", "anchors"),
    shape=_list_shapes,
    is_custom=True,
)
DECODER = Kind("DECODE_OBJECTS", Trait.DEQUANTIZES, is_custom=True)  # viperlite's own

KINDS = [POST_PROCESS, DECODER]
