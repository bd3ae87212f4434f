"""A few models that use every kernel between them.

`python -m tests_device.helpers.kernel_models` writes those that `viperlite doctor` runs.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
from flatbuffers import flexbuffers

from tests_host.helpers import (
    assorted,
    elementwise,
    float_layers,
    layers,
    movements,
    other_types,
    stateful,
)
from tests_host.helpers.audio import hard_signals, write_manifest
from tests_host.helpers.audio_blocks import CASES
from tests_host.helpers.detectors import planted, random_post_process
from tests_host.helpers.graphs import constant, operator, random_inputs, tensor
from tests_host.helpers.impulses import Dsp, Export, dense_network, image_export
from tests_host.helpers.layers import activation, extreme_inputs, side_by_side, weighted
from tests_host.helpers.networks import echo
from tests_host.helpers.onnx_models import written
from viperlite_tools import api
from viperlite_tools.api.diagnosis import SAMPLE_MODELS
from viperlite_tools.front_ends.edge_impulse.kmeans import Clusters
from viperlite_tools.front_ends.mfcc.layers import cepstra_operator, levels_operator
from viperlite_tools.front_ends.mfcc.settings import Mfcc
from viperlite_tools.graph import Graph, Operator
from viperlite_tools.graph.forests import Branch, Forest, Leaf
from viperlite_tools.tflite_writer import write_tflite


def with_extreme_inputs(rng, operators):
    graph = side_by_side(operators)
    return graph, extreme_inputs(rng, graph, rows=4)


def with_weights(rng, _):
    """Each way to gather a window, to take a depthwise layer's channels, and to store weights."""
    same = {"padding": "SAME", "stride_w": 1, "stride_h": 1}

    def windowed(kind, depth, weights, **options):
        x, y = activation(rng, (1, 4, 5, depth)), (1, 4, 5, weights[3 * (kind != "CONV_2D")])
        return weighted(rng, kind, x, weights, y, **same, **options)

    operators = [windowed("CONV_2D", depth, (5, 3, 3, depth)) for depth in (3, 8)]
    operators += [
        windowed("DEPTHWISE_CONV_2D", depth, shape, depth_multiplier=shape[3] // depth)
        for depth, shape in ((8, (1, 3, 3, 8)), (4, (1, 2, 3, 4)), (3, (1, 3, 3, 6)))
    ]
    operators += [
        weighted(rng, "FULLY_CONNECTED", activation(rng, (1, depth)), (7, depth), (1, 7))
        for depth in (10, 170)
    ]
    makers = (layers.pool, layers.softmax, stateful.svdf, stateful.lstm)
    operators += [make(rng) for make in makers]
    sliding = layers.saturated_depthwise(
        rng, activation(rng, (1, 5, 9, 16)), (3, 3), (1, 1), "SAME"
    )
    unsigned = other_types.as_uint8(rng, windowed("CONV_2D", 4, (2, 1, 1, 4)))
    return with_extreme_inputs(rng, [*operators, sliding, unsigned])


def in_vectors(rng, _):
    """What a vector unit takes with folded weights, and all else that it does."""
    shape, window = (1, 16, 16, 16), {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    x = tensor(shape, scale=0.05, zero_point=-3)

    def folded(kind, weight_shape, axis, zero_point, **options):
        values = rng.integers(-127, 128, weight_shape, np.int8)
        weights = constant(values, scale=rng.uniform(0.002, 0.004, 16), axis=axis)
        y = tensor(shape, scale=0.07, zero_point=zero_point)
        return operator(kind, [x, weights], y, **window, **options)

    conv = folded("CONV_2D", (16, 1, 1, 16), 0, -128)
    depthwise = folded("DEPTHWISE_CONV_2D", (1, 3, 3, 16), 3, 9, depth_multiplier=1)
    total, largest = (tensor(shape, scale=0.1234, zero_point=-20) for _ in range(2))
    add = operator("ADD", [conv.output, depthwise.output], total)
    pool = operator("MAX_POOL_2D", [total], largest, filter_width=2, filter_height=2, **window)
    curve, means = tensor(shape, scale=0.06, zero_point=-100), tensor((1, 16), scale=0.0123)
    scaled, both = (
        tensor(shape, scale=0.1, zero_point=3),
        tensor((1, 16, 16, 32), scale=0.1, zero_point=3),
    )
    others = [
        operator("HARD_SWISH", [largest], curve),
        operator("MEAN", [x, constant(np.int32([1, 2]))], means),
        operator("MUL", [curve, means], scaled),
        operator("CONCATENATION", [scaled, scaled], both, axis=3),
    ]
    return with_extreme_inputs(rng, [conv, depthwise, add, pool, *others])


def integers(rng, _):
    int16 = (
        other_types.softmax_int16,
        other_types.rsqrt_int16,
        other_types.squared_difference_int16,
    )
    return with_extreme_inputs(rng, [make(rng) for make in (*elementwise.MAKERS, *int16)])


def moves(rng, _):
    buffer = stateful.circular_buffer(activation(rng, (1, 1, 1, 3)), 2, cycles=2, variable=True)
    return with_extreme_inputs(rng, [*(make(rng) for make in movements.MAKERS), buffer])


def shapes(rng, _):
    first, second, both = (tensor((2,), "int32") for _ in range(3))
    graph = side_by_side([operator("BROADCAST_ARGS", [first, second], both)])
    return graph, {"input_0": np.int32([[1, 5]]), "input_1": np.int32([[3, 5]])}


def floats(rng, _):
    x = float_layers.floats(1, 5)
    huge = constant(np.float32(rng.standard_normal((3, 5)) * 1e20))  # which the quick sums refuse
    operators = [
        *(make(rng) for make in float_layers.MAKERS),
        operator("FULLY_CONNECTED", [x, huge, None], float_layers.floats(1, 3)),
        operator("SUB", [x, float_layers.floats(1, 5)], float_layers.floats(1, 5)),
        operator("TANH", [x], float_layers.floats(1, 5)),
        operator("CAST", [x], whole := tensor((1, 5), "int32")),
        operator("CAST", [whole], float_layers.floats(1, 5)),
    ]
    graph = side_by_side(operators)
    rows = (np.float32(3 * rng.standard_normal((1, *each.shape))) for each in graph.inputs)
    return graph, {f"input_{number}": values for number, values in enumerate(rows)}


def trees(*_):
    leaves = {1: Leaf(((0, 0.25), (1, -1.5))), 2: Leaf(((1, 0.1),))}
    stumps = [{0: Branch("LEQ", n % 3, n / 2 - 1, 1, 2, False), **leaves} for n in range(5)]
    x, y = float_layers.floats(1, 3), float_layers.floats(1, 2)
    return Operator("TREE_ENSEMBLE", [x], [y], {"forest": Forest(stumps)})


def transpose(*_):
    """Large enough to be done in place."""
    x, y = float_layers.floats(3, 23), float_layers.floats(23, 3)
    return operator("TRANSPOSE", [x, constant([1, 0])], y)


def square_product(rng, dtype, size=5):
    a, b = (assorted.data(rng, (size, size), dtype) for _ in range(2))
    y = assorted.data(rng, (size, size), dtype, a.scale * b.scale * 256)
    return operator("BATCH_MATMUL", [a, b], y)


def thin_product(rng, dtype):
    """Too few columns to take several at a time."""
    return square_product(rng, dtype, size=2)


def assorted_operators(rng, _):
    both = assorted.batch_matmul, assorted.resize_bilinear, assorted.comparison
    cases = assorted.cases("int8", assorted.log_softmax, assorted.l2_normalization, *both)
    cases += assorted.cases("float32", assorted.elu, assorted.gelu, assorted.select, *both)
    cases += [(assorted.gather_by_int64, "int8"), (trees, "float32"), (transpose, "float32")]
    cases += assorted.cases("int8 float32", square_product, thin_product)
    graph = assorted.graph_of(rng, cases)
    return graph, assorted.inputs_of(rng, graph, rows=3)


def gated_cells(rng, dtype, units=17, times=8):
    """An unrolled recurrent layer's elementwise operators, whose outputs are joined at the end."""
    operators, states = [], [assorted.data(rng, (1, units), dtype, 1 / 64)]
    fixed = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}

    def apply(kind, *inputs, **options):
        scale, zero_point = fixed.get(kind, (1 / 64, 3)) if dtype == "int8" else (None, 0)
        operators.append(
            operator(kind, inputs, tensor((1, units), dtype, scale, zero_point), **options)
        )
        return operators[-1].output

    def number(*shape):
        return elementwise.frozen(rng, assorted.data(rng, shape, dtype, 1 / 100))

    weights = number(units, units)
    weights.quantization = weights.quantization and replace(weights.quantization, zero_points=(0,))
    for _ in range(times):
        mixed = apply("FULLY_CONNECTED", states[-1], weights)
        gate = apply("LOGISTIC", apply("ADD", mixed, number(units)))
        fresh = apply("TANH", apply("MUL", states[-1], number(units)))
        fresh = apply("MUL", fresh, apply("SUB", number(), gate))
        kept = apply("MUL", gate, states[-1], fused_activation_function="RELU")
        states.append(apply("ADD", kept, fresh))
    joined = assorted.like(states[-1], (times, units))
    return [*operators, operator("CONCATENATION", states[1:], joined, axis=0)]


def unrolled_cells(rng, _):
    graph = side_by_side([*gated_cells(rng, "float32"), *gated_cells(rng, "int8")])
    return graph, assorted.inputs_of(rng, graph, rows=2)


def embedding(rng, dtype, shape, index_type="int32"):
    """Too large to stream for so few rows."""
    table = elementwise.frozen(rng, assorted.data(rng, shape, dtype))
    return operator(
        "GATHER", [table, tensor((6,), index_type)], assorted.like(table, (6, shape[1]))
    )


def embeddings(rng, _):
    graph = side_by_side(
        [embedding(rng, "int8", (4099, 7)), embedding(rng, "float32", (331, 18), "int64")]
    )
    return graph, assorted.inputs_of(rng, graph, rows=2)


def sequences(rng, _):
    """Depthwise layers over time, small pools, and a dense layer that is not int8."""
    operators = []
    for taps, stride in ((15, 1), (8, 3)):
        x = activation(rng, (1, 1, 49, 6))
        operators.append(layers.saturated_depthwise(rng, x, (1, taps), (1, stride), "SAME"))
    x, same = float_layers.floats(1, 1, 96, 3), {"padding": "SAME", "stride_w": 1, "stride_h": 1}
    shapes = (1, 1, 7, 3), x.shape
    operators.append(
        float_layers.weighted(rng, "DEPTHWISE_CONV_2D", x, *shapes, depth_multiplier=1, **same)
    )
    dense = weighted(rng, "FULLY_CONNECTED", activation(rng, (1, 9)), (3, 9), (1, 3))
    operators.append(other_types.as_uint8(rng, dense))
    for dtype in ("int8", "float32"):
        x = assorted.data(rng, (1, 1, 7, 3), dtype)
        window = {"filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 2}
        y = assorted.like(x, (1, 1, 3, 3))
        operators.append(operator("MAX_POOL_2D", [x], y, padding="VALID", **window))
    graph = side_by_side(operators)
    return graph, assorted.inputs_of(rng, graph, rows=3)


def wake_word(_, folder):
    return api.open_model(write_manifest(folder)), hard_signals(320)


def short_fft(rng, _):
    options = bytes(flexbuffers.Dumps({"T": 7, "fft_length": 16}))
    x, y = tensor((1, 16), "int16"), tensor((1, 18), "int16")
    mfcc = Mfcc(window=60, coefficients=3, is_mlperf=True)
    levels = levels_operator(tensor((64, 1), "int16"), mfcc)
    cepstra = cepstra_operator(levels.output, float_layers.floats(1, 3), mfcc)
    return with_extreme_inputs(rng, [operator("SignalRfft", [x], y, options), levels, cepstra])


def transforms(rng, folder):
    """One that is a layer of its own, and one that becomes part of a FrameSpectra."""
    body = """z = DFT<axis=1, onesided=1>(x) a = ReduceL2(z, last)
        f = Flatten(x) s = Mul(f, f) power = ReduceMean(s, last)"""
    path = written(folder, "float[1,70,1] x", body, outputs="a, power", last=[-1])
    graph = api.open_model(path)
    x, y = float_layers.floats(2, 1, 9), tensor((2, 1, 5), "complex64")
    rfft = Operator("RFFT2D", [x, constant(np.int32([1, 9]))], [y])
    ends = [
        Operator(kind, [y], [float_layers.floats(2, 1, 5)]) for kind in ("COMPLEX_ABS", "IMAG")
    ]
    whole = Graph(
        "transforms",
        [*graph.inputs, x],
        [*graph.outputs, *(op.output for op in ends)],
        [*graph.operators, rfft, *ends],
    )
    rows = {f"input_{n}": rng.normal(size=(2, *x.shape)) for n, x in enumerate(whole.inputs)}
    return whole, {name: np.float32(each) for name, each in rows.items()}


def sensor_blocks(rng, folder):
    scaling, filtered = rng.uniform(0.5, 2, (2, 7)), {"filter_type": "low"}
    blocks = [
        Dsp("spectral_analysis", 11, (0,), 1, filtered),
        Dsp("spectral_analysis", 13, (1,), 4),
    ]
    export = Export(
        [*blocks, Dsp("raw", 20, (1,), settings={"scale_axes": 2.0}), Dsp("flatten", 7, (2,))],
        window=20,
        network=dense_network(44),
        clusters=Clusters(tuple(range(7)), *scaling, rng.normal(0, 3, (4, 7)), rng.random(4)),
        inputs={"run_nn_inference": (0, 1, 2), "run_kmeans_anomaly": (3,)},
    )
    return api.open_model(export.write(folder)), np.float32(rng.standard_normal((1, 20, 3)))


def audio_block(name):
    def make(_, folder):
        return CASES[name].graph(folder), CASES[name].windows()["vowel"]

    make.__name__ = name
    return make


def blocks_on_one_axis(rng, folder):
    mfe = CASES["mfe4 sensor"].export().blocks[0].settings | {"low_frequency": 5, "win_size": 3}
    blocks = [Dsp("mfe", 16, (0,), version, mfe) for version in (2, 4)]
    blocks.append(Dsp("spectral_analysis", 28, (0,), 4, {"analysis_type": "Wavelet"}))
    export = Export(blocks, 2024, 75, ("x",), 100, network=dense_network(60, dtype="float32"))
    return api.open_model(export.write(folder)), np.float32(rng.standard_normal((1, 75, 1)))


def image_block(rng, folder):
    export = image_export(dense_network(6), 2, 3, "Grayscale")
    return api.open_model(export.write(folder)), rng.integers(0, 256, (2, 2, 3, 3), np.uint8)


def boxes(rng, _):
    graph = side_by_side([random_post_process(rng, rows=12) for _ in range(3)])
    return graph, {f"input_{n}": x for n, x in enumerate(random_inputs(rng, graph))}


def detector(family, shape, **options):
    def make(rng, _):
        graph = api.open_model(planted([rng.random(shape)], (8, 8)), detector=family, **options)
        return graph, np.full((1, 8, 8, 1), -128, np.int8)

    return make


MODELS = [with_weights, integers, moves, shapes, floats, wake_word, short_fft, sensor_blocks]
MODELS += [assorted_operators, unrolled_cells, embeddings, sequences, in_vectors]
MODELS += [boxes, transforms]
MODELS += [
    detector("fomo", (1, 4, 4, 3)),
    detector("yolov2", (1, 2, 2, 7), anchors="1,2", threshold=0.1),
]
MODELS += [
    image_block,
    blocks_on_one_axis,
    *map(audio_block, ["mfcc4 sensor", "spectrogram3 sensor"]),
]


def camera():
    network = echo((1, 4, 4, 3), scale=1 / 255, zero_point=-128)
    return api.open_model(network, camera="9x7:rgb565", pixel_range=(0, 1))


def write_for_doctor(path):
    rng = np.random.default_rng(0)
    make = audio_block("mfcc4 sensor") if path.stem == "audio_block" else globals().get(path.stem)
    if path.suffix == ".json":
        write_manifest(path.parent)
    elif path.suffix == ".tflite":
        path.write_bytes(write_tflite(make(rng, None)[0]))
    else:
        with TemporaryDirectory() as folder, ZipFile(path, "w", ZIP_DEFLATED) as export:
            make(rng, Path(folder))
            for file in sorted(Path(folder).rglob("*.*")):
                export.write(file, file.relative_to(folder))


if __name__ == "__main__":
    for sample in SAMPLE_MODELS.values():
        write_for_doctor(sample)
