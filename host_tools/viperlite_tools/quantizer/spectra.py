"""Sets aside the layers with which a model makes features of a signal. They stay in float32.

A spectrum spans 80 dB and more before its logarithm, and int8 has 48.
"""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Tensor, renumbered
from viperlite_tools.graph.spectra import spectra_of
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has
from viperlite_tools.model import Model
from viperlite_tools.passes.dead_code import without_dead
from viperlite_tools.passes.spectra import unfused
from viperlite_tools.passes.spectra.linear import as_products, computed

_COSINE = 1 - 1e-5  # the least correlation of a filter with a cosine that it is


def split_features(model: Model) -> tuple[list[Operator], Model]:
    """The layers before any learned weights, if a transform is among them, and the network."""
    transform = next((x for x in model.operators if spectra_of(x) or has(x, Trait.FOURIER)), None)
    if not transform:
        return [], model
    earlier = model.operators[: model.operators.index(transform) + 1]
    leading = without_dead(earlier, transform.outputs)
    known, features = set(model.inputs), []
    for op in model.operators:
        is_fixed = known.issuperset(computed(op)) and not has(op, Trait.VARIABLE) and _is_fixed(op)
        if op in leading or is_fixed:
            features.append(op)
            known.update(op.outputs)
    wiring = Wiring.of(model)
    for op in features[::-1]:  # the last moves are quicker in int8
        readers = [reader for y in op.outputs for reader in wiring.readers(y)]
        is_move = has(op, Trait.MOVEMENT) and not has(op, Trait.JOIN)
        if is_move and not any(reader in features for reader in readers):
            features.remove(op)
    layers = [op for op in model.operators if op not in features]
    made: set[Tensor] = {*model.inputs, *(y for op in features for y in op.outputs)}
    read = dict.fromkeys([*(x for op in layers for x in op.inputs), *model.outputs])
    inputs = [x for x in read if x in made]
    network = replace(model, inputs=inputs, operators=layers, flatbuffer=None, original=None)
    return features, Model.of(unfused(network))


def with_features(model: Model, features: list[Operator], network: Model) -> Model:
    """The whole of a model again, in the operators of a file."""
    whole = replace(network, inputs=model.inputs, operators=[*features, *network.operators])
    return replace(whole, operators=renumbered(unfused(whole).operators))


def _is_fixed(op: Operator) -> bool:
    """Anything but learned weights. Those of a filter bank or a cosine transform are not."""
    if not has(op, Trait.MULTIPLY_ADDS):
        return not any(x.is_variable for x in op.inputs)
    if not (layer := as_products(op)):
        return False
    weights, count = layer.weights, layer.weights.shape[1]
    if (weights >= 0).all() or len(weights) > count:
        return bool((weights >= 0).all())
    cosines = np.cos(np.pi / count * np.outer(range(len(weights) + 1), np.arange(count) + 0.5))
    lengths = np.outer(np.linalg.norm(weights, axis=1), np.linalg.norm(cosines, axis=1))
    return bool((abs(weights @ cosines.T) > _COSINE * lengths).any(1).all())
