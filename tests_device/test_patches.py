"""Each way in which a convolution gathers its windows and finishes its sums, against TFLM."""

import numpy as np
import pytest

from tests_host.helpers.graphs import constant, operator, random_values, tensor
from tests_host.helpers.layers import activation, extreme_inputs, side_by_side
from tests_host.helpers.other_types import KINDS

# The input's size, the window's, the strides, the dilations and the padding.
SHAPES = [
    ((5, 1, 1), (4, 3), (1, 1), (1, 1), "SAME"),  # narrower than a word
    ((5, 2, 1), (4, 12), (1, 1), (1, 1), "SAME"),  # and than the window
    ((5, 9, 1), (4, 8), (1, 2), (1, 1), "SAME"),
    ((5, 7, 1), (4, 4), (1, 3), (2, 1), "SAME"),
    ((6, 21, 1), (3, 3), (1, 1), (1, 1), "SAME"),  # a blank line aligns these
    ((7, 13, 3), (3, 3), (2, 2), (1, 1), "SAME"),
    ((4, 9, 3), (2, 3), (1, 1), (1, 2), "SAME"),
    ((9, 11, 8), (3, 3), (1, 1), (1, 1), "SAME"),  # several rows to a band, of odd length
    ((2, 83, 16), (3, 3), (1, 1), (1, 1), "SAME"),  # several bands to a row
    ((5, 9, 4), (1, 1), (2, 2), (1, 1), "SAME"),
    ((3, 29, 3), (1, 1), (1, 1), (1, 1), "SAME"),
    ((1, 77, 6), (1, 5), (1, 1), (1, 1), "VALID"),  # the input is its only line
    ((41, 1, 4), (5, 1), (1, 1), (1, 1), "SAME"),  # a sequence that runs down the rows
    ((19, 4, 3), (3, 4), (2, 1), (2, 1), "VALID"),  # and one whose rows count as its pixels
]


def convolution(
    x, y, weights, multipliers, bias, strides=(1, 1), dilations=(1, 1), padding="SAME"
):
    scales = multipliers * y.scale / x.scale
    return operator(
        "CONV_2D",
        [x, constant(weights, scale=scales), constant(np.int32(bias), scale=scales * x.scale)],
        y,
        padding=padding,
        stride_h=strides[0],
        stride_w=strides[1],
        dilation_h_factor=dilations[0],
        dilation_w_factor=dilations[1],
        fused_activation_function="RELU" if y.zero_point == -128 else "NONE",
    )


def saturated(rng, size, taps, strides, dilations, padding):
    """Its outputs spread over the whole range, often with a ReLU."""
    count, reach = 5, (np.array(taps) - 1) * dilations * (padding == "VALID")
    x = activation(rng, (1, *size))
    y = activation(rng, (1, *-((reach - size[:2]) // strides), count))
    weights = random_values(rng, (count, *taps, size[2]))
    multipliers = rng.uniform(0.2, 2, count) / 100 / np.sqrt(weights[0].size)
    bias = rng.uniform(-60, 60, count) / multipliers
    return convolution(x, y, weights, multipliers, bias, strides, dilations, padding)


def check(board, rng, graph):
    board.load(graph).assert_matches_tflm(extreme_inputs(rng, graph), raw=True)


def test_windows_of_many_shapes(board):
    rng = np.random.default_rng(0)
    check(board, rng, side_by_side(saturated(rng, *shape) for shape in SHAPES))


@pytest.mark.boards("emulated-esp32", "emulated-pico2")
@pytest.mark.parametrize("kind", KINDS)
def test_other_types(board, kind):
    rng = np.random.default_rng(1)
    check(board, rng, side_by_side(KINDS[kind](rng, saturated(rng, *x)) for x in SHAPES[2::2]))


@pytest.mark.boards("emulated-esp32", "emulated-pico")
def test_sums_on_both_sides_of_the_largest_that_the_inner_loop_finishes(board):
    """255 times 260 weights of 127 is just beyond 2**23, and 259 of them just within it."""
    rng, operators = np.random.default_rng(0), []
    for depth, zero_point in (259, -128), (259, 0), (260, -128), (260, 0):
        x = tensor((1, 1, 3, depth), scale=1)
        y = tensor((1, 1, 3, 2), scale=1, zero_point=zero_point)
        weights = np.full((2, 1, 1, depth), 127, np.int8) * np.int8([1, -1]).reshape(2, 1, 1, 1)
        operators.append(convolution(x, y, weights, np.full(2, 0.7 * 2**-15), [5000, -5000]))
    check(board, rng, side_by_side(operators))
