"""From PCM to features, labels and detections: on the host's side and at the REPL."""

import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests_device.helpers.boards import LOCAL
from tests_device.helpers.programs import STAND_IN_MICROPHONE
from tests_host.helpers.audio import (
    MANIFEST,
    RATE,
    bursts,
    hard_signals,
    loudness,
    micro_features,
    write_manifest,
    write_wav,
)
from tests_host.helpers.graphs import chain, single, tensor
from viperlite_tools import api
from viperlite_tools.cli import main
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Extension
from viperlite_tools.oracle import Oracle

EXAMPLE = Path(__file__).parents[1] / "examples/wake_word/main.py"
FAST_BOARDS = pytest.mark.boards(without=["emulated-pico"])
UTTERANCES = bursts((0.1, 0.2), (0.3, 0.4), (1.5, 1.6), seconds=1.7)  # the first has a pause

FEED_IN_CHUNKS = """
import micropython, viperlite
from array import array

def feed(m, chunks):
    micropython.heap_lock()
    try:
        results = 0
        for chunk in chunks:
            results += m.feed(chunk)
    finally:
        micropython.heap_unlock()
    print(results, m.label, m.score and round(m.score * 255))
    m.reset()

def cut(view, size):
    return [view[start : start + size] for start in range(0, len(view), size)]

def recorded(buffer):
    open("sound.pcm", "rb").readinto(buffer)
    return buffer

m = viperlite.load("under_test")
pcm = recorded(bytearray(%d))
"""


def read(path):
    return soundfile.read(path, dtype="int16")[0]


def at_repl(board, samples, code):
    board.write_file("sound.pcm", samples.tobytes())
    try:
        return board.exec(code).splitlines()
    finally:
        board.exec("import os; os.remove('sound.pcm')")


def assert_micro_features(model, samples):
    _, quantized = micro_features(samples)
    results = model.run(samples, raw=True, features=True)
    features = np.reshape([result.features for result in results], (-1, 40))
    assert len(features) == len(quantized) // 3 * 3
    np.testing.assert_array_equal(features, quantized[: len(features)])


def test_features_equal_pymicro_features(board, tmp_path):
    samples = hard_signals(320 if board.port == "emulated-pico" else 1600)
    assert_micro_features(board.load(write_manifest(tmp_path)), samples)


@FAST_BOARDS
def test_features_are_equal_before_quantising_too(board, tmp_path):
    samples, model = hard_signals(640), board.load(write_manifest(tmp_path))
    [log] = [op for op in model.graph.operators if op.kind == "SignalFilterBankLog"]
    remote, frames = model.session.remote, []
    for hop in samples.reshape(-1, 160):
        trace = remote.trace([hop.tobytes()], with_inputs=False, only=log.outputs)
        frames += [
            np.frombuffer(x.outputs[0], np.int16) for x in trace.layers if x.operator is log
        ]
    np.testing.assert_array_equal(frames, micro_features(samples)[0])


@pytest.mark.boards("local-micropython", "emulated-pico2")
def test_every_layer_of_a_20_ms_step_is_verified(board, tmp_path):
    micro = {"probability_cutoff": 0.3, "sliding_window_average_size": 2}
    model = board.load(write_manifest(tmp_path, version=1, micro=micro), kernels="viper")
    assert len(model.assert_matches_tflm(hard_signals(640)).checked) == len(model.graph.operators)


def test_tflms_preprocessor(board, shared):
    speech = read(shared / "models/tflm/samples/yes_1000ms.wav")[6000:][:960]
    frames = np.concatenate([speech, hard_signals(480)]).reshape(-1, 1, 480)
    frames = frames[::4] if board.port == "emulated-pico" else frames
    model = board.load(shared / "models/tflm/audio_preprocessor_int8.tflite")
    model.assert_matches_tflm(frames, raw=True)


@pytest.mark.boards(*LOCAL)
def test_each_wake_word_fires_once_on_its_own_recording(board, shared):
    folder = shared / "models/microwakeword"
    for manifest, own in ("okay_nabu", "okay"), ("alexa", "alexa"), ("v1/okay_nabu", "okay"):
        results = board.load(folder / f"{manifest}.json").run(folder / "samples")
        [heard] = [result.source for result in results if result.detections]
        assert Path(heard).name.startswith(own)


