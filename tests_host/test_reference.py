"""The NumPy reference against TFLM itself: integers byte for byte, floats to a few last bits."""

import numpy as np
import pytest

from tests_host.helpers import (
    assorted,
    elementwise,
    float_layers,
    layers,
    litert_vectors,
    movements,
    other_types,
    stateful,
    ties,
)
from tests_host.helpers import signal_layers as signals
from tests_host.helpers.audio import hard_signals, write_manifest
from tests_host.helpers.detectors import random_post_process
from tests_host.helpers.graphs import chain, constant, operator, random_inputs, single, tensor
from tests_host.helpers.layers import activation, extreme_inputs, side_by_side
from tests_host.helpers.networks import accumulator
from tests_host.helpers.random_graphs import random_graph
from viperlite_tools import api, oracle
from viperlite_tools.catalogue import check, lowerings
from viperlite_tools.data.rows import random_rows
from viperlite_tools.errors import ModelError, UsageError
from viperlite_tools.kinds import KINDS, Trait
from viperlite_tools.oracle import NumPy, Oracle, Tflm
from viperlite_tools.oracle.engines import is_beyond_tflm
from viperlite_tools.oracle.interpreter import references
from viperlite_tools.oracle.reference import FRONT_END_REFERENCES

pytestmark = pytest.mark.skipif(not oracle.available(), reason="TFLite Micro is not installed")

FLOAT_TOLERANCE = 3e-6  # of a tensor's largest value; a board is allowed 1e-4


def assert_agree(graph, rows, floor=0):
    if isinstance(rows, dict):
        rows = zip(*rows.values(), strict=True)
    compared = 0
    with Oracle(graph, Tflm) as tflm, Oracle(graph, NumPy) as numpy:
        for row in rows:
            theirs = tflm.run(row)
            ours = numpy.run(row, theirs.tensors)
            assert ours.ready == theirs.ready
            assert ours.tensors.keys() == theirs.tensors.keys()
            for op in graph.operators:
                for y in filter(theirs.tensors.__contains__, op.outputs):
                    assert_same(ours.tensors[y], theirs.tensors[y], f"{op} {op.options}", floor)
                    compared += 1
    assert compared


def assert_same(ours, theirs, layer, floor=0):
    if theirs.dtype.kind == "f":
        largest = np.max(np.abs(theirs), where=np.isfinite(theirs), initial=0)
        np.testing.assert_allclose(
            ours, theirs, 0, max(FLOAT_TOLERANCE * largest, floor), err_msg=layer
        )
    elif not np.array_equal(ours, theirs) or ours.dtype != theirs.dtype:
        np.testing.assert_array_equal(ours, theirs, layer, strict=True)


def others(rng):
    """What no other maker makes."""
    x, floats = activation(rng, (1, 3, 1)), float_layers.floats(2, 3)
    yield operator("SQUEEZE", [x], movements.like(x, (3,)))
    yield operator("EXPAND_DIMS", [x, constant(0)], movements.like(x, (1, 1, 3, 1)))
    yield operator("RESHAPE", [x, constant([3])], movements.like(x, (3,)))
    yield operator("QUANTIZE", [floats], tensor((2, 3), scale=0.01, zero_point=5))
    for dtype in ("int8", "uint8", "int16"):
        yield operator("DEQUANTIZE", [tensor((2, 3), dtype, 0.37, 9)], float_layers.floats(2, 3))
    for kind in ("EXP", "LOG", "SQRT", "RSQRT"):
        yield operator(kind, [floats], float_layers.floats(2, 3))
    yield operator("LEAKY_RELU", [tensor([200], scale=1)], tensor([200], scale=1), alpha=-0.375)
    yield operator("CAST", [floats], whole := tensor((2, 3), "int32"))
    yield operator("CAST", [whole], float_layers.floats(2, 3))
    shapes = tensor((2,), "int32"), constant([4, 1, 1])
    yield operator("BROADCAST_ARGS", shapes, tensor((3,), "int32"))


MAKERS = [
    *(layers.conv, layers.depthwise, layers.fully_connected, layers.pool, layers.softmax),
    *(stateful.svdf, stateful.lstm, *elementwise.MAKERS, *movements.MAKERS, *float_layers.MAKERS),
    *(*other_types.INT16, *other_types.NEGATIVE),
]
SIGNALS = [signals.frames_and_spectra, signals.channels, signals.square_roots]


