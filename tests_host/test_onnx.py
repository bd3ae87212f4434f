"""The import of ONNX files, against ONNX Runtime on the files themselves."""

import math
import re

import numpy as np
import pytest

from tests_host.helpers.onnx_models import (
    FIXTURES,
    forest,
    original_results,
    rows_at_the_thresholds,
    written,
)
from viperlite_tools import api, oracle
from viperlite_tools.catalogue import check
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph
from viperlite_tools.data.rows import random_rows
from viperlite_tools.errors import ModelError
from viperlite_tools.oracle import NumPy, Oracle
from viperlite_tools.oracle.onnx_runtime import OnnxRuntime

ALL = sorted(FIXTURES.glob("*.onnx"))
QUANTIZED = [path for path in ALL if path.name.startswith("qdq")]
FLOAT = [path for path in ALL if path not in QUANTIZED]


def every(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def assert_matches(path, rows=None, graph=None, tolerance=1e-5, engine=NumPy):
    """`graph` is what stands for the file, if that is not simply its import."""
    imported = api.open_model(path)
    graph, original = graph or imported, imported.original
    check(graph)
    rows = [row.arrays[0] for row in random_rows(graph, 3)] if rows is None else rows
    with Oracle(graph, engine) as layers:
        for row, expected in zip(rows, original_results(path, rows), strict=True):
            tensors = layers.run([row]).tensors
            for y in graph.outputs:
                if isinstance(wanted := expected[y.name], list):
                    wanted = [[wanted[0][name] for name in sorted(wanted[0])]]
                if y.name != original.label:
                    margin = tolerance * max(1, np.abs(wanted).max())
                    np.testing.assert_allclose(tensors[y], wanted, 0, margin)
                    assert y.shape == np.shape(wanted)
            if original.label:
                best = imported.labels[tensors[graph.outputs[0]].argmax()]
                assert best == str(expected[original.label].item())
    return graph


def kinds_of(graph):
    return [op.kind for op in graph.operators if op.kind != "RESHAPE"]


@every(FLOAT)
def test_an_export(path):
    assert_matches(path)


@pytest.mark.skipif(not oracle.available(), reason="TFLite Micro is not installed")
@every([x for x in FLOAT if b"TreeEnsemble" not in x.read_bytes()])
def test_tflm_runs_what_convert_writes(path, tmp_path):
    api.convert(path, tmp_path / "model.tflite")
    graph = api.open_model(tmp_path / "model.tflite")
    with Oracle(graph) as tflm:
        assert graph.flatbuffer and tflm.name == "TFLite Micro"
    assert_matches(path, graph=graph, engine=oracle.Tflm)


def test_convert_keeps_litert_from_overwriting_a_tensor_that_is_still_needed(tmp_path):
    body = "a = Add(x, x) f = Flatten(a) y = Softmax(f) z = Neg(a)"
    api.convert(written(tmp_path, "float[3,2,4] x", body, outputs="y, z"), tmp_path / "m.tflite")
    assert b"/unused" in (tmp_path / "m.tflite").read_bytes()


def test_trees_cannot_be_converted(tmp_path):
    with pytest.raises(ModelError, match=r"decision trees.*Flash the ONNX file"):
        api.convert(FIXTURES / "sk_forest.onnx", tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())


@every([x for x in FLOAT if not x.name.startswith(("attention", "sk_"))])
def test_no_transpose_is_left_between_layers(path):
    assert "TRANSPOSE" not in kinds_of(api.open_model(path))[1:-1]


@pytest.mark.parametrize("name", ["resnet_new20", "resnet_old13_open"])
def test_normalisations_and_rectifiers_join_their_layers(name):
    layers = [x for x in kinds_of(api.open_model(FIXTURES / f"{name}.onnx")) if "PAD" not in x]
    expected = "TRANSPOSE CONV_2D MAX_POOL_2D CONV_2D CONV_2D CONV_2D ADD FULLY_CONNECTED SOFTMAX"
    assert layers == expected.split()


def test_a_gelu_of_an_early_opset_is_one_layer():
    kinds = kinds_of(api.open_model(FIXTURES / "attention_old17_open.onnx"))
    assert "GELU" in kinds and "TANH" not in kinds


def test_the_steps_of_a_recurrent_layer_share_their_weights():
    graph = api.open_model(FIXTURES / "lstm_new20.onnx")
    weights = {op.inputs[1] for op in graph.operators if op.kind == "FULLY_CONNECTED"}
    assert len(weights) == 2 * 2 * 2 + 1  # layers, directions, matrices; and the head


def test_stacked_recurrent_layers_keep_no_sequence_between_them(tmp_path):
    body = """s = GRU <hidden_size=16> (x, v, r) t = Squeeze(s, one)
        u, y = GRU <hidden_size=16> (t, r, r)"""
    path = written(tmp_path, "float[20,1,1] x", body, v=(1, 48, 1), r=(1, 48, 16), one=[1])
    graph = assert_matches(path, tolerance=1e-3)
    assert compile_graph(graph, Target("rv32imc")).arena_bytes < 20 * 16 * 4


def test_a_network_takes_the_arena_of_its_twin_from_keras():
    graphs = map(api.open_model, (FIXTURES / "twin_new20.onnx", FIXTURES / "twin.tflite"))
    ours, theirs = (compile_graph(graph, Target("rv32imc")).arena_bytes for graph in graphs)
    assert ours <= 1.02 * theirs


@every(QUANTIZED)
def test_a_qdq_file_runs_in_int8_and_each_layer_is_right_to_a_step(path):
    graph = api.open_model(path)
    check(graph)
    weighted = [op for op in graph.operators if "CONV" in op.kind or "CONNECTED" in op.kind]
    assert {op.inputs[1].dtype for op in weighted} == {"int8"}
    rows = [row.arrays[0] for row in random_rows(graph, 20)]
    runtime, steps = OnnxRuntime(graph), []
    with Oracle(graph, NumPy) as layers:
        for row, expected in zip(rows, original_results(path, rows), strict=True):
            tensors, [y] = layers.run([row]).tensors, graph.outputs
            assert runtime.difference([row], tensors) is None
            steps.append((tensors[y] - expected[y.name]) / graph.operators[-1].inputs[0].scale)
    assert np.abs(steps).mean() < 1  # from end to end, where those steps add up


QDQ = "q = QuantizeLinear(x, s, z) d = DequantizeLinear(q, s, z) {} " + (
    "r = QuantizeLinear(f, t, z) y = DequantizeLinear(r, t, z)"
)


@pytest.mark.parametrize(
    ("body", "is_int8"),
    [
        ("f = AveragePool <kernel_shape=[2,2]> (d)", True),
        ("f = Concat <axis=1> (d, c)", True),
        ("e = DequantizeLinear(i, s, z) f = Add(d, e)", True),
        ("e = DequantizeLinear(w, s, m) f = Conv(d, e)", True),
        ("e = DequantizeLinear(w, s, n) f = Conv(d, e)", False),  # 200 steps from their zero
        ("f = Add(d, c)", False),
        ("f = Sigmoid(d)", True),
        ('k = Constant <value_ints=[1,2,7,7]> () f = Resize <mode="linear"> (d, , , k)', False),
    ],
)
def test_a_layer_stays_float_where_int8_would_change_it(body, is_int8, tmp_path):
    rng = np.random.default_rng(0)
    constants = {"s": 0.02, "t": 0.014, "c": (1, 2, 4, 4)}
    constants |= {"z": np.uint8(120), "m": np.uint8(128), "n": np.uint8(40)}
    constants |= {
        "i": rng.integers(0, 256, 4, "u1"),
        "w": rng.integers(1, 256, (2, 2, 3, 3), "u1"),
    }
    path = written(tmp_path, "float[1,2,4,4] x", QDQ.format(body), **constants)
    graph = assert_matches(path, tolerance=0.0141)
    assert (kinds_of(graph).count("DEQUANTIZE") == 1) == is_int8


@pytest.mark.parametrize(
    "layer", ["n = BatchNormalization(e, g, b, m, v)", "p = Mul(e, k) n = Add(p, k)"]
)
@pytest.mark.parametrize("activation", ["Relu(n)", "Clip(n, zero, six)"])
def test_a_normalisation_between_roundings_keeps_its_activation(layer, activation, tmp_path):
    constants = {"s": 0.05, "t": 0.06, "z": np.int8(0), "zero": 0.0, "six": 6.0}
    constants |= {"g": [1, 0.5, 4, -1], "b": (4,), "m": (4,), "v": [1.0] * 4, "k": (4, 1, 1)}
    window = "o = MaxPool <kernel_shape=[1,1]> (d) u = QuantizeLinear(o, s, z)"
    body = QDQ.format(f"{window} e = DequantizeLinear(u, s, z) {layer} f = {activation}")
    path = written(tmp_path, "float[1,4,2,2] x", body, **constants)
    rows = [np.linspace(-6, 6, 16, dtype="f4").reshape(1, 4, 2, 2)]
    assert_matches(path, rows, tolerance=0.061)


def test_integer_inputs_and_outputs_keep_the_files_type(tmp_path):
    body = """d = DequantizeLinear(x, s, z) f = MaxPool <kernel_shape=[2,2]> (d)
        y = QuantizeLinear(f, s, z)"""
    path = written(tmp_path, "uint8[1,2,3,3] x", body, s=0.1, z=np.uint8(9))
    graph = assert_matches(path, tolerance=0)
    assert [x.dtype for x in graph.inputs + graph.outputs] == ["uint8", "uint8"]


PICTURE, SEQUENCE = "float[1,4,5,6] x", "float[3,2,4] x"
RESIZE = 'y = Resize <mode="{}", coordinate_transformation_mode="{}"> (x, , s)'


WEIGHTS = {"w": (3, 4, 2, 4), "halves": (6, 2, 2, 2), "up": (4, 3, 2, 2), "table": (4, 2)}
UNEVEN = "kernel_shape=[2,3], strides=[2,2], pads=[1,1,0,1], ceil_mode=1"


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        *[
            (node.format(f'auto_pad="{mode}", strides=[2,3]'), {})
            for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
            for node in ("y = Conv <{}> (x, w)", "y = AveragePool <{}, kernel_shape=[2,4]> (x)")
        ],
        ("y = Conv <pads=[0,3,1,0], dilations=[2,1], group=2> (x, halves)", {}),
        ("t = ConvTranspose <strides=[2,2]>(x, up) y = Relu(t)", {}),
        ("y = ConvTranspose <strides=[2,3], group=2, dilations=[2,1], pads=[1,0,0,2]>(x, up)", {}),
        (f"y = MaxPool <{UNEVEN}> (x)", {}),
        (f"y = AveragePool <{UNEVEN}, count_include_pad=1> (x)", {}),
        *[
            (RESIZE.format(mode, places), {"s": [1, 1, rows, 1.5]})
            for mode in ("nearest", "linear")
            for places in ("half_pixel", "asymmetric", "align_corners")
            for rows in (2, 0.7)
        ],
        ("y = Pad(x, p, v)", {"p": [0, 1, -1, 2, 0, 0, 1, -2], "v": 1.5}),
        ('y = Pad <mode="edge"> (x, p)', {"p": [0, 0, 2, 0, 0, 0, 1, 3]}),
        ("d = DepthToSpace <blocksize=2> (x) y = SpaceToDepth <blocksize=2> (d)", {}),
        ('y = DepthToSpace <blocksize=2, mode="CRD"> (x)', {}),
        ("y = ArgMin <axis=2, keepdims=0> (x)", {}),
        ("y = GatherND(x, i)", {"i": [[0, 1], [0, -1]]}),
        *[
            ("g = GatherND(x, i) n = Neg(g) y = ScatterND(x, i, n)", {"i": places})
            for places in ([[0, -1], [0, 1]], [[0, c, r] for c in range(3) for r in (0, 2)])
        ],
        ("i = ArgMax <axis=1> (x) y = Gather(table, i)", {}),
    ],
)
def test_what_exporters_seldom_do_to_a_picture(body, constants, tmp_path):
    assert_matches(written(tmp_path, PICTURE, body, **WEIGHTS, **constants))


