import ast
import dataclasses
import itertools
import shutil
import struct
from pathlib import Path
from zlib import crc32

import pytest
import serial

from tests_device.helpers.boards import (
    answer_of,
    compiled_for,
    dense,
    emulator,
    files_on,
    mpremote,
    own_board,
    pool,
    reshape,
)
from tests_device.helpers.relay import Relay
from viperlite import table
from viperlite_tools import api, device
from viperlite_tools.codegen import Module
from viperlite_tools.codegen.target import Target
from viperlite_tools.errors import BoardError, ModelError, UsageError

ROOT = "lib/viperlite/"


@pytest.fixture
def blank():
    with own_board() as board:
        yield board


def paths_of(compiled, name):
    return {ROOT + path for path in compiled.files(name)}


def make_folders(board):
    board.exec("import os\nfor path in 'lib', 'lib/viperlite': os.mkdir(path)")


def test_install_list_and_remove(board):
    compiled = compiled_for(board, pool())
    name = "Küche's \u732b (1).v2"
    reports = []
    installed = board.install(name, compiled, lambda *report: reports.append(report))
    try:
        assert reports[-1] == ("flashing", installed.sent_bytes, installed.sent_bytes)
        assert answer_of(board, name) == [5, 7]
        assert device.StoredModel(name, len(compiled.table), None) in board.models()
    finally:
        board.remove(name)
    assert name not in [model.name for model in board.models()]


def test_unchanged_files_are_skipped(blank):
    first, second = (compiled_for(blank, dense(seed=seed)) for seed in (1, 2))
    assert blank.install("m", first).sent == list(first.files("m"))
    before = answer_of(blank, "m")
    assert blank.install("m", first).sent == []
    assert blank.install("m", second).sent == ["models/m.vlt"]
    assert answer_of(blank, "m") != before


def with_more_code(compiled):
    """As from another release, with one more file in its runtime."""
    extra = Module.of("extra", b"code")
    names = " ".join([*compiled.runtime_files, extra.file_name]).encode()
    _, version, length, _, checksum = struct.unpack_from(table.PREAMBLE, compiled.table)
    head = struct.pack(table.PREAMBLE, table.MAGIC, version, len(names), crc32(names), checksum)
    return dataclasses.replace(
        compiled,
        table=head + names + compiled.table[table.PREAMBLE_BYTES + length :],
        code=compiled.code | {extra.file_name: extra.mpy},
        runtime_files=names.decode().split(),
    )


def test_code_goes_when_no_table_needs_it(blank):
    a, b = with_more_code(compiled_for(blank, dense())), compiled_for(blank, pool())
    blank.install("one", a)
    blank.install("two", a)
    assert blank.install("one", b).removed == []
    assert blank.install("two", b).removed == a.runtime_files[-1:]
    blank.remove("one")
    assert set(files_on(blank)) == paths_of(b, "two")
    with pytest.raises(UsageError, match=r"no model 'one'.*which has 'two'"):
        blank.remove("one")
    blank.remove("two")
    assert blank.exec("import os; print(os.listdir())") == "[]\n"


def test_a_users_files_are_never_touched(blank):
    make_folders(blank)
    blank.exec("os.mkdir('lib/viperlite/models'); os.mkdir('lib/viperlite/old_00000000.mpy')")
    for path in ("driver_20240131.mpy", "notes.txt", "upload.tmp", "models/labels.txt"):
        blank.write_file(ROOT + path, b"mine")
    for path in ("main.py", "boot.py"):
        blank.write_file(path, b"# mine")
    before = files_on(blank)
    blank.install("m", compiled_for(blank, dense()))
    with blank.run(compiled_for(blank, pool())):
        pass
    blank.remove("m")
    assert files_on(blank) == before


@pytest.mark.parametrize(
    "path", ["viperlite.py", "lib/viperlite.mpy", ROOT + "__init__.py", ROOT + "__init__.mpy"]
)
def test_a_foreign_viperlite_is_refused_and_kept(path):
    with emulator() as started:
        with device.connect(started.port) as board:
            make_folders(board)
            board.write_file(path, b"mine = True")
            before = files_on(board)
            with pytest.raises(BoardError, match=f"{path} .*not put there by viperlite"):
                board.install("m", compiled_for(board, dense()))
        with device.connect(started.port) as board:
            assert files_on(board) == before


def overwrite(board, path, at, data):
    board.exec(f"with open({ROOT + path!r}, 'r+b') as f: f.seek({at}); f.write({data!r})")


def test_code_stays_while_a_damaged_table_may_need_it(blank):
    a, b = with_more_code(compiled_for(blank, dense())), compiled_for(blank, pool())
    blank.install("damaged", a)
    overwrite(blank, "models/damaged.vlt", 6, b"\xff\xff")
    blank.install("other", b)
    assert [model.problem for model in blank.models()] == [
        "its list of files fails its checksum",
        None,
    ]
    assert set(files_on(blank)) == paths_of(a, "damaged") | paths_of(b, "other")
    blank.remove("damaged")
    assert set(files_on(blank)) == paths_of(b, "other")


