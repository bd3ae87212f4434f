"""The emulated ESP32-S3 itself: its vector unit, held to Capstone and NumPy, and its cache."""

import re
import struct
from functools import cache

import capstone
import numpy as np
import pytest

from tests_device.helpers.boards import dense, emulator, own_board
from viperlite import frame
from viperlite_tools import api, device
from viperlite_tools.codegen import mpy
from viperlite_tools.device.emulated import ESP32S3
from viperlite_tools.errors import BoardError, UsageError

FORMS = {  # an instruction's fixed bits, and those of its operands
    "VLD.128.IP": (0x830004, 0x70FFF0),
    "VST.128.IP": (0x8A0004, 0x70FFF0),
    "VLD.L.64.IP": (0x890004, 0x70FFF0),
    "VST.L.64.IP": (0x840004, 0x70FFF0),
    "VLD.128.XP": (0x8D2004, 0x308FF0),
    "VST.128.XP": (0x8D7004, 0x308FF0),
    "ZERO.QACC": (0x250844, 0),
    "ZERO.ACCX": (0x250804, 0),
    "VMULAS.S8.QACC": (0x1A20C4, 0x005F00),
    "VMULAS.S8.QACC.LD.IP": (0xF003000E, 0x0F88FFF1),
    "VMULAS.S8.ACCX.LD.IP": (0xF002000E, 0x0F88FFF1),
    "VSMULAS.S8.QACC.LD.INCP": (0xE0200C0E, 0x039FF0F1),
    "SRCMB.S8.QACC": (0xCD7A04, 0x3080F0),
    "SRS.ACCX": (0x7E1004, 0x000FF0),
    "VMAX.S8": (0x8E2044, 0x30DF00),
    "VMIN.S8": (0x8E2074, 0x30DF00),
    "VZIP.8": (0xCC03D4, 0x30F000),
    "VUNZIP.8": (0xCC03A4, 0x30F000),
    "LDXQ.32": (0xE0700D0E, 0x018FF0F1),
}
CAPSTONE = capstone.Cs(capstone.CS_ARCH_XTENSA, capstone.CS_MODE_XTENSA_ESP32S3)


def encode(name, operands=0):
    fixed, free = FORMS[name]
    return (fixed | operands & free).to_bytes(3 if fixed < 1 << 24 else 4, "little")


def read(name, code):
    """The operands, in the assembler's order."""
    ((_, size, mnemonic, text),) = CAPSTONE.disasm_lite(code, 0)
    assert (mnemonic, size) == (f"ee.{name.lower()}", len(code))
    return [int(word.lstrip("aq"), 0) for word in text.split(", ") if word]


def movi(a, value):
    return bytes([a << 4 | 2, 0xA0 | value >> 8 & 15, value & 255])


def addi(to, a, value):
    return bytes([to << 4 | 2, 0xC0 | a, value & 255])


def store_word(value, a, index=0):
    return bytes([value << 4 | 9, index << 4 | a])


def loop(body):
    """As many turns as a2 says."""
    return bytes([0x76, 0x82, len(body) - 1]) + body


def store(v, a):
    return encode("VST.128.IP", v >> 1 << 20 | (v & 1) << 15 | 1 << 8 | a << 4)


RUN = """
import _counters, sys, time, uctypes, program
del sys.modules["program"]
def aligned(size):
    global room
    room = bytearray(size + 32)
    return memoryview(room)[-uctypes.addressof(room) % 32 :][:size]
def run(memory, turns):
    address = uctypes.addressof(memory)
    time.ticks_cpu(); time.ticks_cpu(); program.run(address, turns); time.ticks_cpu()
    return _counters.last_interval().hex()
"""


def install(board, body):
    """Define run(memory, turns). The body finds the memory's address in a3, and `turns` in a2."""
    code = bytes.fromhex("368100 3805 303121 2815 202121") + body + bytes.fromhex("0c62 1df0")
    board.write_file("program.mpy", mpy.wrap(code, "xtensawin"))
    board.exec(RUN)


def run(board, body, memory, turns=1):
    """The memory afterwards."""
    install(board, body)
    board.write_file("memory", memory.tobytes())
    code = f"m = aligned({memory.size}); open('memory', 'rb').readinto(m); run(m, {turns})"
    return np.frombuffer(bytes.fromhex(board.exec(f"{code}; print(m.hex())").strip()), np.int8)