def many(make, rng):
    return side_by_side(make(rng) for _ in range(60))


def post_processes(rng):
    """Fewer than of the others, since each takes eleven of TFLM's buffers."""
    return side_by_side(random_post_process(rng) for _ in range(30))


def test_post_process():
    rng = np.random.default_rng(0)
    graph = post_processes(rng)
    assert_agree(graph, [random_inputs(rng, graph) for _ in range(4)])


def test_each_operator_has_a_reference_that_these_tests_reach():
    graphs = [many(make, np.random.default_rng(0)) for make in MAKERS]
    graphs += [case()[0] for case in SIGNALS]
    graphs += [side_by_side(others(np.random.default_rng(0)))]
    graphs += [post_processes(np.random.default_rng(0))]
    graphs += [stateful.strided_stream(np.random.default_rng(0))]
    graphs += [assorted.graph_of(np.random.default_rng(0), assorted.CASES, each=20)]
    reached = {op.kind for graph in graphs for op in graph.operators}
    reached.add("RELU_N1_TO_1")  # TFLM has it only as a fused activation, which is the same code
    reached.add("TREE_ENSEMBLE")  # test_onnx.py holds it to ONNX Runtime
    reached |= {"RFFT2D", "REAL", "IMAG", "COMPLEX_ABS"}  # and test_spectra.py these, to LiteRT
    assert reached == lowerings().keys() & references().keys()

    # Front ends make the others, which TFLM does not have. The oracle keeps variables itself.
    of_variables = {name for name, kind in KINDS.items() if Trait.VARIABLE in kind.traits}
    assert lowerings().keys() - references().keys() == {*FRONT_END_REFERENCES, *of_variables}


@pytest.mark.parametrize("make", MAKERS, ids=lambda f: f"{f.__module__[19:]}.{f.__name__}")
def test_random_operators(make):
    rng = np.random.default_rng(0)
    graph = many(make, rng)
    assert_agree(graph, extreme_inputs(rng, graph, rows=6))


@pytest.mark.parametrize(("make", "dtype"), assorted.IN_TFLM)
def test_assorted_operators(make, dtype):
    rng = np.random.default_rng(0)
    graph = assorted.graph_of(rng, [(make, dtype)], each=40)
    assert not any(map(is_beyond_tflm, graph.operators))
    assert_agree(graph, assorted.inputs_of(rng, graph))


@pytest.mark.parametrize(
    ("path", "kinds"),
    [
        (litert_vectors.OPERATORS, "GATHER, GELU, REDUCE_ALL,"),
        (litert_vectors.TYPES, "ADD, ARG_MAX,"),
    ],
    ids=["operators", "types"],
)
def test_what_tflm_lacks_against_litert(tmp_path, path, kinds):
    model, inputs, outputs = litert_vectors.read(path)
    (tmp_path / "model.tflite").write_bytes(model)
    graph = api.open_model(tmp_path / "model.tflite")
    with Oracle(graph, Tflm) as mixed:
        assert f"NumPy reference for {kinds}" in mixed.name
    with Oracle(graph, NumPy) as numpy:
        for row, results in zip(inputs, outputs, strict=True):
            ours = numpy.run(litert_vectors.arrays(row, graph.inputs)).tensors
            theirs = litert_vectors.arrays(results, graph.outputs)
            for y, expected in zip(graph.outputs, theirs, strict=True):
                assert_same(ours[y], expected, y.name)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_relu6_that_changes_scale_is_tflms_relu_and_then_its_relu6(dtype):
    rng, reach = np.random.default_rng(0), np.iinfo(dtype).max
    for _ in range(20):
        scales, zeros = rng.uniform(2, 20, 2) / reach, rng.integers(-128, 50, 2) * (reach < 128)
        x, y = (tensor([256], dtype, *each) for each in zip(scales, zeros, strict=True))
        rescaled, expected = movements.like(y, y.shape), movements.like(y, y.shape)
        own = operator("RELU6", [x], y)
        pair = operator("RELU", [x], rescaled), operator("RELU6", [rescaled], expected)
        assert [is_beyond_tflm(op) for op in (own, *pair)] == [True, False, False]
        with Oracle(chain(own, *pair, outputs=[y, expected]), Tflm) as mixed:
            found = mixed.run([np.linspace(-reach, reach, 256).astype(dtype)]).tensors
        assert_same(found[y], found[expected], str(own))


