"""What LiteRT's reference kernels compute for the operators and the types that TFLM lacks.

With ai-edge-litert installed, `python -m tests_host.helpers.litert_vectors` writes the files anew.
"""

import importlib
from pathlib import Path

import numpy as np

from tests_host.helpers import assorted, other_types
from tests_host.helpers.layers import extreme_inputs, side_by_side
from viperlite_tools.tflite_writer import write_tflite

OPERATORS = Path(__file__).parents[1] / "fixtures/litert_vectors.npz"
TYPES = OPERATORS.with_stem("litert_types")


def read(path=OPERATORS):
    """The model's file, and the bytes of all its inputs and of all its outputs in each row."""
    with np.load(path) as stored:
        return stored["model"].tobytes(), stored["inputs"], stored["outputs"]


def arrays(content, tensors):
    pieces = np.split(content, np.cumsum([x.nbytes for x in tensors])[:-1])
    return [
        np.frombuffer(piece.tobytes(), x.dtype).reshape(x.shape)
        for piece, x in zip(pieces, tensors, strict=True)
    ]


def of_operators(rng):
    graph = assorted.graph_of(rng, assorted.BEYOND_TFLM, each=5)
    return graph, assorted.inputs_of(rng, graph)


def of_types(rng):
    graph = side_by_side(make(rng) for make in other_types.BEYOND_TFLM for _ in range(6))
    return graph, extreme_inputs(rng, graph)


def write(path, graph, rows):
    litert = importlib.import_module("ai_edge_litert.interpreter")
    model, inputs, outputs = write_tflite(graph), [], []
    reference = litert.OpResolverType.BUILTIN_REF
    runner = litert.Interpreter(model_content=model, experimental_op_resolver_type=reference)
    runner.allocate_tensors()
    for row in zip(*rows.values(), strict=True):
        for port, values in zip(runner.get_input_details(), row, strict=True):
            runner.set_tensor(port["index"], np.asarray(values))
        runner.invoke()
        inputs.append(_joined(row))
        outputs.append(_joined(runner.get_tensor(y["index"]) for y in runner.get_output_details()))
    np.savez_compressed(path, model=np.frombuffer(model, np.uint8), inputs=inputs, outputs=outputs)


def _joined(parts):
    return np.frombuffer(b"".join(part.tobytes() for part in parts), np.uint8)


if __name__ == "__main__":
    write(OPERATORS, *of_operators(np.random.default_rng(0)))
    write(TYPES, *of_types(np.random.default_rng(0)))
