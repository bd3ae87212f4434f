"""Which way an output lies. A shape can often be read both ways, and only one gives the boxes."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from viperlite_tools.errors import UsageError
from viperlite_tools.front_ends.detectors.heads import Head
from viperlite_tools.graph.detection import Columns
from viperlite_tools.model.pictures import elongation, grids_of

Reading = TypeVar("Reading")


class Grid(NamedTuple):
    cells: Columns  # a row for each
    rows: int
    columns: int


def narrowed(readings: list[Reading], *signs: Callable[[Reading], bool | None]) -> list[Reading]:
    """A sign that speaks for one reading rules out those that it speaks against.

    It gives None for a reading of which it shows nothing. The surest signs come first.
    """
    for sign in signs:
        if len(readings) > 1 and any(verdicts := list(map(sign, readings))):
            readings = [x for x, each in zip(readings, verdicts, strict=True) if each is not False]
    return readings


def grid_of(head: Head, least_channels: int, sign: Callable[[Grid], bool]) -> Grid | None:
    """The first output, with the help of a family's own sign. None if it has too few channels."""
    output, given = head.model.outputs[0], head.model.options.channels
    grids = [
        Grid(Columns(output, places.reshape(-1, places.shape[2])), *places.shape[:2])
        for channels, places in grids_of(output)
        if given in (None, channels)
    ]
    grids = narrowed(
        grids,
        lambda grid: head.follows_channels(grid.cells),
        lambda grid: elongation(grid.rows, grid.columns, head.picture) <= 2,
        lambda grid: grid.cells.count >= least_channels,
        sign,
        lambda grid: elongation(grid.rows, grid.columns, head.picture) == 1,
    )
    grids = [grid for grid in grids if grid.cells.count >= least_channels]
    if len(grids) > 1:
        raise UsageError(
            f"{head.model.name} gives {output}, and does not show which axis holds each cell's "
            "values. Give --channels first, as PyTorch has them, or --channels last"
        )
    return grids[0] if grids else None