class Program:
    """Random instructions, each followed by a store of its result to a log."""

    LOG, STEP, RESULTS, POINTERS, SHIFTS = 3, 6, (2, 7, 15), (4, 5, 8, 11), (9, 12, 14)
    LOG_BYTES, DATA_BYTES = 6144, 6144

    def __init__(self, forms=tuple(FORMS)):
        self.rng = rng = np.random.default_rng(0)
        self.before = rng.integers(-128, 128, self.LOG_BYTES + self.DATA_BYTES).astype(np.int8)
        self.memory, self.q = self.before.copy(), np.zeros((8, 16), np.int64)
        self.sums = {"QACC": np.zeros(16, np.int64), "ACCX": np.zeros(1, np.int64)}
        self.a = {self.STEP: -48, **dict(zip(self.SHIFTS, (0, 5, 9), strict=True))}
        self.code = b"".join(movi(*each) for each in self.a.items())
        self.a[self.LOG] = 0
        for a in self.POINTERS:
            self.code += bytes([a << 4 | 2, 0xD0 | self.LOG, 36])  # ADDMI
            self.a[a] = 36 * 256
        for name in rng.permutation(14 * list(forms)):
            if name == "LDXQ.32":  # few random halfwords stay in the memory
                self.add("ZERO.QACC", encode("ZERO.QACC"))
                self.add("SRCMB.S8.QACC", encode("SRCMB.S8.QACC", 0x8090))  # zeros to q1
                self.add("VZIP.8", encode("VZIP.8", 0x8000))  # which widen q0
            while not self.add(name, encode(name, int(rng.integers(1 << 32)))):
                pass

    def add(self, name, code):
        """Says whether the operands suit the registers' roles and stay in the memory."""
        operands = read(name, code)
        sums = self.sums["ACCX" if "ACCX" in name else "QACC"]
        if name.startswith("ZERO"):
            sums[:] = 0
        elif name.startswith("SR"):
            to, s, _ = operands
            if s not in self.SHIFTS or (name == "SRS.ACCX" and to not in self.RESULTS):
                return False
            sums >>= self.a[s]
            if name == "SRS.ACCX":
                code += store_word(to, self.LOG) + addi(self.LOG, self.LOG, 16)
                self.log(sums.astype("<i4").view(np.int8))
            else:
                self.q[to] = sums.clip(-128, 127)
        elif name.startswith(("VMAX", "VMIN")):
            self.q[operands[0]] = (np.max if "MAX" in name else np.min)(self.q[operands[1:]], 0)
        elif name == "VMULAS.S8.QACC":
            sums += self.q[operands].prod(0)
        elif "ZIP" in name:
            if operands[0] == operands[1]:
                return False
            pair = self.q[operands]
            self.q[operands] = (pair.T if name == "VZIP.8" else pair.reshape(-1, 2).T).reshape(
                2, -1
            )
            code += b"".join(store(each, self.LOG) for each in operands)
            for each in operands:
                self.log(self.q[each])
        elif name == "LDXQ.32":
            u, x, s, word, lane = operands
            index = int(self.q[x].astype(np.int8).view("<i2")[lane])
            is_inside = s in self.POINTERS and 0 <= 4 * index < len(self.memory) - self.a[s]
            if x > 1 or not is_inside:
                return False
            self.q[u, 4 * word :][:4] = self.memory[self.a[s] + 4 * index :][:4]
        elif not self.access(name, operands, sums):
            return False
        if name.startswith(("VLD", "LDXQ", "SRCMB", "VMAX", "VMIN")) or ".LD." in name:
            code += store(operands[0], self.LOG)
            self.log(self.q[operands[0]])
        self.code += code
        return True

    def access(self, name, operands, sums):
        u, s, step, *factors = operands
        if name.endswith("INCP"):
            step, factors = 16, [step, *factors]
        elif name.endswith("XP"):
            if step != self.STEP:
                return False
            step = self.a[step]
        if s not in self.POINTERS or step % 16:
            return False
        if not 0 <= self.a[s] + step - self.LOG_BYTES < self.DATA_BYTES:
            return False
        if factors:
            x, y, *lane = factors
            products = self.q[x] * (self.q[y][lane] if lane else self.q[y])
            sums += products.reshape(len(sums), -1).sum(1)
        size = 8 if "64" in name else 16
        if name.startswith("VST"):
            self.memory[self.a[s] :][:size] = self.q[u, :size]
        else:
            self.q[u, :size] = self.memory[self.a[s] :][:size]
        self.a[s] += step
        return True

    def log(self, values):
        self.memory[self.a[self.LOG] :][: len(values)] = values
        self.a[self.LOG] += 16


