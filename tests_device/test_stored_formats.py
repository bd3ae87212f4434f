"""Models that a release has put on a board keep working. The fixtures are never regenerated."""

import ast
from pathlib import Path

import numpy as np
import pytest

from tests_device.helpers.boards import compiled_for, dense, files_on
from viperlite import table
from viperlite_tools import api
from viperlite_tools.importers import BUILT_IN_MODEL
from viperlite_tools.oracle import Oracle

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.boards(without=["attached", "local"])  # the fixtures hold real bytecode
@pytest.mark.parametrize("version", [*range(1, table.VERSION + 1), "2_two_files"])
def test_an_old_model_runs_after_another_is_flashed(board, version):
    copy_fixture(board, version)
    board.flash(dense(), "new")
    assert "lib/viperlite/__init__.py" not in files_on(board)
    check_both(board)


@pytest.mark.boards(without=["attached", "local"])
@pytest.mark.parametrize("version", [1, "2_two_files"])
def test_a_new_model_that_is_copied_beside_an_old_loader_runs(board, version):
    copy_fixture(board, version)
    for path, content in compiled_for(board, dense()).files("new").items():
        board.write_file(f"lib/viperlite/{path}", content)
    check_both(board)


@pytest.mark.boards("emulated-pico")
def test_models_of_two_releases_share_the_second_core(board):
    copy_fixture(board, 2)
    board.flash(dense(), "new", cores=2)
    board.exec(
        """
import viperlite
for m in [viperlite.load(name, cores=2) for name in ("new", "old")]:
    assert m.invoke()
m.close()
"""
    )


def copy_fixture(board, version):
    folder = FIXTURES / f"format_{version}" / board.info.arch
    assert board.models() == []
    board.exec(
        """
import os
for folder in ("lib", "lib/viperlite", "lib/viperlite/models"):
    try:
        os.mkdir(folder)
    except OSError:
        pass
"""
    )
    for file in (*folder.glob("*.*"), *folder.glob("models/*")):
        board.write_file(f"lib/viperlite/{file.relative_to(folder).as_posix()}", file.read_bytes())


def check_both(board):
    graph = api.open_model(BUILT_IN_MODEL)
    row = np.random.default_rng(0).integers(-128, -60, (1, 33), np.int8)
    printed = board.exec(
        f"""
import viperlite
viperlite.load("new").invoke()
with viperlite.load("old") as m:
    m.input(0)[:] = {row.tobytes()!r}
    m.invoke()
    print((bytes(m.output(0)), m.labels))
"""
    )
    listed = {model.name: model.problem for model in board.models()}
    board.remove("old")
    board.remove("new")
    with Oracle(graph) as oracle:
        expected = oracle.run([row]).tensors[graph.outputs[0]].tobytes()
    assert ast.literal_eval(printed) == (expected, list("abcdef"))
    assert listed == {"new": None, "old": None}
