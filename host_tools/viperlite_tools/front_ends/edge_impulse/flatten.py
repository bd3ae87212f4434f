"""The flatten block: statistics of each axis, and a moving average over windows."""

import numpy as np

from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_type
from viperlite_tools.front_ends.edge_impulse.waves import (
    MAX_SAMPLES,
    STATISTICS,
    Wave,
    gather,
)
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_arithmetic import fold, fold_rows
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES
from viperlite_tools.lower.shared.views import View
from viperlite_tools.table.program import Address, Program

MAX_WINDOWS = 10_000


@block_type("flatten")
def operators(block: Block) -> list[Operator]:
    block.check_version(newest=1)
    windows = int(block.settings.get("moving_avg_num_windows", 0))
    if not 0 <= windows <= MAX_WINDOWS:
        raise block.refuse(f"its moving average has {windows:,} windows, not 0 to {MAX_WINDOWS:,}")
    block.check_window(MAX_SAMPLES)
    chosen = tuple(x for x in STATISTICS if block.settings.get(x))  # early exports have four
    per_axis = len(chosen) + 1 if windows else len(chosen)
    block.check_size(per_axis * len(block.axes))
    scale = float(block.settings["scale_axes"])
    # With `windows`, an axis's last feature is the mean of its averages in that many runs.
    options = {"axes": block.axes, "scale": scale, "statistics": chosen, "windows": windows}
    return [signal_operator("FLATTEN_STATISTICS", [block.samples], [block.features()], **options)]


@lowering(
    "FLATTEN_STATISTICS", "float32 -> float32", options=("axes", "scale", "statistics", "windows")
)
def lower(op: Operator, program: Program) -> None:
    count, columns = op.inputs[0].shape
    samples, features = program.address(op.inputs[0]), program.address(op.output)
    axes, chosen, windows = (op.options[name] for name in ("axes", "statistics", "windows"))
    scratch, width = Wave.scratch(program, count), op.output.size // len(axes)
    # Without a place of its own, the average waits where the moving one will be.
    names = [*chosen, "average"] if windows and "average" not in chosen else chosen
    for row, axis in enumerate(axes):
        wave = scratch.load(samples + 4 * axis, count, columns, op.options["scale"])
        wave.centre(**{name: features + 4 * (row * width + n) for n, name in enumerate(names)})
    if windows:
        averages, moving = features + 4 * names.index("average"), features + 4 * len(chosen)
        _average_over_runs(program, averages, moving, len(axes), width, windows)


def _average_over_runs(
    program: Program, src: Address, dst: Address, count: int, stride: int, runs: int
) -> None:
    """Of `count` floats that lie `stride` apart, in the latest `runs`, or in as many as there are.

    The history has a row for each run, which ends in a 1. The sum of those is the divisor.
    """
    width = count + 1
    history = program.state("averages", bytes(FLOAT_BYTES * runs * width))
    latest = history + FLOAT_BYTES * (runs - 1) * width
    gather(program, history + FLOAT_BYTES * width, 1, history, 1, (runs - 1) * width, 1)
    gather(program, src, stride, latest, 1, count, 1)
    gather(program, program.constant(np.ones(1, "<f4")), 1, latest + FLOAT_BYTES * count, 1, 1, 1)
    columns = View(history, (width, runs), (FLOAT_BYTES, FLOAT_BYTES * width), FLOAT_BYTES)
    sums = fold_rows(program, "ADD", 0, columns).address
    divisor = View(sums + FLOAT_BYTES * count, (), (), FLOAT_BYTES)
    fold(program, "DIV", View(sums, (count,), (FLOAT_BYTES,), FLOAT_BYTES), divisor)
    gather(program, sums, 1, dst, stride, count, 1)