program = cache(Program)


def test_it_is_an_s3_and_its_vector_instructions_do_what_numpy_does():
    with own_board(ESP32S3) as board:
        assert device.boards.recognise(board.info.machine) == device.boards.load("esp32s3")
        after = run(board, program().code, program().before)
    np.testing.assert_array_equal(after, program().memory)


@pytest.mark.parametrize("name", FORMS)
def test_a_fault_changes_the_results(name):
    # A wrong value as LDXQ's index would crash the board.
    tried = program(tuple(x for x in FORMS if x != "LDXQ.32" or x == name))
    with own_board(ESP32S3, fault=name) as board:
        assert (run(board, tried.code, tried.before) != tried.memory).any()


def test_a_fault_spares_the_other_instructions():
    memory = np.arange(32, dtype=np.int8)
    with own_board(ESP32S3, fault="VLD.128.XP") as board:
        assert run(board, LOAD_AND_STEP + store(0, 3), memory).tolist() == 2 * list(range(16))


LOAD, LOAD_AND_STEP = encode("VLD.128.IP", 0x30), encode("VLD.128.IP", 0x130)  # q0, from a3
SQUARE, SHIFT = encode("VMULAS.S8.QACC"), encode("SRCMB.S8.QACC", 0x100040)  # to q2, by a4
DOT = encode("VMULAS.S8.ACCX.LD.IP", 0x80030)  # q0 . q0, and load q1 from a3
READ_DOT = encode("SRS.ACCX", 0x640)  # to a6, by a4
NOP = bytes.fromhex("3df0")


def test_sar_outlasts_a_trap_and_accx_has_40_bits():
    shift_a6_by_sar = bytes.fromhex("6060b1")
    body = bytes.fromhex("004340") + movi(4, 8) + LOAD + loop(DOT) + READ_DOT  # SSAI 3 comes first
    body += shift_a6_by_sar + store_word(6, 3) + movi(4, 1) + READ_DOT + store_word(6, 3, 1)
    with own_board(ESP32S3) as board:
        after = run(board, body, np.full(16, -128, np.int8), turns=20_000)
    assert after.view("<i4")[:2].tolist() == [20_000 * 16 * 128**2 >> n for n in (8 + 3, 8 + 1)]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (addi(3, 3, 8) + LOAD, "VLD.128.IP at .*misaligned"),
        (addi(3, 3, 4) + encode("VST.L.64.IP", 0x30), "VST.L.64.IP at .*misaligned"),
        (LOAD + 32 * SQUARE, "VMULAS.S8.QACC at .*lane 0 saturated"),
        (movi(4, 0) + LOAD + loop(DOT) + READ_DOT, "SRS.ACCX at .*32 bits"),
        (movi(4, 32) + SHIFT, "SRCMB.S8.QACC at .*shift by 32"),
        (LOAD + encode("LDXQ.32", 0x30), "LDXQ.32 at .*sign"),
        (LOAD + bytes.fromhex("a47fcd"), "Illegal instruction"),  # a vector one that it lacks
    ],
    ids=["128 bits", "64 bits", "lane", "sum", "shift", "index", "unknown"],
)
def test_what_the_chip_would_pass_in_silence_stops_the_board(body, words, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)  # for qemu's core file
    with emulator(ESP32S3) as started:
        with pytest.raises(BoardError), device.connect(started.port) as board:
            run(board, body, np.full(32, -128, np.int8), turns=8192)
        assert re.search(words, started.last_words())