def test_a_table_of_another_version_keeps_its_code(blank):
    a = with_more_code(compiled_for(blank, dense()))
    blank.install("future", a)
    overwrite(blank, "models/future.vlt", 4, b"\x09")
    blank.install("other", compiled_for(blank, pool()))
    assert set(files_on(blank)) > paths_of(a, "future")


@pytest.mark.parametrize("which", [-1, -2], ids=["table", "runtime"])
def test_damage_is_listed_and_flashing_repairs_it(blank, which):
    compiled = compiled_for(blank, pool())
    blank.install("m", compiled)
    path, content = list(compiled.files("m").items())[which]
    overwrite(blank, path, len(content) - 1, bytes([content[-1] ^ 1]))
    assert blank.models()[0].problem
    assert blank.install("m", compiled).sent == [path]
    assert answer_of(blank, "m") == [5, 7]


@pytest.mark.parametrize("name", ["", ".scratch", "../main", "a\\b", "a\nb", " a", "é" * 33])
def test_bad_names_are_refused(name):
    with pytest.raises(UsageError, match="cannot name a model"):
        device.check_name(name)


def test_the_longest_name_fits_a_frame_even_if_all_of_it_is_escaped(blank):
    blank.install("A" * 64, compiled_for(blank, pool()))
    assert [(model.name, model.problem) for model in blank.models()] == [("A" * 64, None)]


def test_a_model_too_big_for_the_heap_is_refused_first():
    with own_board(heap=60_000) as board:
        compiled = compiled_for(board, reshape(70_000))
        sizes = f"{compiled.heap_bytes:,} bytes of heap.*{board.info.free_heap:,} free"
        with pytest.raises(ModelError, match=sizes):
            board.install("m", compiled)
        assert files_on(board) == {}


def test_a_heap_in_pieces_is_found_out_first():
    with emulator(heap=150_000) as started:
        with device.connect(started.port) as board:
            board.write_file("boot.py", b"gap = bytearray(70000); pin = bytearray(9000); del gap")
        with device.connect(started.port) as board, pytest.raises(ModelError, match="one piece"):
            board.install("m", compiled_for(board, reshape(90_000)))


def test_code_for_another_cpu_is_refused(blank):
    compiled = dataclasses.replace(compiled_for(blank, pool()), target=Target("armv6m"))
    with pytest.raises(UsageError, match="compiled for armv6m"):
        blank.install("m", compiled)


def test_a_full_flash_is_refused_first_and_can_still_be_emptied(blank):
    blank.install("m", compiled_for(blank, pool()))
    blank.exec(
        "import os\nwith open('log', 'wb') as f:\n"
        "    for _ in range(os.statvfs('.')[4] - 4): f.write(bytes(4088))"
    )
    with pytest.raises(ModelError, match=r"needs \d+,\d+ bytes of flash.*has [\d,]+ free"):
        blank.install("m", compiled_for(blank, dense(200, 200)))
    assert answer_of(blank, "m") == [5, 7]
    blank.remove("m")
    assert blank.models() == []


def test_a_flash_with_fewer_than_no_free_blocks_is_full():
    """littlefs counts twice the blocks that an open file shares with its saved self."""
    with own_board() as board:
        board.write_file(
            "boot.py",
            b"import os\nlog = open('log', 'ab')\nlog.write(b'more')",
        )
        board.exec(
            "import os\nwith open('log', 'wb') as f:\n"
            "    for _ in range(os.statvfs('.')[4] - 8): f.write(bytes(4088))"
        )
        board.soft_reset()
        assert board.exec("print(os.statvfs('.')[4] < 0)") == "True\n"
        with pytest.raises(ModelError, match=r"needs [\d,]+ bytes of flash.* has 0 free"):
            board.install("m", compiled_for(board, dense(200, 200)))


REPLACE_AND_OVERWRITE = """
import os, viperlite
m = viperlite.load("m", stream=True)
before = m.predict([1] * 200)
os.rename("lib/viperlite/models/new.vlt", "lib/viperlite/models/m.vlt")
outcomes = set()
for _ in range(12):  # more than the flash holds, so that every free sector is used again
    with open("log", "wb") as log:
        for _ in range(60):
            log.write(b"%s" * 4000)
    try:
        outcomes.add(m.predict([1] * 200) == before)
    except ValueError as error:
        outcomes.add(str(error))
print(outcomes - {True})
"""


