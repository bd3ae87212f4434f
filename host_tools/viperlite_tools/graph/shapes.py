"""The shapes that a tensor may have, whatever file or front end it comes from."""

import math
from collections.abc import Sequence

import numpy as np

from viperlite_tools.errors import Malformed
from viperlite_tools.graph import Tensor, limits

# Types that NumPy lacks. Their tensors carry no data, and only "resource" compiles.
OPAQUE_TYPES = ("resource", "variant", "string", "bfloat16")


def check_shape(tensor: Tensor) -> None:
    limits.check(f'dimensions in tensor "{tensor.name}"', len(tensor.shape), limits.MAX_RANK)
    if any(length < 0 for length in tensor.shape):
        raise Malformed(f'tensor "{tensor.name}" has a negative dimension: {tensor}')
    item_bytes = 1 if tensor.dtype in OPAQUE_TYPES else np.dtype(tensor.dtype).itemsize
    nbytes = item_bytes * math.prod(length or 1 for length in tensor.shape)
    limits.check(f'bytes in tensor "{tensor.name}"', nbytes, limits.MAX_TENSOR_BYTES)


def numbered(shape: Sequence[int]) -> np.ndarray:
    """The number of each element, in that shape."""
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
