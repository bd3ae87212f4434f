"""FOMO: a grid with a score in each cell for the background, and one for each class."""

import math

from viperlite_tools.front_ends.detectors.heads import Head
from viperlite_tools.graph.detection import Columns, Decoding, Part, Rivals, Scoring
from viperlite_tools.kinds import Trait
from viperlite_tools.model.outputs import source_of
from viperlite_tools.model.pictures import grids_of

THRESHOLD = 0.5  # Edge Impulse's default
_MOST_OBJECTS = 400  # it is used for counting


def grid(head: Head) -> Decoding:
    model = head.model
    output, threshold = model.outputs[0], model.front_end and model.front_end.object_threshold
    grids, traits = grids_of(model, output, head.picture), source_of(model, output).traits
    unsure = [] if Trait.SOFTMAX in traits or model.front_end else grids
    sure = [x for x in unsure if head.sums_to_one(Columns(output, x.reshape(-1, x.shape[2])))]
    if sure or Trait.WEIGHTED in traits:  # weights give logits, unless their values show otherwise
        grids = sure
    if not grids or (places := grids[0]).shape[2] < 2:
        raise head.mismatch("a grid with a softmax over the background and the classes")
    rows, columns, classes = places[..., 1:].shape
    return Decoding(
        [Part(Columns(output, places.reshape(rows * columns, -1))[1:])],
        classes,
        THRESHOLD if threshold is None else threshold,
        scoring=Scoring.GRID,
        rivals=Rivals.NONE,
        background=True,
        grid=(rows, columns),
        most=min(_MOST_OBJECTS, rows * columns, classes * rows * math.ceil(columns / 2)),
    )
