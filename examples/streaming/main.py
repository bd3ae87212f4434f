"""Runs on the board, after `viperlite flash level.tflite`."""

import viperlite

SAMPLES = [1, 1, 1, 1, 5, 5, 5, 5, 2, 2, 2, 2, 0, 0, 0, 0]  # in place of a sensor

with viperlite.load("level") as model:
    for count, sample in enumerate(SAMPLES, 1):
        result = model.predict([sample])
        if result is not None:  # three runs in four end at the circular buffer
            (mean,), (peak,) = result
            print(f"sample {count}: mean {mean}, peak {peak}")
