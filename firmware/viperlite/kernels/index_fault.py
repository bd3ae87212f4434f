"""Raises an error if take_rows.py met an index out of range.

A kernel that calls Python stays viper, so this is apart from the one that does the work.
"""

from viperlite.kernels.language import Address, Record, inline, int32, ptr32, viper


class IndexFault(Record):
    fault: Address
    layer: int
    length: int


def out_of_range(layer: int, position: int, length: int) -> None:
    raise ValueError(
        "layer %d, GATHER: element %d of the indices is outside 0 to %d: check the model's input"
        % (layer, position, length - 1)
    )


@viper
def run(p: IndexFault) -> None:
    report(p)


@inline
def report(p: IndexFault) -> None:
    position = int32(ptr32(p.fault)[0])
    if position >= 0:
        out_of_range(p.layer, position, p.length)
