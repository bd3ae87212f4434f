"""What an unrolled recurrent layer takes beside its arithmetic."""

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL
from tests_host.helpers.graphs import chain, constant, operator, random_values, tensor


def cell(dtype, units, times):
    """Each time step has the same weights and an input of its own, and in int8 its own scale."""
    scale = 1 / 512 if dtype == "int8" else None
    values = random_values(np.random.default_rng(0), (units, units), dtype)
    weights = constant(values if scale else values / units, scale=scale)
    states = [tensor((1, units), dtype, scale and 1 + n / 100) for n in range(times + 1)]
    layers = [
        operator("FULLY_CONNECTED", [states[n], weights], states[n + 1]) for n in range(times)
    ]
    return chain(*layers, outputs=states[1:])


@pytest.mark.boards(*LOCAL)
def test_a_short_model_stores_large_weights_once(board):
    model = board.load(cell("int8", 48, 8))
    assert model.compiled.weight_bytes < 3 * 48 * 48
    model.assert_matches_tflm(rows=2)


@pytest.mark.boards("emulated-esp32c3")
@pytest.mark.parametrize(("units", "is_long"), [(8, False), (64, True)])
def test_only_a_long_loop_pauses_in_each_turn(board, units, is_long):
    board.flash(cell("float32", units, 90), "cell")
    printed = board.exec(
        "import viperlite\n"
        "steps = viperlite.load('cell')._steps\n"
        "print({steps.pause in x[1] for run, x in steps.calls if run is steps.repeat})\n"
        "del steps"
    )
    assert printed.strip() == str({is_long})
