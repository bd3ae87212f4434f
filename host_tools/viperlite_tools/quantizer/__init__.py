"""A float32 network and rows in, an int8 network out: fold, balance, measure, choose, convert."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from viperlite_tools.graph import Graph, Operator
from viperlite_tools.quantizer import layers
from viperlite_tools.quantizer.balancing import balance
from viperlite_tools.quantizer.conversion import Converter, Plan
from viperlite_tools.quantizer.folding import fold
from viperlite_tools.quantizer.loss import Loss
from viperlite_tools.quantizer.ranges import Ranges
from viperlite_tools.quantizer.rows import Rows
from viperlite_tools.quantizer.search import search
from viperlite_tools.quantizer.simulation import is_stream, simulate

Reason = Literal["accuracy", "feature scales", "no int8 form"]


@dataclass(frozen=True)
class KeptLayer:
    """One that computes in more than 8 bits."""

    index: int  # in the quantised network
    kind: str
    dtype: str
    reason: Reason


def quantize_network(
    network: Graph, rows: Rows, trial_rows: int, progress: Callable[[str, int, int | None], None]
) -> tuple[Graph, list[KeptLayer]]:
    """Ranges come from all the rows, and each choice of types is tried on `trial_rows` of them."""
    progress("calibrating", 0, 2)
    graph = fold(network)
    scalers = balance(graph, rows)
    progress("calibrating", 1, 2)
    converter = Converter(graph, Ranges(graph, rows, [op.output for op in scalers]))
    progress("calibrating", 2, 2)

    trial, trials = rows.few(trial_rows, is_stream(network)), itertools.count()
    loss = Loss(network, simulate(network, trial), trial.truths)

    def loss_of(plan: Plan) -> float:
        progress("choosing types", next(trials), None)
        return loss(simulate(converter.convert(plan)[0], trial))

    plan = search(converter, dict.fromkeys(scalers, "float32"), loss_of)
    quantized, origins = converter.convert(plan)

    def reason(op: Operator) -> Reason:
        if op in scalers:
            return "feature scales"
        return "accuracy" if converter.type_of(op, "int8") == "int8" else "no int8 form"

    kept = [
        KeptLayer(op.index, op.kind, op.output.dtype, reason(origin))
        for op, origin in zip(quantized.operators, origins, strict=True)
        if origin and op.outputs and op.output.dtype in ("int16", "float32")
        if op.kind not in layers.CHOOSING or converter.type_of(origin, "int8") != "int8"
    ]
    return quantized, kept
