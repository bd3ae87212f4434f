"""An int8 matrix times a vector, for a chip that multiplies halfwords and has a long sum.

Two weights are stored as the halfword 256 * w1 + u, where u is w0 + 128. Its low byte is all that
has to be cut out, since (256 * w1 + u) * a + u * (256 * x0 - a) is 256 * (w1 * a + u * x0).
With a = x1 - 127, both factors fit a halfword. The host takes 127 * w1 out of the bias, and the
surplus of 128 * x0 is the same for every row.
"""

from viperlite.kernels.language import inline, int32, intrinsic, ptr32, uint
from viperlite.kernels.products import EVEN_BYTES, SIGN_BITS

ODD_OFFSET = -127
ALL_BUT_SIGNS = 0x007F007F


@inline
def overlay_inputs(patch: ptr32, src: ptr32, groups: int) -> None:
    """Two words for each of up to 256 groups of four, and then the surplus."""
    signs = int(SIGN_BITS) << 8
    evens = 0  # two sums, each of a byte plus 128
    for _ in range(groups):
        word = src[0]
        opposites = word >> 8 & EVEN_BYTES ^ ALL_BUT_SIGNS
        word &= EVEN_BYTES
        evens += word ^ SIGN_BITS
        patch[0] = signs - opposites ^ signs
        patch[1] = word << 8 | opposites
        src = ptr32(int(src) + 4)
        patch = ptr32(int(patch) + 8)
    patch[0] = int32(int(uint(evens) >> 16) + (evens & 0xFFFF) - (groups << 8) << 7)


@intrinsic
def multiply_overlaid(
    sums: ptr32, sums_end: int, w: ptr32, patch: int, groups: int, resume: int
) -> None:
    """As `multiply_vector`. Only a back end that `overlays` its weights has it."""
