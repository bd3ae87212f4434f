"""Layers that cost nothing on the board, because a neighbour or `predict()` does their work."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor, readers_of

_LOWEST = {"int8": -128, "float32": np.finfo(np.float32).min}


def fuse(graph: Graph) -> Graph:
    """The graph that the board runs. Each operator keeps its `index`; the fused ones are gone."""
    return _absorb_padding(_unwrap_floats(graph))


def _is_built_in(op: Operator, *kinds: str) -> bool:
    """A layer that a user's kernel has taken over is never fused."""
    return op.kind in kinds and not op.lowering


def _unwrap_floats(graph: Graph) -> Graph:
    """Let the integer tensors inside float conversions be the model's inputs and outputs.

    An image then never sits in RAM at four bytes a value.
    """
    readers = readers_of(graph.operators)
    inner: dict[Tensor, Tensor] = {}
    operators = []
    for op in graph.operators:
        if _converts(op, "QUANTIZE", op.inputs, op.outputs) and (
            op.inputs[0] in graph.inputs
            and readers[op.inputs[0]] == [op]
            and not {op.inputs[0], op.output} & set(graph.outputs)
        ):
            inner[op.inputs[0]] = op.output
        elif _converts(op, "DEQUANTIZE", op.outputs, op.inputs) and (
            op.output in graph.outputs
            and not readers[op.output]
            and op.inputs[0] not in graph.inputs
        ):
            inner[op.output] = op.inputs[0]
        else:
            operators.append(op)
    return replace(
        graph,
        inputs=[inner.get(tensor, tensor) for tensor in graph.inputs],
        outputs=[inner.get(tensor, tensor) for tensor in graph.outputs],
        operators=operators,
    )


def _converts(op: Operator, kind: str, reals: list[Tensor], integers: list[Tensor]) -> bool:
    return (
        _is_built_in(op, kind) and reals[0].dtype == "float32" and integers[0].dtype != "float16"
    )


def _absorb_padding(graph: Graph) -> Graph:
    """Give a PAD's rows and columns to the windows that read it, which pad for nothing."""
    readers = readers_of(graph.operators)
    pads: dict[Tensor, Operator] = {}
    operators = []
    for op in graph.operators:
        if (
            _is_built_in(op, "PAD", "PADV2")
            and op.output not in graph.outputs
            and _can_absorb(op, readers[op.output])
        ):
            pads[op.output] = op
        elif op.inputs and (pad := pads.get(op.inputs[0])):
            options = op.options | {"explicit_padding": pad.inputs[1].values[1:3].tolist()}
            operators.append(replace(op, inputs=[pad.inputs[0], *op.inputs[1:]], options=options))
        else:
            operators.append(op)
    return replace(graph, operators=operators)


def _can_absorb(pad: Operator, readers: list[Operator]) -> bool:
    x = pad.inputs[0]
    kinds = ("CONV_2D", "DEPTHWISE_CONV_2D")
    if len(pad.inputs) > 2:  # a maximum passes over the lowest value, as it does over padding
        is_lowest = pad.inputs[2].values.item() == _LOWEST.get(x.dtype)
        kinds = ("MAX_POOL_2D",) if is_lowest else ()
    return (
        len(x.shape) == 4
        and not pad.inputs[1].values[[0, 3]].any()
        and not x.is_variable
        and x.quantization == pad.output.quantization
        and all(_is_built_in(op, *kinds) and op.options["padding"] == "VALID" for op in readers)
    )
