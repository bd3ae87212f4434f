"""SVDF: a dense layer whose last few results are filtered over time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import quantize_multiplier
from viperlite_tools.graph.windows import Axis
from viperlite_tools.kinds import bias_of, data_of, parameters_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.recurrent.layer_rules import (
    MAX_BATCHES,
    all_float,
    mismatch,
    misplaced,
    symmetric_weights,
)
from viperlite_tools.lower.recurrent.matrix_product import MatrixProduct
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy_bytes
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.lower.weighted.float_filters import FloatFilters, Strides, values_of
from viperlite_tools.lower.weighted.float_sums import rows_as_pixels, weigh
from viperlite_tools.lower.weighted.layer_rules import MAX_FLOAT_TAPS
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, Program, parts, words

TAP_CYCLES = 64
FILTER_CYCLES = 320
UNIT_CYCLES = 280


@dataclass(frozen=True)
class Svdf:
    x: Tensor  # [batch, depth]
    feature_weights: Tensor  # [filter, depth]
    time_weights: Tensor  # [filter, memory], the oldest first
    bias: Tensor | None
    state: Tensor  # [batch, filter * memory]
    y: Tensor  # [batch, unit]; a unit is the sum of `rank` neighbouring filters
    rank: int

    @classmethod
    def of(cls, op: Operator) -> Svdf:
        x, feature_weights, time_weights, *_, state = op.inputs
        bias = bias_of(op)
        return cls(x, feature_weights, time_weights, bias, state, op.output, op.options["rank"])


def svdf_inputs(op: Operator) -> str | None:
    """It has constant weights, an optional constant bias, and a variable as its state."""
    if len(op.inputs) + len(op.omitted) != 5 or op.omitted not in ((), (3,)):
        return f"it has {len(op.inputs)} inputs"
    *constants, state = parameters_of(op)
    return misplaced(constants, [state])


def svdf_shapes(op: Operator) -> str | None:
    """Its shapes agree: `rank` filters for each output, and a row of state for each batch."""
    layer = Svdf.of(op)
    if any(len(x.shape) != 2 for x in (layer.x, layer.time_weights, layer.y)):
        return f"time weights {layer.time_weights} take {layer.x} to {layer.y}"
    (batches, depth), units, memory = layer.x.shape, layer.y.shape[1], layer.time_weights.shape[1]
    filters = units * layer.rank
    return mismatch(
        (layer.feature_weights, (filters, depth)),
        (layer.time_weights, (filters, memory)),
        (layer.bias, (units,)),
        (layer.state, (batches, filters * memory)),
        (layer.y, (batches, units)),
    )


def svdf_batches(op: Operator) -> str | None:
    """It has at most 256 batches.

    Fix: Convert the model with a batch size of 1.
    """
    return f"its input is {data_of(op)}" if data_of(op).shape[0] > MAX_BATCHES else None


SVDF_RULES = (svdf_inputs, rules.not_empty, svdf_shapes, svdf_batches)
# asymmetric_quantize_inputs applies only to hybrid layers, whose weights have been expanded.
# proj_clip applies only to a projection.
SVDF_OPTIONS = ("rank", "fused_activation_function", "asymmetric_quantize_inputs")


def plain_or_relu(op: Operator) -> str | None:
    """Its activation is NONE or RELU. As in TFLM, only the output's range applies an int8 RELU.

    Fix: Make the activation a layer of its own.
    """
    activation = op.activation
    return None if activation in ("NONE", "RELU") else f"its fused activation is {activation}"


def sane_scales(op: Operator) -> str | None:
    """One step of a sum is less than 2^30 steps of the state, or of the output.

    Fix: Quantise with a representative data set that gives this layer outputs other than zero.
    """
    largest = max(_scales(Svdf.of(op)))
    return None if largest < 2**30 else f"it is {largest:g}"


@lowering(
    "SVDF",
    "int8 int8 int16 int32? int16 -> int8",
    "int8 int8 int8 int32? int8 -> int8",
    rules=(*SVDF_RULES, rules.quantized, symmetric_weights, plain_or_relu, sane_scales),
    options=SVDF_OPTIONS,
)
def lower_int8(op: Operator, program: Program) -> None:
    layer = Svdf.of(op)
    (batches, depth), units = layer.x.shape, layer.y.shape[1]
    weights, rank = layer.time_weights.values, layer.rank
    memory, unit_bytes = weights.shape[1], weights[:rank].nbytes
    program.count_macs(batches * (layer.feature_weights.size + weights.size))

    x = program.address(layer.x)
    vector = x if batches == 1 else None
    features = MatrixProduct(program, layer.feature_weights.values, layer.x.zero_point, vector)
    biases = -layer.state.zero_point * weights.reshape(units, -1).sum(1, dtype=np.int64)
    if layer.bias:
        biases += layer.bias.values
    (state_multiplier, state_shift), (multiplier, shift) = map(quantize_multiplier, _scales(layer))
    for batch in range(batches):
        features.multiply(x + batch * depth)
        for tile in parts(units, BLOCK_BYTES // (unit_bytes + 4 * rank + 4)):
            first, filters = batch * units + tile.start, slice(tile.start * rank, tile.stop * rank)
            program.step(
                kernel("svdf", bits=8 * weights.itemsize),
                cycles=len(tile) * (UNIT_CYCLES + rank * (FILTER_CYCLES + memory * TAP_CYCLES)),
                sums=features.sums + 4 * filters.start,
                sum_biases=words(features.biases[filters]),
                state=program.address(layer.state) + first * unit_bytes,
                weights=weights[filters],
                biases=words(biases[tile.start : tile.stop]),
                dst=program.address(layer.y) + first,
                units=len(tile),
                rank=rank,
                memory=memory,
                state_multiplier=state_multiplier,
                state_shift=state_shift,
                state_zero_point=layer.state.zero_point,
                multiplier=multiplier,
                shift=shift,
                zero_point=layer.y.zero_point,
            )


def _scales(layer: Svdf) -> list[float]:
    """From the features' sums to the state, and from its sums to the output."""
    stages = (
        (layer.x, layer.feature_weights, layer.state),
        (layer.state, layer.time_weights, layer.y),
    )
    return [x.scale * weights.scale / y.scale for x, weights, y in stages]


