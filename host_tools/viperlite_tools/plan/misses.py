"""Estimates the lines that a stage moves between the data cache and PSRAM.

What was used longest ago makes room. So bytes that come round again are still there if all that
is touched meanwhile fits the cache, and are gone if it does not. A line that is written is fetched
first, and later written back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from viperlite_tools.codegen.data_cache import CACHE_BYTES, LINE_BYTES

# Fitted to the emulated board. The runtime is in the cache too, and its sets fill unevenly.
_ALL_KEPT, _ALL_LOST = CACHE_BYTES * 5 // 8, CACHE_BYTES * 5 // 4
_RECORD_BYTES = 640  # of a layer's steps, and what the runtime touches for them


class Footprint(NamedTuple):
    """The bytes that one layer of a stage touches."""

    read: int  # of tensors from before the stage
    written: int  # of tensors that outlast it
    rows: int  # of its output, if that is never whole
    scratch: int
    blocks: Sequence[int]  # of constants, perhaps empty. It goes over its input once for each


def share_lost(nbytes: float) -> float:
    """Of that many bytes, by the time that they come round again."""
    return min(max((nbytes - _ALL_KEPT) / (_ALL_LOST - _ALL_KEPT), 0), 1)


def round_bytes(layers: Sequence[Footprint], rounds: int) -> float:
    """What each round of a sweep touches. Its layers have their scratch in the same place."""
    own = sum((x.read + x.written) / rounds + x.rows + sum(x.blocks) for x in layers)
    return own + max(x.scratch for x in layers)


def missed_lines(layers: Sequence[Footprint], rounds: int, model_bytes: int) -> list[float]:
    """For each layer. `model_bytes` are all that a run touches."""
    whole = sum(x.read + x.written + x.rows + max(x.blocks, default=0) for x in layers)
    since_last_run = share_lost(model_bytes)
    since_last_stage = share_lost(whole + max(x.scratch for x in layers))
    since_last_round = share_lost(round_bytes(layers, rounds))
    return [
        (
            since_last_run * (sum(x.blocks) + _RECORD_BYTES * bool(x.blocks))
            + since_last_stage * (x.read * len(x.blocks) + 2 * (x.written + x.rows) + x.scratch)
            + since_last_round * (rounds - 1) * (sum(x.blocks) + 2 * x.rows + x.scratch)
        )
        / LINE_BYTES
        for x in layers
    ]
