"""The raw block: the samples of some axes, scaled."""

from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_type
from viperlite_tools.front_ends.edge_impulse.waves import gather
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator
from viperlite_tools.lower.registry import lowering
from viperlite_tools.table.program import Program


@block_type("raw")
def operators(block: Block) -> list[Operator]:
    block.check_version(newest=1)
    block.check_size(block.samples.shape[0] * len(block.axes))
    scale = float(block.settings["scale_axes"])
    return [
        signal_operator(
            "RAW_SAMPLES", [block.samples], [block.features()], axes=block.axes, scale=scale
        )
    ]


@lowering("RAW_SAMPLES", "float32 -> float32", options=("axes", "scale"))
def lower(op: Operator, program: Program) -> None:
    x, y, axes, scale = op.inputs[0], op.output, op.options["axes"], op.options["scale"]
    count, columns = x.shape
    if axes != tuple(range(columns)):
        for position, axis in enumerate(axes):
            src, dst = program.address(x) + 4 * axis, program.address(y) + 4 * position
            gather(program, src, columns, dst, len(axes), count, scale)
    elif scale == 1:
        program.alias(y, program.address(x))
    else:
        program.overwrite(y, x)
        gather(program, program.address(x), 1, program.address(y), 1, x.size, scale)
