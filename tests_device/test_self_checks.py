"""`flash` and `doctor` find out whether our machine code works on the board at hand."""

import ast
import json
import os
import re
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests_device.helpers.boards import QUICK, answer_of, dense, emulator, files_on, own_board
from tests_host.helpers.audio import write_manifest
from viperlite_tools import api, cli, codegen, compiler, device
from viperlite_tools.api.diagnosis import SAMPLE_MODELS
from viperlite_tools.codegen import Module, mpy
from viperlite_tools.codegen.linker import link
from viperlite_tools.codegen.target import CHIPS, Target
from viperlite_tools.device import console, ports
from viperlite_tools.errors import BoardError


def corrupt(monkeypatch, mnemonic, change):
    """Damage the dense kernel before its checksum is made, as a fault in a back end would."""

    def build(name, parameters, target):
        if name != "dense" or target.kernels == "viper":
            return codegen.build_kernel(name, parameters, target)
        lines = codegen._machine_code(name, parameters, target.chip.backend)
        code = b"".join(
            change(x.content) if mnemonic in str(x).split() else x.content for x in lines
        )
        return Module.of(name, mpy.wrap(code, target.arch))

    monkeypatch.setattr(compiler.building, "build_kernel", build)


def to_high_word(multiply):
    return bytes([multiply[0], multiply[1] | 0x10, *multiply[2:]])  # mul becomes mulh


def test_flash_keeps_the_old_model_if_the_new_one_is_wrong(monkeypatch):
    with emulator() as started:
        with device.connect(started.port) as board:
            assert "outputs match" in api.flash(board, dense(), "m", kernels="viper").check
            before = files_on(board), answer_of(board, "m")
            corrupt(monkeypatch, "mul", to_high_word)
            with pytest.raises(BoardError, match=r"(?s)FULLY_CONNECTED.*--kernels viper.*doctor"):
                api.flash(board, dense(seed=1), "m")
        with device.connect(started.port) as board:
            assert (files_on(board), answer_of(board, "m")) == before


def test_flash_keeps_the_old_model_if_the_new_one_crashes_the_board(monkeypatch, tmp_path):
    with own_board(flash=tmp_path / "flash") as board:
        api.flash(board, dense(), "m", kernels="viper")
        before = answer_of(board, "m")
        corrupt(monkeypatch, "mul", lambda multiply: bytes(len(multiply)))
        with pytest.raises(BoardError, match=r"(?s)has not replaced.*--kernels viper"):
            api.flash(board, dense(seed=1), "m")
    with own_board(flash=tmp_path / "flash") as board:
        assert ([m.name for m in board.models()], answer_of(board, "m")) == (["m"], before)


def test_a_streaming_model_is_run_until_it_has_an_output(tmp_path, monkeypatch):
    trace, ready = device.Remote.trace, []

    def noted(*arguments, **options):
        ready.append((result := trace(*arguments, **options)).ready)
        return result

    monkeypatch.setattr(device.Remote, "trace", noted)
    with own_board() as board:
        api.flash(board, write_manifest(tmp_path))
    assert len(ready) > 1
    assert ready.index(True) == len(ready) - 1


def test_doctor_finds_the_corrupted_kernel_and_goes_on(monkeypatch, capsys):
    corrupt(monkeypatch, "mul", to_high_word)
    with emulator() as started:
        assert cli.main(["doctor", "--port", started.port]) == 1
    said = capsys.readouterr().out
    assert re.search(
        r"(?s)FAILED +int8 layers.*FULLY_CONNECTED.*ok +float32.*--kernels viper", said
    )


@pytest.mark.parametrize("name", device.emulated.NAMES)
def test_doctor_passes_and_leaves_nothing(name, capsys, monkeypatch):
    if name == device.emulated.PICO:  # which is slow, and runs the others in test_every_kernel.py
        for family in list(SAMPLE_MODELS)[1:]:
            monkeypatch.delitem(SAMPLE_MODELS, family)
    with emulator(name) as started:
        status = cli.main(["doctor", "--port", started.port, "--json"])
        report = json.loads(capsys.readouterr().out)
        assert (status, report["passed"], report["problem"]) == (0, True, None), report
        families = ["vector instructions"] * (name == device.emulated.ESP32S3) + [*SAMPLE_MODELS]
        assert [check["family"] for check in report["checks"]] == families
        assert report["time"] > 1000
        speed = report["speed"]
        assert speed["estimated_milliseconds"] == pytest.approx(speed["milliseconds"], rel=0.4)
        assert 1e5 < speed["flash_bytes_per_second"] < 1e8
        with device.connect(started.port) as board:
            assert board.exec("import os; print(os.listdir())") == "[]\n"


