"""Layers that cost nothing on the board, because a neighbour or `predict()` does their work."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, is_product, operand

_LONG_ROW = 64  # values: shorter sums of squares do not repay a kernel of their own
_LOWEST = {"int8": -128, "float32": np.finfo(np.float32).min}


def absorb_dequantizing(graph: Graph) -> Graph:
    """Let a decoder read a detector's integers, of which it converts only a few."""
    wiring, operators, bypassed = Wiring.of(graph), [], set()

    def stored(x: Tensor) -> Tensor:
        op = wiring.writer(x)
        if not op or not has(op, Trait.CONVERSION) or not _is_float_and_integer(x, op.inputs[0]):
            return x
        if x not in graph.outputs and wiring.only_reader(x):
            bypassed.add(op)
        return op.inputs[0]

    for op in graph.operators:
        reads_integers = has(op, Trait.DEQUANTIZES)
        operators.append(
            replace(op, inputs=list(map(stored, op.inputs))) if reads_integers else op
        )
    return replace(graph, operators=[op for op in operators if op not in bypassed])


def unwrap_floats(graph: Graph) -> Graph:
    """Let the integer tensors inside float conversions be the model's inputs and outputs.

    An image then never sits in RAM at four bytes a value.
    """
    wiring = Wiring.of(graph)
    inner: dict[Tensor, Tensor] = {}
    operators = []
    for op in graph.operators:
        if has(op, Trait.CONVERSION) and _wraps_an_input(op, graph, wiring):
            inner[op.inputs[0]] = op.output
        elif has(op, Trait.CONVERSION) and _wraps_an_output(op, graph, wiring):
            inner[op.output] = op.inputs[0]
        else:
            operators.append(op)
    return replace(
        graph,
        inputs=[inner.get(tensor, tensor) for tensor in graph.inputs],
        outputs=[inner.get(tensor, tensor) for tensor in graph.outputs],
        operators=operators,
    )


def _wraps_an_input(op: Operator, graph: Graph, wiring: Wiring) -> bool:
    real, stored = op.inputs[0], op.output
    is_private = real in graph.inputs and wiring.only_reader(real) is op
    return _is_float_and_integer(real, stored) and is_private and stored not in graph.outputs


def _wraps_an_output(op: Operator, graph: Graph, wiring: Wiring) -> bool:
    stored, real = op.inputs[0], op.output
    is_private = real in graph.outputs and not wiring.readers(real)
    return _is_float_and_integer(real, stored) and is_private and stored not in graph.inputs


def _is_float_and_integer(real: Tensor, stored: Tensor) -> bool:
    return real.dtype == "float32" and not stored.dtype.startswith("float")


def _absorbed(
    graph: Graph, as_options: Callable[[Operator, Wiring], dict[str, Any] | None]
) -> Graph:
    """Without each layer that can be options of its readers. They read its input instead."""
    wiring, operators = Wiring.of(graph), []
    absorbed: dict[Tensor, tuple[Tensor, dict[str, Any]]] = {}
    for op in graph.operators:
        if options := as_options(op, wiring):
            absorbed[op.output] = op.inputs[0], options
        elif op.inputs and op.inputs[0] in absorbed:
            x, options = absorbed[op.inputs[0]]
            operators.append(replace(op, inputs=[x, *op.inputs[1:]], options=op.options | options))
        else:
            operators.append(op)
    return replace(graph, operators=operators)


def absorb_padding(graph: Graph) -> Graph:
    """Give a PAD's rows and columns to the windows that read it, which pad for nothing."""
    return _absorbed(graph, _as_padding)


def _as_padding(op: Operator, wiring: Wiring) -> dict[str, Any] | None:
    if has(op, Trait.PAD) and not wiring.is_output(op.output) and _can_absorb(op, wiring):
        return {"explicit_padding": op.inputs[1].values[1:3].tolist()}
    return None


def _can_absorb(pad: Operator, wiring: Wiring) -> bool:
    image, margins = pad.inputs[:2]
    return (
        len(image.shape) == 4
        and not margins.values[[0, 3]].any()
        and not image.is_variable
        and image.quantization == pad.output.quantization
        and all(_pads_alike(reader, pad) for reader in wiring.readers(pad.output))
    )


def _pads_alike(reader: Operator, pad: Operator) -> bool:
    """A convolution's own padding is zeros. A maximum passes over it, as over the lowest value."""
    if not has(reader, Trait.WINDOWED) or reader.options["padding"] != "VALID":
        return False
    if filler := operand(pad, "filler"):
        return reader.kind == "MAX_POOL_2D" and filler.values.item() == _LOWEST.get(filler.dtype)
    return has(reader, Trait.WEIGHTED)


def absorb_squares(graph: Graph) -> Graph:
    """Let a float sum along rows square its own terms, as for a signal's RMS or its variance."""
    return _absorbed(graph, _as_squares)


def _as_squares(op: Operator, wiring: Wiring) -> dict[str, Any] | None:
    reader = wiring.only_reader(op.output) if _is_a_square(op) else None
    return {"squares": True} if reader and _sums_long_rows(reader) else None


def _is_a_square(op: Operator) -> bool:
    if not is_product(op) or op.activation != "NONE":
        return False
    x = op.inputs[0]
    return x is op.inputs[-1] and x.dtype == "float32" and x.data is None and not x.is_variable


def _sums_long_rows(op: Operator) -> bool:
    if not has(op, Trait.REDUCTION) or not has(op, Trait.SUMS):
        return False
    x, axes = op.inputs
    summed = [axis % len(x.shape) for axis in axes.values.flat] if x.shape else []
    length = x.size // op.output.size
    return length >= _LONG_ROW and math.prod(x.shape[min(summed) :]) == length
