"""How `predict` and `feed` get real values into an input, and which they object to."""

from typing import Any

import numpy as np

from viperlite_tools.graph import Routine, Tensor
from viperlite_tools.lower.shared.float_words import LARGEST, bits
from viperlite_tools.lower.shared.views import width_of
from viperlite_tools.model import Model
from viperlite_tools.model.normalisation import normalisation
from viperlite_tools.model.values import Limits


def fits_a_float(stored: Tensor) -> bool:
    return stored.dtype == "float32" or width_of(stored) <= 2


def converter(model: Model, tensor: Tensor, stored: Tensor) -> Routine:
    """`tensor` is an input of the model, and `stored` is what the arena holds for it."""
    limits = Limits.of(model, tensor)
    fields = {
        f"{kind}_{side}": bits(min(abs(bound), LARGEST))
        for kind, bounds in (("near", limits.near), ("far", limits.far))
        for side, bound in zip(("below", "above"), bounds, strict=True)
    }
    if stored.dtype != "float32":
        held = np.iinfo(stored.dtype)
        fields |= {"scale": bits(stored.scale), "zero_point": stored.zero_point}
        fields |= {"low": held.min, "high": held.max}
    if scaling := normalisation(model, tensor):
        fields |= {"channels": len(scaling.mean), "run": scaling.run}
    parameters = {"item_bytes": width_of(stored), "normalises": bool(scaling)}
    parameters["keeps"] = bool(model.options.autoencoder)
    return Routine("take_floats", parameters, fields)


def norms(model: Model, tensor: Tensor) -> bytes:
    """The mean and the deviation of each channel, as the converter reads them."""
    scaling = normalisation(model, tensor)
    return np.column_stack([scaling.mean, scaling.std]).tobytes() if scaling else b""


def describe_limits(model: Model, tensor: Tensor) -> list[Any]:
    limits = Limits.of(model, tensor)
    return ["{:.4g} to {:.4g}".format(*limits.range), limits.spike]
