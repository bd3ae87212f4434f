"""Seeded ONNX models that make a spectrogram of a sound, in the ways that people write one."""

import numpy as np
from scipy.signal import get_window, lfilter

from tests_host.helpers.onnx_models import FIXTURES, original_results, written

EXPORTS = FIXTURES.with_name("spectra")
LENGTHS = (64, 100, 400, 90, 256, 75, 480, 134, 98, 61, 154)
_POWERS = {
    1: "p = ReduceL2<keepdims=0>(z, last)",
    2: "s = Mul(z, z) p = ReduceSum<keepdims=0>(s, last)",
    1.5: "a = ReduceL2<keepdims=0>(z, last) p = Pow(a, power)",
    3: "a = ReduceL2<keepdims=0>(z, last) p = Pow(a, power)",
    "floored": "s = ReduceSumSquare<keepdims=0>(z, last) f = Add(s, tiny) p = Sqrt(f)",
}
_DECIBELS = "c = Max(b, tiny) n = Log(c) d = Mul(n, decibels)"
_ENDS = {
    "log": "c = Add(b, tiny) y = Log(c)",
    "decibels": _DECIBELS + " y = Transpose<perm=[0,2,1]>(d)",
    "top_db": _DECIBELS + " m = ReduceMax(d) l = Sub(m, top) y = Max(d, l)",
    "mfcc": _DECIBELS + " e = MatMul(d, cosines) y = Transpose<perm=[0,2,1]>(e)",
    "centred": _DECIBELS + " m = ReduceMean(d, frames) y = Sub(d, m)",
    "scaled": _DECIBELS + " y = Mul(d, gains)",
}
_STACKED = "u = Unsqueeze(re, last) v = Unsqueeze(im, last) z = Concat<axis=-1>(u, v)"
_FRAMED = "g = Gather<axis=1>(padded, taps) t = Mul(g, window) "
_TRANSFORMS = {
    "STFT": "t = Unsqueeze(padded, last) z = STFT(t, hop, window)",
    "DFT": _FRAMED + "u = Unsqueeze(t, last) z = DFT<axis=2, onesided=1>(u)",
    "MatMul": _FRAMED + "re = MatMul(t, real) im = MatMul(t, imaginary) " + _STACKED,
    "Conv": "t = Unsqueeze(padded, frames) g = Conv<strides=[{hop}]>(t, waves) "
    "u = Reshape(g, halves) z = Transpose<perm=[0,3,2,1]>(u)",
}


def spectrogram(folder, seed, size=None, network="", **fixed):
    """Its file, its count of samples, and its hop. `network` goes on from `y` to `scores`."""
    rng = np.random.default_rng(seed)

    def choose(name, choices):
        return fixed.get(name, list(choices)[seed % len(choices)])

    length = choose("length", LENGTHS)
    hop = fixed.get("hop", int(rng.integers(length // 4, length + 10)))
    size, bins, bands = size or 9 * hop + length + seed % 3, length // 2 + 1, 12
    shape = choose("window", ("hann", "hamming", "blackman", "hann", "boxcar", "short", "hann"))
    short = np.pad(get_window("hann", length - 20), 10)
    window = short if shape == "short" else get_window(shape, length)
    mode = choose("mode", ("reflect", "none", "constant", "reflect", "edge", "none", "reflect"))
    margin = 0 if mode == "none" else length // 2
    starts = np.arange(0, size + 2 * margin - length + 1, hop)
    waves = np.fft.rfft(np.eye(length))
    corners = (bins - 1) * np.linspace(0.05, 1, bands + 2) ** 2  # the lowest filters may be empty
    filters = [np.interp(range(bins), corners[n : n + 3], (0, 1, 0)) for n in range(bands)]
    power = choose("power", _POWERS)
    body = [
        f'padded = Pad<mode="{mode.replace("none", "constant")}">(x, margins)',
        _TRANSFORMS[choose("transform", _TRANSFORMS)].format(hop=hop),
        _POWERS[power],
        "b = MatMul(p, filters)" if fixed.get("filtered", True) else "b = Identity(p)",
        _ENDS[choose("end", _ENDS)],
        network,
    ]
    constants = {
        "margins": [0, margin, 0, margin],
        "last": [-1],
        "frames": [1],
        "hop": hop,
        "window": window,
        "taps": starts[:, None] + np.arange(length),
        "real": waves.real,
        "imaginary": waves.imag,
        "waves": np.vstack([waves.real.T, waves.imag.T])[:, None] * window,
        "halves": [1, 2, bins, -1],
        "power": float(power != "floored" and power),
        "filters": np.transpose(filters),
        "tiny": fixed.get("tiny", 1e-6),
        "decibels": 10 / np.log(10),
        "top": 30.0,
        "cosines": np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, range(5))) / 4,
        "gains": (bands,),
        "hidden": (8, bands, 3),
        "on_cepstra": (8, 5, 3),
        "classes": (8, 3),
    }
    text, output = " ".join(body), "scores" if network else "y"
    used = {name: x for name, x in constants.items() if f" {name})" in text or f" {name}," in text}
    return written(folder, f"float[1,{size}] x", text, outputs=output, **used), size, hop


def sounds(count, seed=0):
    """PCM: a vowel that swells over faint noise, the same at a few counts, and loud noise."""
    rng = np.random.default_rng(seed)
    pulses = np.arange(count) % rng.integers(70, 130) == 0
    poles = [0.97 * np.exp(sign * 1j * angle) for angle in (0.25, 0.6) for sign in (1, -1)]
    vowel = lfilter([1], np.poly(poles).real, pulses) * np.geomspace(0.01, 1, count)
    vowel /= abs(vowel).max()
    noise = rng.standard_normal(count)
    signals = 30000 * vowel + noise, 6 * vowel + noise / 2, (20000 * noise).clip(-32768, 32767)
    return np.rint(signals).astype(np.int16)


def expected(path, windows):
    """ONNX Runtime's first output for each window of PCM."""
    rows = np.float32(windows)[:, None] / 32768
    return np.array([next(iter(each.values())) for each in original_results(path, rows)])
