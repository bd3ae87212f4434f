"""Copies planes of rows of items, which have 8 or 16 bytes."""

from viperlite.kernels.copy import Copy
from viperlite.kernels.language import viper
from viperlite.kernels.vector.intrinsics import copy_items


@viper
def run(p: Copy, *, width: int) -> None:
    for plane in range(p.planes):
        src = p.src + plane * p.src_plane
        dst = p.dst + plane * p.dst_plane
        for _ in range(p.rows):
            copy_items(dst, p.dst_step, src, p.src_step, p.columns, width)
            src += p.src_row
            dst += p.dst_row
