"""With --sound, a model that begins with a spectrogram takes a hop of PCM, and not a window.

It computes each frame once, with whatever later layers treat all frames alike, and keeps the
results. A frame that reaches into a window's margin belongs to that window alone. Those at the
start are computed as soon as their samples are in, and wait, so that the samples need not.
"""

from dataclasses import replace

import numpy as np

from viperlite_tools.front_ends import with_stride
from viperlite_tools.front_ends.spectra.history import Queue, frame_history, strides_of
from viperlite_tools.graph import ACTIVATION, Extension, Operator, Tensor, renumbered
from viperlite_tools.graph.shapes import numbered
from viperlite_tools.graph.spectra import ZERO, spectra_of
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, has
from viperlite_tools.model import Model
from viperlite_tools.model.state import is_stream
from viperlite_tools.passes.int8 import one_scale
from viperlite_tools.passes.spectra.linear import as_products, computed, moved
from viperlite_tools.passes.tensors import constant

_FULL_SCALE = 32768


def whole_windows(model: Model) -> Model:
    """Undoes `streamed`."""
    if not (model.front_end and model.front_end.windowed):
        return model
    return replace(Model.of(model.front_end.windowed), options=model.options, labels=model.labels)


def streamed(model: Model) -> Model:
    """The model itself, if a stream would not give the same answers."""
    options, front_end, wiring = model.options, model.front_end, Wiring.of(model)
    is_only_scaled = not options.mean and len(options.std or ()) < 2
    if not (options.sound and front_end and is_only_scaled):
        return model
    [window] = model.inputs
    first = wiring.only_reader(window)
    spectra = first and spectra_of(first)
    if not first or not spectra or options.autoencoder or is_stream(model):
        return model
    inner, spacing = _inner_frames(spectra.samples)
    stride = front_end.stride
    if options.stride is None and spacing:
        stride = max(1, stride // spacing) * spacing
    hop = min(stride, window.size)
    hops = -(-window.size // hop)

    queues, samples, kept = _schedule(spectra.samples, inner, spacing, window.size, stride)
    scale = 1 / _FULL_SCALE / (options.std or (1,))[0]
    pcm = Tensor("samples", (hop,), "int16", one_scale(scale))
    bands = Tensor(first.output.name, (len(samples), len(spectra.filters)), "float32")
    new = replace(spectra, samples=samples, places=numbered(bands.shape), layers=(), kept=kept)
    layers = [replace(first, inputs=[pcm], outputs=[bands], options={"spectra": new})]
    if not (found := _frame_by_frame([first], layers, spectra.places, wiring)):
        return model
    replaced, layers, places = found
    features = replaced[-1].output
    layers.append(frame_history(layers[-1].output, features, queues, places, hops))
    layers += [op for op in model.operators if op not in replaced]

    settings = {"stride": stride, "lead": hops * hop - window.size, "streams": True}
    feeder = Extension("pcm", settings, pcm.nbytes)
    front_end = replace(
        front_end,
        features=features,
        stride=stride,
        streaming=True,
        warm_up=window.size,
        windowed=with_stride(model, stride),
    )
    return replace(
        model,
        inputs=[pcm],
        operators=renumbered(layers),
        front_end=front_end,
        extensions=(
            *(feeder if x.module == "pcm" else x for x in model.extensions),
            Extension("hops", {"window": window.size}),
        ),
    )


def _inner_frames(samples: np.ndarray) -> tuple[range, int]:
    """The frames that touch no margin, and the samples from each to the next: 0 if that varies."""
    inner = np.flatnonzero((np.diff(samples) == 1).all(1) & (samples[:, 0] != ZERO))
    steps = np.diff(samples[inner, 0])
    if len(inner) < 2 or np.ptp(inner) >= len(inner) or np.ptp(steps) or steps[0] < 1:
        return range(0), 0
    return range(inner[0], inner[-1] + 1), int(steps[0])


def _schedule(
    samples: np.ndarray, inner: range, spacing: int, window: int, stride: int
) -> tuple[list[Queue], np.ndarray, int]:
    """The queues, the samples of the frames that a hop computes, and how many it has to keep."""
    count = len(samples)
    groups = [(range(count), count, 0)]  # each has frames, how many are new, and hops to wait
    if spacing and stride % spacing == 0 and stride // spacing < len(inner):
        wait = (window - 1 - int(samples[: inner.start].max(initial=0))) // stride
        groups = [
            (range(inner.start), inner.start, wait),
            (inner, stride // spacing, 0),
            (range(inner.stop, count), count - inner.stop, 0),
        ]
    queues = [Queue(frames, new, len(frames) * (wait + 1)) for frames, new, wait in groups if new]
    chosen = [(samples[frames.stop - new : frames.stop], wait) for frames, new, wait in groups]
    # From the start of the hop, so those before it are negative.
    start = window - min(stride, window)
    offsets = np.vstack([part + wait * stride - start for part, wait in chosen])
    is_used = np.vstack([part != ZERO for part, _ in chosen])
    kept = -int(offsets.min(where=is_used, initial=0) // 2 * 2)  # whole words are quick to move
    return queues, np.where(is_used, offsets + kept, ZERO), kept


def _frame_by_frame(
    replaced: list[Operator], layers: list[Operator], places: np.ndarray, wiring: Wiring
) -> tuple[list[Operator], list[Operator], np.ndarray] | None:
    """Goes on through the layers that can work on new frames alone.

    Gives all those that are replaced, their replacements, and each frame's places in the last.
    """
    found = None
    while True:
        y, x = replaced[-1].output, layers[-1].output
        if strides_of(places):
            found = [*replaced], [*layers], places
        readers = set(wiring.readers(y))
        if len(readers) != 1 or wiring.is_output(y):
            return found
        [op] = readers
        if computed(op) != [y] or len(op.outputs) != 1:
            return found
        if orders := moved(op, {y: numbered(y.shape)}):
            if not np.array_equal(np.sort(orders[0]), range(y.size)):
                return found
            places = np.argsort(orders[0])[places]
        elif y.dtype == "float32" and (step := _on_rows(op, x, places)):
            layers.append(step[0])
            places = step[1]
        else:
            return found
        replaced.append(op)


def _on_rows(op: Operator, x: Tensor, places: np.ndarray) -> tuple[Operator, np.ndarray] | None:
    """The same layer on `x`, whose rows are frames, and the places in its own output."""
    y, (frames, bands) = op.output, places.shape
    if has(op, Trait.ELEMENTWISE) and y.size == places.size:
        inputs = []
        for each in op.inputs:
            if each.data is None or each.size == 1:
                inputs.append(x if each.data is None else _like(each, each.data.ravel()))
                continue
            values = np.broadcast_to(each.data, y.shape).ravel()[places]
            if (values != values[0]).any():
                return None
            inputs.append(_like(each, values[0]))
        return replace(op, inputs=inputs, outputs=[replace(y, shape=x.shape)]), places

    layer = as_products(op)
    if not layer or layer.taps.shape != places.shape:
        return None
    # Each place of the layer has to take one frame, with its bands in the same order.
    taps = np.append(np.argsort(places, None), ZERO)[layer.taps]
    frame_of, order = np.divmod(taps, bands)
    is_by_frames = np.array_equal(np.sort(taps, None), range(taps.size))
    if not is_by_frames or np.ptp(frame_of, 1).any() or (order != order[0]).any():
        return None
    weights = constant("weights", layer.weights[:, np.argsort(order[0])])
    options = {ACTIVATION: op.activation}
    rows = replace(y, shape=(x.shape[0], len(layer.weights)))
    dense = Operator(
        "FULLY_CONNECTED", [x, weights, constant("bias", layer.bias)], [rows], options
    )
    return dense, numbered(y.shape).reshape(frames, -1)[np.argsort(frame_of[:, 0])]


def _like(tensor: Tensor, values: np.ndarray) -> Tensor:
    return replace(tensor, shape=values.shape, data=values)
