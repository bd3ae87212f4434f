"""Each back end against MicroPython's own viper, on random programs and on the same board."""

import ast
import random

import pytest

from tests_device.helpers.boards import own_board
from tests_host.helpers.random_viper import WORDS, RandomProgram
from viperlite_tools.codegen import compile_source, compile_viper, mpy
from viperlite_tools.codegen.target import CHIPS, Target

# Variables and statements. The last has more of the first than any chip has registers.
SIZES = [(3, 6), (5, 15), (10, 30), (18, 60), (36, 110)]
BACKENDS = {chip.name: chip.backend for chip in CHIPS}

RUN_BOTH = """
import os, sys, uctypes
def compare(data):
    ours, theirs = bytearray(data), bytearray(data)
    __import__("compiled").run(uctypes.addressof(ours) >> 2)
    __import__("reference").run(theirs)
    return ours == theirs != data
def forget():
    for name in ("compiled", "reference"):
        del sys.modules[name]
        os.remove(name + ".mpy")
"""


def build(program, chip, arch):
    lines = compile_viper(ast.parse(program.source), BACKENDS[chip])
    return lines, mpy.wrap(b"".join(line.content for line in lines), arch)


@pytest.mark.parametrize(
    ("name", "chip", "count"),
    [
        ("emulated-esp32s2", "xtensa", 25),
        ("emulated-esp32", "xtensa-mac16", 25),
        ("emulated-esp32c3", "rv32", 25),
        ("emulated-pico2", "thumb2-dsp", 25),
        ("emulated-pico2", "thumb2", 25),
        ("emulated-pico2", "thumb1", 25),
        ("emulated-pico", "thumb1", 5),
        ("emulated-pico2-firmware", "thumb2-dsp", 5),
    ],
)
def test_random_programs_do_what_viper_does(name, chip, count):
    # With its usual heap, an ESP32 never frees machine code.
    with own_board(name, heap=166_000 if chip == "xtensa-mac16" else None) as board:
        arch = board.info.arch
        for seed in range(count):
            program = RandomProgram(seed, *SIZES[seed % len(SIZES)])
            reference = compile_source("reference", program.source, Target(arch))
            board.write_file("compiled.mpy", build(program, chip, arch)[1])
            board.write_file("reference.mpy", reference.mpy)
            rng = random.Random(seed)
            small = bytes(rng.choice([0, 0, 0, 1, 255]) for _ in range(4 * WORDS))
            rows = [rng.randbytes(4 * WORDS), small]
            printed = board.exec(f"{RUN_BOTH}\nprint([compare(x) for x in {rows!r}]); forget()")
            assert printed.strip() == "[True, True]", program.source


@pytest.mark.parametrize(
    ("chip", "arch", "stack", "long_jump"),
    [
        ("xtensa", "xtensawin", ", a1, ", "j "),
        ("rv32", "rv32imc", "(sp)", "jal "),
        ("thumb2", "armv7em", "[sp", "b.w "),
        ("thumb1", "armv6m", "[sp", "bl "),
    ],
)
def test_the_largest_programs_spill_and_branch_far(chip, arch, stack, long_jump):
    seeds = range(len(SIZES) - 1, 10, len(SIZES))
    texts = [
        x.text for seed in seeds for x in build(RandomProgram(seed, *SIZES[-1]), chip, arch)[0]
    ]
    assert sum(stack in text for text in texts) > 200
    assert any(text.startswith(long_jump) for text in texts)
