"""Finds scores that measure a distance, such as an autoencoder's error.

They are calibrated on normal rows, and exist to tell of others. Ranges that end where the rows do
would cap them below any useful threshold.
"""

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import ACTIVATION_RANGES
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, data_of, has, weights_of
from viperlite_tools.model import Model
from viperlite_tools.passes.fusion import as_affine
from viperlite_tools.quantizer import layers
from viperlite_tools.quantizer.conversion import LayerTypes
from viperlite_tools.quantizer.ranges import Bounds, widen
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.quantizer.simulation import simulate

_REACH = 8  # how many times farther from the mean the made-up anomalies lie than the rows
_MOST = 0.75  # of them, for which a distance has to leave its usual values on the same side


def room_for_distances(graph: Model, rows: Rows, bounds: Bounds) -> LayerTypes:
    """Widens `bounds` and gives the least types, so that any such scores keep rising.

    The distance itself is computed in float32. The network before it is int16, whose further bits
    go to ranges that hold made-up anomalies.
    """
    wiring = Wiring.of(graph)
    tails = [_tail(y, wiring) for y in graph.outputs]
    suspects = [n for n, tail in enumerate(tails) if any(_drops_signs(op, wiring) for op in tail)]
    if not suspects:
        return {}
    reached: Bounds = {}

    def watch(tensor: Tensor, values: np.ndarray) -> None:
        finite = values[np.isfinite(values)]
        widen(reached, tensor, (float(finite.min(initial=0)), float(finite.max(initial=0))))

    anomalies = replace(rows, arrays=[_far_from(graph, values) for values in rows.arrays])
    usual, unusual = simulate(graph, rows), simulate(graph, anomalies, watch)
    exact = {op for n in suspects if _departs(usual[n], unusual[n]) for op in tails[n]}
    if not exact:
        return {}
    for tensor, ends in reached.items():
        widen(bounds, tensor, ends)
    groups = layers.copies(graph)
    return {op: "float32" if exact & {*ops} else "int16" for ops in groups for op in ops}


def _tail(y: Tensor, wiring: Wiring) -> set[Operator]:
    """The layers between the last learnt weights and an output. Weights of one sign only sum."""
    tail, waiting = set[Operator](), [y]
    while waiting:
        op = wiring.writer(waiting.pop())
        if op and op not in tail and (not layers.multiply_adds(op) or _is_sum(op)):
            tail.add(op)
            waiting += (x for x in op.inputs if x not in _gates(op, wiring))
    return tail


def _is_sum(op: Operator) -> bool:
    return has(op, Trait.WEIGHTED) and np.ptp(np.sign(weights_of(op).values)) < 2


def _drops_signs(op: Operator, wiring: Wiring) -> bool:
    return has(op, Trait.MAGNITUDE) and not as_affine(op) and not _gates(op, wiring)


def _gates(op: Operator, wiring: Wiring) -> list[Tensor]:
    """Factors that only let more or less of another through, as in SiLU or squeeze-and-excite."""
    is_product = op.kind == "MUL" and op.inputs[0] is not op.inputs[1]
    return [x for x in op.inputs if is_product and _is_bounded(x, wiring)]


def _is_bounded(x: Tensor, wiring: Wiring) -> bool:
    while op := wiring.writer(x):
        clamp = op.kind if has(op, Trait.ACTIVATION) else op.activation
        is_clamped = np.isfinite(ACTIVATION_RANGES.get(clamp, np.inf)).all()
        if is_clamped or has(op, Trait.GATE | Trait.PROBABILITY):
            return True
        if affine := as_affine(op):
            x = affine.x
        elif has(op, Trait.RESHAPE | Trait.PERMUTES_AXES | Trait.SLICE):
            x = data_of(op)
        else:
            break
    return False


def _far_from(graph: Model, values: np.ndarray) -> np.ndarray:
    """Rows that stray both in the data's own directions and in all others."""
    if values.dtype != "float32":
        return values
    noise = np.random.default_rng(0).standard_normal(values.shape, np.float32) * values.std(0)
    far = values.mean(0) + _REACH * (values - values.mean(0) + noise)
    limits = graph.options.pixel_range or (0 if values.min() >= 0 else -np.inf, np.inf)
    return far.clip(*sorted(limits))


@np.errstate(all="ignore")
def _departs(usual: np.ndarray, unusual: np.ndarray) -> bool:
    """A normalisation multiplies too, but stays in bounds. A likelihood falls."""
    before, after = (each.reshape(len(each), -1).mean(1, float) for each in (usual, unusual))
    low, high = np.quantile(before, [0.1, 0.9])
    margin = high - low + 1e-3 * abs(usual.astype(float)).mean()
    return max(np.mean(after > high + margin), np.mean(after < low - margin)) > _MOST
