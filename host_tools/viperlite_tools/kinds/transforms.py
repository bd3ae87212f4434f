"""Fourier transforms, and the operators that make real numbers of their results."""

from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.kinds.record import Kind, Shape, Trait, always, same_shape


def _transformed(op: Operator, x: Tensor, lengths: Tensor) -> Shape:
    height, width = lengths.values
    return *x.shape[:-2], height, width // 2 + 1


KINDS = [
    Kind(
        "RFFT2D", Trait.FOURIER, inputs=("data", "lengths"), shape=_transformed, tflm_lacks=always
    ),
    *(Kind(name, shape=same_shape, tflm_lacks=always) for name in ("REAL", "IMAG", "COMPLEX_ABS")),
]
