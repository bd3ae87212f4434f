"""Convolutions, dense layers, pools and softmax against TFLM."""

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL
from tests_host.helpers import layers
from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.layers import activation, extreme_inputs, side_by_side, weighted
from viperlite_tools.tflite_writer import write_tflite


def check(board, rng, graph, rows=4, **options):
    board.load(graph, **options).assert_matches_tflm(extreme_inputs(rng, graph, rows), raw=True)


def check_random(board, make, **options):
    for seed in range(2 if board.info.arch == "armv6m" else 5):
        rng = np.random.default_rng(seed)
        check(board, rng, side_by_side(make(rng) for _ in range(10)), **options)


WEIGHTED = [layers.conv, layers.depthwise, layers.fully_connected]


@pytest.mark.parametrize("make", [*WEIGHTED, layers.pool, layers.softmax])
def test_random_layers(board, make):
    check_random(board, make)


@pytest.mark.parametrize("seed", range(2))
def test_layers_in_several_tiles_and_steps(board, seed):
    rng = np.random.default_rng(seed)
    same = {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    image = (1, 2, 2, 1000)
    graph = side_by_side(
        [
            weighted(rng, "FULLY_CONNECTED", activation(rng, (1, 2501)), (13, 2501), (1, 13)),
            weighted(
                rng,
                "CONV_2D",
                activation(rng, (1, 3, 3, 90)),
                (15, 3, 3, 90),
                (1, 3, 3, 15),
                **same,
            ),
            weighted(
                rng,
                "DEPTHWISE_CONV_2D",
                activation(rng, image),
                (1, 1, 3, 1000),
                image,
                depth_multiplier=1,
                **same,
            ),
        ]
    )
    check(board, rng, graph, rows=3, stream=bool(seed))


def test_outputs_that_overwrite_their_inputs(board):
    rng = np.random.default_rng(1)
    x, operators = activation(rng, (2, 17, 14, 3)), []
    for kind, count, stride in [
        ("CONV_2D", 8, 1),
        ("DEPTHWISE_CONV_2D", 16, 1),
        ("DEPTHWISE_CONV_2D", 16, 2),
        ("CONV_2D", 21, 1),
        ("CONV_2D", 5, 2),
    ]:
        batches, height, width, depth = x.shape
        options = {"padding": "SAME", "stride_w": stride, "stride_h": stride}
        if kind == "DEPTHWISE_CONV_2D":
            options["depth_multiplier"] = count // depth
        weights = (count, 3, 3, depth) if kind == "CONV_2D" else (1, 3, 3, count)
        shape = (batches, -(-height // stride), -(-width // stride), count)
        operators.append(
            weighted(rng, kind, x, weights, shape, fused_activation_function="NONE", **options)
        )
        x = operators[-1].output
    model = board.load(chain(*operators))
    tensors = [each for each in model.compiled.buffers if each.kind == "tensor"]
    assert any(
        a.offset < b.offset + b.nbytes and b.offset < a.offset + a.nbytes and a.last == b.first
        for a in tensors
        for b in tensors
        if a is not b
    )
    model.assert_matches_tflm(rows=1)


def test_padding_is_absorbed_by_a_convolution(board):
    rng = np.random.default_rng(2)
    x = activation(rng, (1, 5, 6, 4))
    padded = tensor((1, 10, 7, 4), scale=x.scale, zero_point=x.zero_point)
    valid = {"padding": "VALID", "stride_w": 2, "stride_h": 1}
    readers = [
        weighted(rng, "CONV_2D", padded, (5, 3, 3, 4), (1, 8, 3, 5), **valid),
        weighted(
            rng,
            "DEPTHWISE_CONV_2D",
            padded,
            (1, 3, 3, 4),
            (1, 8, 3, 4),
            depth_multiplier=1,
            **valid,
        ),
    ]
    pad = operator("PAD", [x, constant([[0, 0], [4, 1], [0, 1], [0, 0]])], padded)
    model = board.load(chain(pad, *readers, outputs=[op.output for op in readers]))
    assert model.compiled.layers[0].fused
    model.assert_matches_tflm(rows=3)


@pytest.mark.boards(*LOCAL)
@pytest.mark.parametrize("kind", ["ADD", "MUL"])
def test_a_constant_of_zeros_may_have_a_scale_of_zero(board, tmp_path, kind):
    zeros = constant(np.zeros((1, 8), np.int8), scale=0.0)
    op = operator(kind, [tensor((1, 8), scale=0.1), zeros], tensor((1, 8), scale=0.07))
    (tmp_path / "zeros.tflite").write_bytes(write_tflite(chain(op)))
    board.load(tmp_path / "zeros.tflite").assert_matches_tflm(rows=3)


@pytest.mark.parametrize("zero_point", [-128, 127])
@pytest.mark.parametrize("shift", [22, 23])
def test_shifts_on_both_sides_of_the_largest_that_folds(board, shift, zero_point):
    """Each bias is at a step from one output to the next, so no channel is constant."""
    rng = np.random.default_rng(0)
    x, y = tensor((1, 3, 3, 4), scale=1), tensor((1, 3, 3, 8), scale=1, zero_point=zero_point)
    scale = 0.75 * 2.0**-shift
    weights = constant(rng.integers(-127, 128, (8, 1, 1, 4), np.int8), scale=scale)
    bias = constant(np.int32((np.arange(-4, 4) * 11 + 0.5) / scale), scale=scale)
    op = operator("CONV_2D", [x, weights, bias], y, padding="SAME", stride_w=1, stride_h=1)
    check(board, rng, chain(op))
