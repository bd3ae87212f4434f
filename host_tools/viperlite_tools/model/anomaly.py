"""A model's anomaly score, which rises with abnormality whatever kind of model gives it."""

from collections.abc import Mapping

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.graph import Tensor
from viperlite_tools.model import Model
from viperlite_tools.model.layout import lengths_of
from viperlite_tools.model.normalisation import normalisation

_REAL_TYPES = ("float32", "int8", "uint8", "int16")


def has_anomaly_score(model: Model) -> bool:
    is_export = bool(model.front_end and model.front_end.anomaly)
    return is_export or bool(model.options.autoencoder) or model.normality is not None


def reconstruction(model: Model) -> Tensor:
    """The output of an autoencoder that is its input rebuilt."""
    x = model.inputs[0] if len(model.inputs) == 1 else None
    found = [y for y in model.outputs if x and _can_rebuild(x, y)]
    if len(found) != 1:
        raise UsageError(
            f"{model.name} takes {', '.join(map(str, model.inputs))} and gives "
            f"{', '.join(map(str, model.outputs))}, and --autoencoder needs one input, and just "
            f"one output of the same shape, in {', '.join(_REAL_TYPES)}. Export the encoder and "
            "the decoder as one model, or leave out --autoencoder"
        )
    return found[0]


def _can_rebuild(x: Tensor, y: Tensor) -> bool:
    """Either may be flat. Axes in another order would pair the wrong values."""
    ours, theirs = lengths_of(x), lengths_of(y)
    is_alike = ours == theirs or (x.size == y.size and 1 in (len(ours), len(theirs)))
    return is_alike and x.dtype in _REAL_TYPES and y.dtype in _REAL_TYPES


def as_given(model: Model, real: np.ndarray) -> np.ndarray:
    """Values like the network's input, as they would be before --mean and --std."""
    scaling = normalisation(model, model.inputs[0])
    return (scaling.undo(real) if scaling else real.astype(np.float32)).ravel()


def anomaly_score(
    model: Model, given: np.ndarray | None, outputs: Mapping[Tensor, np.ndarray]
) -> float | None:
    """From real outputs, and for an autoencoder its input as it was given."""
    if model.options.autoencoder:
        assert given is not None
        with np.errstate(over="ignore", invalid="ignore"):
            errors = given.astype(np.float32) - as_given(model, outputs[reconstruction(model)])
            # One after the other in float32, as a board adds them.
            return float(np.cumsum(errors * errors)[-1] / np.float32(len(errors)))
    if model.normality is not None:
        return -outputs[model.outputs[model.normality]].item()
    if model.front_end and model.front_end.anomaly:
        return outputs[model.front_end.anomaly].item()
    return None
