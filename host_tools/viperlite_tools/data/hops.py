"""Whole windows of a sound, as the hops that a model with a streamed spectrogram takes."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from viperlite_tools.data.rows import Row
from viperlite_tools.graph import Tensor
from viperlite_tools.model.values import to_raw


def as_hops(windows: Iterable[Row], hop: Tensor) -> Iterator[Row]:
    """A window that follows another in its recording adds one hop. Any other starts afresh."""
    for row in windows:
        samples = row.arrays[0].ravel()
        hops = np.pad(samples, (-len(samples) % hop.size, 0)).reshape(-1, hop.size)
        *earlier, last = (to_raw(hop, each) for each in hops[-1 if row.time else 0 :])
        for number, each in enumerate(earlier):
            yield replace(row, arrays=[each], saturated=0, time=0, continues=number > 0)
        yield replace(row, arrays=[last], continues=bool(earlier))
