"""What TensorFlow computes for each MFCC front end, from a second of our own signals.

With tensorflow installed, `python -m tests_host.helpers.mfcc_vectors` writes the file anew.
"""

import functools
import importlib
from pathlib import Path

import numpy as np

from tests_host.helpers.audio_blocks import signals
from tests_host.helpers.graphs import single, tensor

PATH = Path(__file__).parents[1] / "fixtures/mfcc_vectors.npz"
RATE = 16_000
SIGNALS = signals(RATE)
SIGNALS["word"] = np.pad(signals(6000)["vowel"], (3000, 7000))  # between digital silences
SIGNALS["offset"] = SIGNALS["hiss"] - 3000  # with no sample above zero
# By name: the front end, its window and stride in samples, the features' shape, and the signals.
CASES = {
    "dnn": ("tf_mfcc", 640, 640, (25, 10), ["vowel", "noise", "silence"]),
    "cnn": ("tf_mfcc", 640, 320, (49, 10), list(SIGNALS)),
    "tutorial": ("tf_mfcc", 480, 160, (98, 40), ["word"]),
    "uneven": ("tf_mfcc:25/90", 400, 1440, (11, 13), ["vowel"]),
    "mlperf": ("mlperf_kws", 480, 320, (49, 10), list(SIGNALS)),
}


@functools.cache
def known_features():
    return dict(np.load(PATH))


def passing(shape, dtype="float32", **quantization):
    """A network that gives its features back."""
    x, y = (tensor((1, *shape), dtype, **quantization) for _ in range(2))
    return single("RESHAPE", [x], y)


def from_operators(tf, pcm, window, stride, count):
    sound = np.float32(pcm[:, None] / 32768)
    powers = tf.raw_ops.AudioSpectrogram(
        input=sound, window_size=window, stride=stride, magnitude_squared=True
    )
    return tf.raw_ops.Mfcc(spectrogram=powers, sample_rate=RATE, dct_coefficient_count=count)[0]


def from_signal(tf, pcm, window, stride, count):
    """MLPerf's script divides by the highest sample even if that is 0, and then has only NaNs."""
    magnitudes = abs(tf.signal.stft(np.float32(pcm / max(pcm.max(), 1)), window, stride))
    filters = tf.signal.linear_to_mel_weight_matrix(40, magnitudes.shape[1], RATE, 20, 4000)
    logarithms = tf.math.log(magnitudes @ filters + 1e-6)
    return tf.signal.mfccs_from_log_mel_spectrograms(logarithms)[:, :count]


def write():
    tf, vectors = importlib.import_module("tensorflow"), {}
    for case, (front_end, window, stride, (_, count), names) in CASES.items():
        compute = from_signal if front_end == "mlperf_kws" else from_operators
        for name in names:
            vectors[f"{case}/{name}"] = compute(tf, SIGNALS[name], window, stride, count).numpy()
    np.savez_compressed(PATH, **vectors)


if __name__ == "__main__":
    write()
