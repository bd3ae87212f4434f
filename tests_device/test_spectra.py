"""Fourier transforms and spectrograms inside a model, against ONNX Runtime and LiteRT."""

import json

import numpy as np
import pytest
import soundfile

from tests_device.helpers.boards import LOCAL, QUICK
from tests_device.helpers.programs import floats, load, value
from tests_host.helpers.onnx_models import original_results, written
from tests_host.helpers.spectrograms import EXPORTS, expected, sounds, spectrogram
from viperlite_tools import api
from viperlite_tools.api.spot_check import spot_check
from viperlite_tools.errors import ModelError
from viperlite_tools.graph.spectra import spectra_of

ON_ONE_BOARD = pytest.mark.boards(QUICK)
NETWORK = """h = Conv(y, hidden) r = Relu(h)
    m = ReduceMean<keepdims=0>(r, last) scores = MatMul(m, classes)"""

FEED = """
def listen(size):
    m.reset()
    view = memoryview(pcm)
    for start in range(0, len(pcm), size):
        if locked(m.feed, view[start : start + size]):
            print([size, min(start + size, len(pcm)), list(array("I", bytes(m.output(0))))])
"""


def kinds(model):
    return [op.kind for op in model.graph.operators]


def outputs(model, inputs):
    return np.array([result.output for result in model.run(inputs)])


def recording(folder, samples):
    soundfile.write(folder / "sound.wav", samples, 8000)
    return folder / "sound.wav"


def windows(samples, size, stride):
    return np.lib.stride_tricks.sliding_window_view(samples, size)[::stride]


def assert_same_features(board, folder, seed):
    path, size, _ = spectrogram(folder, seed)
    model, pcm = board.load(path), sounds(size, seed)
    assert kinds(model)[0] == "FrameSpectra"
    np.testing.assert_allclose(outputs(model, pcm / 32768), expected(path, pcm), atol=0.05)


@ON_ONE_BOARD
@pytest.mark.parametrize(
    ("shape", "node"),
    [
        *((f"2,{n},1", "DFT<axis=1, onesided=1>(x)") for n in (2, 3, 30, 49, 202, 2000)),
        ("1,12,3,1", "DFT<axis=1>(x, ten)"),
        ("2,7,2", "DFT<axis=1>(x, ten)"),
        ("2,9,2", "DFT<axis=1, inverse=1>(x)"),
        ("2,33,1", "STFT<onesided=0>(x, four, window)"),
    ],
)
def test_a_transform_that_is_a_layer_of_its_own(board, tmp_path, shape, node):
    path = written(tmp_path, f"float[{shape}] x", f"y = {node}", ten=10, four=4, window=(10,))
    model = board.load(path)
    assert "RFFT2D" in kinds(model)
    assert model.assert_matches_tflm(rows=1).matches_original


@ON_ONE_BOARD
@pytest.mark.parametrize("seed", [0, 2, 3, 5, 6, 7, 9, 10, 11])
def test_each_way_to_write_a_spectrogram_is_one_layer(board, tmp_path, seed):
    assert_same_features(board, tmp_path, seed)


@pytest.mark.parametrize("seed", [1, 4, 8])
def test_on_every_chip(board, tmp_path, seed):
    assert_same_features(board, tmp_path, seed)


@pytest.mark.boards("local", "emulated-esp32")  # without an FPU, and with one
def test_a_mean_of_squares_is_one_pass(board, tmp_path):
    body = "s = Mul(x, x) y = ReduceMean(s, last)"
    path = written(tmp_path, "float[6,99] x", body, last=[-1])
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(6, 99)) * [[0], [1e-15], [1], [1e15], [1], [1]])
    x[4, 50], x[5, 7] = 1e4, np.nan
    model, [wanted] = board.load(path), original_results(path, [x])
    assert model.compiled.layers[0].fused
    _, [found] = model.session.remote.invoke([x.tobytes()])
    np.testing.assert_allclose(np.frombuffer(found, "f4"), wanted["y"].ravel(), rtol=2e-6)


