"""Between real values and a tensor's own type."""

import numpy as np

from ..graph import Graph, Tensor


def is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and np.dtype(tensor.dtype).kind in "iu"


def core_input(graph: Graph, tensor: Tensor) -> Tensor:
    """The tensor that sets an input's range: under a float wrapper, the int8 one."""
    while not is_quantized(tensor):
        readers = [op for op in graph.operators if tensor in op.inputs and op.kind != "SHAPE"]
        if len(readers) != 1 or readers[0].kind not in ("QUANTIZE", "RESHAPE"):
            break
        tensor = readers[0].output
    return tensor


def real_range(tensor: Tensor) -> tuple[float, float]:
    """The least and the greatest real value that the tensor can hold."""
    dtype = np.dtype(tensor.dtype)
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    if dtype.kind == "b":
        return 0.0, 1.0
    low, high = to_real(tensor, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max]))
    return float(low), float(high)


def to_raw(tensor: Tensor, real: np.ndarray) -> np.ndarray:
    """Quantise as TFLM does: divide in float32, round halves away from zero, and saturate."""
    dtype = np.dtype(tensor.dtype)
    real = np.clip(np.asarray(real, np.float64), *real_range(tensor))
    if dtype.kind not in "iu":
        return real.astype(dtype)
    if is_quantized(tensor):
        real = (real.astype(np.float32) / np.float32(tensor.scale)).astype(np.float64)
    whole = np.trunc(real + np.copysign(0.5, real)) + tensor.zero_point
    return np.clip(whole, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def to_real(tensor: Tensor, raw: np.ndarray) -> np.ndarray:
    """Quantised values as float32. Any others, such as an index, stay as they are."""
    if not is_quantized(tensor):
        return raw
    return ((raw.astype(np.float64) - tensor.zero_point) * tensor.scale).astype(np.float32)