@pytest.mark.parametrize("chip", CHIPS, ids=lambda chip: chip.name)
def test_doctors_models_use_every_intrinsic(chip, monkeypatch):
    intrinsics, called = {*chip.backend.expressions, *chip.backend.inner_loops}, set()
    for plainer in (each.backend for each in CHIPS if each.name == chip.fallback):
        intrinsics -= {*plainer.expressions, *plainer.inner_loops}

    def build(name, parameters, target):
        constants = {**chip.backend.constants, **dict(parameters)}
        tree = link(f"viperlite.kernels.{name}", 32, constants, intrinsics)
        called.update(ast.unparse(x.func) for x in ast.walk(tree) if isinstance(x, ast.Call))
        return Module.of(name, b"")

    monkeypatch.setattr(compiler.building, "build_kernel", build)
    target = Target(chip.architectures[0], chip.name, "with ESP32S3")
    assert target.chip == chip
    for model in SAMPLE_MODELS.values():
        if intrinsics - called:
            compiler.compile_graph(api.open_model(model), target)
    assert intrinsics - called == set()


def test_doctor_hides_serial_numbers_and_the_home_folder(monkeypatch):
    port = SimpleNamespace(
        device="/dev/cu.usbserial-E66058", vid=1, pid=2, serial_number="E66058", description=""
    )
    monkeypatch.setattr(ports.list_ports, "comports", lambda: [port])
    for name in (None, "id:A1B2C3", str(Path.home() / "absent"), "/dev/serial/by-id/usb-A1B2C3"):
        problem = api.doctor(name).problem
        assert "--port /dev/cu.usbserial-SERIAL" in problem
        assert not re.search(f"E66058|A1B2C3|{re.escape(str(Path.home()))}/", problem)


@contextmanager
def other_firmware(answers):
    """A serial port whose other end answers each of some keys with fixed words."""
    theirs, ours = device.emulated.open_pty()
    os.set_blocking(theirs, True)

    def answer():
        with suppress(OSError):
            while key := os.read(theirs, 1):
                os.write(theirs, answers.get(key, b""))

    threading.Thread(target=answer, daemon=True).start()
    yield os.ttyname(ours)
    os.close(ours)


CIRCUITPYTHON = {
    b"\x01": b"raw REPL; CTRL-B to exit\r\n>",
    b"\x02": b"\r\nAdafruit CircuitPython 9.2.1 on 2024-11-20; Raspberry Pi Pico\r\n>>> ",
    b"\x04": b"OK\x04Traceback:\r\nImportError: no module named 'ubinascii'\r\n\x04>",
}
SAMD21 = CIRCUITPYTHON | {
    b"\x02": b"\r\nMicroPython v1.25.0 on 2025-04-15; Seeed Xiao with SAMD21G18A\r\n>>> "
}


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        (CIRCUITPYTHON, r"runs CircuitPython 9\.2\.1, and viperlite needs MicroPython"),
        (SAMD21, "is a Seeed Xiao with SAMD21G18A, whose MicroPython has no binascii.crc32"),
        ({b"\x03": b"waiting for download\r\n"}, "is in its boot loader"),
    ],
)
def test_doctor_names_what_runs_instead_of_micropython(answers, message, monkeypatch):
    monkeypatch.setattr(console, "PATIENCE", 2.0)
    with other_firmware(answers) as port:
        assert re.search(message, api.doctor(port).problem)


def test_an_esp32_c2_is_refused_by_name():
    boot = b"""import sys
class implementation:
    name, version, _mpy, _machine = "micropython", (1, 25, 0), 774, "ESP32C2 module with ESP32C2"
sys.modules["sys"] = type("sys", (), dict(implementation=implementation, platform="esp32"))"""
    with emulator(QUICK) as started:
        with device.connect(started.port) as board:
            board.write_file("boot.py", boot)
        assert "is an ESP32-C2" in api.doctor(started.port).problem