def test_31_of_the_largest_products_fit_a_lane_and_8_bytes_need_8():
    body = LOAD + 31 * SQUARE + movi(4, 14) + SHIFT + addi(3, 3, 8)
    body += encode("VST.L.64.IP", 0x100130) + encode("VST.L.64.IP", 0x30)
    with own_board(ESP32S3) as board:
        after = run(board, body, np.full(24, -128, np.int8))
    assert after.tolist() == np.repeat([-128, 31, -128], 8).tolist()


def cost_of_a_turn(board, body):
    install(board, movi(4, 0) + loop(body))
    printed = board.exec("m = aligned(16); print(*[run(m, n) for n in (1, 20, 40)][1:])")
    short, long = (struct.unpack(frame.COUNTS, bytes.fromhex(x)) for x in printed.split())
    return (np.subtract(long, short) / 20).tolist()


TURNS = {  # the instructions and cycles of one
    "products follow each other": (SQUARE + SQUARE + DOT + DOT, 4, 4),
    "a loaded vector is used at once": (LOAD + SQUARE, 2, 3),
    "or later": (LOAD + NOP + SQUARE, 3, 3),
    "lanes are read at once": (SQUARE + SHIFT + NOP, 3, 4),
    "ACCX is read at once": (NOP + DOT + READ_DOT, 3, 4),
    "MULSH follows, and is used": (DOT + bytes.fromhex("6066b2 6a76") + READ_DOT, 4, 5),
    "a scalar load gives the shift": (bytes.fromhex("4803") + SHIFT, 2, 3),
}


def test_each_instruction_counts_once_and_waits_for_its_operands():
    with own_board(ESP32S3) as board:
        for name, (body, *expected) in TURNS.items():
            assert cost_of_a_turn(board, body) == [*expected, 0, 0], name


NEXT_LINE = addi(3, 3, 32)
SWEEPS = {  # each goes over a line, and moves so many lines when the cache does not hold it
    "vector loads": (2 * LOAD_AND_STEP, 1),
    "vector stores": (2 * store(0, 3), 2),
    "scalar loads": (bytes.fromhex("6803 6873") + NEXT_LINE, 1),
    "scalar stores": (store_word(6, 3) + NEXT_LINE, 2),
}


@pytest.mark.parametrize(("psram", "cycles_at_240"), [(None, 0), ("octal", 124), ("quad", 283)])
def test_psram_is_waited_for_beyond_32_kb(psram, cycles_at_240):
    with own_board(ESP32S3, psram=psram) as board:
        assert (int(board.exec("import gc; print(gc.mem_free())")) > 8e6) == bool(psram)
        for name, (body, lines) in SWEEPS.items():
            install(board, loop(body))
            board.exec("m = aligned(36 << 10)")
            for kb, missed in ((24, 0), (36, lines)):
                counts = board.exec(f"print([run(m, {32 * kb}) for _ in range(3)][-1])")
                _, _, nanoseconds, _ = struct.unpack(frame.COUNTS, bytes.fromhex(counts))
                expected = pytest.approx(missed * cycles_at_240, abs=0.1 * cycles_at_240)
                assert nanoseconds * 0.24 / (32 * kb) == expected, (name, kb)
            board.exec("del m, room")


def test_bench_is_slower_from_psram_for_weights_that_outgrow_the_cache():
    reports = []
    for psram in (None, "octal", "quad"):
        with (
            own_board(ESP32S3, psram=psram) as board,
            api.Session(board, dense(256, 256), stream=False) as session,
        ):
            reports.append(api.bench(session))
    none, octal, quad = (report.milliseconds for report in reports)
    lines = 256 * 256 / 32
    assert octal - none == pytest.approx(lines * 124 / 240_000, rel=0.2)
    assert quad - none == pytest.approx(lines * 283 / 240_000, rel=0.2)


@pytest.mark.parametrize(
    ("port", "words"),
    [
        ("emulated-esp32:fault=VMAX.S8", "only emulated-esp32s3"),
        (f"{ESP32S3}:fault=", "takes"),
        (f"{ESP32S3}:psram=hex", "quad or octal"),
        (f"{ESP32S3}:psram=quad,heap=40000000", "at most"),
    ],
)
def test_a_wrong_option_is_refused(port, words):
    with pytest.raises(UsageError, match=words), device.connect(port):
        pass
