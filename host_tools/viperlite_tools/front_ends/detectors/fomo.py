"""FOMO: a grid with a score in each cell for the background, and one for each class."""

import math

from viperlite_tools.front_ends.detectors.heads import Head
from viperlite_tools.front_ends.detectors.layouts import grid_of
from viperlite_tools.graph.detection import Columns, Decoding, Part, Rivals, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.outputs import source_of

THRESHOLD = 0.5  # Edge Impulse's default
_MOST_OBJECTS = 400  # it is used for counting


def grid(head: Head) -> Decoding:
    model = head.model
    threshold = model.front_end and model.front_end.object_threshold
    found = grid_of(head, 2, lambda grid: head.sums_to_one(grid.cells))
    if not found or not _has_a_softmax(head, found.cells):
        raise head.mismatch("a grid with a softmax over the background and the classes")
    cells, rows, columns = found
    objects = head.without_background(cells)
    classes = objects.count
    return Decoding(
        [Part(objects)],
        classes,
        THRESHOLD if threshold is None else threshold,
        scoring=Scoring.GRID,
        rivals=Rivals.NONE,
        background=head.is_background_first,
        grid=(rows, columns),
        most=min(_MOST_OBJECTS, rows * columns, classes * rows * math.ceil(columns / 2)),
    )


def _has_a_softmax(head: Head, cells: Columns) -> bool:
    """As its last layer, or as far as its values show."""
    traits = source_of(head.model, cells.tensor).traits
    if Trait.SOFTMAX in traits:
        return Trait.PROBABILITY in traits  # and not their logarithms
    if traits & (Trait.WEIGHTED | Trait.GATE):
        return head.sums_to_one(cells)
    return bool(head.seen(cells).min() > -0.01)  # logits are often negative
