"""Short runs of instructions with known answers, by which a board tests its vector unit.

Each starts with a pointer to the same vectors, and leaves 16 bytes. Between them they use
every instruction of forms.py, as the kernels do.
"""

from __future__ import annotations

from base64 import b64encode
from typing import Any

import numpy as np

from viperlite.kernels.vector.intrinsics import VECTOR
from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression
from viperlite_tools.codegen.isa.xtensa.forms import A
from viperlite_tools.codegen.isa.xtensa_pie.forms import PIE
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.vector_unit import HIGHEST, LOWEST

_OPERANDS, _RESULTS, _IN, _OUT, _WORD, _SPARE = A[10:]
_VECTORS = (np.arange(1, 4 * VECTOR + 1) ** 3 * 40503 >> 5).astype(np.int8).reshape(4, VECTOR)
_VECTORS[:, :2] = LOWEST, HIGHEST
_INDICES = np.array([5, 0, 15, 9, 2, 12, 7, 3], "<i2")
_OPERAND_BYTES = _VECTORS.tobytes() + _INDICES.tobytes()

_Lines = list[tuple[Any, ...]]


def _trials() -> list[tuple[_Lines, np.ndarray]]:
    w, x, y, z = _VECTORS.astype(np.int64)
    half = VECTOR // 2

    def store(register: int) -> _Lines:
        return [("vstore16", _OUT, register, VECTOR)]

    def take_lanes(shift: int) -> _Lines:
        return [("li", _WORD, shift), ("take lanes", _WORD, 7)]

    def in_two_digits(name: str, operand: int) -> _Lines:
        """The second product has the row that the first loaded, and adds to the shifted lanes."""
        product = name, _IN, 5, 5, 2, operand
        return [
            *both,
            ("zero lanes",),
            product,
            *take_lanes(8),
            product,
            *take_lanes(6),
            *store(7),
        ]

    def digits_of(factor: np.ndarray) -> np.ndarray:
        return np.clip((w * factor >> 8) + y * factor >> 6, LOWEST, HIGHEST)

    def word(value: int) -> np.ndarray:
        return np.array([value, 0, 0, 0], "<i4").view(np.int8)

    def looked_up(lanes: list[int]) -> tuple[_Lines, np.ndarray]:
        """Indices that were loaded wrongly are not used: they could point anywhere."""
        end = Label()
        lines: _Lines = [("addi", _IN, _IN, _VECTORS.size), ("vload16", _IN, 6, 0)]
        lines += [("vstore16", _OUT, 6, 0), ("load32", _WORD, _IN, 0), ("load32", _SPARE, _OUT, 0)]
        lines += [("bne", _WORD, _SPARE, end)]
        lines += [("load indexed", _OPERANDS, 3, 6, *each) for each in enumerate(lanes)]
        words = _VECTORS.view("<i4").ravel()
        return [*lines, *store(3), (end,)], words[_INDICES[lanes]].view(np.int8)

    zipped, unzipped = np.c_[w, x].ravel(), np.r_[w[::2], x[::2], w[1::2], x[1::2]]
    both: _Lines = [("vload16", _IN, 5, VECTOR), ("vload16", _IN, 2, VECTOR)]
    far: _Lines = [("li", _WORD, 3 * VECTOR)]
    dot: _Lines = [("dot", _IN, 5, 5, 2, VECTOR)]
    take_sum: _Lines = [("li", _WORD, 0), ("mov", _WORD, _WORD), ("take sum", _SPARE, _WORD)]
    take_sum += [("store32", _SPARE, _OUT, 0)]
    back: _Lines = [("vload16", _IN, 1, 3 * VECTOR), ("vload16", _IN, 1, -VECTOR)]
    return [
        ([*back, ("vload16", _IN, 1, 0), *store(1)], y),
        ([*far, ("vload16x", _IN, _WORD, 3), ("vload16x", _IN, _WORD, 3), *store(3)], z),
        ([*both, *far, ("vstore16x", _OUT, _WORD, 2)], x),
        (
            [*both, ("vstore8", _OUT, 5, half), ("vstore8", _OUT, 2, half)],
            np.r_[w[:half], x[:half]],
        ),
        (
            [("vload8", _IN, 4, half), ("vload8", _IN, 4, half), ("vstore8", _OUT, 4, 0)],
            np.r_[w[half:], [0] * half],
        ),
        ([*both, ("vmax", 6, 5, 2), *store(6)], np.maximum(w, x)),
        ([*both, ("vmin", 6, 5, 2), *store(6)], np.minimum(w, x)),
        ([*both, ("vzip", 5, 2), *store(5)], zipped[:VECTOR]),
        ([*both, ("vzip", 5, 2), *store(2)], zipped[VECTOR:]),
        ([*both, ("vunzip", 5, 2), *store(5)], unzipped[:VECTOR]),
        ([*both, ("vunzip", 5, 2), *store(2)], unzipped[VECTOR:]),
        looked_up([6, 1, 4, 3]),
        ([*both, ("zero sum",), *dot, *dot, *take_sum], word(int(w @ x + y @ x))),
        ([("zero sum",), *take_sum], word(0)),
        (in_two_digits("lanes by lanes", VECTOR), digits_of(x)),
        (in_two_digits("lanes by one", 11), digits_of(x[11])),
        ([("zero lanes",), *take_lanes(0), *store(7)], 0 * w),
    ]


def try_instructions(b: Backend, operands: Expression) -> None:
    with b.by_hand({_OPERANDS: operands}):
        b.emit("addi", _RESULTS, _OPERANDS, len(_OPERAND_BYTES))
        for lines, _ in _trials():
            b.emit("mov", _IN, _OPERANDS)
            b.emit("mov", _OUT, _RESULTS)
            b.emit("addi", _RESULTS, _RESULTS, VECTOR)
            for first, *others in lines:
                if isinstance(first, Label):
                    b.place(first)
                else:
                    b.emit(first, *others)


def known_answers() -> dict[str, Any]:
    bits = {form.name: 1 << number for number, form in enumerate(PIE)}
    trials = _trials()
    answers = np.array([answer for _, answer in trials], np.int8)
    return {
        "operands": b64encode(_OPERAND_BYTES).decode(),
        "answers": b64encode(answers.tobytes()).decode(),
        "uses": [sum({bits.get(name, 0) for name, *_ in lines}) for lines, _ in trials],
        "names": " ".join(form.text.split()[0].upper() for form in PIE),
    }
