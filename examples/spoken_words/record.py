"""Stands in for a microphone: espeak-ng says each word in many voices, over noise.

`python record.py COUNT` writes so many of each, as recordings/WORD/N.flac. It needs
espeak-ng, numpy, scipy and soundfile.
"""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter, resample_poly

RATE = 16_000
WORDS = ["go", "noise", "stop", "yes"]
ACCENTS = ["en-gb", "en-us", "en-gb-scotland", "en-029"]
VOICES = ["m1", "m2", "m3", "m4", "m7", "f1", "f2", "f3", "f4"]


def spoken(word, rng):
    voice = f"{rng.choice(ACCENTS)}+{rng.choice(VOICES)}"
    pitch, speed = str(rng.integers(25, 75)), str(rng.integers(130, 200))
    command = ["espeak-ng", "--stdout", "-z", "-v", voice, "-p", pitch, "-s", speed, word]
    sound, rate = soundfile.read(io.BytesIO(subprocess.check_output(command)))
    return resample_poly(np.trim_zeros(sound), RATE, rate)[:RATE]


def second_of(word, rng):
    noise = lfilter([1], [1, -rng.uniform(0, 0.95)], rng.standard_normal(RATE))
    sound = noise / noise.std() * 10 ** rng.uniform(-3.7, -2.2)
    if word != "noise":
        speech = spoken(word, rng)
        start = rng.integers(RATE - len(speech) + 1)
        sound[start : start + len(speech)] += speech / abs(speech).max() * rng.uniform(0.1, 0.8)
    return sound


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 150
    rng = np.random.default_rng(count)
    for word in WORDS:
        folder = Path("recordings", word)
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            soundfile.write(folder / f"{number}.flac", second_of(word, rng), RATE, "PCM_16")
