"""GATHER, at constant or computed indices."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from viperlite.kernels.read_rows import fingerprint_of_ends
from viperlite_tools.codegen.tuning import aligned
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds import data_of
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.copying import TYPES, same_type
from viperlite_tools.lower.shared.gathering import ELEMENT_CYCLES, gather
from viperlite_tools.lower.shared.views import positions, squeezed, width_of
from viperlite_tools.table.kernel import kernel
from viperlite_tools.table.program import BLOCK_BYTES, STEP_CYCLES, Program, parts, slices

INDEX_CYCLES = 60
ROW_CYCLES = 80
LEAST_BUNDLE_BYTES = 64
MOST_BUNDLE_BYTES = 4096  # a sector
MOST_BUNDLES = 4096  # each has a fingerprint
MOST_READERS = 4  # of a table. More would take much heap, since read_rows cannot be in a loop
READ_CYCLES = 12_000  # to start a read from flash,
READ_BYTES = 1024  # which is as long as streaming this many takes


def indices_fit(op: Operator) -> str | None:
    """The indices take the place of one of the input's axes, and constant ones are within it."""
    (x, indices), axis, rank = op.inputs, op.options["axis"], len(data_of(op).shape)
    if not -rank <= axis < rank:
        return f"{x} has no axis {axis}"
    shape = x.shape[: axis % rank] + indices.shape + x.shape[axis % rank + 1 :]
    if squeezed(shape) != squeezed(op.output.shape):
        return f"{x} at {indices} along axis {axis} gives {op.output}"
    known = () if indices.data is None else (indices.data.min(), indices.data.max())
    outside = [index for index in known if not 0 <= index < x.shape[axis]]
    return f"index {outside[0]} is out of bounds for {x}" if outside else None


@lowering(
    "GATHER",
    f"{TYPES} int32|int64 -> any",
    rules=(same_type, rules.not_empty, indices_fit),
    options=("axis",),
)
def lower(op: Operator, program: Program) -> None:
    x, indices = op.inputs
    if indices.data is None:
        _take_rows(op, program)
    else:
        gather(program, op.output, x, np.take(positions(x), indices.data, op.options["axis"]))


def _take_rows(op: Operator, program: Program) -> None:
    """A constant table goes by in blocks, so that a large embedding need not fit in RAM."""
    (x, indices), y, axis = op.inputs, op.output, op.options["axis"]
    outer, length = math.prod(x.shape[:axis]), x.shape[axis]
    row_bytes = x.nbytes // outer // length
    width, plane_bytes = math.gcd(4, row_bytes), indices.size * row_bytes
    code = kernel("take_rows", width=width, words=width_of(indices) // 4)
    row_cycles = ROW_CYCLES + row_bytes // width * ELEMENT_CYCLES
    most_rows = outer * length if x.data is None else BLOCK_BYTES // row_bytes
    is_often_read = len(program.wiring.readers(x)) > MOST_READERS
    may_read = outer == 1 and not (is_often_read or program.tuning.is_lean)
    bundle_rows = _bundle_rows(x, indices, row_bytes) if may_read else 0
    blocks = list(parts(length, most_rows))
    if bundle_rows:
        code, most_rows = replace(code, is_optional=True), most_rows // bundle_rows * bundle_rows
        blocks = [range(n, min(n + most_rows, length)) for n in range(0, length, most_rows)]
    most_planes = min(most_rows // length, STEP_CYCLES // (row_cycles * indices.size))
    fault = program.scratch(4)
    for planes in parts(outer, most_planes):
        for rows in blocks:
            if x.data is None:
                src = program.address(x) + planes.start * length * row_bytes
            else:
                part = x.data.reshape(outer, length, -1)[np.ix_(planes, rows)]
                src = program.constant(_in_bundles(part[0], bundle_rows) if bundle_rows else part)
            copying = len(planes) * row_cycles
            for chosen in slices(indices.size, INDEX_CYCLES + copying):
                program.step(
                    code,
                    cycles=len(chosen) * (INDEX_CYCLES + copying * len(rows) / length),
                    src=src,
                    dst=program.address(y) + planes.start * plane_bytes,
                    plane_bytes=plane_bytes,
                    planes=len(planes),
                    indices=indices,
                    start=chosen.start,
                    stop=chosen.stop,
                    first=rows.start,
                    rows=len(rows),
                    length=length,
                    row_bytes=row_bytes,
                    fault=fault,
                )
    fields = {"fault": fault, "layer": op.index, "length": length}
    if not bundle_rows:
        program.step(kernel("index_fault"), INDEX_CYCLES, **fields)
        return
    bundles = _in_bundles(x.values.reshape(length, -1), bundle_rows)
    fingerprints = [fingerprint_of_ends(*ends) for ends in bundles[:, [0, -1]].tolist()]
    program.step(
        kernel("read_rows", **dict(code.parameters)),
        INDEX_CYCLES,
        blocks=len(blocks),
        block_rows=most_rows,
        bundle_rows=bundle_rows,
        row_bytes=row_bytes,
        count=indices.size,
        indices=indices,
        dst=y,
        fingerprints=np.array(fingerprints, "<u2"),
        bundle=program.scratch(bundle_rows * row_bytes),
        **fields,
    )


def _bundle_rows(x: Tensor, indices: Tensor, row_bytes: int) -> int:
    """How many rows to read from flash at a time, or 0 if streaming them all is as quick."""
    rows = -(-max(LEAST_BUNDLE_BYTES, x.nbytes // MOST_BUNDLES) // row_bytes)
    rows = aligned(rows, 4 // math.gcd(4, row_bytes))
    is_quicker = indices.size * (rows * row_bytes + READ_BYTES) < x.nbytes
    is_one_step = indices.size * (READ_CYCLES + row_bytes * ELEMENT_CYCLES) <= STEP_CYCLES
    is_large = x.data is not None and x.nbytes > 2 * BLOCK_BYTES
    fits = is_one_step and rows * row_bytes <= MOST_BUNDLE_BYTES
    return rows if is_large and is_quicker and fits else 0


def _in_bundles(rows: np.ndarray, bundle_rows: int) -> np.ndarray:
    """The words of each, with zeros to fill the last."""
    padded = np.pad(rows, ((0, -len(rows) % bundle_rows), (0, 0)))
    return padded.reshape(len(padded) // bundle_rows, -1).view("<u4")
