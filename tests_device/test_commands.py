"""The commands, through the real command line."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests_device.helpers.boards import LOCAL
from viperlite_tools.api.golden import read_golden
from viperlite_tools.compiler.reading import read_model
from viperlite_tools.device import boards
from viperlite_tools.importers import BUILT_IN_MODEL
from viperlite_tools.oracle import NumPy, Oracle, available
from viperlite_tools.tflite_writer import write_tflite

pytestmark = pytest.mark.boards(*LOCAL)
needs_tflm = pytest.mark.skipif(not available(), reason="TFLite Micro is not installed")

COMMAND = [sys.executable, "-m", "viperlite_tools"]
EXAMPLE = Path(__file__).parents[1] / "examples/hardware_test"
GOLDEN_VERSION_1 = Path(__file__).parent / "fixtures/version_1.golden"  # never to be made anew
PORT = "--port=local:board"
ROW = ",".join(["1.5"] * 33) + "\n"


@pytest.fixture(autouse=True)
def folder(board, tmp_path, monkeypatch):
    """A working folder with a model and its data. `board` skips where `local` cannot start."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(BUILT_IN_MODEL, "model.tflite")
    shutil.copy(EXAMPLE / "samples.csv", ".")
    shutil.copy(EXAMPLE / "labels.txt", ".")
    Path("board").mkdir()


