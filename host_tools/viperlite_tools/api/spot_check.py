"""The one run with which `flash` shows that a model's code works on this very board."""

import numpy as np

from viperlite_tools.api.verification import trace_row, usual_row_count
from viperlite_tools.data.rows import Row, random_rows
from viperlite_tools.device import Remote
from viperlite_tools.errors import BoardError, ModelError
from viperlite_tools.graph import Graph
from viperlite_tools.oracle import Expected, Oracle, onnx_runtime
from viperlite_tools.oracle.comparison import compare

# Small tensors cost no time on the link. Logits among them show what a saturated softmax hides.
_SMALL_TENSOR = 256


def spot_check(remote: Remote) -> str:
    """Run random rows until one gives outputs. Says how it went, or raises an error."""
    graph = remote.compiled.graph
    if any(op.lowering for op in graph.operators):  # which may need a device, or `load(ops=)`
        return "not checked, because it has kernels of your own"
    small = {y for op in graph.operators for y in op.outputs if y.size <= _SMALL_TENSOR}
    rows: list[Row] = []
    expected = Expected(False, {})
    try:
        with Oracle(graph) as oracle:
            for row in random_rows(graph, usual_row_count(graph)):
                rows.append(row)
                expected = oracle.run(row.arrays)
                ready, actual = trace_row(remote, remote.compiled.encode(row.arrays), small)
                if ready != expected.ready or compare(graph, expected, actual):
                    _verify_every_layer(remote, oracle, rows)
                    break
                if ready:
                    break
    except ModelError as error:
        return f"not checked, because the reference cannot run it on random input: {error}"
    return "; ".join(
        [f"the board's outputs match {oracle.name}", *_check_import(graph, rows, expected)]
    )


def _check_import(graph: Graph, rows: list[Row], expected: Expected) -> list[str]:
    """The reference stands in for the board that it matched, so no more crosses the link."""
    if not (original := onnx_runtime.for_the_import_of(graph)):
        return []
    if any(np.isnan(values).any() for values in expected.tensors.values()):
        return ["the import from ONNX was not checked: random input gives NaN, so verify your own"]
    try:
        for row in rows[:-1]:
            original.hear(row.arrays)
        found = original.difference(rows[-1].arrays, expected.tensors)
    except ModelError as error:
        return [f"the import from ONNX was not checked: {error}"]
    if found:
        raise ModelError(
            f"{graph.name} as imported differs from its ONNX file, so it has not replaced any "
            f"model: {found}\nPlease report this. If `viperlite verify` passes on rows of your "
            "own, flash it with --no-check"
        )
    return original.summary()


def _verify_every_layer(remote: Remote, oracle: Oracle, rows: list[Row]) -> None:
    """Find the layer at fault. There is none if a float within tolerance was rounded otherwise."""
    remote.reset()
    oracle.restart()
    for row in rows:
        ready, actual = trace_row(remote, remote.compiled.encode(row.arrays))
        expected = oracle.run(row.arrays, actual)
        difference = compare(oracle.graph, expected, actual)
        if difference or ready != expected.ready:
            raise BoardError(str(difference or "only the board or the reference ended the run"))
