"""Elementwise layers that become one lookup, against TFLM."""

import numpy as np
import pytest

from tests_host.helpers.graphs import chain, constant, operator, tensor

SHAPE = (1, 4, 8, 8)
EVERY_VALUE = np.arange(-128, 128, dtype=np.int8).reshape(1, *SHAPE)


def values(scale, zero_point):
    return tensor(SHAPE, scale=scale, zero_point=zero_point)


def silu():
    x, gate = values(0.07, 9), values(1 / 256, -128)
    return [operator("LOGISTIC", [x], gate), operator("MUL", [gate, x], values(0.03, -118))]


def hard_swish():
    x, shifted, gate = values(0.05, -7), values(6 / 255, -128), values(1 / 255, -128)
    three, sixth = (constant(np.int8([127]), scale=n / 255, zero_point=-128) for n in (3, 1 / 6))
    return [
        operator("ADD", [x, three], shifted, fused_activation_function="RELU6"),
        operator("MUL", [sixth, shifted], gate),
        operator("MUL", [x, gate], values(0.027, -114)),
    ]


def fused(model):
    return [layer.fused for layer in model.compiled.layers]


@pytest.mark.parametrize("make", [silu, hard_swish])
def test_a_curve_is_one_lookup(board, make):
    operators = make()
    model = board.load(chain(*operators))
    assert fused(model) == [op is not operators[-1] for op in operators]
    assert not any(name.startswith(("multiply", "vector_pairs")) for name in model.compiled.code)
    model.assert_matches_tflm(EVERY_VALUE, raw=True)


def test_a_tensor_that_is_needed_elsewhere_stays(board):
    operators = hard_swish()
    model = board.load(chain(*operators, outputs=[operators[0].output, operators[-1].output]))
    assert fused(model) == [False] * 3
    model.assert_matches_tflm(EVERY_VALUE, raw=True)
