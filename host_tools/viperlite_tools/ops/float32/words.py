"""Floats as the words that kernels' records hold."""

import numpy as np

from viperlite_tools.fixed_point import ACTIVATION_RANGES

FLOAT_BYTES = 4
LARGEST = float(np.finfo(np.float32).max)


def bits(value: float) -> int:
    return int(np.float32(value).view(np.int32))


def limits(activation: str | None) -> dict[str, int]:
    """The fields `low` and `high`. As in TFLM, even "NONE" stops at the largest finite float."""
    low, high = (
        np.clip(ACTIVATION_RANGES[activation], -LARGEST, LARGEST)
        if activation
        else (-np.inf, np.inf)
    )
    return {"low": bits(low), "high": bits(high)}
