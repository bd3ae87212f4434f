"""Exports with MFE, MFCC and spectrogram blocks, signals for them, and their known features.

fixtures/audio_blocks.npz has the features that Edge Impulse's C++ SDK computes from these signals,
under the keys "CASE/SIGNAL". It is the SDK in edgeimpulse/firmware-espressif-esp32 at c6bb00d266.
Where it magnifies its own rounding errors, on a steady signal, the fixture has 0. MFE's versions 1
and 2 are from a build with EIDSP_QUANTIZE_FILTERBANK=0, which leaves weights unrounded.
"""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests_host.helpers.impulses import Dsp, Export, linear_network
from viperlite_tools import api

_FILTERS = {"num_filters": 32, "fft_length": 256, "low_frequency": 0, "high_frequency": 0}
_FRAMES = {"frame_length": 0.02, "frame_stride": 0.02}
DEFAULTS = {
    "mfe": _FRAMES | _FILTERS | {"win_size": 101, "noise_floor_db": -52},
    "mfcc": _FRAMES | _FILTERS | {"num_cepstral": 13, "win_size": 101, "pre_cof": 0.98}
    | {"pre_shift": 1},
    "spectrogram": _FRAMES | {"fft_length": 128, "noise_floor_db": -52, "show_axes": True},
}  # fmt: skip
STEPS = {"mfe": 1 / 256, "mfcc": 0.04, "spectrogram": 1 / 255}  # as trained networks have them
# The SDK's logarithms are approximate, which can round an MFE feature to the next 256th.
TOLERANCES = {"mfe": 1.01 / 256, "mfcc": 0.005, "spectrogram": 0.001}


@dataclass(frozen=True)
class Case:
    kind: str
    version: int
    size: int
    settings: dict
    window: int = 2400
    rate: float = 16000
    unit: float | None = None  # a sensor's value for one step of PCM; None for a microphone
    dtype: str = "int8"  # of the network
    step: float = 0

    def export(self):
        is_sensor = self.unit is not None
        settings = DEFAULTS[self.kind] | self.settings
        block = Dsp(self.kind, self.size, (int(is_sensor),), self.version, settings)
        weights = np.random.default_rng(1).uniform(-1, 1, (3, self.size)) / np.sqrt(self.size)
        network = linear_network(weights, np.zeros(3), self.step or STEPS[self.kind], self.dtype)
        sensor = "ACCELEROMETER" if is_sensor else "MICROPHONE"
        return Export(
            [block],
            window=self.window,
            axes=("x", "y", "z") if is_sensor else ("audio",),
            rate=self.rate,
            network=network,
            more=f"#define EI_CLASSIFIER_SENSOR EI_CLASSIFIER_SENSOR_{sensor}",
        )

    def graph(self, folder):
        return api.open_model(self.export().write(folder))

    def windows(self):
        """By signal, the model's input. A sensor's block reads the second of three axes."""
        pcm = signals(self.window)
        if self.unit is None:
            return {name: each[:, None] for name, each in pcm.items()}
        other = np.full(self.window, 1e6)
        return {
            name: np.stack([other, each * self.unit, -other], axis=1).astype(np.float32)
            for name, each in pcm.items()
        }