BRANCHES = "then_branch = a () => (p) { p = Neg(x) }, else_branch = b () => (q) { q = Abs(x) }"


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("y = Tile(x, n)", {"n": [1, 2, 3]}),
        ("y = MatMul(w, x)", {"w": (5, 2)}),
        ("y = MatMul(x, w)", {"w": (4,)}),
        ("y = MatMul(x, w)", {"w": (3, 4, 2)}),
        (
            "f = Flatten(x) y = Gemm <transA=1, alpha=2.0, beta=0.5> (f, w, c)",
            {"w": (3, 2), "c": (8, 1)},
        ),
        ('y = Einsum <equation="abc,dbc->bda"> (x, x)', {}),
        ("y = CumSum <exclusive=1, reverse=1> (x, a)", {"a": 0}),
        ("e = Erf(x) s = Sign(x) p = Pow(x, n) y = Mean(e, s, p)", {"n": 3.0}),
        ("l = ReduceLogSumExp(x, a) p = ReduceProd(x, a) y = Max(l, p)", {"a": [0, 2]}),
        ("y = LpNormalization <axis=1> (x)", {}),
        ("s = SplitToSequence <keepdims=0> (x) y = SequenceAt(s, i)", {"i": 1}),
        (f"s = Size(x) c = Less(s, n) y = If <{BRANCHES}> (c)", {"n": 24}),
        (
            'y = RNN <hidden_size=2, direction="reverse"> (x, w, r, , , h)',
            {"w": (1, 2, 4), "r": (1, 2, 2), "h": (1, 2, 2)},
        ),
        ("y = GRU <hidden_size=2> (x, w, r, b)", {"w": (1, 6, 4), "r": (1, 6, 2), "b": (1, 12)}),
        (
            "s, h, c = LSTM<hidden_size=2>(x, w, r) y = LSTM<hidden_size=2>(x, w, r, , , h, c)",
            {"w": (1, 8, 4), "r": (1, 8, 2)},
        ),
    ],
)
def test_what_exporters_seldom_do_to_a_sequence(body, constants, tmp_path):
    assert_matches(written(tmp_path, SEQUENCE, body, **constants))


