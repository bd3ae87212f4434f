"""int16 inputs for the inner loops of int8 layers, as a plane of low bytes and one of high bytes.

x is 256 * high + low + 128, where both bytes are signed. The host puts the 128 into the bias. A
word's even bytes are the low ones of two inputs and its odd bytes the high ones, so a word widens
to a pair for each plane. Those are neighbours, and the host orders each four weights to suit.
"""

from viperlite.kernels.language import inline, ptr32
from viperlite.kernels.products import SIGN_BITS, ready_inputs, widen_input


@inline
def put_planes(pair: ptr32, word: int, apart: int) -> None:
    """The high plane is `apart` bytes after the low one."""
    word = ready_inputs(word ^ SIGN_BITS)
    pair[0] = widen_input(word, 0)
    ptr32(int(pair) + apart)[0] = widen_input(word, 1)
