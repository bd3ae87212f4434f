"""Puts the layers of a signal front end around a network, as ordinary operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from viperlite_tools.graph import Extension, FrontEnd, Graph, Operator, Reference, Tensor


def signal_operator(
    kind: str,
    inputs: list[Tensor],
    outputs: list[Tensor],
    options: dict[str, Any],
    reference: Reference,
) -> Operator:
    """An operator that TFLM does not have, and what `verify` checks it against."""
    return Operator(kind, inputs, outputs, options, custom_options=b"", reference=reference)


def attach(
    network: Graph,
    samples: Tensor,
    before: Sequence[Operator],
    after: Sequence[Operator] = (),
    *,
    extensions: Sequence[Extension] = (),
    **front_end: Any,
) -> Graph:
    """A model that takes `samples`, of which the layers `before` make the network's input.

    Its outputs are the network's, then those of the layers `after` that none of them reads.
    """
    read = {tensor for op in after for tensor in op.inputs}
    added = [tensor for op in after for tensor in op.outputs if tensor not in read]
    operators = [*before, *network.operators, *after]
    return replace(
        network,
        inputs=[samples],
        outputs=[*network.outputs, *added],
        operators=[replace(op, index=index) for index, op in enumerate(operators)],
        flatbuffer=None,
        front_end=FrontEnd(network=network, **front_end),
        extensions=tuple(extensions),
    )
