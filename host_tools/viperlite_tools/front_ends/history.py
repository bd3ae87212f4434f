"""The layer that gathers a stream's hops into a frame, and its frames into a network's input."""

from dataclasses import replace

import numpy as np

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program


def history(part: Tensor, whole: Tensor, period: int) -> Operator:
    """It ends each run early until `whole` is full, and then lets every `period`th run go on."""
    return signal_operator("StreamHistory", [part], [whole], period=period)


def with_period(stream: Graph, samples: int) -> Graph:
    """A keyword model that gives a result every so many samples."""
    assert stream.front_end
    hop = stream.front_end.stride
    hop_ms = 1000 * hop / stream.front_end.rate
    *_, old = (op for op in stream.operators if op.kind == "StreamHistory")
    frames = old.output.size // old.inputs[0].size
    if samples % hop or samples > frames * hop:
        raise UsageError(
            f"{stream.name} takes a frame every {hop_ms:g}ms ({hop} samples): give a stride that "
            f"is a multiple of that, up to {frames * hop_ms:g}ms"
        )
    new = replace(history(old.inputs[0], old.output, samples // hop), index=old.index)
    return replace(stream, operators=[new if op is old else op for op in stream.operators])


def whole_words(op: Operator) -> str | None:
    """The input is a multiple of 4 bytes, and the output is not smaller."""
    x, y = op.inputs[0], op.output
    fits = "period" in op.options and x.nbytes % 4 == 0 and 0 < x.size <= y.size
    return None if fits else f"{x} gives {y}"


@lowering(
    "StreamHistory",
    "int8 -> int8",
    "int16 -> int16",
    "int32 -> int32",
    rules=(whole_words,),
    options=("period",),
)
def lower(op: Operator, program: Program) -> None:
    x, y = op.inputs[0], op.output
    parts = -(-y.size // x.size)
    history = program.state(y.name, bytes(parts * x.nbytes))
    program.alias(y, history)
    program.step(
        kernel("tflm_signal.history"),
        cycles=2 * parts * x.nbytes,
        src=x,
        history=history,
        countdown=program.state("countdown", np.array([parts], "<i4")),
        period=op.options["period"],
        kept_bytes=(parts - 1) * x.nbytes,
        new_bytes=x.nbytes,
    )
