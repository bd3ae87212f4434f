"""FOMO: a grid with a score in each cell for the background, and one for each class."""

import math

from viperlite_tools.front_ends.detectors.heads import Head
from viperlite_tools.front_ends.detectors.layouts import grid_of
from viperlite_tools.graph.detection import Decoding, Part, Rivals, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.outputs import source_of

THRESHOLD = 0.5  # Edge Impulse's default
_MOST_OBJECTS = 400  # it is used for counting


def grid(head: Head) -> Decoding:
    model = head.model
    threshold = model.front_end and model.front_end.object_threshold
    found = grid_of(head, 2, lambda grid: head.sums_to_one(grid.cells))
    is_raw = Trait.WEIGHTED in source_of(model, model.outputs[0]).traits
    if not found or (is_raw and not head.sums_to_one(found.cells)):
        raise head.mismatch("a grid with a softmax over the background and the classes")
    cells, rows, columns = found
    classes = cells.count - 1
    return Decoding(
        [Part(cells[1:])],
        classes,
        THRESHOLD if threshold is None else threshold,
        scoring=Scoring.GRID,
        rivals=Rivals.NONE,
        background=True,
        grid=(rows, columns),
        most=min(_MOST_OBJECTS, rows * columns, classes * rows * math.ceil(columns / 2)),
    )
