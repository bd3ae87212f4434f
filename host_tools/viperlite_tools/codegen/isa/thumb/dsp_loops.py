"""The inner loops for a Cortex-M4, M7 or M33. Operands are widened to int16, two to a word."""

from __future__ import annotations

from viperlite.kernels.float32.ordered import LANES as FLOAT_LANES
from viperlite_tools.codegen.encoding import Instruction, Label
from viperlite_tools.codegen.ir import Expression, op
from viperlite_tools.codegen.isa.shared import end_of_blocks
from viperlite_tools.codegen.isa.thumb.forms import LR, SP, R
from viperlite_tools.codegen.isa.thumb.unrolling import Unrolled
from viperlite_tools.codegen.selection import Backend

LANES, PIXELS = 4, 2


def widen_filters(
    b: Backend, widened: Expression, src: Expression, end: Expression, lanes: int
) -> None:
    assert lanes == LANES
    evens, odds, (out, w, w_end) = R[:4], R[4:8], R[8:11]

    def group(b: Backend) -> None:
        b.emit("ldm", w, odds)
        for even, odd in zip(evens, odds, strict=True):
            b.emit("even bytes", even, odd)
            b.emit("odd bytes", odd, odd)
        b.emit("stm", out, evens + odds)

    loop = Unrolled(group, 4)
    skip = loop.skip(b, op("shr", op("sub", end, src), 4))
    with b.by_hand({evens[0]: skip, out: widened, w: src, w_end: end}):
        again = loop.emit(b, evens[0])
        b.emit("cmp", w, w_end)
        b.emit("bne", again)


def multiply_band(
    b: Backend,
    sums: Expression,
    widened: Expression,
    patches: Expression,
    blocks: Expression,
    overlap: Expression,
    groups: Expression,
    lanes: int,
    pixels: int,
) -> None:
    """Six words are loaded for each eight `smlad`. That takes every register."""
    patches_end = end_of_blocks(patches, blocks, overlap, groups, pixels)
    if (lanes, pixels) == (1, 2):
        _multiply_two_rows(b, sums, widened, patches, patches_end, groups)
        return
    assert (lanes, pixels) == (LANES, PIXELS)
    totals, inputs, weights, x, w = R[:8], R[8:10], R[10:12], R[12], LR
    spare = weights[0]
    w_start, w_end, out, x_end, back, skip = range(0, 24, 4)  # on the stack

    def pair(b: Backend, is_first: bool = False) -> None:
        b.emit("ldm", x, inputs)
        for first in range(0, LANES, len(weights)):
            b.emit("ldm", w, weights)
            for lane, weight in enumerate(weights, first):
                for total, values in zip(totals[lane::LANES], inputs, strict=True):
                    if is_first:
                        b.emit("smuad", total, weight, values)
                    else:
                        b.emit("smlad", total, weight, values, total)

    loop = Unrolled(pair, 16)
    end = op("add", widened, op("mul", groups, 8 * LANES))
    skipped = loop.skip(b, op("add", op("mul", groups, 2), -1))
    kept = (widened, end, sums, patches_end, overlap, skipped)
    with b.by_hand(dict(zip(R, kept, strict=False)) | {x: patches}):
        b.emit("push", R[:6])
        b.emit("mov", w, R[0])
        b.code.append(Instruction("align", {}))
        block = b.place()
        pair(b, is_first=True)
        b.emit("load32", spare, SP, skip)
        again = loop.emit(b, spare)
        b.emit("load32", spare, SP, w_end)
        b.emit("cmp", w, spare)
        b.emit("bne", again)
        b.emit("load32", inputs[0], SP, out)
        b.emit("load32", inputs[1], SP, back)
        b.emit("load32", spare, SP, x_end)
        b.emit("stm", inputs[0], totals)
        b.emit("load32", w, SP, w_start)
        b.emit("sub", x, x, inputs[1])
        b.emit("store32", inputs[0], SP, out)
        b.emit("cmp", x, spare)
        b.emit("bne", block)
        b.emit("addi", SP, SP, 24)


