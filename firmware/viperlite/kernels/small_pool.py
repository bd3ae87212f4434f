"""The maximum of up to four cells, for a pool that has no padding and no activation."""

from viperlite.kernels.arithmetic import maximum, minimum
from viperlite.kernels.elements import load_as, store
from viperlite.kernels.float32.softfloat import infinity, negate
from viperlite.kernels.language import inline, int32, ptr8, scalars, uint, unroll, viper
from viperlite.kernels.window import Sliding, slide

MOST_CELLS = 4


class SmallPool(Sliding):
    channels: int


@viper
def run(p: SmallPool, *, rows: int, columns: int, width: int, unsigned: bool) -> None:
    """A `width` of 4 is float32."""
    x = p.x
    y = p.y
    dst = ptr8(p.dst)
    values = scalars(rows * columns)
    for _ in range(p.pixels):
        src = p.src + y + x
        for _channel in range(p.channels):
            for cell in unroll(rows * columns):
                at = src + (cell // columns * p.row_bytes + cell % columns * p.tap_step)
                values[cell] = load_as(ptr8(at), width, unsigned)
            best = values[0]
            for cell in unroll(rows * columns - 1):
                best = maximum(best, values[cell + 1])
            if width == 4:
                if uint(best) >= uint(infinity()):  # floats that are not negative compare as words
                    best = largest_float(values, rows * columns)
            store(dst, best, width)
            src += width
            dst = ptr8(int(dst) + width)
        x, y = slide(p, x, y)


@inline
def largest_float(values: list[int], count: int) -> int:
    """As in TFLM it is finite, and NaN never wins. Of negative floats it is the least word."""
    top = int32(negate(infinity() - 1))
    bottom = top
    for cell in unroll(count):
        if values[cell] <= infinity():
            top = maximum(top, values[cell])
            bottom = minimum(bottom, values[cell])
    top = minimum(top, infinity() - 1)
    return bottom if top < 0 else top