def test_other_operators():
    rng = np.random.default_rng(0)
    graph = side_by_side(others(rng))
    assert_agree(graph, extreme_inputs(rng, graph, rows=8))


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs(seed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng)
    assert_agree(graph, extreme_inputs(rng, graph))


@pytest.mark.parametrize("make", [*ties.MAKERS, None])
def test_ties(make):
    graph = side_by_side(ties.with_many_scales(make) if make else ties.rare_edges())
    assert_agree(graph, ties.inputs_across_range(graph))


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH"])
def test_every_entry_of_the_int16_table(kind):
    x, y = (tensor([2**16], "int16", scale) for scale in (1 / 2900, 2**-15))
    assert_agree(single(kind, [x], y), [[np.arange(2**16).astype(np.int16)]])


def test_every_int16_root():
    x, y = (tensor([2**15], "int16", scale) for scale in (1, 1 / 30000))
    assert_agree(single("RSQRT", [x], y), [[np.arange(2**15).astype(np.int16)]])


def test_every_entry_of_the_int16_softmaxs_tables():
    x, y = (tensor([2**14, 3], "int16", scale) for scale in (10 / 65535, 2**-15))
    ramp = np.arange(-(2**15), 2**15, 4)
    rows = np.stack([ramp, np.full(2**14, -(2**15)), np.full(2**14, 2**15 - 1)], 1)
    assert_agree(single("SOFTMAX", [x], y, beta=1.0), [[np.int16(rows)], [np.int16(rows // 3)]])


@pytest.mark.parametrize("case", [*SIGNALS, signals.long_transforms])
def test_signal_operators(case):
    assert_agree(*case())


@pytest.mark.parametrize("periods", [(2, 3), (None, None, 1)])
def test_circular_buffers_end_the_same_runs(periods):
    rng = np.random.default_rng(0)
    graph = stateful.strided_stream(rng, periods)
    assert_agree(graph, extreme_inputs(rng, graph, rows=20))


def test_variables():
    rng = np.random.default_rng(0)
    for graph in (accumulator(), chain(*stateful.delay(activation(rng, (5,))))):
        assert_agree(graph, extreme_inputs(rng, graph))


def test_a_wake_word_from_its_samples(tmp_path):
    graph = api.open_model(write_manifest(tmp_path))
    [x] = graph.inputs
    assert_agree(graph, np.reshape(hard_signals(10 * x.size), (-1, 1, *x.shape)))


@pytest.mark.parametrize(
    "folder", ["arm", "exports", "hobby", "microwakeword", "mlperf", "more", "tflm"]
)
def test_public_models(shared, folder):
    compared = 0
    for path in sorted((shared / "models" / folder).rglob("*.tflite")):
        graph = api.open_model(path)
        if path.name == "audio_preprocessor_float.tflite":
            with pytest.raises(ModelError, match="turns audio features into float32"):
                check(graph)
            continue
        check(graph)
        if len(graph.operators) < 500:  # a long loop only repeats its layers, and takes its time
            print(path.name)
            # The mean of values that are centred already is nothing but rounding.
            floor = 1e-6 * any(op.kind == "MEAN" for op in graph.operators)
            assert_agree(graph, [row.arrays for row in random_rows(graph, 3, seed=0)], floor)
            compared += 1
    assert compared


def test_restarting_forgets_the_state():
    graph = chain(stateful.lstm(np.random.default_rng(0)))
    [row], [y] = random_rows(graph, 1, seed=0), graph.outputs
    with Oracle(graph, NumPy) as numpy:
        first, second = (numpy.run(row.arrays).tensors[y].tolist() for _ in range(2))
        numpy.restart()
        assert numpy.run(row.arrays).tensors[y].tolist() == first != second


def test_types_that_no_lowering_takes_are_left_unchecked_and_not_guessed():
    graph = single("ELU", [tensor([4], "int16", 1)], tensor([4], "int16", 1))
    with Oracle(graph, NumPy) as numpy, pytest.raises(UsageError, match="not in viperlite's Num"):
        numpy.run([np.zeros(4, np.int16)])
