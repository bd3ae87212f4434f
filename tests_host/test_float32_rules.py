"""What float32 operators refuse, and that no step leaves its buffers or runs long."""

import contextlib

import numpy as np
import pytest

from tests_host.helpers import float_layers
from tests_host.helpers.damage import assert_strides_stay_inside, damage
from tests_host.helpers.float_layers import floats
from tests_host.helpers.graphs import chain, constant, single, tensor
from viperlite_tools.catalogue import check, lowering_for
from viperlite_tools.codegen.target import Target
from viperlite_tools.errors import ModelError
from viperlite_tools.table.program import BLOCK_BYTES, Buffer, Program

VALID = {"padding": "VALID", "stride_w": 1, "stride_h": 1}
ROUNDS = 100
LONGEST_STEP = 6_250_000  # 50 ms on a Pico


def ones(*shape):
    return constant(np.ones(shape, np.float32))


REFUSALS = {
    "computed at run time": single("FULLY_CONNECTED", [floats(1, 2), floats(3, 2)], floats(1, 3)),
    "is TANH": single("ADD", [floats(2), ones(2)], floats(2), fused_activation_function="TANH"),
    "shapes broadcast": single("PRELU", [floats(2, 3), ones(2)], floats(2, 3)),
    "not a scalar": single("SOFTMAX", [floats()], floats(), beta=1.0),
    "has no scale": single("QUANTIZE", [floats(2)], tensor((2,))),
    "has 2 scales": single("DEQUANTIZE", [tensor((2,), scale=[0.5, 0.25])], floats(2)),
    "8,192 positions": single(
        "CONV_2D", [floats(1, 1, 17000, 1), ones(1, 1, 17000, 1)], floats(1, 1, 1, 1), **VALID
    ),
    "covers 120 by 120": single(
        "AVERAGE_POOL_2D",
        [floats(1, 120, 120, 1)],
        floats(1, 1, 1, 1),
        filter_height=120,
        filter_width=120,
        **VALID,
    ),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusals(words):
    with pytest.raises(ModelError, match=words):
        check(REFUSALS[words])


def steps_of(graph):
    check(graph)
    program = Program(graph, Target("xtensawin"))
    program.layer = 0
    lowering_for(program.operator).lower(program.operator, program)
    return program.steps


def room(address):
    """The bytes from an address to the end of what it points into."""
    base = address.base
    assert address.offset >= 0
    return (base.nbytes if isinstance(base, Buffer) else len(base.data)) - address.offset


def assert_stays_inside(step):
    assert_strides_stay_inside(step)
    p = step.fields
    match step.kernel.name:
        case "float32.weighted" | "float32.fixed":
            rows_ended = (p["x"] - p["x_first"] + (p["pixels"] - 1) * p["x_step"]) // (
                p["x_end"] - p["x_first"]
            )
            last_pixel = (p["pixels"] - 1) * p["dst_step"] + rows_ended * p["dst_gap"]
            if step.kernel.name == "float32.fixed":
                count = fan = p["count"]
                needs = {"filters": 8 * count, "drops": p["channels"], "sums": 4 * count}
            else:
                count, fan = p["filters"], p["fan"]
                sums = max(8 * count, (p["channels"] - 1) * p["sums_step"] + 8 * fan)
                needs = {"bias": 4 * count, "sums": sums}
            needs |= {
                "weights": 4 * p["tap_rows"] * p["taps"] * p["channels"] * fan,
                "dst": last_pixel + (count - 1) * p["filter_step"] + 4,
                "src": last_input(p) + (p["channels"] - 1) * p["channel_step"] + 4,
            }
        case "float32.depthwise":
            needs = {
                "weights": p["channels"] * p["filter_bytes"],
                "src": last_input(p) + (p["channels"] - 1) * p["channel_step"] + 4,
                "dst": (p["pixels"] - 1) * p["dst_step"] + 4 * p["channels"],
            }
        case "float32.pool" | "small_pool":
            needs = {
                "src": last_input(p) + 4 * p["channels"],
                "dst": (p["pixels"] - 1) * p["dst_step"] + 4 * p["channels"],
            }
        case "float32.softmax":
            needs = dict.fromkeys(["src", "dst"], 4 * p["rows"] * p["stop"])
        case "float32.unary":
            needs = dict.fromkeys(["src", "dst"], 4 * p["count"])
        case "float32.binary":
            needs = {"dst": 4 * p["planes"] * p["rows"] * p["columns"]}
        case "float32.arg_max":
            needs = {"src": (p["length"] - 1) * p["stride"] + 4}
        case "float32.lstm":
            needs = dict.fromkeys(["cell", "hidden", "dst"], 4 * p["units"])
        case _:
            needs = {}
    assert all(nbytes <= room(p[name]) for name, nbytes in needs.items()), step


def last_input(p):
    """The highest offset at which a tap of a step's windows is inside the image."""
    across = p["x"] - p["x_first"] + np.arange(p["pixels"]) * p["x_step"]
    rows, x = np.divmod(across, p["x_end"] - p["x_first"])
    x = np.add.outer(x + p["x_first"], np.arange(p["taps"]) * p["tap_step"])
    y = np.add.outer(rows * p["y_step"] + p["y"], np.arange(p["tap_rows"]) * p["tap_row_step"])
    return y[y < p["image_bytes"]].max(initial=0) + x[x < p["row_bytes"]].max(initial=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", float_layers.MAKERS)
def test_a_damaged_operator_is_refused_or_stays_in_its_buffers(make):
    rng, steps = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        op = make(rng)
        damage(rng, op)
        with contextlib.suppress(ModelError):
            steps += steps_of(chain(op))
    assert steps
    for step in steps:
        assert_stays_inside(step)


@pytest.mark.parametrize(
    "graph",
    [
        single("FULLY_CONNECTED", [floats(3, 30000), ones(9, 30000)], floats(3, 9)),
        single(
            "CONV_2D", [floats(1, 50, 50, 9), ones(70, 3, 3, 9)], floats(1, 48, 48, 70), **VALID
        ),
        single("SOFTMAX", [floats(1, 20000)], floats(1, 20000), beta=1.0),
        single("MEAN", [floats(1, 200, 200), constant([1, 2])], floats(1)),
        single("DIV", [floats(30000), ones(30000)], floats(30000)),
        single("TANH", [floats(30000)], floats(30000)),
    ],
    ids=lambda graph: graph.operators[0].kind,
)
def test_large_layers_are_cut_into_short_steps_with_small_blocks(graph):
    for step in steps_of(graph):
        assert_stays_inside(step)
        assert step.time <= LONGEST_STEP
        assert sum(len(constant.data) for constant in step.constants) <= BLOCK_BYTES


def test_a_layer_of_countless_steps_is_refused(monkeypatch):
    monkeypatch.setattr("viperlite_tools.table.program.MAX_STEPS", 100)
    x = floats(100_000, 1, 1, 1)
    with pytest.raises(ModelError, match="steps of work"):
        steps_of(single("CONV_2D", [x, ones(1, 1, 1, 1)], floats(*x.shape), **VALID))
