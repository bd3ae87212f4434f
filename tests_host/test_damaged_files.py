"""However a model file is damaged, it is read or it is refused with a ModelError."""

import random
import re

import pytest

from tests_host.eon_exports import c_array, eon_source
from tests_host.graphs import chain, constant, operator, tensor
from tests_host.networks import accumulator, conv_net, describe
from viperlite_tools.errors import ModelError
from viperlite_tools.importers import BUILT_IN_MODEL, read_model_bytes
from viperlite_tools.tflite_writer import write_tflite

pytestmark = pytest.mark.filterwarnings("error")

MUTANTS = 300
EDGE_WORDS = (0, 1, 2, 5, 0x7F, 0xFFFF, 0x7F800000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
STRAY_TOKENS = ("", "0", "-1", "7", "1e99", "9" * 30, "0.5", "nullptr", "x", '"s"', "{}", "{", ",")


def folded_net():
    x, state, y, half = (tensor((1, 3), "float32") for _ in range(4))
    shape, batch, target = tensor((2,), "int32"), tensor((), "int32"), tensor((2,), "int32")
    bounds = [constant([n]) for n in (0, 1, 1)]
    weights = constant([[1, 2, 3]], "int8", scale=0.5)
    return chain(
        operator("SHAPE", [x], shape, out_type="INT32"),
        operator("STRIDED_SLICE", [shape, *bounds], batch, shrink_axis_mask=1),
        operator("PACK", [batch, constant(3)], target, values_count=2),
        operator("FILL", [target, constant(0.5)], state),
        operator("DEQUANTIZE", [constant([[1, 2, 3]], "float16")], half),
        operator("MUL", [state, half], y),
        operator("FULLY_CONNECTED", [x, weights, None], tensor((1, 1), "float32")),
    )


def damage_bytes(rng, content):
    mutant = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(len(mutant) // 4) * 4
        if rng.random() < 0.5:
            mutant[at : at + 4] = rng.choice(EDGE_WORDS).to_bytes(4, "little")
        else:
            mutant[at + rng.randrange(4)] ^= 1 << rng.randrange(8)
    return bytes(mutant)


def damage_text(rng, content):
    tokens = re.findall(r"\s*(?:[\w.]+|\S)", content.decode())
    at = rng.randrange(len(tokens))
    stray = rng.choice([rng.choice(STRAY_TOKENS), rng.choice(tokens)])
    tokens[at : at + rng.choice([1, 1, 1, 2, 30])] = [f" {stray}"]
    return "".join(tokens).encode()


FILES = {
    "conv": (lambda: write_tflite(conv_net()), damage_bytes),
    "float": (lambda: write_tflite(conv_net("float32")), damage_bytes),
    "stateful": (lambda: write_tflite(accumulator()), damage_bytes),
    "folded": (lambda: write_tflite(folded_net()), damage_bytes),
    "eon 2020": (lambda: eon_source(conv_net("float32"), 2020).encode(), damage_text),
    "eon 2025": (lambda: eon_source(conv_net(), 2025).encode(), damage_text),
    "c array": (lambda: c_array(write_tflite(accumulator())).encode(), damage_text),
}


def read_or_none(content):
    try:
        return read_model_bytes(content, "damaged")
    except ModelError:
        return None


@pytest.mark.parametrize("name", FILES)
def test_mutants(name):
    make, damage = FILES[name]
    content, rng = make(), random.Random(name)
    graphs = [read_or_none(damage(rng, content)) for _ in range(MUTANTS)]
    assert 0 < graphs.count(None) < MUTANTS


@pytest.mark.parametrize(
    ("content", "step"),
    [(BUILT_IN_MODEL.read_bytes(), 3), (eon_source(conv_net(), 2024).encode(), 71)],
    ids=["tflite", "eon"],
)
def test_a_truncated_file_never_reads_as_another_model(content, step):
    whole = describe(read_model_bytes(content, "whole"))
    for length in range(0, len(content), step):
        graph = read_or_none(content[:length])
        assert graph is None or describe(graph) == whole, length