def test_an_early_softmax_takes_all_the_later_axes(tmp_path):
    assert_matches(written(tmp_path, PICTURE, "y = Softmax <axis=2> (x)", opset=11))


def random_layer(rng, x, shape, n):
    """The text of a node that gives `v{n}`, its constants, and its shape."""
    rank, axis = len(shape), int(rng.integers(len(shape)))
    order, length = rng.permutation(rank).tolist(), shape[axis]

    def other(count):
        return *shape[:axis], count, *shape[axis + 1 :]

    divisor = math.gcd(math.prod(shape), int(rng.choice([2, 3, 4, 6])))
    merged = (*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :])
    split = (divisor, math.prod(shape) // divisor)
    thin = tuple(each if rng.integers(2) else 1 for each in shape)
    indices = rng.integers(length, size=rng.integers(1, 4))
    choices = [
        (f"Transpose <perm={order}> ({x})", 0, tuple(shape[each] for each in order)),
        (f"Reshape({x}, k{n})", list(merged), merged),
        (f"Reshape({x}, k{n})", [1, *split], (1, *split)),
        (f"Mul({x}, k{n})", thin, shape),
        (f"Softmax <axis={axis}> ({x})", 0, shape),
        (f"Sub({x}, m{n})", [axis], shape),
        (f"Concat <axis={axis}> ({x}, k{n}, {x})", other(1), other(2 * length + 1)),
        (f"Gather <axis={axis}> ({x}, k{n})", indices, other(len(indices))),
        (f"MatMul({x}, k{n})", (shape[-1], 3), (*shape[:-1], 3)),
    ]
    text, constant, shape = choices[rng.choice(len(choices), p=[0.28, *[0.09] * 8])]
    mean = f"m{n} = ReduceMean({x}, k{n}) " * text.startswith("Sub")
    return f"{mean}v{n} = {text}", constant, shape


@pytest.mark.parametrize("seed", range(6))
def test_random_changes_of_layout(seed, tmp_path):
    rng = np.random.default_rng(seed)
    for _ in range(10):
        lines, constants, shape = ["v0 = Conv(x, w)"], {"w": (6, 4, 2, 2)}, (1, 6, 4, 5)
        for n in range(1, 7):
            line, constants[f"k{n}"], shape = random_layer(rng, f"v{n - 1}", shape, n)
            lines.append(line)
        assert_matches(written(tmp_path, PICTURE, " ".join(lines), outputs="v6", **constants))


@pytest.mark.parametrize(
    "options",
    [
        {"aggregate_function": "AVERAGE", "base_values": [1.0, 2.0, 3.0]},
        {"classes": ["a", "b", "c"], "post_transform": "SOFTMAX"},
        *(
            {"classes": ["no", "yes"], "outputs": 1, "low": low, "post_transform": kind}
            for low, kind in [(0, "NONE"), (-1, "NONE"), (-1, "LOGISTIC")]
        ),
    ],
)
def test_trees_take_the_files_branches(options, tmp_path):
    rng = np.random.default_rng(0)
    assert_matches(forest(tmp_path, rng, **options), rows_at_the_thresholds(rng, 100))


@pytest.mark.parametrize("name", ["sk_boosted_gaps", "sk_mlp"])
def test_missing_values(name):
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((20, 1, 5)) < 0.3, np.nan, rng.standard_normal((20, 1, 5)))
    assert_matches(FIXTURES / f"{name}.onnx", rows.astype("f4"))


def test_a_classifier_gives_its_scores_and_has_its_names():
    graph = api.open_model(FIXTURES / "sk_logistic.onnx")
    assert [str(y) for y in graph.outputs] == ["float32[1,3]"]
    assert graph.labels == ("low", "so, so", "très haut")


@pytest.mark.parametrize(
    ("name", "kind", "finding"),
    [
        ("resnet_new20", "CONV_2D", "in ONNX Runtime"),
        ("qdq_resnet", "CONV_2D", "QuantizeLinear.* in ONNX Runtime"),
        ("sk_ridge", "FULLY_CONNECTED", "on the board and .* in ONNX Runtime"),
    ],
)
def test_the_oracle_sees_a_fault_in_the_import(name, kind, finding):
    graph = api.open_model(FIXTURES / f"{name}.onnx")
    weights = next(op for op in graph.operators if op.kind == kind).inputs[1]
    weights.data = weights.data[::-1].copy()
    [row] = random_rows(graph, 1)
    with Oracle(graph, NumPy) as layers:
        found = OnnxRuntime(graph).difference(row.arrays, layers.run(row.arrays).tensors)
    assert re.search(finding, found or "")
