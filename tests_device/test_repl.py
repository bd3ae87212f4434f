"""The model object, as people use it at the REPL."""

import struct
import zlib

import numpy as np
import pytest

from tests_device.helpers.boards import LOCAL, compiled_for, dense, own_board
from tests_device.helpers.programs import documented, load, value
from tests_host.helpers.graphs import chain, operator, random_values, tensor
from tests_host.helpers.layers import activation, weighted
from viperlite import table
from viperlite_tools import api
from viperlite_tools.errors import BoardError
from viperlite_tools.graph.fixed_point import dequantize, quantize
from viperlite_tools.importers import BUILT_IN_MODEL
from viperlite_tools.oracle import Oracle

LABELS = ("idle", 'say "hi"', "日本語 🙂", "a\\b", "%s", "wave")
quick = pytest.mark.boards("emulated-esp32c3", "attached")


def tflm(graph, *inputs):
    with Oracle(graph) as oracle:
        return oracle.run(list(inputs)).tensors


def small_network(rng):
    same = {"padding": "SAME", "stride_w": 1, "stride_h": 1, "fused_activation_function": "NONE"}
    conv = weighted(
        rng, "CONV_2D", activation(rng, (1, 4, 4, 3)), (8, 3, 3, 3), (1, 4, 4, 8), **same
    )
    shapes = (1, 3, 3, 8), (1, 4, 4, 8)
    depthwise = weighted(
        rng, "DEPTHWISE_CONV_2D", conv.output, *shapes, depth_multiplier=1, **same
    )
    top = weighted(rng, "FULLY_CONNECTED", depthwise.output, (100, 128), (1, 100))
    scores = tensor((1, 100), scale=1 / 256, zero_point=-128)
    return chain(conv, depthwise, top, operator("SOFTMAX", [top.output], scores, beta=1.0))


def test_predict_and_classify_give_tflms_values(board):
    graph = api.open_model(BUILT_IN_MODEL)
    graph.labels = LABELS
    load(board, graph)
    samples = np.random.default_rng(0).integers(-8, 120, (1, 33)) / 4
    (x,), (y,) = graph.inputs, graph.outputs
    expected = dequantize(tflm(graph, quantize(samples, x))[y], y).ravel()

    assert value(board, f"m.predict({samples.ravel().tolist()})") == pytest.approx(expected)
    label, score = value(board, f"m.classify({samples.ravel().tolist()})")
    assert (label, score) == (LABELS[expected.argmax()], pytest.approx(expected.max()))
    assert value(board, "m.labels") == list(LABELS)
    assert "[int8[1,33]] -> [int8[1,6]]" in board.exec("print(m)")


@quick
@pytest.mark.parametrize("labels", [(), ("quiet", "knock")])
def test_a_single_score_chooses_between_two_classes(board, labels):
    score = tensor((1, 1), scale=1 / 256, zero_point=-128)
    graph = chain(operator("LOGISTIC", [tensor((1, 1), scale=0.1)], score))
    graph.labels = labels
    load(board, graph)
    for index, sample in enumerate((-2, 2)):
        label = labels[index] if labels else index
        assert value(board, f"m.classify([{sample}])") == (label, pytest.approx(0.88, abs=0.005))


def test_predict_rounds_as_the_files_own_conversions_do(board):
    real, steps = tensor((1, 64), "float32"), tensor((1, 64), scale=0.3, zero_point=5)
    same, result = tensor((64,), scale=0.3, zero_point=5), tensor((64,), "float32")
    graph = chain(
        operator("QUANTIZE", [real], steps),
        operator("RESHAPE", [steps], same, new_shape=(64,)),
        operator("DEQUANTIZE", [same], result),
    )
    halves = np.float32(0.3) * (np.arange(-10, 10, dtype=np.float32) + np.float32(0.5))
    beside = [np.nextafter(halves, np.float32(towards)) for towards in (-9, 9)]
    samples = np.concatenate([halves, *beside, np.float32([0, -0.0, 1e4, -1e4])])
    load(board, graph)
    board.exec("from array import array")
    got = value(board, f"bytes(array('f', m.predict(array('f', {samples.tobytes()!r}))))")
    assert got == tflm(graph, samples[None])[result].tobytes()
    assert value(board, "len(m.input(0))") == 64


@pytest.mark.boards(without=LOCAL)
@pytest.mark.parametrize("stream", [False, True])
def test_invoke_and_step_allocate_nothing(board, stream):
    rng = np.random.default_rng(3)
    graph = small_network(rng)
    row = random_values(rng, graph.inputs[0].shape)
    load(board, graph, f"stream={stream}")
    board.exec(
        f"""
import micropython
def whole():
    m.invoke()
def in_steps():
    while m.step():
        pass
def locked(run):
    m.input(0)[:] = {row.tobytes()!r}
    micropython.heap_lock()
    try:
        run()
    finally:
        micropython.heap_unlock()
    return m.ready, bytes(m.output(0))
"""
    )
    expected = True, tflm(graph, row)[graph.outputs[0]].tobytes()
    assert value(board, "[locked(whole), locked(in_steps), locked(whole)]") == [expected] * 3
    assert (value(board, "m.streamed_bytes") > 0) == stream


