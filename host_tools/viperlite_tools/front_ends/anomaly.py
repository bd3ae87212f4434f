"""Gives a plain model its `m.anomaly`."""

from viperlite_tools.graph import Extension, Routine, Tensor
from viperlite_tools.lower.shared.float_words import bits
from viperlite_tools.lower.shared.views import sign_of, width_of
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import reconstruction
from viperlite_tools.model.normalisation import normalisation


def anomaly_extensions(model: Model, stored: dict[Tensor, Tensor]) -> list[Extension]:
    """`stored` is what the arena holds for each input and output."""
    if model.options.autoencoder:
        x, y = model.inputs[0], reconstruction(model)
        settings = {
            "rebuilt": y,
            "keep": _routine(model, stored[x], compares=False),
            "compare": _routine(model, stored[y], compares=True),
        }
        return [Extension("autoencoder", settings, 4 * x.size)]
    if model.normality is not None:
        return [Extension("scores", {"anomaly": model.outputs[model.normality], "sign": -1})]
    return []


def _routine(model: Model, tensor: Tensor, compares: bool) -> Routine:
    fields = {"count": tensor.size, "compares": compares}
    if tensor.dtype != "float32":
        fields |= {"sign": sign_of(tensor), "zero_point": tensor.zero_point}
        fields |= {"scale": bits(tensor.scale)}
    if scaling := normalisation(model, model.inputs[0]):
        fields |= {"channels": len(scaling.mean), "run": scaling.run}
    parameters = {"item_bytes": width_of(tensor), "normalises": bool(scaling)}
    return Routine("reconstruction", parameters, fields)
