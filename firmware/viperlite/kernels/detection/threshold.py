"""The decoder's one piece of state, which the host writes first and a program may write again."""

import math
import struct


def pack_threshold(threshold: float) -> bytes:
    """With its logit, for the scores that have yet to go through a sigmoid."""
    odds = max(threshold, 1e-30) / max(1 - threshold, 1e-30)
    return struct.pack("<2f", threshold, math.log(odds))