def test_trace_shows_inputs_as_they_were_before_the_layer(board):
    rng = np.random.default_rng(4)
    graph = small_network(rng)
    row = random_values(rng, graph.inputs[0].shape)
    load(board, graph, "stream=True")
    board.exec(
        f"""
seen = []
m.input(0)[:] = {row.tobytes()!r}
m.invoke(trace=lambda i, name, ins, outs: seen.append((i, name, ins[0], bytes(outs[0]))))
"""
    )
    tensors = tflm(graph, row) | {graph.inputs[0]: row}
    assert value(board, "seen") == [
        (op.index, op.kind, tensors[op.inputs[0]].tobytes(), tensors[op.output].tobytes())
        for op in graph.operators
    ]


@quick
def test_misuse_is_explained_and_the_model_goes_on(board):
    load(board, dense(8, 4))
    before = value(board, "m.predict([1] * 8)")
    for code, message in [
        ("m.predict([1, 2])", "8 values, not 2"),
        ("m.predict(5)", "flat list"),
        ("m.predict([[1]] * 8)", "flat list of numbers"),
        ("m.predict('abcdefgh')", "flat list of numbers"),
        ("m.predict([float('nan')] * 8)", "not a number"),
        ("m.predict()", "got 0"),
        ("m.input(1)", "no input 1"),
        ("viperlite.load('absent')", "no model 'absent'.*under_test"),
        ("viperlite.load('under_test', bytes(9999))", "must be a bytearray"),
        ("viperlite.load('under_test', memoryview(bytearray(9999))[1:])", "multiple of 4"),
    ]:
        with pytest.raises(BoardError, match=f"ValueError: .*{message}"):
            board.exec(code)
    assert value(board, "m.predict([1] * 8)") == before
    board.exec("with m: pass\nm.close()")
    for code in ("m.invoke()", "m.step()", "m.input(0)", "m.reset()", "m.predict([1] * 8)"):
        with pytest.raises(BoardError, match="is closed"):
            board.exec(code)


def test_a_model_that_does_not_fit_gives_the_sizes_and_leaves_the_heap():
    with own_board(heap=100_000) as board:
        board.install("wide", compiled_for(board, dense(40_000, 1)))
        board.exec("import viperlite\nhog = bytearray(60_000)")
        with pytest.raises(BoardError, match=r"MemoryError: .* needs about \d+ .* \d+ are free"):
            board.exec("viperlite.load('wide')")
        board.exec("del hog\nviperlite.load('wide').invoke()")


def test_damage_to_any_file_is_refused_at_load():
    rng = np.random.default_rng(5)
    with own_board() as board:
        compiled = compiled_for(board, small_network(rng))
        board.install("m", compiled)
        files = {f"lib/viperlite/{path}": data for path, data in compiled.files("m").items()}
        del files["lib/viperlite/__init__.mpy"]
        start = table.PREAMBLE_BYTES + struct.unpack_from(table.PREAMBLE, compiled.table)[2]
        for path, content in files.items():
            is_table = content is compiled.table
            places = (
                [*range(24), *range(start, start + 28), *rng.integers(24, len(content), 12)]
                if is_table
                else [40]
            )
            flipped = [
                content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :] for at in places
            ]
            for damaged in [*flipped, content[:-1], content[:9], b""]:
                board.write_file(path, damaged)
                board.soft_reset()
                with pytest.raises(BoardError, match=r"ValueError: .*damaged.*flash"):
                    board.exec("import viperlite\nviperlite.load('m')")
            board.write_file(path, content)
        board.exec("viperlite.load('m').invoke()")


def test_an_address_outside_the_arena_is_refused_despite_a_good_checksum():
    with own_board() as board:
        compiled = compiled_for(board, dense())
        board.install("m", compiled)
        *preamble, _ = struct.unpack_from(table.PREAMBLE, compiled.table)
        start = table.PREAMBLE_BYTES + preamble[2]
        rest = bytearray(compiled.table[start:])
        schedule = struct.unpack_from(table.HEADER, rest)[1]
        description_bytes = struct.unpack_from(table.SECTIONS, rest, schedule)[0]
        step = schedule + table.SECTIONS_BYTES + description_bytes
        address = step + table.STEP_BYTES + 4 * struct.unpack_from(table.STEP, rest, step)[3]
        struct.pack_into("<I", rest, address + 4, compiled.arena_bytes)
        head = struct.pack(table.PREAMBLE, *preamble, zlib.crc32(rest))
        names = compiled.table[table.PREAMBLE_BYTES : start]
        board.write_file("lib/viperlite/models/m.vlt", head + names + rest)
        with pytest.raises(BoardError, match="an address lies outside"):
            board.exec("import viperlite\nviperlite.load('m')")


@quick
def test_the_documented_watchdog_is_fed_between_layers(board):
    load(board, BUILT_IN_MODEL)
    board.exec(documented("repl.md", "run_watched"))
    board.exec("class Dog:\n meals = 0\n def feed(self): self.meals += 1\ndog = Dog()")
    assert value(board, "(run_watched(m, dog), dog.meals)") == (True, 3)
