"""A few models that use every kernel between them: on each board, compiled and as viper.

The other tests go deep on the code that a board gets by default. This one goes wide.
"""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL, dense, own_board
from tests_device.helpers.kernel_models import (
    MODELS,
    camera,
    floats,
    in_vectors,
    integers,
    short_fft,
    with_weights,
)
from tests_device.helpers.programs import load, value
from tests_host.helpers.networks import echo
from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.device import boards, emulated
from viperlite_tools.errors import BoardError

KERNELS = Path(__file__).parents[1] / "firmware/viperlite/kernels"


def check(board, make, folder, kernels="fastest"):
    graph, inputs = make(np.random.default_rng(0), folder)
    with api.Session(board, graph, kernels=kernels) as session:
        report = api.verify(session, inputs, raw=not graph.front_end)
    assert report.passed, str(report)


@pytest.mark.quick
def test_these_models_use_every_kernel(tmp_path_factory):
    graphs = [make(np.random.default_rng(0), tmp_path_factory.mktemp("x"))[0] for make in MODELS]
    sound = api.open_model(echo((1, 8)), sound=8000, autoencoder=True)
    files = {
        name
        for g in [*graphs, camera(), sound]
        for name in compile_graph(g, Target("rv32imc")).code
    }
    with_vectors = Target.of(boards.load("esp32s3"))
    files |= set(compile_graph(in_vectors(np.random.default_rng(0), None)[0], with_vectors).code)
    kernels = {
        "_".join(path.relative_to(KERNELS).with_suffix("").parts)
        for path in KERNELS.rglob("*.py")
        if re.search(r"^def run\(", path.read_text(), re.MULTILINE)
    }
    assert len(kernels) > 50
    assert kernels - {name.rpartition("_")[0] for name in files} == set()


@pytest.mark.boards(without=LOCAL)
@pytest.mark.quick
@pytest.mark.parametrize("make", MODELS)
def test_on_every_board(board, make, tmp_path):
    check(board.device, make, tmp_path)


# An S2's viper is an ESP32's, and the Pico's runs on a quicker emulator below.
@pytest.mark.boards(without=[*LOCAL, "emulated-esp32s2", "emulated-pico"])
@pytest.mark.parametrize("make", MODELS)
def test_as_viper(board, make, tmp_path):
    check(board.device, make, tmp_path, "viper")


@pytest.mark.boards("emulated-pico")
def test_as_viper_on_the_pico(board, tmp_path):
    check(board.device, with_weights, tmp_path, "viper")


@pytest.mark.boards(without=LOCAL)
@pytest.mark.parametrize("kernels", ["fastest", "viper"])
@pytest.mark.quick
def test_the_kernels_that_take_a_programs_input(board, kernels, tmp_path):
    graph, frame = camera(), np.random.default_rng(0).bytes(9 * 7 * 2)
    (tmp_path / "frame.bin").write_bytes(frame)
    [row] = api.Inputs(graph, [tmp_path / "frame.bin"])
    load(board, graph, kernels=kernels)
    assert value(board, f"m.feed({frame!r}) and bytes(m.output(0))") == row.arrays[0].tobytes()
    real = np.float32(np.arange(48) * 5 / 255).tolist()
    stored = np.int8(np.arange(48) * 5 - 128).tobytes()
    assert value(board, f"m.predict({real}) and bytes(m.output(0))") == stored


@pytest.mark.boards(without=LOCAL)
@pytest.mark.parametrize("kernels", ["fastest", "viper"])
def test_the_kernel_that_scores_an_autoencoder(board, kernels):
    load(board, dense(8, 8), autoencoder=True, kernels=kernels)
    given = np.arange(8) / 2 - 1
    rebuilt, score = value(board, f"(m.predict({given.tolist()}), m.anomaly)")
    assert score == pytest.approx(np.mean((given - rebuilt) ** 2), 1e-4)


@pytest.fixture(scope="module")
def pico2_firmware():
    with own_board(emulated.PICO2_FIRMWARE) as board:
        assert board.info.machine == "Raspberry Pi Pico2 with RP2350"
        assert Target.of(board.info).chip.name == "thumb2-dsp"
        yield board


@pytest.mark.parametrize("make", [with_weights, integers, floats, short_fft])  # its DSP and FPU
def test_on_the_pico_2s_own_firmware(pico2_firmware, make, tmp_path):
    check(pico2_firmware, make, tmp_path)


@pytest.mark.parametrize(
    ("arch", "kernels"),
    [
        pytest.param("armv6m", "fastest", id="pico", marks=pytest.mark.quick),
        pytest.param("armv7em", "fastest", id="m3"),
        pytest.param("armv6m", "viper", id="pico's viper"),
    ],
)
def test_the_code_of_a_lesser_cortex_on_a_pico_2(arch, kernels, tmp_path_factory):
    with own_board("emulated-pico2") as board:
        board.info = replace(board.info, arch=arch)
        for make in MODELS:
            check(board, make, tmp_path_factory.mktemp("x"), kernels)


def test_a_table_for_an_esp32_is_refused_on_an_s2_where_it_would_crash():
    graph, _ = with_weights(np.random.default_rng(0), None)
    compiled = compile_graph(graph, Target.of(boards.load("esp32")))
    with own_board("emulated-esp32s2") as board:
        board.install("m", compiled)
        with pytest.raises(BoardError, match=r"another chip than this .*ESP32S2: flash it again"):
            board.exec("import sys, viperlite; viperlite.load('m')")
        assert value(board, "sum(name.startswith('viperlite.') for name in sys.modules)") == 1

        board.exec("sys.modules['ure'] = type('', (), dict(search=lambda *_: 1))")
        with pytest.raises(BoardError, match="crashed"):
            board.exec("viperlite.load('m').invoke()")
