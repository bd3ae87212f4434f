"""Rounded square roots of uint64 values, one bit of the root for each two of the value."""

from viperlite.kernels.language import Address, Record, ptr32, unroll, viper
from viperlite.kernels.tflm_signal.unsigned import below, shift_down, top_bit, uint32


class SquareRoot(Record):
    src: Address
    dst: Address
    shift: Address  # undoes the frame's scaling
    count: int


@viper
def run(p: SquareRoot) -> None:
    src = ptr32(p.src)
    dst = ptr32(p.dst)
    for index in range(p.count):
        # The root of the top word's worth is found by squaring. Pairs from `position` down follow.
        position = -2
        remainder = src[0]
        if src[1]:
            position = top_bit(src[1]) & 30
            remainder = uint32(src[1] << 30 - position) | shift_down(
                shift_down(remainder, 2), position
            )
        root = 0
        for bit in unroll(16):
            trial = root + (0x8000 >> bit)
            if not below(remainder, trial * trial):
                root = trial
        remainder -= root * root
        spare = 0
        while position >= 0:
            digits = src[0] >> position & 3
            # 4 * remainder + digits > 4 * root, without the overflow
            if below(root, (digits + 3 >> 2) + remainder):
                spare = remainder - root
                digits -= 1
                root += root + 1
            else:
                spare = remainder
                root += root
            remainder = uint32((spare << 2) + digits)
            position -= 2
        # Only the last remainder can pass 32 bits. Rounding never makes a root wider than half.
        widest = uint32(-1) if src[1] else 0xFFFF
        if (spare >> 30 or below(root, remainder)) and root != widest:
            root += 1
        dst[index] = shift_down(root, ptr32(p.shift)[0] & 31)
        src = ptr32(int(src) + 8)