# fmt: off
CASES = {
    "mfe1": Case("mfe", 1, 6 * 8, {  # its widest filters have over 22 bins a side
        "num_filters": 8, "fft_length": 1024, "low_frequency": 80, "win_size": 3}, step=1 / 127),
    "mfe2": Case("mfe", 2, 7 * 40, {  # some of its filters are empty
        "num_filters": 40, "fft_length": 128, "frame_length": 0.0251}, step=1 / 127),
    "mfe3": Case("mfe", 3, 7 * 20, {"num_filters": 20, "low_frequency": 300}),
    "mfe3 from 0 Hz": Case("mfe", 3, 3 * 64, {"num_filters": 64, "frame_stride": 0.05}),
    "mfe4 corner": Case("mfe", 4, 2 * 32, {  # exact logarithms would move one to the next bin
        "low_frequency": 54, "fft_length": 512, "frame_stride": 0.1}),
    "mfe4 at 62.5 Hz": Case("mfe", 4, 3 * 8, {
        "num_filters": 8, "fft_length": 64, "frame_length": 0.5, "frame_stride": 0.5},
        window=100, rate=62.5, unit=0.1, dtype="float32"),
    "mfe4": Case("mfe", 4, 4 * 40, {
        "num_filters": 40, "frame_length": 0.0251, "frame_stride": 0.04, "fft_length": 512,
        "high_frequency": 7000, "noise_floor_db": -72}),
    "mfe4 sensor": Case("mfe", 4, 9 * 8, {
        "num_filters": 8, "fft_length": 64, "frame_length": 0.5, "frame_stride": 0.25,
        "noise_floor_db": -120}, window=250, rate=100, unit=0.01, dtype="float32"),
    "mfcc1": Case("mfcc", 1, 6 * 13, {"low_frequency": 300, "high_frequency": 4000}),
    "mfcc1 from 0 Hz": Case("mfcc", 1, 9 * 13, {}, rate=11020),  # 220.4 samples to a frame
    "mfcc2": Case("mfcc", 2, 17 * 7, {
        "num_cepstral": 7, "num_filters": 10, "fft_length": 128, "frame_length": 0.01,
        "frame_stride": 0.0125, "win_size": 5, "pre_cof": 0.9, "pre_shift": 2}, rate=11025),
    "mfcc3": Case("mfcc", 3, 7 * 8, {
        "num_cepstral": 8, "num_filters": 8, "win_size": 0, "pre_cof": 0.0}, dtype="float32"),
    "mfcc4": Case("mfcc", 4, 7 * 13, {}),
    "mfcc4 sensor": Case("mfcc", 4, 12 * 5, {
        "num_cepstral": 5, "num_filters": 6, "fft_length": 32, "win_size": 11}, window=240,
        rate=1000, unit=1e-4, dtype="float32"),
    "spectrogram2 sensor": Case("spectrogram", 2, 4 * 9, {  # quiet ones are not stretched
        "fft_length": 16, "frame_length": 0.2, "frame_stride": 0.4}, window=104, rate=62.5,
        unit=1e-2, dtype="float32"),
    "spectrogram3": Case("spectrogram", 3, 3 * 65, {"frame_stride": 0.05}),
    "spectrogram3 sensor": Case("spectrogram", 3, 8 * 9, {
        "fft_length": 16, "frame_length": 0.2, "frame_stride": 0.2, "noise_floor_db": -100},
        window=104, rate=62.5, unit=1e-4),
    "spectrogram4": Case("spectrogram", 4, 2 * 129, {"fft_length": 256, "frame_stride": 0.1},
                         step=0.02),
    "spectrogram4 sensor": Case("spectrogram", 4, 7 * 33, {
        "fft_length": 64, "frame_length": 0.5, "frame_stride": 0.25, "noise_floor_db": -100},
        window=200, rate=100, unit=1e-3, dtype="float32"),
}
# fmt: on


def signals(count):
    """16-bit PCM. Times and frequencies are those of 16 kHz."""
    time = np.arange(count) / 16000
    noise = np.random.RandomState(count).uniform(-1, 1, count)  # this generator never changes
    pitch = 2 * np.pi * (110 * time + 150 * time**2)
    formants = (
        (np.exp(-(((n - 6) / 2) ** 2)) + 0.3 * np.exp(-(((n - 19) / 3) ** 2))) * np.sin(n * pitch)
        for n in range(1, 30)
    )
    waves = {
        "vowel": 4000 * sum(formants) * np.hanning(count) ** 2 + 20 * noise,
        "noise": 3000 * noise,
        "tone": 20000 * np.sin(2 * np.pi * 440 * time),
        "steady": np.resize(30000 * np.sin(2 * np.pi * np.arange(16) / 16), count),
        "silence": 0 * time,
        "hiss": 1.4 * noise,
        "waking": np.where(np.arange(count) > 0.6 * count, 300, 1.4) * noise,
        "full scale": 1e9 * np.sin(2 * np.pi * 3320 * time + 1),
        "burst": np.where(np.arange(count) > 0.45 * count, 1e9 * noise, 0),
    }
    return {name: np.clip(w.round(), -32768, 32767).astype(np.int16) for name, w in waves.items()}


@functools.cache
def known_features():
    return dict(np.load(Path(__file__).parents[1] / "fixtures" / "audio_blocks.npz"))
