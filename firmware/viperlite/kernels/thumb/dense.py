"""kernels/dense.py in assembler: 4.1 cycles a multiply-add."""

from viperlite.kernels.arithmetic import CHANNEL_BYTES
from viperlite.kernels.dense import Dense
from viperlite.kernels.pairs import EVEN_BYTES, INPUT_OFFSETS, SIGN_BITS, WEIGHT_OFFSETS
from viperlite.kernels.thumb.assembler import HIGH, LOW, Thumb
from viperlite.kernels.thumb.common import multiply_pairs, requantize, widen

UNROLLED_GROUPS = 8


def run(a: Thumb, p: Dense, *, rectified: bool, amplifies: bool) -> None:
    w, x, total, mask, x_even, x_odd, even, odd = LOW
    offsets, patch_end, skip, sums, sums_end, _ = HIGH

    def group(a: Thumb) -> None:
        a.ldm(x, x_even, x_odd)
        a.ldm(w, even)
        widen(a, even, odd, mask, offsets)
        multiply_pairs(a, total, even, x_even)
        multiply_pairs(a, total, odd, x_odd)

    a.constant(mask, EVEN_BYTES)
    a.load(x, p.patch)
    a.load(even, p.groups)
    a.lsls(odd, even, 3)
    a.adds(odd, odd, x)
    a.mov(patch_end, odd)
    a.bytes_to_skip(even, odd, group, UNROLLED_GROUPS)
    a.mov(skip, even)

    a.load(even, p.widen)
    a.cmp(even, 0)
    with a.when("ne"):
        signs, input_offsets = x_even, x_odd
        a.constant(signs, SIGN_BITS << 8 | SIGN_BITS)
        a.constant(input_offsets, -INPUT_OFFSETS)
        a.load(w, p.src)
        with a.repeat_while("ne"):
            a.ldm(w, even)
            a.eors(even, signs)
            widen(a, even, odd, mask, input_offsets)
            a.stm(x, even, odd)
            a.cmp(x, patch_end)

    a.constant(even, -WEIGHT_OFFSETS)
    a.mov(offsets, even)
    a.load(x, p.sums)
    a.load(even, p.filters)
    a.lsls(even, even, 2)
    a.adds(even, even, x)
    a.mov(sums_end, even)
    a.load(w, p.weights)
    with a.repeat_while("ne"):
        a.mov(sums, x)
        a.ldr(total, x)
        a.load(even, p.resume)
        a.ands(total, even)
        a.load(x, p.patch)
        with a.unrolled(group, UNROLLED_GROUPS, skip):
            a.cmp(x, patch_end)
        a.mov(x, sums)
        a.stm(x, total)
        a.cmp(x, sums_end)

    a.load(even, p.finish)
    a.cmp(even, 0)
    with a.when("ne"):
        channel, out = w, mask
        a.load(channel, p.channels)
        a.load(out, p.dst)
        a.load(x, p.sums)
        with a.repeat_while("ne"):
            a.ldm(x, total)
            requantize(a, p, total, (channel, 0), (x_even, x_odd, even, odd), rectified, amplifies)
            a.strb(total, out)
            a.adds(out, 1)
            a.adds(channel, CHANNEL_BYTES)
            a.cmp(x, sums_end)
