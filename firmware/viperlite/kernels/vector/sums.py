"""Average pools, MEAN and SUM: add up each channel of a window, and fold the sum into its output.

A large window is added up in chunks of its columns, and each gives the folded filter two inputs.
"""

from viperlite.kernels.arithmetic import minimum
from viperlite.kernels.language import Address, viper
from viperlite.kernels.vector.intrinsics import VECTOR, copy_items, fold_windows, split_sums
from viperlite.kernels.window import Sliding, slide


class Sums(Sliding):
    """No window has padding."""

    chunk: int  # columns
    table: Address
    factors: Address
    scratch: Address  # two vectors for each chunk


@viper
def run(
    p: Sums, *, unit: int, chunks: int, digits: int, constants: int, signed: bool, clamped: bool
) -> None:
    x = p.x
    y = p.y
    dst = int(p.dst)
    for _ in range(p.pixels):
        corner = p.src + y + x
        end = dst + p.dst_step
        while dst - end:
            for chunk in range(chunks):
                first = chunk * p.chunk
                split_sums(
                    p.scratch + 2 * VECTOR * chunk,
                    p.factors,
                    corner + first * p.tap_step,
                    p.tap_rows,
                    p.tap_row_step,
                    minimum(p.taps - first, p.chunk),
                    p.tap_step,
                    unit,
                )
            out = dst if unit == VECTOR else int(p.scratch)
            fold_windows(
                out,
                0,
                p.scratch,
                0,
                1,
                p.table,
                2 * chunks,
                1,
                1,
                digits,
                constants,
                signed,
                clamped,
            )
            if unit != VECTOR:
                copy_items(dst, 0, out, 0, 1, unit)
            corner += unit
            dst += unit
        x, y = slide(p, x, y)