@pytest.mark.boards("emulated-pico2", "emulated-esp32")
def test_features_of_speech(board, shared, tmp_path):
    speech = read(shared / "models/microwakeword/samples/alexa_1.wav")[8000:16000]
    assert_micro_features(board.load(write_manifest(tmp_path)), speech)


@pytest.mark.boards(*LOCAL, "emulated-pico2")
def test_micro_speech_gives_what_tflms_two_models_do(board, shared):
    folder = shared / "models/tflm"
    network = api.open_model(folder / "micro_speech_quantized.tflite")
    preprocessor = api.open_model(folder / "audio_preprocessor_int8.tflite")
    model = board.load(network, front_end="micro_speech")
    for word, label in ("yes", "yes"), ("no", "no"), ("noise", "silence"), ("silence", "silence"):
        path = folder / f"samples/{word}_1000ms.wav"
        frames = np.lib.stride_tricks.sliding_window_view(read(path), 480)[::320]
        with Oracle(preprocessor) as oracle:
            features = [oracle.run([frame]).tensors[preprocessor.outputs[0]] for frame in frames]
        with Oracle(network) as oracle:
            scores = oracle.run([np.array(features)]).tensors[network.outputs[0]]
        [result] = model.run(path, raw=True)
        np.testing.assert_array_equal(result.output, scores)
        assert result.prediction.label == label


@pytest.mark.boards(*LOCAL, "emulated-pico2")
def test_feed_hears_what_run_does_in_chunks_of_any_kind(board, tmp_path):
    manifest = write_manifest(tmp_path)
    heard = [result for result in board.load(manifest).run(UTTERANCES) if result.detections]
    assert [result.detections for result in heard] == [[0.17], [1.55]]
    last = f"{MANIFEST['wake_word']} {round(heard[-1].prediction.score * 255)}"

    board.flash(manifest)
    code = (
        FEED_IN_CHUNKS % UTTERANCES.nbytes
        + "feed(m, [pcm[:3000], b''])\n"
        + "feed(m, cut(memoryview(pcm), 333))\n"
        + "feed(m, [pcm])\n"
        + "del pcm\n"
        + f"pcm = recorded(array('h', range({len(UTTERANCES)})))\n"
        + "feed(m, cut(memoryview(pcm), 1001))\n"
        + "feed(m, [pcm])\n"
    )
    lines = at_repl(board, UTTERANCES, code)
    assert lines == ["0 None None", f"2 {last}", f"1 {last}", f"2 {last}", f"1 {last}"]


@pytest.mark.boards(*LOCAL, "emulated-esp32c3")
def test_the_detector_decides_as_esphomes_does(board, tmp_path):
    """A cutoff of 0.97 is 247, and a run of the network is 3 of the 100 frames of rest."""
    micro = MANIFEST["micro"] | {"probability_cutoff": 0.97, "sliding_window_size": 5}
    model = board.load(chain(api.open_model(write_manifest(tmp_path, micro=micro)).operators[-1]))

    def detections(probabilities):
        rows = np.array(probabilities, np.uint8).reshape(-1, 1, 1)
        model.assert_matches_tflm(rows, raw=True)
        outputs = [result.output.item() for result in model.run(rows, raw=True)]
        return {run: score for run, score in enumerate(outputs) if score}

    assert detections([247] * 6 + [248]) == {6: 247}
    assert detections([255] * 60) == {4: 255}
    assert detections([255] * 5 + [0] * 32 + [255] * 6) == {4: 255}
    assert detections([255] * 5 + [0] * 33 + [255] * 6) == {4: 255, 42: 255}


@pytest.mark.boards("emulated-esp32c3")
@pytest.mark.parametrize("stride", [3, 8, 21])
def test_feed_slides_a_window(board, stride):
    graph = single("CAST", [tensor((8, 1), "int16")], tensor((8, 1), "int32"))
    graph.extensions = (Extension("pcm", {"stride": stride}),)
    board.flash(graph)
    samples = np.arange(-20, 40, dtype=np.int16)
    code = FEED_IN_CHUNKS % samples.nbytes + (
        "for chunk in cut(pcm, 5):\n"
        "    if m.feed(chunk): print(list(array('i', bytes(m.output()))))\n"
        "for wrong in [1, 2], 3, array('f', [1]):\n"
        "    try: m.feed(wrong)\n"
        "    except ValueError as error: print(error)\n"
    )
    *windows, first, second, third = at_repl(board, samples, code)
    expected = np.lib.stride_tricks.sliding_window_view(samples, 8)[::stride]
    assert list(map(json.loads, windows)) == expected.tolist()
    assert all("takes 16-bit PCM" in line for line in (first, second, third))