def _multiply_two_rows(
    b: Backend,
    sums: Expression,
    vector: Expression,
    rows: Expression,
    end: Expression,
    groups: Expression,
) -> None:
    """For a small dense layer, whose weights are stored widened."""
    totals, inputs, weights = R[:2], R[2:4], R[4:8]
    x, x_start, x_end, w, w_end, out = *R[8:], LR
    skip = weights[0]

    def group(b: Backend) -> None:
        b.emit("ldm", x, inputs)
        b.emit("ldm", w, weights)
        for index, weight in enumerate(weights):
            b.emit("smlad", totals[index % 2], weight, inputs[index // 2], totals[index % 2])

    loop = Unrolled(group, 4)
    start = {skip: loop.skip(b, groups), x_end: op("add", vector, op("mul", groups, 8))}
    with b.by_hand(start | {out: sums, x_start: vector, w: rows, w_end: end}):
        b.emit("push", weights[:2])
        two_rows = b.place()
        b.emit("load32", skip, SP, 0)
        b.emit("mov", x, x_start)
        for total in totals:
            b.emit("li", total, 0)
        again = loop.emit(b, skip)
        b.emit("cmp", x, x_end)
        b.emit("bne", again)
        b.emit("stm", out, totals)
        b.emit("cmp", w, w_end)
        b.emit("bne", two_rows)
        b.emit("addi", SP, SP, 8)


def multiply_vector(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    patch: Expression,
    groups: Expression,
    resume: Expression,
) -> None:
    """Two rows share each load of the inputs. An odd one at the end goes alone."""
    w, x, x_even, x_odd, word, other, odd, w_next, out, x_start, x_end, skip = R[:12]
    totals = R[12], LR
    last, mask = 0, 4  # on the stack

    def group(b: Backend, rows: int = 2) -> None:
        words = (word, other)[:rows]
        for pointer, each in zip((w, w_next), words, strict=False):
            b.emit("ldm", pointer, (each,))
        b.emit("ldm", x, (x_even, x_odd))
        for total, each in zip(totals, words, strict=False):
            b.emit("odd bytes", odd, each)
            b.emit("even bytes", each, each)
            b.emit("smlad", total, odd, x_odd, total)
            b.emit("smlad", total, each, x_even, total)

    def resume_sums(rows: int) -> None:
        b.emit("load32", odd, SP, mask)
        for row in range(rows):
            b.emit("load32", totals[row], out, 4 * row)
        b.emit("mov", x, x_start)
        for total in totals[:rows]:
            b.emit("and", total, total, odd)

    loop, rest, done = Unrolled(group, 8), Label(), Label()
    start = {skip: loop.skip(b, groups), x_end: op("add", patch, op("mul", groups, 8))}
    start |= {word: op("add", sums_end, -4), other: resume, out: sums, w: weights, x_start: patch}
    with b.by_hand(start):
        b.emit("push", (word, other))
        b.emit("cmp", out, word)
        b.emit("bhs", rest)
        two_rows = b.place()
        b.emit("sub", w_next, x_end, x_start)
        b.emit("add shr", w_next, w, w_next, 1)
        resume_sums(2)
        again = loop.emit(b, skip)
        b.emit("cmp", x, x_end)
        b.emit("bne", again)
        b.emit("load32", word, SP, last)
        b.emit("stm", out, totals)
        b.emit("mov", w, w_next)
        b.emit("cmp", out, word)
        b.emit("blo", two_rows)
        b.place(rest)
        b.emit("bne", done)
        resume_sums(1)
        again = b.place()
        group(b, 1)
        b.emit("cmp", x, x_end)
        b.emit("bne", again)
        b.emit("store32", totals[0], out, 0)
        b.place(done)
        b.emit("addi", SP, SP, 8)


def multiply_taps(
    b: Backend,
    sums: Expression,
    sums_end: Expression,
    weights: Expression,
    src: Expression,
    sources: Expression,
    taps: Expression,
) -> None:
    """Constant `taps` need no loop."""
    totals, (w, source, inputs, factors, even, even_factors, base, out, sources_end) = R[:4], R[4:]
    out_end = LR

    def tap(b: Backend, is_first: bool = False) -> None:
        b.emit("ldm", source, (inputs,))
        b.emit("ldm", w, (factors,))
        b.emit("load32x", inputs, inputs, base)
        for low, high in ((even_factors, factors), (even, inputs)):
            b.emit("even bytes", low, high)
            b.emit("odd bytes", high, high)
        for lane, total in enumerate(totals):
            operands = (inputs, factors) if lane % 2 else (even, even_factors)
            halves = "tt" if lane // 2 else "bb"
            if is_first:
                b.emit(f"smul{halves}", total, *operands)
            else:
                b.emit(f"smla{halves}", total, *operands, total)

    loop = Unrolled(tap, 4)
    start = {sources_end: op("add", sources, op("mul", taps, 4)), out_end: sums_end}
    start[inputs] = loop.skip(b, taps)
    with b.by_hand(start | {w: weights, base: src, source: sources, out: sums}):
        b.emit("push", (source, inputs))
        group = b.place()
        b.emit("load32", source, SP, 0)
        if isinstance(taps, int):
            for index in range(taps):
                tap(b, index == 0)
        else:
            b.emit("load32", inputs, SP, 4)
            for total in totals:
                b.emit("li", total, 0)
            again = loop.emit(b, inputs)
            b.emit("cmp", source, sources_end)
            b.emit("bne", again)
        b.emit("stm", out, totals)
        b.emit("addi", base, base, 4)
        b.emit("cmp", out, out_end)
        b.emit("bne", group)
        b.emit("addi", SP, SP, 8)


_FLOAT_LANES = range(FLOAT_LANES)
_OUT, _W, _X, _X_STEP, _W_END, _SKIP, _BIASES = R[:7]


def _float_terms(step: Expression, lanewise: int, copies: int) -> Unrolled:
    """Added to s0 to s3. `vmul` and `vadd` take a cycle each, and `vmla` three."""

    def term(b: Backend) -> None:
        if step == 4 and not lanewise:
            b.emit("vldm s4", _X)
        else:
            for lane in _FLOAT_LANES if lanewise else [0]:
                b.emit("vldr", _X, 4 + lane, 4 * lane)
            b.emit("add", _X, _X, _X_STEP)
        b.emit("vldm", _W)
        for lane in _FLOAT_LANES:
            b.emit("fmul", 8 + lane, 8 + lane, 4 + lane * lanewise)
        for lane in _FLOAT_LANES:
            b.emit("fadd", lane, lane, 8 + lane)

    return Unrolled(term, copies)


def _add_terms(b: Backend, loop: Unrolled) -> None:
    again = loop.emit(b, _SKIP)
    b.emit("cmp", _W, _W_END)
    b.emit("bne", again)


def add_in_order(
    b: Backend,
    sums: Expression,
    weights: Expression,
    src: Expression,
    step: Expression,
    count: Expression,
    lanewise: int,
) -> None:
    loop = _float_terms(step, lanewise, 2)
    end = op("add", weights, op("mul", count, 4 * FLOAT_LANES))
    start = {_SKIP: loop.skip(b, count), _W_END: end, _OUT: sums, _W: weights, _X: src}
    with b.by_hand(start | {_X_STEP: step}):
        for lane in _FLOAT_LANES:
            b.emit("vldr", _OUT, lane, 4 * lane)
        _add_terms(b, loop)
        for lane in _FLOAT_LANES:
            b.emit("vstr", _OUT, lane, 4 * lane)


def sum_in_order(
    b: Backend,
    sums: Expression,
    biases: Expression,
    weights: Expression,
    src: Expression,
    step: Expression,
    count: Expression,
    rows: Expression,
    src_gap: Expression,
    w_gap: Expression,
    lanewise: int,
) -> None:
    left, x_skip, w_skip, w_row = R[7:11]
    loop = _float_terms(step, lanewise, 8 if rows == 1 and not lanewise else 4)
    run_bytes = op("mul", count, 4 * FLOAT_LANES)
    start = {_SKIP: loop.skip(b, count), _W_END: op("add", weights, run_bytes), _BIASES: biases}
    if rows != 1:
        start |= {left: rows, x_skip: src_gap, w_skip: w_gap, w_row: op("add", run_bytes, w_gap)}
    with b.by_hand(start | {_OUT: sums, _W: weights, _X: src, _X_STEP: step, LR: 0}):
        for lane in _FLOAT_LANES:
            b.emit("to float", LR, lane)
        row = b.place()
        _add_terms(b, loop)
        if rows != 1:
            for pointer, distance in ((_X, x_skip), (_W, w_skip), (_W_END, w_row)):
                b.emit("add", pointer, pointer, distance)
            b.emit("addi", left, left, -1)
            b.emit("cmpi", left, 0)
            b.emit("bne", row)
        b.emit("vldm", _BIASES)
        for lane in _FLOAT_LANES:
            b.emit("fadd", lane, lane, 8 + lane)
        for lane in _FLOAT_LANES:
            b.emit("vstr", _OUT, lane, 4 * lane)


def multiply_nine_taps(b: Backend, *arguments: Expression) -> None:
    multiply_taps(b, *arguments, taps=9)  # pyright: ignore


LOOPS = {
    f.__name__: f
    for f in (
        widen_filters,
        multiply_band,
        multiply_vector,
        multiply_taps,
        multiply_nine_taps,
        add_in_order,
        sum_in_order,
    )
}
