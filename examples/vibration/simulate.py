"""Writes recordings of a made-up fan at 1,800 rpm: three axes in milli-g, at 400 Hz."""

from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)


def record(path, seconds, knocks=0, rattle=0):
    time = np.arange(400 * seconds)[:, None] / 400
    turn = 2 * np.pi * 30 * time + 0.5 * np.sin(2 * time) + rng.uniform(0, 7)
    samples = [0, 0, 1000] + [120, 90, 40] * np.sin(turn + np.array([0, 1.6, 0.4]))
    samples += [25, 20, 30] * np.sin(2 * turn) + rng.normal(0, 8, samples.shape)
    samples += knocks * np.maximum(0, np.sin(0.9 * turn)) ** 20 * np.cos(2 * np.pi * 150 * time)
    samples += rattle * np.sin(3.5 * turn)
    Path(path).parent.mkdir(exist_ok=True)
    np.savetxt(path, samples, "%.0f", ",", header="ax,ay,az", comments="")


record("normal.csv", 4)
record("test/normal.csv", 1)
record("test/bearing.csv", 1, knocks=150)
record("test/loose.csv", 1, rattle=25)
