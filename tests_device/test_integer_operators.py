"""Integer operators without weights, and operators that move data, against TFLM."""

import numpy as np
import pytest

from tests_host import elementwise, movements
from tests_host.layers import extreme_inputs, side_by_side

MAKERS = [*elementwise.MAKERS, *movements.MAKERS]


def check(board, rng, graph, rows=4, **options):
    model = board.load(graph, **options)
    model.assert_matches_tflm(extreme_inputs(rng, graph, rows), raw=True)
    return model


@pytest.mark.parametrize("make", MAKERS)
def test_random_operators(board, make):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        check(board, rng, side_by_side(make(rng) for _ in range(20)))
