"""Puts the layers of a signal front end around a network, as ordinary operators."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.history import with_period
from viperlite_tools.graph import Extension, FrontEnd, Graph, Operator, Tensor, renumbered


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
        operators=renumbered(operators),
        flatbuffer=None,
        front_end=FrontEnd(network=network, **front_end),
        extensions=tuple(extensions),
    )


def attach_stream(
    network: Graph,
    samples: Tensor,
    before: Sequence[Operator],
    rate: int,
    warm_up: int,
    detector: Operator | None = None,
) -> Graph:
    """A model that takes a hop of PCM a run, and has its first result after `warm_up` samples."""
    hop = samples.size
    detected = detector.output if detector else None
    return attach(
        network,
        samples,
        before,
        [detector] if detector else [],
        extensions=[
            Extension("scores", {"scores": detected} if detected else {}),
            Extension(
                "pcm", {"stride": hop, "detected": detected, "streams": True}, samples.nbytes
            ),
        ],
        kind="audio",
        features=network.inputs[0],
        axes=("audio",),
        rate=rate,
        stride=hop,
        streaming=True,
        warm_up=warm_up,
        detected=detected,
    )


def with_stride(graph: Graph, stride: int | str) -> Graph:
    """`stride` is a number of samples, or a time such as "250ms" or "1.5s"."""
    front_end = graph.front_end
    if not front_end or front_end.kind == "image" or front_end.detected:
        fix = (
            "leave out --stride"
            if front_end
            else "give --axes or --sound too, or leave out --stride"
        )
        raise UsageError(f"{graph.name} does not slide a window over a recording: {fix}")
    samples = _samples_in(str(stride), front_end.rate)
    if samples < 1:
        time = f" ({1000 / front_end.rate:g}ms)" if front_end.rate else ""
        raise UsageError(
            f"{stride!r} is not a stride. Give a number of samples or a time, such as 250ms, "
            f"of one sample{time} or more"
        )
    if front_end.streaming:
        return with_period(graph, samples)
    extensions = [
        replace(each, settings=each.settings | {"stride": samples})
        if "stride" in each.settings
        else each
        for each in graph.extensions
    ]
    return replace(
        graph, front_end=replace(front_end, stride=samples), extensions=tuple(extensions)
    )


def _samples_in(stride: str, rate: float) -> int:
    """0 for text that is neither a count nor a time."""
    if re.fullmatch(r"\d{1,7}", stride):
        return int(stride)
    time = re.fullmatch(r"(\d{0,7}\.?\d{1,7}) ?(m?s)", stride)
    if not time:
        return 0
    if not rate:
        raise UsageError(f"a stride of {stride} needs the sample rate: give --rate")
    number, unit = time.groups()
    return round(float(number) * rate / (1000 if unit == "ms" else 1))
