"""Makes one layer of the way from samples to the bands of a spectrogram.

Exporters spell that in many ways, so it is found by what it computes. `frames` finds a transform
and the samples that it takes, and `forms` says what each later tensor is in terms of its bins.
The layer ends at the last tensor that holds the same sums of powers for each frame.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor, renumbered
from viperlite_tools.graph.spectra import KIND, MAX_POWER, Spectra, spectra_of
from viperlite_tools.graph.wiring import Wiring, leading_to
from viperlite_tools.passes.dead_code import without_dead
from viperlite_tools.passes.spectra.forms import Form, Stage, follow
from viperlite_tools.passes.spectra.frames import Transform, transforms


def fuse_spectra(operators: list[Operator], outputs: Sequence[Tensor]) -> list[Operator]:
    wiring, fused = Wiring(operators, outputs), {}
    for transform in transforms(operators, wiring):
        for y, form in reversed(follow(transform, operators, wiring).items()):
            spectra = _as_spectra(transform, form)
            if not spectra or not _is_private(y, transform, operators, outputs):
                continue
            layers = _between([transform.frames.source], y, operators)
            options = {"spectra": replace(spectra, layers=tuple(layers))}
            fused[layers[-1]] = Operator(
                KIND, [transform.frames.source], [y], options, b"", index=layers[-1].index
            )
            break
    return without_dead([fused.get(op, op) for op in operators], outputs) if fused else operators


def unfused(graph: Graph) -> Graph:
    """In TFLite's own operators again, to be written to a file."""
    if not any(map(spectra_of, graph.operators)):
        return graph
    layers: dict[object, Operator] = {}  # two spectrograms may share their padding
    for op in graph.operators:
        for each in spectra.layers if (spectra := spectra_of(op)) else [op]:
            layers.setdefault(each.output if each.outputs else each, each)
    return replace(graph, operators=renumbered(layers.values()))


def _between(starts: Collection[Tensor], end: Tensor, operators: list[Operator]) -> list[Operator]:
    return leading_to([end], operators, lambda op: any(y in starts for y in op.outputs))


def _is_private(
    end: Tensor, transform: Transform, operators: list[Operator], outputs: Sequence[Tensor]
) -> bool:
    """Whether all that comes of the transform goes through that tensor."""
    chain = _between([op.inputs[0] for op in transform.layers], end, operators)
    inner = {y for op in chain for y in op.outputs} - {end}
    others = (x for op in set(operators).difference(chain) for x in op.inputs)
    return inner.isdisjoint([*others, *outputs])


def _as_spectra(transform: Transform, form: Form) -> Spectra | None:
    if form.stage != Stage.POWERS or not form.is_positive or not 0 < form.power <= MAX_POWER:
        return None
    matrix, width = form.matrix, 2 * transform.bins
    if not np.diff(matrix.indptr).all():
        return None
    frame_of = matrix.indices[matrix.indptr[:-1]] // width
    frames, counts = np.unique(frame_of, return_counts=True)
    is_mixed = (matrix.indices // width != frame_of.repeat(np.diff(matrix.indptr))).any()
    if is_mixed or np.ptp(counts):
        return None
    places = np.argsort(frame_of, kind="stable").reshape(len(frames), -1)
    steps, offsets = np.diff(places), form.offsets[places]
    if (steps != steps[:1, :1]).any() or (offsets != offsets[0]).any():
        return None
    first, *others = (
        matrix[rows][:, frame * width : (frame + 1) * width : 2]
        for frame, rows in zip(frames, places, strict=True)
    )
    if any((each != first).nnz for each in others):
        return None
    # Zeros at a window's ends only shift it, which no power shows.
    used = np.flatnonzero(transform.frames.taper)
    taps = slice(used[0], used[-1] + 1)
    return Spectra(
        transform.frames.samples[frames, taps],
        transform.frames.taper[taps],
        transform.length,
        form.floor,
        form.power,
        first.toarray().astype(np.float32),
        offsets[0],
        places,
    )