@pytest.mark.boards("emulated-pico2", "emulated-esp32c3")
def test_the_example_hears_a_recording(board, tmp_path):
    board.flash(write_manifest(tmp_path), "wake_word")
    code = STAND_IN_MICROPHONE + EXAMPLE.read_text()
    [line] = at_repl(board, UTTERANCES[: RATE // 4], code)
    assert line.startswith(f"heard {MANIFEST['wake_word']} (0.")


@pytest.mark.boards(*LOCAL)
def test_a_second_of_audio_gives_a_keyword_result_and_each_200_ms_another(board, tmp_path):
    model = board.load(loudness((1, 1960)), front_end="micro_speech")
    lengths = (15_840, 19_039, 19_040)
    counts = [len(model.run(write_wav(tmp_path / "a.wav", np.zeros(n)))) for n in lengths]
    assert counts == [1, 1, 2]


@pytest.mark.boards("emulated-esp32c3")
def test_feed_keeps_a_keyword_until_the_next_result(board, shared):
    board.flash(shared / "models/tflm/micro_speech_quantized.tflite", front_end="micro_speech")
    samples = np.pad(read(shared / "models/tflm/samples/yes_1000ms.wav"), (0, 2000))
    code = FEED_IN_CHUNKS % samples.nbytes + "feed(m, cut(memoryview(pcm), 1000))"
    assert at_repl(board, samples, code) == ["1 yes 254"]


@pytest.mark.boards(*LOCAL)
def test_eval_must_know_which_folder_has_the_word(board, tmp_path):
    model, sounds = board.load(write_manifest(tmp_path)), tmp_path / "sounds"
    for folder, samples in ("positive", UTTERANCES[:4000]), ("negative", np.zeros(2000)):
        (sounds / folder).mkdir(parents=True)
        write_wav(sounds / folder / "a.wav", samples)
    assert model.assert_accuracy(sounds, at_least=1).confusion.tolist() == [[1, 0], [0, 1]]
    (sounds / "positive").rename(sounds / "mine")
    with pytest.raises(DataError, match="none of mine, negative names the word"):
        api.evaluate(model.session, sounds)
    (sounds / "mine").rename(sounds / "other")
    assert api.evaluate(model.session, sounds).confusion.tolist() == [[1, 1], [0, 0]]


def test_commands(tmp_path, capsys):
    port = f"local:{tmp_path / 'board'}"

    def viperlite(command, *arguments):
        status = main([command, str(manifest), *map(str, arguments), "--port", port])
        return status, "".join(capsys.readouterr())

    manifest = write_manifest(tmp_path)
    (tmp_path / "sounds").mkdir()
    stereo = np.tile(np.repeat(UTTERANCES, 3), (2, 1)).T
    loud = write_wav(tmp_path / "sounds/loud_1.wav", stereo, 3 * RATE, "PCM_24")
    quiet = write_wav(tmp_path / "sounds/quiet_1.wav", np.zeros(2000))

    status, printed = viperlite("run", loud, quiet)
    assert [line.rpartition(" (")[0] for line in printed.splitlines()] == [
        f"{loud} at {time} s: {MANIFEST['wake_word']}" for time in ("0.170", "1.550")
    ]
    assert viperlite("run", quiet) == (0, "no detections\n")
    viperlite("run", loud, "-o", tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["detections"].tolist() == [0.17, 1.55]
    assert "accuracy 100.0% (2 of 2)" in viperlite("eval", tmp_path / "sounds")[1]
    report = json.loads(viperlite("bench", "--json")[1])
    assert report["per_second_of_audio"] > report["total"]

    status, printed = viperlite("run", write_wav(quiet, np.zeros(799)))
    assert status == 2 and "too short" in printed
