"""The image block: RGB bytes to values from 0 to 1, in the network's own type."""

import numpy as np

from viperlite.kernels.impulse.image import (
    COARSE_BITS,
    WHITE,
)
from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_type
from viperlite_tools.front_ends.signal_operator import signal_operator
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.fixed_point import quantize
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_words import bits
from viperlite_tools.lower.shared.lookup import look_up
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import Program, slices

CHANNELS = {"Grayscale": 1, "RGB": 3}


@block_type("image")
def operators(block: Block) -> list[Operator]:
    block.check_version(newest=1)
    if (channels := block.settings["channels"]) not in CHANNELS:
        raise block.refuse(f"its colour depth is {channels}, not {' or '.join(CHANNELS)}")
    block.check_size(block.samples.size // 3 * CHANNELS[channels])
    # The features are grey if there are fewer of them than bytes.
    return [
        signal_operator("IMAGE_PIXELS", [block.samples], [block.network_input or block.features()])
    ]


def _is_truncated(pixels: Tensor, features: Tensor) -> bool:
    """A device takes a short cut to grey for the usual int8 input, by which white is 254."""
    usual = ("int8", np.float32(1 / 255), -128)
    is_grey = features.size < pixels.size
    return is_grey and (features.dtype, np.float32(features.scale), features.zero_point) == usual


@lowering("IMAGE_PIXELS", "uint8 -> int8|uint8|float32")
def lower(op: Operator, program: Program) -> None:
    x, y = op.inputs[0], op.output
    grey, floats = x.size // y.size == 3, y.dtype == "float32"
    if not grey and not floats:
        look_up(program, x, y, lambda values: quantize(values / 255, y))
        return
    lowest, coarse, ends = 0, np.zeros(1, np.uint8), np.zeros(1, "<i4")
    truncated = _is_truncated(x, y)
    if not floats:
        program.overwrite(y, x)
        lowest = np.iinfo(y.dtype).min
    if not floats and not truncated:
        levels = quantize(np.arange(WHITE + 1) / WHITE, y).astype(int) - lowest
        coarse = levels[:: 1 << COARSE_BITS].astype(np.uint8)
        ends = np.searchsorted(levels, np.arange(1, 257)).astype("<i4")
    cycles = 650 if floats else 130
    for part in slices(y.size, cycles):
        program.step(
            kernel("impulse.image", grey=grey, floats=floats, truncated=truncated),
            cycles=len(part) * cycles,
            src=program.address(x) + part.start * (x.size // y.size),
            dst=program.address(y) + part.start * (y.nbytes // y.size),
            count=len(part),
            factor=bits(1 / (WHITE if grey else 255)),
            lowest=lowest,
            coarse=coarse,
            ends=ends,
        )
