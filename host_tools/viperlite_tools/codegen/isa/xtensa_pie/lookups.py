"""Looks bytes up in a table. The unit has no such thing for bytes, but one instruction that loads
a word by an index in a vector: a scalar loop takes four for each byte.
"""

from __future__ import annotations

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.ir import Expression
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import align, repeated
from viperlite_tools.codegen.selection import Backend


def look_up_vectors(
    b: Backend, dst: Expression, src: Expression, count: Expression, table: Expression
) -> None:
    no_shift, to, source, left, words = A[11:]
    inputs, zeros, lower, upper, spare = range(5)

    def load_eight(indices: int, first: int, second: int) -> None:
        for word in range(4):
            b.emit("load indexed", words, first, indices, word, word)
            b.emit("load indexed", words, second, indices, word, 4 + word)

    with b.by_hand({to: dst, source: src, left: count, words: table, no_shift: 0}):
        b.emit("zero lanes")
        b.emit("vload16", source, inputs, VECTOR)
        b.emit("take lanes", no_shift, zeros)
        align(b)
        with repeated(b, left):
            b.emit("vzip", inputs, zeros)  # which now has the upper eight indices
            load_eight(zeros, upper, spare)
            load_eight(inputs, lower, zeros)
            b.emit("vunzip", upper, spare)
            b.emit("vload16", source, inputs, VECTOR)
            b.emit("vunzip", lower, zeros)  # it gets the odd bytes, so it is zeros again
            b.emit("vunzip", lower, upper)
            b.emit("vstore16", to, lower, VECTOR)
