"""Signals of our own, and the features that Edge Impulse's C++ SDK gave for them.

fixtures/signal_vectors.json is from the SDK in edgeimpulse/firmware-espressif-esp32 at c6bb00d266.
Each case is one block on some of the SIGNALS. The features that a case lists in "from_python" are
those of edgeimpulse/processing-blocks at 9b0ceb2: docs/edge-impulse.md says where the SDK errs.
"""

import json
from pathlib import Path

import numpy as np

from tests_host.helpers.impulses import Dsp, Export

RATE = 100.0
SIGNALS = ("m/s2", "g", "counts", "offset", "resting", "tiny", "tap", "constant")
VECTORS = json.loads((Path(__file__).parents[1] / "fixtures/signal_vectors.json").read_text())
_MAXIMUM_AND_MOVING = {"moving_avg_num_windows": 3} | dict.fromkeys(
    ["average", "minimum", "rms", "stdev", "skewness", "kurtosis"], False
)
MOVING_AVERAGE = Export([Dsp("flatten", 4, (0, 2), 1, _MAXIMUM_AND_MOVING)], 2024, 20, SIGNALS)
# Its features for signals(120), one window after another.
MOVING_AVERAGES = [
    [17.501, 12.4292, 22008.0, 3582.9],
    [8.6392, 9.04823, 23162.0, 3067.65],
    [17.5507, 10.7009, 25849.0, 2676.92],
    [17.4417, 10.7441, 24543.0, 2514.77],
    [9.2465, 11.0477, 24553.0, 3733.2],
    [18.6257, 11.4289, 28108.0, 6299.08],
]


def signals(count):
    """A column for each of SIGNALS."""
    noise = np.random.RandomState(count).standard_normal((8, count))  # a frozen stream
    time = np.arange(count) / RATE
    tones = [np.sin(2 * np.pi * hertz * time + hertz) for hertz in (0.13, 1.7, 4.3, 19)]
    columns = [
        np.round(2 * tones[0] + 6 * tones[1] + tones[3] + 0.3 * noise[0] + 9.81, 4),
        np.round(0.4 * tones[1] ** 2 + 0.7 * tones[2] + 0.01 * noise[1] - 1, 4),
        np.round(9000 * tones[0] + 18_000 * tones[2] + 3000 * tones[3] + 40 * noise[2]),
        np.round(30_000 + 20 * tones[1] + 8 * noise[3]),
        np.round(9.81 + 0.02 * noise[4], 3),
        1e-5 * (tones[2] + noise[5]),
        np.round(0.02 * noise[6] + 80 * (np.arange(count) == count // 3), 4),
        np.full(count, 512.0),
    ]
    return np.stack(columns, axis=1)


def export_of(cases):
    """All the cases, which have the same window, as blocks side by side."""
    blocks = [
        Dsp(c["block"], len(c["features"]), tuple(c["axes"]), c["version"], c["settings"])
        for c in cases
    ]
    return Export(blocks, window=cases[0]["window"], axes=SIGNALS, rate=RATE)


def assert_close(actual, expected, what=""):
    """Within 0.5% or 0.005."""
    actual, expected = np.ravel(actual), np.ravel(expected)
    wrong = np.flatnonzero(~(abs(actual - expected) <= 0.005 * np.maximum(1, abs(expected))))
    assert not wrong.size, f"{what}: features {wrong} are {actual[wrong]}, not {expected[wrong]}"
