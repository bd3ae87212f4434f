"""Finds Fourier transforms, and the samples and the window of each one's frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.limits import MAX_FFT_LENGTH
from viperlite_tools.graph.spectra import ZERO, runs_of
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has, output_shapes
from viperlite_tools.passes.fusion import as_affine
from viperlite_tools.passes.spectra.linear import (
    as_products,
    computed,
    end_to_end,
    is_sound,
    moved,
)

_MOST_RUNS = 4  # in a frame: its samples, a margin on each side, and zeros
_FARTHEST = 24  # layers that are followed from a transform, to its samples or to its squares
_FEWEST_TAPS = 16  # of a layer that is worth an FFT
_ANGLE_ROUNDING = 3e-7  # of sines whose angles were computed in float32, for each radian


class Frames(NamedTuple):
    source: Tensor
    samples: np.ndarray  # [frames, taps]
    taper: np.ndarray


@dataclass(frozen=True)
class Transform:
    frames: Frames
    length: int
    # The layers that compute it. For each channel of a frame they have a part, which is twice a
    # bin's number, and one more if it is imaginary, and a factor. None stands for complex bins.
    layers: dict[Operator, tuple[np.ndarray, np.ndarray] | None]

    @property
    def bins(self) -> int:
        return self.length // 2 + 1


class _Origin(NamedTuple):
    """Each element of a tensor is `source[index] * factor`."""

    source: Tensor
    indices: np.ndarray
    factors: np.ndarray


def transforms(operators: Sequence[Operator], wiring: Wiring) -> Iterator[Transform]:
    alike: dict[object, list[tuple[Operator, Frames, np.ndarray]]] = defaultdict(list)
    for op in operators:
        if has(op, Trait.FOURIER):
            yield from _from_fft(op, wiring)
        elif has(op, Trait.MULTIPLY_ADDS) and _is_squared(op, wiring):
            layer = as_products(op) if op.activation == "NONE" else None
            if not layer or layer.bias.any() or layer.taps.shape[1] < _FEWEST_TAPS:
                continue
            if frames := _frames(op.inputs[0], layer.taps, wiring):
                key = frames.source, frames.samples.tobytes(), frames.taper.tobytes()
                alike[key].append((op, frames, layer.weights))
    for group in alike.values():  # the cosines and the sines may be two layers
        yield from _from_weights(*zip(*group, strict=True))


def _from_fft(op: Operator, wiring: Wiring) -> Iterator[Transform]:
    if not op.outputs or output_shapes(op) != [op.output.shape]:
        return
    x, (height, length) = op.inputs[0], op.inputs[1].values.tolist()
    is_sound = x.dtype == "float32" and x.size and op.output.dtype == "complex64"
    if is_sound and x.shape[-2:-1] == (height,) == (1,) and 2 <= length <= MAX_FFT_LENGTH:
        taps = np.arange(x.size).reshape(-1, x.shape[-1])[:, :length]
        if frames := _frames(x, taps, wiring):
            yield Transform(frames, length, {op: None})


@np.errstate(all="ignore")
def _is_squared(op: Operator, wiring: Wiring, depth: int = _FARTHEST) -> bool:
    def squares(reader: Operator) -> bool:
        if has(reader, Trait.MOVEMENT) or (len(reader.outputs) == 1 and as_affine(reader)):
            return depth > 0 and _is_squared(reader, wiring, depth - 1)
        return has(reader, Trait.MAGNITUDE)

    readers = (reader for y in op.outputs if y.dtype == "float32" for reader in wiring.readers(y))
    return any(map(squares, list(readers)[:1]))  # if the first does not, there is no chain


@np.errstate(all="ignore")
def _from_weights(
    layers: Sequence[Operator], frames: Sequence[Frames], weights: Sequence[np.ndarray]
) -> Iterator[Transform]:
    """If each filter is one window times a cosine or a sine, to within float32's rounding."""
    filters = np.vstack(weights)
    count, taps = filters.shape
    window = np.sqrt((filters**2).sum(0))  # as the squares of a cosine and a sine add up to 1
    window, largest = window / window.max(), abs(filters).max()
    padded = 1 << (taps - 1).bit_length()
    for length in dict.fromkeys((taps, count - 2, count - 1, count, padded, 2 * padded)):
        if not taps <= length <= MAX_FFT_LENGTH:
            continue
        waves = np.exp(-2j * np.pi / length * np.outer(range(taps), range(length // 2 + 1)))
        waves = waves.view(float).T * window
        sizes = np.maximum((waves**2).sum(1), 1e-6)
        products = filters @ waves.T
        parts = (products**2 / sizes).argmax(1)
        factors = products[range(count), parts] / sizes[parts]
        tolerance = _ANGLE_ROUNDING * np.pi * taps * largest
        for size in (0, np.median(abs(factors))):  # which only the rounding has moved them from
            factors = np.where(
                abs(abs(factors) - size) < tolerance, size * np.sign(factors), factors
            )
        if abs(filters - factors[:, None] * waves[parts]).max() < tolerance:
            cuts = np.cumsum([len(each) for each in weights])[:-1]
            channels = zip(np.split(parts, cuts), np.split(factors, cuts), strict=True)
            tapered = frames[0]._replace(taper=frames[0].taper * window)
            if tapered.taper.any():
                yield Transform(tapered, length, dict(zip(layers, channels, strict=True)))
            return


@np.errstate(all="ignore")
def _frames(x: Tensor, taps: np.ndarray, wiring: Wiring) -> Frames | None:
    """Those that these elements of a tensor are: of the earliest tensor that will do."""
    for depth in (_FARTHEST, 0):
        source, indices, factors = _origin(x, wiring, depth, {})
        samples, factors = np.append(indices, ZERO)[taps], np.append(factors, 0)[taps]
        is_used = samples != ZERO
        taper = np.where(is_used.any(0), factors[is_used.argmax(0), range(taps.shape[1])], 0)
        is_one_window = (factors == taper)[is_used].all() and np.isfinite(taper).all()
        if is_one_window and taper.any() and all(len(runs_of(x)) <= _MOST_RUNS for x in samples):
            return Frames(source, samples, taper) if source.data is None else None
    return None


def _origin(y: Tensor, wiring: Wiring, depth: int, known: dict[Tensor, _Origin]) -> _Origin:
    if y not in known:
        op = wiring.writer(y) if depth else None
        inputs = computed(op) if op and has(op, Trait.MOVEMENT | Trait.ELEMENTWISE) else []
        is_float = all(x.dtype == "float32" and not x.is_variable for x in inputs)
        origins = {x: _origin(x, wiring, depth - 1, known) for x in inputs if is_float}
        found = _through(op, y, origins) if op and origins else None
        known[y] = found or _Origin(y, np.arange(y.size), np.ones(y.size))
    return known[y]


def _through(op: Operator, y: Tensor, origins: dict[Tensor, _Origin]) -> _Origin | None:
    sources, indices, factors = zip(*origins.values(), strict=True)
    if len(set(sources)) > 1 or not is_sound(op) or op.activation != "NONE":
        return None
    if (affine := as_affine(op)) and not affine.offset.any():
        return _Origin(
            sources[0], indices[0], (factors[0].reshape(y.shape) * affine.scale).ravel()
        )
    if not (results := moved(op, end_to_end(list(origins)))):
        return None
    chosen = results[op.outputs.index(y)]
    return _Origin(sources[0], np.r_[*indices, ZERO][chosen], np.r_[*factors, 0][chosen])
