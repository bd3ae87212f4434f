"""What a model's first output stands for."""

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring, leading_to
from viperlite_tools.kinds import UNKNOWN, Kind, Trait, data_of, has, kind_of
from viperlite_tools.model import Model
from viperlite_tools.model.values import is_quantized


def source_of(graph: Graph, tensor: Tensor) -> Kind:
    """The kind of operator that gave a tensor's values their meaning."""
    wiring = Wiring.of(graph)
    while op := wiring.writer(tensor):
        if not _keeps_meaning(op):
            return kind_of(op)
        tensor = data_of(op)
    return UNKNOWN


def _keeps_meaning(op: Operator) -> bool:
    """Whether it gives probabilities if it is given probabilities."""
    computed = [x for x in op.inputs if x.data is None]
    passes_values = has(op, Trait.SELECTION | Trait.AVERAGE | Trait.CONVERSION)
    return passes_values and not has(op, Trait.POSITION) and computed == [data_of(op)]


def last_layers(graph: Graph, *outputs: Tensor) -> list[Operator]:
    """Those that lead to the outputs from the last that have weights, or a user's kernel."""
    return leading_to(
        outputs, graph.operators, lambda op: has(op, Trait.WEIGHTED) or bool(op.lowering)
    )


def is_vector(tensor: Tensor) -> bool:
    return tensor.size == max(tensor.shape, default=1)


def is_measurement(graph: Graph) -> bool:
    """Whether it is one real number that is no probability, as a regression gives."""
    output = graph.outputs[0]
    is_real = is_quantized(output) or np.dtype(output.dtype).kind == "f"
    is_probability = Trait.PROBABILITY in source_of(graph, output).traits
    return output.size == 1 and is_real and not is_probability


def has_classes(graph: Graph) -> bool:
    """Whether a best class can be read from it. Scores need not be probabilities to be ranked."""
    if Model.of(graph).options.autoencoder:
        return False
    return is_vector(graph.outputs[0]) and (bool(graph.labels) or not is_measurement(graph))
