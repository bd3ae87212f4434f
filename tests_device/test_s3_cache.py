"""Plans and estimates for an ESP32-S3 with PSRAM, against the emulated board's cache."""

import numpy as np
import pytest

from tests_device.helpers.boards import own_board
from tests_host.helpers.graphs import chain, constant, operator, random_values, tensor
from viperlite_tools import api
from viperlite_tools.device.emulated import ESP32S3
from viperlite_tools.plan.search import Search


def network(size):
    """Few weights, and tensors of 16 times `size` squared."""
    rng, x = np.random.default_rng(0), tensor((1, size, size, 16), scale=0.05)
    operators = []
    for _ in range(4):
        weights = constant(random_values(rng, (16, 1, 1, 16)), scale=rng.uniform(0.002, 0.004, 16))
        y = tensor(x.shape, scale=0.05, zero_point=-128)
        operators += [operator("CONV_2D", [x, weights], y, padding="SAME", stride_w=1, stride_h=1)]
        x = y
    return chain(*operators)


def timed_and_estimated():
    with own_board(ESP32S3, psram="octal") as board, api.Session(board, network(56)) as session:
        assert api.verify(session, rows=1).passed
        return api.bench(session).cycles, api.inspect(network(56), "esp32s3_psram").cycles


def test_only_tensors_that_outgrow_a_cache_run_depth_first():
    names = "esp32s3", "esp32s3_psram", "esp32s3_quad_psram"
    none, octal, quad = (api.inspect(network(56), name) for name in names)
    assert not none.sweeps
    assert octal.sweeps == quad.sweeps != []
    assert none.cycles < octal.cycles < quad.cycles
    assert not api.inspect(network(16), "esp32s3_psram").sweeps


def test_the_plan_saves_misses_and_both_ways_are_estimated(monkeypatch):
    planned, estimate = timed_and_estimated()
    assert estimate == pytest.approx(planned, rel=0.3)
    monkeypatch.setattr(Search, "_in_the_cache", lambda *_: ())
    plain, estimate = timed_and_estimated()
    assert estimate == pytest.approx(plain, rel=0.4)
    assert planned < 0.85 * plain