@ON_ONE_BOARD
@pytest.mark.parametrize("length", [400, 401, 512])
def test_bins_80_db_below_the_strongest(board, tmp_path, length):
    """As a convolution, since ONNX Runtime's own STFT is not this accurate at such lengths."""
    plain = {"filtered": False, "end": "decibels", "power": 2, "tiny": 1e-20}
    path, size, _ = spectrogram(tmp_path, 0, 600, length=length, transform="Conv", **plain)
    pcm = sounds(size)
    found, wanted = outputs(board.load(path), pcm / 32768), expected(path, pcm)
    depth = wanted.max(2, keepdims=True) - wanted
    assert depth.max() > 80
    assert abs(found - wanted)[depth < 80].max() < 0.05


@ON_ONE_BOARD
@pytest.mark.parametrize(
    "body",
    [
        "s = Mul(z, z) t = Mul(s, parts) y = ReduceSum(t, last)",  # not the same for both parts
        "t = Add(z, parts) y = ReduceL2(t, last)",
        "a = ReduceL2(z, last) y = Div(z, a)",
        "a = ReduceL2(z, last) y = Mul(a, frames)",
        "a = ReduceL2<keepdims=0>(z, last) y = MatMul(a, signed)",
        "a = ReduceL2(z, last) y = ReduceMean(a, second)",
        "a = ReduceL2(z, last) y = ArgMax<axis=2>(a)",  # an int64, beside complex numbers
    ],
)
def test_what_is_nearly_a_spectrogram_keeps_its_own_meaning(board, tmp_path, body):
    constants = {"parts": [1.0, 2.0], "frames": np.arange(1.0, 4)[:, None, None], "signed": (9, 3)}
    constants |= {"hop": 8, "window": (16,), "last": [-1], "second": [1]}
    path = written(tmp_path, "float[1,32,1] x", f"z = STFT(x, hop, window) {body}", **constants)
    assert board.load(path).assert_matches_tflm(rows=1).matches_original


@ON_ONE_BOARD
@pytest.mark.parametrize(("noise", "first"), [(0, "FrameSpectra"), (1e-3, "RESHAPE")])
def test_weights_are_a_transform_only_to_within_rounding(board, tmp_path, noise, first):
    times, bins = np.arange(200, dtype="f4"), np.arange(101, dtype="f4")[:, None, None]
    angles = np.float32(2 * np.pi) * bins * times / 200
    trained = np.random.default_rng(0).normal(1, noise, angles.shape) * np.hanning(200)
    body = """a = Conv<strides=[80]>(x, cosines) b = Conv<strides=[80]>(x, sines)
        c = Mul(a, a) d = Mul(b, b) y = Add(c, d)"""
    waves = {"cosines": np.cos(angles) * trained, "sines": np.sin(angles) * trained}
    model = board.load(written(tmp_path, "float[1,1,360] x", body, **waves))
    assert kinds(model)[0] == first
    assert model.assert_matches_tflm(rows=1).matches_original


@ON_ONE_BOARD
@pytest.mark.parametrize("name", ["mfcc_new", "decibels_new", "parts_old", "unfolded_new"])
def test_pytorchs_exports(board, tmp_path, name):
    path, pcm = EXPORTS / f"{name}.onnx", sounds(800)[0]
    model = board.load(path, sound=8000, stride=200)
    assert "FrameHistory" in kinds(model)
    found = outputs(model, recording(tmp_path, pcm))
    np.testing.assert_allclose(found, expected(path, windows(pcm, 400, 200)), atol=0.05)


