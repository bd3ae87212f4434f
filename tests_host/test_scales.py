"""The warning about a layer that copies stored values into another scale."""

import numpy as np
import pytest

from tests_host.helpers import stateful
from tests_host.helpers.graphs import chain, constant, single, tensor
from viperlite_tools import cli, oracle
from viperlite_tools.model.scales import unscaled_copy
from viperlite_tools.tflite_writer import write_tflite


def reverse(scale, zero_point=0):
    y = tensor((1, 2), scale=scale, zero_point=zero_point)
    return single("REVERSE_V2", [tensor((1, 2), scale=0.5), constant([1])], y)


@pytest.mark.skipif(not oracle.available(), reason="TFLite Micro is not installed")
def test_the_warning_says_what_tflm_does(tmp_path, capsys):
    graph = reverse(scale=1.0, zero_point=10)
    with oracle.Oracle(graph) as tflm:
        stored = tflm.run([np.full((1, 2), -128, np.int8)]).tensors[graph.outputs[0]]
    (path := tmp_path / "m.tflite").write_bytes(write_tflite(graph))
    assert cli.main(["inspect", str(path)]) == 0
    assert f"REVERSE_V2, turns -64 into {int(stored[0, 0]) - 10}:" in capsys.readouterr().err


def test_an_lstm_copies_its_hidden_state():
    op = stateful.lstm(np.random.default_rng(0))
    assert unscaled_copy(chain(op)) is None
    op.outputs = [tensor(op.output.shape, scale=op.output.scale * 2)]
    assert "LSTM, turns" in unscaled_copy(chain(op))


def test_either_choice_of_a_select_is_a_copy():
    x, other, y = (tensor((4,), "int16", scale) for scale in (0.001, 0.0001, 0.001))
    fault = unscaled_copy(single("SELECT", [tensor((4,), "bool"), x, other], y))
    assert fault.endswith("turns -3.28 into -32.8")


def test_rounding_and_layers_that_rescale_are_no_fault():
    assert unscaled_copy(reverse(scale=0.5001, zero_point=1)) is None
    x, y = tensor((4,), scale=0.5), tensor((4,), scale=0.02)
    assert unscaled_copy(single("RELU6", [x], y)) is None