def viperlite(*arguments, status=0, command=COMMAND, **options):
    options = options or {"stdin": subprocess.DEVNULL}
    done = subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def start(*arguments, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
    return subprocess.Popen(
        [*COMMAND, *arguments], text=True, bufsize=1, preexec_fn=heed_signals, **pipes
    )


def heed_signals():
    """The tests may have been started in the background, or under nohup, which ignore these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def without_tflm():
    hide = "import sys; sys.modules['tflite_micro'] = None"
    return [sys.executable, "-c", f"{hide}; import viperlite_tools.__main__"]


def tflm_outputs(path, rows):
    graph = read_model(path)
    with Oracle(graph) as oracle:
        return np.array([oracle.run([row]).tensors[graph.outputs[0]] for row in rows])


def test_demo_verifies_with_and_without_tflm():
    assert ("OK: 4 layers match TFLite Micro" in viperlite("demo").stdout) == available()
    text = viperlite("demo", command=without_tflm()).stdout
    assert "OK: 4 layers match viperlite's NumPy reference" in text


def test_inspect():
    report = json.loads(viperlite("inspect", "model.tflite", "--json").stdout)
    assert [layer["macs"] for layer in report["layers"]][:3] == [660, 200, 60]
    assert max(b["offset"] + b["nbytes"] for b in report["buffers"]) <= report["arena_bytes"]
    assert [fit["fits"] for fit in report["boards"]] == [True] * len(boards.names())
    text = viperlite("inspect", "model.tflite", "--board", "esp32", "--plot", "arena.png").stdout
    assert re.search(r"3 +SOFTMAX +int8\[1,6\]", text)
    assert re.search(r"(?s)esp32 +\S+ +160 .* yes.*about [\d,]+ cycles.*SOFTMAX", text)
    assert "offset" not in text
    assert "offset" in viperlite("inspect", "model.tflite", "--arena").stdout
    assert Image.open("arena.png").format == "PNG"


def test_flash_list_and_remove_leave_other_models_alone():
    viperlite("flash", "model.tflite", PORT)
    assert "1 files sent" in viperlite("flash", "model.tflite", "--name", "second", PORT).stdout
    viperlite("run", "model.tflite", "samples.csv", PORT)
    viperlite("remove", "second", PORT)
    assert [m["name"] for m in json.loads(viperlite("list", "--json", PORT).stdout)] == ["model"]
    assert "second" in viperlite("remove", "second", PORT, status=2).stderr


def test_compile_and_convert_write_files():
    viperlite("convert", "model.tflite", "-o", "copy.tflite")
    viperlite("compile", "copy.tflite", "--board", "pico", "-o", "out")
    assert Path("out/lib/viperlite/models/copy.vlt").is_file()
    assert Path("out/lib/viperlite/__init__.mpy").is_file()


@needs_tflm
def test_run_saves_what_tflm_computes():
    rows = np.random.default_rng(0).integers(-128, -60, (5, 1, 33), np.int8)
    np.save("rows.npy", rows)
    viperlite("run", "model.tflite", "--raw", "rows.npy", "-o", "out.npz", PORT)
    with np.load("out.npz") as saved:
        assert saved["ready"].all()
        np.testing.assert_array_equal(
            saved["output_0"], tflm_outputs("model.tflite", rows), strict=True
        )


def test_run_dumps_every_layer_and_reports_saturation():
    done = viperlite("run", "model.tflite", "--dump", PORT, input=ROW.replace("1.5", "99", 2))
    assert done.stdout.startswith(
        "layer 0, FULLY_CONNECTED\n    inputs:\n"
        "        0 (int8[1,33], 33 bytes, arena): 127 127 -115 "
    )
    assert "1 (int8[20,33], 660 bytes, constant): " in done.stdout
    assert done.stdout.count("outputs:") == 4
    assert "2 input values saturated" in done.stderr


@pytest.mark.parametrize("ending", ["bad row", "Ctrl-C"])
def test_a_live_source_is_answered_row_by_row_and_its_rows_are_kept(ending):
    with start("run", "model.tflite", "-", "--dump", "-o", "out.json", PORT) as process:
        for number in (1, 2, 3):
            process.stdin.write(ROW)
            assert any(line.startswith(f"stdin:{number}: class") for line in process.stdout)
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
            status, message = 130, "interrupted"
        else:
            process.stdin.write("1,2\n")
            status, message = 2, "stdin, line 4, column 3"
        assert process.wait(30) == status
        errors = process.stderr.read()
    assert message in errors
    assert "Traceback" not in errors
    assert len(json.loads(Path("out.json").read_text())) == 3


def test_a_hang_up_keeps_the_rows_so_far():
    with start("run", "model.tflite", "-", "--dump", "-o", "out.npz", PORT) as process:
        process.stdin.write(ROW)
        assert any(line.startswith("stdin:1: class") for line in process.stdout)
        process.send_signal(signal.SIGHUP)
        assert process.wait(30) == 130
    assert len(np.load("out.npz")["output_0"]) == 1


def test_a_closed_pipe_ends_quietly():
    with start("run", "model.tflite", "samples.csv", PORT) as process:
        process.stdout.close()
        assert (process.wait(30), process.stderr.read()) == (141, "")


def test_progress_shows_only_on_a_terminal():
    assert viperlite("run", "model.tflite", "samples.csv", PORT).stderr == ""
    screen, terminal = pty.openpty()
    arguments = ("eval", "model.tflite", "samples.csv", "--labels=labels.txt", PORT)
    with start(*arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        while b"evaluating" not in shown:
            shown += os.read(screen, 4096)  # raises once the command has ended
        assert process.stdout.readline().startswith("accuracy")
    os.close(screen)


@needs_tflm
def test_a_golden_file_shows_the_first_difference():
    viperlite("verify", "model.tflite", "--rows", "3", "--save", "saved.npz")
    with np.load("saved.npz") as saved:
        arrays = dict(saved)
    actual = arrays["layer_1_0"][2, 0, 4]
    arrays["layer_1_0"][2, 0, 4] ^= 1
    np.savez("saved.npz", **arrays)
    text = viperlite("verify", "model.tflite", "--against", "saved.npz", PORT, status=1).stdout
    assert "saved.npz:3: layer 1, FULLY_CONNECTED" in text
    assert f"element [0, 4] is {actual} on the board and {actual ^ 1} in" in text
    del arrays["layer_1_0"]
    np.savez("saved.npz", **arrays)
    text = viperlite("verify", "model.tflite", "--against", "saved.npz", PORT, status=1).stdout
    assert "could not check layer 1" in text


def test_without_tflm_verify_uses_numpy_or_a_golden_file_of_that_model():
    def verify(*arguments, status):
        return viperlite("verify", *arguments, PORT, status=status, command=without_tflm())

    assert "NumPy reference" in verify("model.tflite", "--save", "own.golden", status=0).stdout
    saved = read_golden(Path("own.golden"), read_model("model.tflite"))
    assert saved.expected[0].source == NumPy.name
    assert "OK" in verify("model.tflite", "--against", GOLDEN_VERSION_1, status=0).stdout
    graph = read_model("model.tflite")
    graph.operators[0].inputs[2].data = graph.operators[0].inputs[2].values + 1
    Path("other.tflite").write_bytes(write_tflite(replace(graph, flatbuffer=None)))
    assert (
        "another model" in verify("other.tflite", "--against", GOLDEN_VERSION_1, status=2).stderr
    )


def test_bench():
    report = json.loads(viperlite("bench", "model.tflite", "--json", "--stream", PORT).stdout)
    assert [layer["index"] for layer in report["layers"]] == [0, 1, 2, 3]
    assert report["flash_bytes_read"] >= 920
    assert report["heap_bytes"] > report["arena_bytes"] > 0
    text = viperlite("bench", "model.tflite", "--plot", "time.svg", PORT).stdout
    assert "0 bytes read" in text
    assert "<svg" in Path("time.svg").read_text()


def test_eval_counts_a_wrong_label():
    header, first, *others = Path("samples.csv").read_text().splitlines()
    labels = Path("labels.txt").read_text().split()
    values, _, predicted = first.rpartition(",")
    wrong = (labels.index(predicted) + 1) % 6
    Path("samples.csv").write_text("\n".join([header, f"{values},{labels[wrong]}", *others]))
    arguments = ("samples.csv", "--labels", "labels.txt", "--json", "--plot", "matrix.png", PORT)
    report = json.loads(viperlite("eval", "model.tflite", *arguments).stdout)
    assert (report["correct"], report["total"]) == (len(others), len(others) + 1)
    assert report["confusion"][wrong][labels.index(predicted)] == 1
    assert Image.open("matrix.png").format == "PNG"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run absent.tflite samples.csv", "absent.tflite"),
        ("run model.tflite absent.csv", "no such file"),
        ("run model.tflite samples.csv -o ./samples.csv", "would be lost"),
        ("run model.tflite . -o samples.csv", "would be lost"),
        ("run model.tflite samples.csv -o out.xlsx", "end it in .csv"),
        ("run model.tflite samples.csv -o absent/out.csv", "no folder absent"),
        ("run model.tflite samples.csv --labels samples.csv", "one label for each class"),
        ("run model.tflite samples.csv --pixel-range -1", "not a pixel range"),
        ("verify model.tflite --against samples.csv", "not a golden file"),
        pytest.param("verify model.tflite --save samples.csv", "not a golden", marks=needs_tflm),
        ("eval model.tflite samples.csv", "--labels"),
        ("convert model.tflite -o model.tflite", "would be lost"),
        ("compile model.tflite --board uno -o out", "pico"),
        ("compile model.tflite --board pico -o samples.csv", "samples.csv"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(arguments, message):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert message in viperlite(*arguments.split(), status=2).stderr
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_an_unplugged_board_never_passes():
    arguments = ("model.tflite", "--against", GOLDEN_VERSION_1, "--port", "absent-port")
    assert "absent-port" in viperlite("verify", *arguments, status=1).stderr


def printed_classes(text):
    return [int(number) for number in re.findall(r": class (\d+) ", text)]


@needs_tflm
@pytest.mark.parametrize("name", ["hobby/emlearn_mnist_int8", "tflm/trained_lstm_int8"])
def test_mnist_images_give_the_digits_that_tflm_gives(shared, name):
    model = shared / f"models/{name}.tflite"
    paths = sorted((shared / "models/tflm/samples").glob("mnist_sample*.png"))
    (tensor,) = read_model(model).inputs
    real = np.array([Image.open(path) for path in paths]) / 255
    rows = (np.round(real / tensor.scale) + tensor.zero_point).astype(np.int8)
    digits = tflm_outputs(model, rows).reshape(10, 10).argmax(axis=1).tolist()
    assert printed_classes(viperlite("run", model, *paths, "--keep-state", PORT).stdout) == digits


def test_person_images_classify_with_raw(shared):
    folder = shared / "models/tflm"
    paths = [folder / "samples/person.bmp", folder / "samples/no_person.bmp"]
    done = viperlite("run", folder / "person_detect.tflite", *paths, "--raw", PORT)
    assert printed_classes(done.stdout) == [1, 0]


def test_the_mlperf_keywords_score_twelve_of_twelve(shared):
    names = {}
    for path in (shared / "models/mlperf/samples/kws").iterdir():
        name, number = path.stem.split("_")
        names[int(number)] = name
        Path("keywords", name).mkdir(parents=True)
        shutil.copy(path, Path("keywords", name))
    Path("labels.txt").write_text("\n".join(name for _, name in sorted(names.items())))
    model = shared / "models/mlperf/kws_ref_model.tflite"
    done = viperlite("eval", model, "keywords", "--labels", "labels.txt", PORT)
    assert "100.0% (12 of 12)" in done.stdout
