"""The MFCC front ends on a board: TensorFlow's features, and the words that networks hear."""

import shutil

import numpy as np
import pytest
import soundfile

from tests_device.helpers.boards import LOCAL
from tests_host.helpers.mfcc_vectors import CASES, SIGNALS, known_features, passing
from viperlite_tools.cli import main

FEED = """
import micropython, viperlite

def listen(m, file, chunk):
    results = 0
    while file.readinto(chunk):
        micropython.heap_lock()
        results += m.feed(chunk)
        micropython.heap_unlock()
    print(results, m.label)

listen(viperlite.load("under_test"), open("sound.pcm", "rb"), bytearray(1000))
import os; os.remove("sound.pcm")
"""


def assert_tensorflows(model, case, name, tolerance):
    [result] = model.run(SIGNALS[name])
    expected = known_features()[f"{case}/{name}"].ravel()
    np.testing.assert_allclose(result.output.ravel(), expected, 0, tolerance, err_msg=name)


@pytest.mark.boards(*LOCAL)
@pytest.mark.parametrize("case", CASES)
def test_features_are_tensorflows(board, case):
    front_end, _, _, shape, names = CASES[case]
    model = board.load(passing(shape), front_end=front_end)
    for name in names:
        assert_tensorflows(model, case, name, 0.025 if name in ("tone", "steady") else 0.002)


@pytest.mark.boards(*LOCAL)
def test_verify_allows_for_the_rounding_beside_a_pure_tone(board):
    model = board.load(passing((25, 10)), front_end="tf_mfcc")
    report = model.assert_matches_tflm(np.resize(np.int16([32767, -32767]), 16_000))
    assert report.checked == model.graph.operators


@pytest.mark.boards(without=[*LOCAL, "emulated-pico"])
def test_quantised_features_on_each_chip(board):
    network = passing((49, 10, 1), "int16", scale=0.005)
    assert_tensorflows(board.load(network, front_end="mlperf_kws"), "mlperf", "word", 0.004)


@pytest.mark.parametrize(
    ("model", "words"),
    [("arm/dnn_s_quantized", ["yes", "no"]), ("mlperf/kws_ref_model", ["yes", "silence"])],
)
def test_a_sound_implies_a_published_networks_front_end(shared, tmp_path, capsys, model, words):
    for word in words:
        (folder := tmp_path / "sounds" / word).mkdir(parents=True)
        shutil.copy(shared / f"models/tflm/samples/{word}_1000ms.wav", folder)
    path, port = shared / f"models/{model}.tflite", f"local:{tmp_path / 'board'}"
    assert main(["eval", str(path), str(tmp_path / "sounds"), "--port", port]) == 0
    assert "accuracy 100.0% (2 of 2)" in capsys.readouterr().out


@pytest.mark.boards("emulated-esp32c3")
def test_feed_hears_a_word_and_allocates_nothing(board, shared):
    board.flash(shared / "models/arm/dnn_s_quantized.tflite", front_end="tf_mfcc")
    samples, _ = soundfile.read(shared / "models/tflm/samples/no_1000ms.wav", dtype="int16")
    board.write_file("sound.pcm", np.pad(samples, (3200, 800)).tobytes())
    assert board.exec(FEED).split() == ["2", "no"]