@ON_ONE_BOARD
@pytest.mark.parametrize("name", ["log_mel", "padded_powers", "parts"])
def test_tensorflows_exports(board, name):
    model, known = board.load(EXPORTS / f"{name}.tflite"), np.load(EXPORTS / f"{name}.npz")
    assert ("FrameSpectra" in kinds(model)) == (name != "parts")
    np.testing.assert_allclose(outputs(model, known["inputs"]), known["outputs"], atol=1e-4)
    model.assert_matches_tflm(known["inputs"])


@pytest.mark.boards(without=[*LOCAL, "emulated-esp32s2", "emulated-pico"])
@pytest.mark.parametrize(
    "name", ["log_mel_16k.onnx", "rms_and_bands.onnx", "rfft_magnitude.tflite"]
)
def test_other_peoples_files(board, shared, name):
    report = board.load(shared / "faults/jobs" / name).assert_matches_tflm(rows=1)
    assert report.matches_original == name.endswith("onnx")


@ON_ONE_BOARD
@pytest.mark.parametrize(
    ("seed", "stride"),
    [(0, 16), (3, 48), (2, 32), (4, 17), (1, 64), (5, 300), (6, 160), (9, None)],
)
def test_a_stream_gives_what_each_whole_window_does(board, tmp_path, seed, stride):
    path, size, _ = spectrogram(tmp_path, seed, 203, length=60, hop=16)
    model = board.load(path, sound=8000, stride=stride)
    stride, pcm = stride or 48, sounds(850, seed)[0]
    results = list(model.run(recording(tmp_path, pcm)))
    wanted = expected(path, windows(pcm, size, stride))
    np.testing.assert_allclose([each.output for each in results], wanted, atol=0.05)
    assert [each.time * 8000 for each in results[:3]] == pytest.approx([0, stride, 2 * stride])
    rows = windows(pcm, size, stride)[[2, 0]] / 32768  # unrelated windows, in an array
    np.testing.assert_allclose(outputs(model, rows), wanted[[2, 0]], atol=0.05)


@ON_ONE_BOARD
def test_a_hop_computes_its_new_frames_and_those_at_the_margins(board, tmp_path):
    path, _, _ = spectrogram(tmp_path, 0, 320, length=60, hop=16, end="mfcc")
    model = board.load(path, sound=8000, std=1 / 32768)
    assert kinds(model)[-2:] == ["FULLY_CONNECTED", "FrameHistory"]
    assert model.graph.operators[0].output.shape[0] == 2 + 5 + 2
    pcm = sounds(400)[1]
    wanted = [
        each["y"] for each in original_results(path, np.float32(windows(pcm, 320, 80))[:, None])
    ]
    np.testing.assert_allclose(outputs(model, recording(tmp_path, pcm)), wanted, atol=0.05)
    assert model.assert_matches_tflm(rows=6).matches_original


@ON_ONE_BOARD
def test_a_stream_that_was_matched_wrongly_fails_the_checks(board, tmp_path):
    model = api.open_model(spectrogram(tmp_path, 0, 203, length=60, hop=16)[0], sound=8000)
    spectra_of(model.operators[0]).filters[:] *= 2  # which the board and the reference both use
    assert "ONNX Runtime" in api.verify(board.load(model).session).problem
    with pytest.raises(ModelError, match="differs from its ONNX file"):
        spot_check(board.load(model).session.remote)


