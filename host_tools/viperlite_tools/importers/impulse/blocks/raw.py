from ....graph import Operator
from ....ops.signal.raw import raw_operator
from . import Block, block


@block("raw")
def operators(b: Block) -> list[Operator]:
    if b.version != 1:
        raise b.refuse(f"it is version {b.version}, and viperlite knows version 1")
    b.check_size(b.samples.shape[0] * len(b.axes))
    return [raw_operator(b.samples, b.features(), b.axes, float(b.settings["scale_axes"]))]
