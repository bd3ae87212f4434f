"""FrameHistory: the layer that gathers the new frames of each hop into those of a window."""

from typing import NamedTuple

import numpy as np

from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.front_ends.spectra.lowering import from_the_compiler
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import copy, copy_bytes
from viperlite_tools.lower.shared.views import View, width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program


class Queue(NamedTuple):
    """It holds `depth` frames, and each hop adds `new` ones. The oldest are the window's."""

    frames: range  # which of the window's
    new: int
    depth: int


def frame_history(
    new: Tensor, window: Tensor, queues: list[Queue], places: np.ndarray, hops: int
) -> Operator:
    """`places` are [frames, bands] in `window`. Runs end early until there have been `hops`."""
    return signal_operator(
        "FrameHistory", [new], [window], queues=queues, strides=strides_of(places), hops=hops
    )


def strides_of(places: np.ndarray) -> tuple[int, int] | None:
    """From frame to frame and from band to band, if the places lie so evenly."""
    frames, bands = places.shape
    for strides in ((bands, 1), (1, frames)):
        if np.array_equal(places, np.tensordot(strides, np.indices(places.shape), 1)):
            return strides
    return None


@lowering(
    "FrameHistory", "any -> any", rules=(from_the_compiler,), options=("queues", "strides", "hops")
)
def lower(op: Operator, program: Program) -> None:
    x, y, width = op.inputs[0], op.output, width_of(op.output)
    bands, new, oldest = x.shape[1], program.address(x), []
    row = width * bands
    for queue in op.options["queues"]:
        held = new
        if kept := row * (queue.depth - queue.new):
            held = program.state("frames", bytes(row * queue.depth))
            copy_bytes(program, held, held + row * queue.new, kept)
            copy_bytes(program, held + kept, new, row * queue.new)
        oldest.append((queue.frames, held))
        new += row * queue.new
    if op.options["hops"] > 1:
        remaining = program.state("countdown", np.array([op.options["hops"]], "<i4"))
        program.step(kernel("countdown"), cycles=0, remaining=remaining, period=1)
    strides = tuple(width * each for each in op.options["strides"])
    for frames, held in oldest:
        shape, dst = (len(frames), bands), program.address(y) + strides[0] * frames.start
        copy(program, View(dst, shape, strides, width), View(held, shape, (row, width), width))
