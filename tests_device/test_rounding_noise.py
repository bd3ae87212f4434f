"""`verify` and `flash` on rows where a result hangs on the last bits of a float."""

import numpy as np
import pytest

from tests_device.helpers.boards import QUICK
from tests_host.helpers.onnx_models import written
from viperlite_tools import api

pytestmark = pytest.mark.boards(QUICK, "attached")

# What a logarithm makes of silence, in each of four bands.
SILENCE = np.float32(np.log([1e-6, 3e-6, 1e-7, 2e-9]))[None, :, None].repeat(101, 2)
NORMALISERS = {
    "instance": "n = InstanceNormalization(x, one, zero)",
    "layer": "n = LayerNormalization(x, ones)",
    "by hand": """m = ReduceMean(x, last) c = Sub(x, m) s = Mul(c, c) v = ReduceMean(s, last)
        e = Add(v, epsilon) d = Sqrt(e) n = Div(c, d)""",
}


def normalised(folder, name):
    constants = {"one": np.ones(4), "zero": np.zeros(4), "ones": np.ones(101), "last": [2]}
    body = NORMALISERS[name] + " y = Conv(n, w, b)"
    return api.open_model(
        written(folder, "float[1,4,101] x", body, w=(3, 4, 1), b=(3,), epsilon=1e-5, **constants)
    )


@pytest.mark.parametrize("name", NORMALISERS)
def test_a_normaliser_may_magnify_the_rounding_of_silence(board, tmp_path, name):
    assert board.load(normalised(tmp_path, name)).assert_matches_tflm(SILENCE).matches_original


@pytest.mark.parametrize(
    ("kind", "fault", "is_silent"),
    [("CONV_2D", 0.1, True), ("CONV_2D", 0.003, False), ("ADD", 0.003, False)],
    ids=["a bias in silence", "a bias", "epsilon"],
)
def test_a_fault_behind_a_normaliser_still_fails(board, tmp_path, kind, fault, is_silent):
    graph = normalised(tmp_path, "instance")
    next(op for op in graph.operators if op.kind == kind).inputs[-1].data += fault
    row = SILENCE + (not is_silent) * np.random.default_rng(0).normal(size=SILENCE.shape)
    assert "in ONNX Runtime" in api.verify(board.load(graph).session, row).problem


def test_so_does_a_fault_on_the_board(board, tmp_path):
    session = board.load(normalised(tmp_path, "instance")).session
    next(op for op in session.graph.operators if op.kind == "CONV_2D").inputs[-1].data += 0.1
    assert api.verify(session, SILENCE).difference.layer.kind == "CONV_2D"