@pytest.mark.parametrize("filler", ["x", r"\0"])
def test_a_table_replaced_under_a_model_gives_the_old_results_or_an_error(blank, filler):
    blank.install("m", compiled_for(blank, dense(200, 200)))
    blank.install("new", compiled_for(blank, dense(200, 200, seed=1)))
    assert ast.literal_eval(blank.exec(REPLACE_AND_OVERWRITE % filler)) == {
        "the file of model 'm' was replaced or removed while it was loaded: load it again"
    }


def test_weights_in_ram_count_among_the_bytes_needed(blank):
    compiled = compiled_for(blank, dense(500, 500))
    with (
        pytest.raises(ModelError, match=r"needs [23]\d\d,\d+ bytes .* Leave out --no-stream"),
        blank.run(compiled, stream=False),
    ):
        pass
    blank.install("m", compiled)
    with pytest.raises(BoardError, match=r"about [23]\d{5} bytes .* leave its weights in flash"):
        blank.exec("import viperlite; viperlite.load('m', stream=False)")


def test_the_flash_after_a_broken_one_cleans_up():
    with emulator() as started:
        with Relay(started.port) as relay, device.connect(relay.port) as board:
            old, new = compiled_for(board, pool()), compiled_for(board, dense(100, 100))
            board.install("m", old)
            with pytest.raises(BoardError, match="unplugged"):
                board.install("m", new, lambda _, done, all: all - done < 5000 and relay.unplug())
        with device.connect(started.port) as board:
            assert answer_of(board, "m") == [5, 7]
            assert set(files_on(board)) > paths_of(old, "m")
            board.install("m", old)
            assert set(files_on(board)) == paths_of(old, "m")


def answer_after_booting(flash):
    with emulator("emulated-pico", flash=flash) as started:
        terminal = serial.serial_for_url(started.port, timeout=60)
        terminal.write(b"print('y', y, 'end'.upper())\r")
        said = terminal.read_until(b"END").decode()
        assert said.endswith("END"), said
    return ast.literal_eval(said.rpartition("\ny ")[2].removesuffix("END"))


@pytest.mark.boards("emulated-pico")
def test_a_power_cut_at_any_write_leaves_the_old_model_or_the_new(viperlite_port, tmp_path):
    """The update replaces the loader and the table, and then removes the old code."""
    before, flash = tmp_path / "before.img", tmp_path / "flash.img"
    with own_board("emulated-pico", flash=before) as board:
        old, new = with_more_code(compiled_for(board, pool())), compiled_for(board, reshape(8))
        board.install("m", old)
        older = Path(__file__).with_name("fixtures") / "format_2/armv6m/__init__.py"
        board.write_file(ROOT + "__init__.py", older.read_bytes())
        board.exec(f"import os; os.remove('{ROOT}__init__.mpy')")
        board.write_file("main.py", b"import viperlite; y = viperlite.load('m').predict(range(8))")
    answers = []
    for write in itertools.count(1):
        shutil.copy(before, flash)
        with emulator("emulated-pico", flash=flash, cut_after=write) as started:
            try:
                with device.connect(started.port) as board:
                    board.install("m", new)
                break
            except BoardError:
                assert started.process.wait(timeout=10) == 3
        answers.append(answer_after_booting(flash))
        if write == 6:  # once, since it doubles the time
            with own_board("emulated-pico", flash=flash) as board:
                board.install("m", new)
                assert set(files_on(board)) == {"main.py", *paths_of(new, "m")}
    survivors = [answer for answer, _ in itertools.groupby(answers)]
    assert survivors == [[5, 7], list(range(8))]


WITHOUT_THRESHOLD = """
import gc, sys
names = ("collect", "mem_alloc", "mem_free")
sys.modules["gc"] = type("gc", (), {name: getattr(gc, name) for name in names})
"""


def test_a_port_without_gc_threshold_as_on_a_samd(blank):
    blank.write_file("boot.py", WITHOUT_THRESHOLD.encode())
    blank.install("m", compiled_for(blank, pool()))
    assert answer_of(blank, "m") == [5, 7]
    assert blank.exec("import gc; print(hasattr(gc, 'threshold'))") == "False\n"


def test_mip_installs_every_model_of_a_compiled_folder(tmp_path):
    api.compile_to_folder(pool(), "esp32c3", tmp_path, "first")
    *_, package = api.compile_to_folder(dense(), "esp32c3", tmp_path, "second")
    with emulator() as started:
        mpremote(started.port, "mip", "install", str(package))
        with device.connect(started.port) as board:
            assert [(m.name, m.problem) for m in board.models()] == [
                ("first", None),
                ("second", None),
            ]
            assert answer_of(board, "first") == [5, 7]


def test_a_users_own_package_json_is_left_alone(tmp_path):
    (package := tmp_path / "package.json").write_text('{"urls": []}')
    assert package not in api.compile_to_folder(pool(), "pico", tmp_path, "m")
    assert package.read_text() == '{"urls": []}'
