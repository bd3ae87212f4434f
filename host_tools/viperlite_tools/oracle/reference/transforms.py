"""Fourier transforms inside a model, in double precision."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Reference
from viperlite_tools.oracle.reference import front_end_reference, reference

Arrays = Sequence[np.ndarray]

reference("REAL")(lambda op, x: x.real)
reference("IMAG")(lambda op, x: x.imag)
reference("COMPLEX_ABS")(lambda op, x: abs(x))


@reference("RFFT2D")
def rfft(op: Operator, x: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.fft.rfft(x.astype(float), lengths[1])


@front_end_reference("FrameSpectra")
def spectra(op: Operator) -> Reference:
    return Reference(partial(_spectra, op.options["spectra"], op.inputs[0].scale))


def _spectra(layer: Any, scale: float) -> Callable[[Arrays], Arrays]:
    kept = np.zeros(layer.kept)

    def run(inputs: Arrays) -> Arrays:
        nonlocal kept
        samples = np.append(kept, inputs[0] * np.float64(scale))
        kept = samples[inputs[0].size :]
        frames = np.append(samples, 0)[layer.samples]  # padding has the index -1
        squares = abs(np.fft.rfft(frames * layer.taper, layer.length)) ** 2
        bands = (squares + layer.floor) ** (layer.power / 2) @ layer.filters.T + layer.offsets
        return [bands.ravel()[np.argsort(layer.places, None)]]

    return run


@front_end_reference("FrameHistory")
def history(op: Operator) -> Reference:
    return Reference(partial(_history, **op.options))


def _history(
    queues: list[Any], strides: tuple[int, int], hops: int
) -> Callable[[Arrays], Arrays | None]:
    held = [deque(maxlen=each.depth) for each in queues]

    def run(inputs: Arrays) -> Arrays | None:
        nonlocal hops
        rows, hops = iter(inputs[0]), hops - 1
        for frames, queue in zip(held, queues, strict=True):
            frames.extend(next(rows) for _ in range(queue.new))
        if hops > 0:
            return None
        window = np.vstack([[*x][: len(q.frames)] for x, q in zip(held, queues, strict=True)])
        return [window if strides[1] == 1 else window.T]

    return run
