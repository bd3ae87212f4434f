"""Which of a model's state belongs to one row alone."""

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.kinds import Trait, kind_of
from viperlite_tools.kinds.weighted import LSTM
from viperlite_tools.model import Model


def has_state(graph: Graph) -> bool:
    return any(map(_remembers, graph.operators))


def is_stream(model: Model) -> bool:
    """Whether a row's outputs depend on the rows before it."""
    return has_state(model) and not sequence_state(model)


def sequence_state(model: Model) -> list[Tensor]:
    """The state of LSTMs that take a whole sequence in a run, as Keras trains them by default.

    TFLM carries it over, though training began each sequence without it. A network that takes one
    time step, or that remembers by other means as well, is streaming and has none of this kind.
    """
    front_end = model.front_end
    if model.options.keep_state or (front_end and front_end.detected):
        return []
    network = front_end.network if front_end else model
    layers = [op for op in network.operators if _remembers(op)]
    if any(op.kind != LSTM for op in layers) or not any(_time_steps(op) > 1 for op in layers):
        return []
    return [tensor for op in layers for tensor in op.inputs if tensor.is_variable]


def _remembers(op: Operator) -> bool:
    return Trait.REMEMBERS in kind_of(op).traits or any(tensor.is_variable for tensor in op.inputs)


def _time_steps(lstm: Operator) -> int:
    shape = lstm.inputs[0].shape
    return shape[0 if lstm.options["time_major"] else 1] if len(shape) == 3 else 1
