"""A converter for each ONNX operator, apart from those that the standard defines by others."""

from viperlite_tools.importers.onnx.nodes import CONVERTERS
from viperlite_tools.importers.onnx.operators import (
    classical,
    dense,
    elementwise,
    movement,
    recurrent,
    reductions,
    support_vectors,
    transforms,
    trees,
    windows,
)

__all__ = ["CONVERTERS", "classical", "dense", "elementwise", "movement", "recurrent"]
__all__ += ["reductions", "support_vectors", "transforms", "trees", "windows"]