def short_memory(op: Operator) -> str | None:
    """Its rank times the length of its memory is at most 8,192.

    Fix: Use a shorter memory.
    """
    taps = Svdf.of(op).time_weights.size // op.output.shape[1]
    return f"it is {taps}" if taps > MAX_FLOAT_TAPS else None


@lowering(
    "SVDF",
    "float32 any+ -> float32",
    rules=(*SVDF_RULES, all_float, rules.known_activation, short_memory),
    options=SVDF_OPTIONS,
)
def lower_float32(op: Operator, program: Program) -> None:
    layer = Svdf.of(op)
    (batches, depth), units = layer.x.shape, layer.y.shape[1]
    filters, memory = layer.time_weights.shape
    state = program.address(layer.state)
    program.count_macs(batches * filters * (depth + memory))

    # Everything ages by one place, and each filter's last place takes the newest feature.
    if memory > 1:
        copy_bytes(program, state, state + FLOAT_BYTES, layer.state.nbytes - FLOAT_BYTES)
    weigh(
        program,
        FloatFilters(layer.feature_weights.values.T[None]),
        rows_as_pixels(batches, depth, filters * memory),
        program.address(layer.x),
        state + (memory - 1) * FLOAT_BYTES,
        strides=Strides(filter=memory * FLOAT_BYTES),
    )

    # The memories of a unit's filters lie end to end, as one channel under a window.
    weights, taps = layer.time_weights.values.reshape(units, -1), layer.rank * memory
    weigh(
        program,
        FloatFilters(weights.T[..., None], values_of(layer.bias), op.activation, depthwise=True),
        SlidingWindow(
            Axis(1),
            Axis(layer.state.size, taps, stride=filters * memory),
            FLOAT_BYTES,
            units * FLOAT_BYTES,
        ),
        state,
        program.address(layer.y),
        strides=Strides(channel=taps * FLOAT_BYTES),
    )
