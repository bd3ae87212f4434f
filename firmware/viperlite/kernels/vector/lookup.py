"""Any function from one byte to another, as a table of 256 words. It takes a vector or more."""

from viperlite.kernels.language import ptr8, ptr32, viper
from viperlite.kernels.lookup import Lookup
from viperlite.kernels.vector.intrinsics import VECTOR, look_up_vectors


@viper
def run(p: Lookup) -> None:
    look_up_vectors(p.dst, p.src, p.count // VECTOR, p.table)
    for index in range(p.count & 0 - VECTOR, p.count):
        ptr8(p.dst)[index] = ptr32(p.table)[ptr8(p.src)[index]]
