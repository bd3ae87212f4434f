"""Flags that few rows have set.

Such a row shows the flag's effect at one point only. On other rows it adds to other values, and
goes beyond ranges that end there.
"""

import numpy as np

from viperlite_tools.model import Model
from viperlite_tools.model.state import is_stream
from viperlite_tools.quantizer.rows import Rows

_RARE = 0.05  # of the rows
_COPIES = 64  # of each flag. One that so many rows have set needs none


def with_rare_flags(graph: Model, rows: Rows, is_usual: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Usual rows, each with one rare flag set; and for each, the row that its flag is from.

    A flag is any value that is the same in all but a few rows. No more rows are made than given.
    """
    if is_stream(graph) or graph.options.pixel_range:  # neither has values that stand alone
        return rows.where(np.zeros(len(rows), bool)), np.zeros(0, int)
    table = np.hstack([array.reshape(len(rows), -1) for array in rows.arrays])
    is_set = (table != np.quantile(table, 0.5, 0, method="lower")) & np.isfinite(table)
    counts = is_set.sum(0)
    flags = np.flatnonzero((counts > 0) & (counts <= _RARE * len(rows)) & (counts < _COPIES))
    generator = np.random.default_rng(0)
    columns = generator.permutation(flags.repeat(_COPIES))[: len(rows)]
    donors = np.array([generator.choice(np.flatnonzero(is_set[:, n])) for n in columns], int)
    hosts = generator.choice(np.flatnonzero(is_usual), len(columns))
    made = table[hosts]
    made[np.arange(len(made)), columns] = table[donors, columns]
    parts = np.split(made, np.cumsum([x.size for x in graph.inputs])[:-1], 1)
    arrays = [
        part.reshape(len(made), *array.shape[1:]).astype(array.dtype)
        for part, array in zip(parts, rows.arrays, strict=True)
    ]
    truths = None if rows.truths is None else rows.truths[hosts]
    return Rows(arrays, np.ones(len(made), bool), rows.sources[donors], truths), donors