@ON_ONE_BOARD
@pytest.mark.parametrize("stride", [48, 250])
def test_predict_takes_a_whole_window_between_two_feeds(board, tmp_path, stride):
    path, size, _ = spectrogram(tmp_path, 0, 203, NETWORK, length=60, hop=16, end="decibels")
    pcm, window = sounds(size + 8 * stride)[0], sounds(size)[2] / 32768
    model = board.load(path, sound=8000, stride=stride)
    heard, [wanted] = outputs(model, recording(tmp_path, pcm)), outputs(model, window[None])
    load(board, path, sound=8000, stride=stride)
    cut = 2 * (size + stride) + 7
    board.exec(f"pcm = {pcm.tobytes()!r}\nm.feed(pcm[:{cut}], False)\nm.step()\nm.step()")
    for given in (floats(window), window.tolist()):
        np.testing.assert_allclose(value(board, f"m.predict({given})"), wanted.ravel(), 1e-6)
    assert value(board, f"(m.classify({given})[0], m.label)") == (wanted.argmax(),) * 2
    later = f"[(n, bytes(m.output())) for n in range({cut}, len(pcm)) if m.feed(pcm[n : n + 1])]"
    found = value(board, later)
    assert len(found) >= 3
    for at, output in found:
        assert output == heard[((at + 1) // 2 - size) // stride].tobytes()


@ON_ONE_BOARD
@pytest.mark.parametrize("stride", [48, 35, 250])
def test_feed_gives_what_run_gives_and_allocates_nothing(board, tmp_path, stride):
    path, size, _ = spectrogram(tmp_path, 0, 203, NETWORK, length=60, hop=16, end="decibels")
    pcm = sounds(203 + 3 * stride)[0]
    found = outputs(board.load(path, sound=8000, stride=stride), recording(tmp_path, pcm))
    load(board, path, sound=8000, stride=stride)
    sizes = 1, 38, 2 * stride, 700, 2 * len(pcm)
    lines = board.exec(f"pcm = {pcm.tobytes()!r}{FEED}for size in {sizes}: listen(size)")
    heard = list(map(json.loads, lines.splitlines()))
    for _, end, words in heard:  # the latest window that has ended
        assert words == found[(end // 2 - size) // stride].view("u4").ravel().tolist()
    assert [end for chunk, end, _ in heard if chunk == 1] == [
        2 * (size + n * stride) for n in range(4)
    ]
    assert {chunk for chunk, _, _ in heard} == set(sizes)


@ON_ONE_BOARD
@pytest.mark.parametrize(("end", "sound"), [("decibels", 8000), ("mfcc", None)])
def test_quantize_keeps_the_features_in_float32(board, tmp_path, end, sound):
    network = NETWORK.replace("hidden", "on_cepstra" if end == "mfcc" else "hidden")
    path, size, _ = spectrogram(tmp_path, 0, 320, network, length=60, hop=16, end=end)
    pcm = np.concatenate([sounds(3 * size, seed) for seed in range(4)])
    for number, each in enumerate(pcm):
        soundfile.write(tmp_path / f"{number}.flac", each, 8000)
    data = sorted(tmp_path.glob("*.flac")) if sound else pcm.reshape(-1, size) / 32768
    report = api.quantize(api.open_model(path, sound=sound), data, tmp_path / "int8.tflite")
    model = board.load(tmp_path / "int8.tflite")
    features = [each for each in report.kept if each.reason == "features"]
    layers = {op.index: op for op in model.graph.operators}
    assert [layers[each.index].kind for each in features][:3] == ["FrameSpectra", "MAXIMUM", "LOG"]
    assert (features[-1].kind == "FULLY_CONNECTED") == (end == "mfcc")
    assert [op.inputs[1].dtype for op in layers.values() if op.kind == "CONV_2D"] == ["int8"]
    model.assert_matches_tflm(rows=6)
    wanted = expected(path, pcm[:3, :size])
    assert abs(outputs(model, pcm[:3, :size] / 32768) - wanted).max() < 0.1 * wanted.std()


@ON_ONE_BOARD
def test_convert_writes_tflites_own_operators(board, tmp_path):
    path, size, _ = spectrogram(tmp_path, 0)
    api.convert(path, tmp_path / "copy.tflite", sound=8000)
    assert b"FrameSpectra" not in (tmp_path / "copy.tflite").read_bytes()
    model, pcm = board.load(tmp_path / "copy.tflite"), sounds(size)
    assert "FrameHistory" in kinds(model)
    np.testing.assert_allclose(outputs(model, pcm / 32768), expected(path, pcm), atol=0.01)
