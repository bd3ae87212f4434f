"""An LSTM's tensors by name, and the rules that hold for it in any type."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import kind_of, operand, parameters_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.recurrent.layer_rules import MAX_BATCHES, mismatch, misplaced

MAX_ROWS = 8192
# The optional parts of an LSTM, by a word in the roles of their inputs.
_LSTM_VARIANTS = {
    "peephole": "peepholes",
    "projection": "a projection",
    "normalisation": "layer normalisation",
}


@dataclass(frozen=True)
class Lstm:
    x: Tensor
    input_weights: list[Tensor]  # for the input, forget, cell and output gates
    recurrent_weights: list[Tensor]
    biases: list[Tensor]
    hidden: Tensor
    cell: Tensor
    y: Tensor
    time_major: bool

    @classmethod
    def of(cls, op: Operator) -> Lstm:
        x, *matrices, hidden, cell = op.inputs
        parameters = matrices[:4], matrices[4:8], matrices[8:]
        return cls(x, *parameters, hidden, cell, op.output, op.options["time_major"])

    @property
    def batches(self) -> int:
        return self.x.shape[1 if self.time_major else 0]

    @property
    def times(self) -> int:
        return self.x.shape[0 if self.time_major else 1]

    @property
    def depth(self) -> int:
        return self.x.shape[2]

    @property
    def units(self) -> int:
        return self.y.shape[2]

    def rows(self, batch: int) -> range:
        """The rows of `x` and `y` that are one batch's sequence."""
        if self.time_major:
            return range(batch, self.batches * self.times, self.batches)
        return range(batch * self.times, (batch + 1) * self.times)


def by_unit(gates: list[Tensor]) -> np.ndarray:
    """The gates' rows as one array, with each unit's four together."""
    return np.stack([gate.values for gate in gates], 1).reshape(-1, *gates[0].shape[1:])


def plain_lstm(op: Operator) -> str | None:
    """It has four gates, and no peepholes, projection or layer normalisation.

    Fix: Build the layer with keras.layers.LSTM, which has none of them.
    """
    roles = kind_of(op).inputs
    present = [role for role in roles if operand(op, role)]
    plain = [role for role in roles if not any(word in role for word in _LSTM_VARIANTS)]
    if present == plain and len(op.inputs) == len(plain):
        return None
    found = [name for word, name in _LSTM_VARIANTS.items() if any(word in x for x in present)]
    if "input weights" not in present:
        found.append("no input gate")
    return f"it has {' and '.join(found) or f'{len(op.inputs)} inputs'}"


def lstm_inputs(op: Operator) -> str | None:
    """Its weights and biases are constants, and its two states are variables."""
    *constants, hidden, cell = parameters_of(op)
    return misplaced(constants, [hidden, cell])


def lstm_shapes(op: Operator) -> str | None:
    """Its shapes agree: an output row for each input row, and a row of state for each batch."""
    layer = Lstm.of(op)
    if len(layer.x.shape) != 3 or len(layer.y.shape) != 3:
        return f"{layer.x} gives {layer.y}"
    units = layer.units
    return mismatch(
        (layer.y, (*layer.x.shape[:2], units)),
        *((weights, (units, layer.depth)) for weights in layer.input_weights),
        *((weights, (units, units)) for weights in layer.recurrent_weights),
        *((bias, (units,)) for bias in layer.biases),
        *((state, (layer.batches, units)) for state in (layer.hidden, layer.cell)),
    )


def lstm_length(op: Operator) -> str | None:
    """It has at most 256 batches, and 8,192 time steps in all of them together.

    Fix: Convert with a batch size of 1 and a shorter sequence; the state carries over.
    """
    layer = Lstm.of(op)
    too_long = layer.batches > MAX_BATCHES or layer.batches * layer.times > MAX_ROWS
    return f"its input is {layer.x}" if too_long else None


def tanh_activation(op: Operator) -> str | None:
    """Its activation is TANH.

    Fix: Leave the layer's activation at Keras's default, or export it with unroll=True.
    """
    return None if op.activation == "TANH" else f"its activation is {op.activation}"


LSTM_RULES = (plain_lstm, lstm_inputs, rules.not_empty, lstm_shapes, lstm_length, tanh_activation)
LSTM_OPTIONS = (
    "fused_activation_function",
    "cell_clip",
    "proj_clip",
    "time_major",
    "asymmetric_quantize_inputs",
)
