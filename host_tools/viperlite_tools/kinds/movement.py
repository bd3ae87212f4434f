"""Operators that reshape, cut, join, pad or rearrange stored values, whatever those stand for."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds.record import (
    SHARED,
    Fold,
    Kind,
    Shape,
    Trait,
    always,
    in_int16,
    same_shape,
    unless_it_gives,
    with_axis,
)

MOST_JOINED = 10  # the inputs that TFLM takes in a CONCATENATION
MOST_SLICED_AXES = 4  # in TFLM's STRIDED_SLICE


def _movement(name: str, traits: Trait = Trait.NONE, **fields: Any) -> Kind:
    fields.setdefault("int8", SHARED)
    return Kind(name, Trait.SELECTION | Trait.MOVEMENT | traits, **fields)


def _hollow(x: Tensor) -> np.ndarray:
    """An array of its shape, with no memory behind it."""
    return np.empty(x.shape, [])


def _view(name: str, fold: Fold, traits: Trait = Trait.NONE, **fields: Any) -> Kind:
    """An operator whose outputs are NumPy views of its input. NumPy then knows their shapes."""

    def shape(op: Operator, *inputs: Tensor) -> Any:
        views = fold(op, *(_hollow(x) if x.data is None else x.data for x in inputs))
        return [each.shape for each in views] if isinstance(views, list) else np.shape(views)

    return _movement(name, traits, shape=shape, fold=fold, **fields)


# Reshaping


def _unchanged(op: Operator, x: np.ndarray, *_: np.ndarray) -> np.ndarray:
    return x


def _reshaped(op: Operator, x: Tensor, target: Tensor | None = None) -> Shape:
    if target and len(target.shape) == 1:
        lengths = list(target.values)
    else:
        lengths = list(op.options["new_shape"])
    if -1 in lengths:
        lengths[lengths.index(-1)] = x.size // -math.prod(lengths)
    return tuple(lengths)


def _squeezed(op: Operator, x: Tensor) -> Shape:
    return np.squeeze(_hollow(x), tuple(op.options["squeeze_dims"]) or None).shape


def _expanded(op: Operator, x: Tensor, axis: Tensor) -> Shape:
    return np.expand_dims(_hollow(x), axis.values.item()).shape


# Cutting


def _strided_slice(op: Operator, x: np.ndarray, *bounds: np.ndarray) -> np.ndarray:
    index = []
    for axis, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        masks = {
            name for name, value in op.options.items() if "mask" in name and value >> axis & 1
        }
        if op.options["offset"]:
            end += begin
        if "ellipsis_mask" in masks:
            index.append(...)
        elif "new_axis_mask" in masks:
            index.append(np.newaxis)
        elif "shrink_axis_mask" in masks:
            index.append(0 if "begin_mask" in masks else begin)
        else:
            begin = None if "begin_mask" in masks else begin
            index.append(slice(begin, None if "end_mask" in masks else end, stride))
    return x[tuple(index)]


def _slice(op: Operator, x: np.ndarray, begins: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    bounds = zip(begins, sizes, strict=True)
    return x[tuple(slice(begin, None if size == -1 else begin + size) for begin, size in bounds)]


def _split_v(op: Operator, x: np.ndarray, sizes: np.ndarray, axis: np.ndarray) -> list[np.ndarray]:
    rest = x.shape[axis.item()] - sizes[sizes >= 0].sum()
    return np.split(x, np.cumsum(np.where(sizes < 0, rest, sizes))[:-1], axis.item())


def _split(op: Operator, axis: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    return np.split(x, len(op.outputs), axis.item())


def _unpack(op: Operator, x: np.ndarray) -> list[np.ndarray]:
    return list(np.moveaxis(x, op.options["axis"], 0))


# Joining


def _concatenate(op: Operator, *inputs: np.ndarray) -> np.ndarray | None:
    is_rescaled = any(x.quantization != op.output.quantization for x in op.inputs)
    return None if is_rescaled else np.concatenate(inputs, op.options["axis"])


def _concatenated(op: Operator, *inputs: Tensor) -> Shape:
    return np.concatenate([_hollow(x) for x in inputs], op.options["axis"]).shape


def _pack(op: Operator, *inputs: np.ndarray) -> np.ndarray:
    return np.stack(inputs, op.options["axis"])


def _packed(op: Operator, *inputs: Tensor) -> Shape:
    return _pack(op, *map(_hollow, inputs)).shape


# Padding, repeating and rearranging


def _pad(op: Operator, x: np.ndarray, margins: np.ndarray, filler: Any = 0) -> np.ndarray | None:
    if op.output.dtype != "float32":  # an integer's filler depends on its scale
        return None
    if "mode" in op.options:
        return np.pad(x, margins, "reflect" if op.options["mode"] == "REFLECT" else "symmetric")
    return np.pad(x, margins, constant_values=np.ravel(filler)[0])


def _padded(op: Operator, x: Tensor, margins: Tensor, *_: Tensor) -> Shape:
    return tuple(x.shape + margins.values.sum(1))


def _gather(op: Operator, x: np.ndarray, indices: np.ndarray) -> np.ndarray | None:
    return None if op.options["batch_dims"] else np.take(x, indices, op.options["axis"])


def _tile(op: Operator, x: np.ndarray, multiples: np.ndarray) -> np.ndarray | None:
    fits = (np.array(x.shape) * multiples).tolist() == list(op.output.shape)
    return np.tile(x, multiples) if fits else None


def _gathered(op: Operator, x: Tensor, indices: Tensor) -> Shape:
    return with_axis(x.shape, op.options["axis"], *indices.shape[op.options["batch_dims"] :])


def resized(op: Operator, x: Tensor, size: Tensor) -> Shape:
    return x.shape[0], *size.values, x.shape[3]


def _space_to_batch(op: Operator, x: Tensor, blocks: Tensor, margins: Tensor) -> Shape:
    sides, rest = x.shape[1 : 1 + blocks.size], x.shape[1 + blocks.size :]
    padded = sides + margins.values.sum(1)
    return x.shape[0] * blocks.values.prod(), *(padded // blocks.values), *rest


def _batch_to_space(op: Operator, x: Tensor, blocks: Tensor, crops: Tensor) -> Shape:
    sides, rest = x.shape[1 : 1 + blocks.size], x.shape[1 + blocks.size :]
    cropped = sides * blocks.values - crops.values.sum(1)
    return x.shape[0] // blocks.values.prod(), *cropped, *rest


def _depth_to_space(op: Operator, x: Tensor) -> Shape:
    (batches, height, width, depth), block = x.shape, op.options["block_size"]
    return batches, height * block, width * block, depth // block**2


def _space_to_depth(op: Operator, x: Tensor) -> Shape:
    (batches, height, width, depth), block = x.shape, op.options["block_size"]
    return batches, height // block, width // block, depth * block**2


_WITHOUT_INT16: dict[str, Any] = {"int8": replace(SHARED, has_int16=False), "tflm_lacks": in_int16}

KINDS = [
    _movement(
        "RESHAPE", Trait.RESHAPE, inputs=("data", "shape"), shape=_reshaped, fold=_unchanged
    ),
    _movement("SQUEEZE", Trait.RESHAPE, shape=_squeezed, fold=_unchanged),
    _movement(
        "EXPAND_DIMS", Trait.RESHAPE, inputs=("data", "axis"), shape=_expanded, fold=_unchanged
    ),
    _view("SLICE", _slice, Trait.SLICE, inputs=("data", "begin", "size"), versions=(1, 2, 4)),
    _view(
        "STRIDED_SLICE",
        _strided_slice,
        Trait.SLICE,
        inputs=("data", "begin", "end", "strides"),
        tflm_lacks=lambda op: len(op.inputs[0].shape) > MOST_SLICED_AXES,
        versions=(1, 2, 2),
    ),
    _view("SPLIT", _split, inputs=("axis", "data"), versions=(1, 2, 4)),
    _view("SPLIT_V", _split_v, inputs=("data", "sizes", "axis"), versions=(1, 2, 2)),
    _view("UNPACK", _unpack, versions=(1, 2, 4)),
    _view(
        "TRANSPOSE",
        lambda op, x, order: np.transpose(x, order.tolist()),
        Trait.PERMUTES_AXES,
        inputs=("data", "order"),
        versions=(1, 2, 5),
    ),
    _movement(
        "CONCATENATION", Trait.JOIN, shape=_concatenated, fold=_concatenate, versions=(1, 2, 3)
    ),
    _movement("PACK", Trait.JOIN, shape=_packed, fold=_pack, versions=(1, 2, 3)),
    _movement(
        "PAD", Trait.PAD, inputs=("data", "margins"), shape=_padded, fold=_pad, versions=(1, 2, 3)
    ),
    _movement(
        "PADV2",
        Trait.PAD,
        inputs=("data", "margins", "filler"),
        shape=_padded,
        fold=_pad,
        versions=(1, 2, 3),
    ),
    _movement(
        "MIRROR_PAD",
        inputs=("data", "margins"),
        shape=_padded,
        fold=_pad,
        versions=(1, 2, 3),
        **_WITHOUT_INT16,
    ),
    _movement(
        "GATHER",
        inputs=("data", "indices"),
        shape=_gathered,
        fold=_gather,
        tflm_lacks=unless_it_gives("float32", "int8"),
        versions=(1, 2, 4),
    ),
    _movement(
        "TILE",
        inputs=("data", "multiples"),
        shape=lambda op, x, multiples: tuple(x.shape * multiples.values),
        fold=_tile,
        tflm_lacks=always,
        versions=(1, 3, 3),
    ),
    _movement(
        "BROADCAST_TO",
        inputs=("data", "shape"),
        shape=lambda op, x, shape: tuple(shape.values),
        fold=lambda op, x, shape: np.broadcast_to(x, shape.tolist()),
        versions=(2, 3, 3),
    ),
    _movement(
        "REVERSE_V2",
        inputs=("data", "axes"),
        shape=same_shape,
        fold=lambda op, x, axes: np.flip(x, axes.tolist()),
        versions=(1, 3, 3),
    ),
    _movement(
        "RESIZE_NEAREST_NEIGHBOR",
        Trait.CHANNELWISE,
        inputs=("data", "size"),
        shape=resized,
        versions=(3, 3, 4),
    ),
    _movement("DEPTH_TO_SPACE", shape=_depth_to_space, versions=(1, 2, 2), **_WITHOUT_INT16),
    _movement("SPACE_TO_DEPTH", shape=_space_to_depth, versions=(1, 2, 2), **_WITHOUT_INT16),
    _movement(
        "SPACE_TO_BATCH_ND",
        inputs=("data", "blocks", "margins"),
        shape=_space_to_batch,
        versions=(1, 2, 4),
    ),
    _movement(
        "BATCH_TO_SPACE_ND",
        inputs=("data", "blocks", "margins"),
        shape=_batch_to_space,
        versions=(1, 2, 4),
    ),
]
