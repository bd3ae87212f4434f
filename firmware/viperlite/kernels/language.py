"""What kernels are written with: viper's own types, and the few forms that the host expands.

Nothing in this file reaches a board. It lets CPython import a kernel and a type checker read
one; `viperlite_tools.codegen` gives the names their meaning. See docs/kernels.md.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

WORD_BITS: int = 32  # replaced by the target's: 64 on the local MicroPython
MAY_BE_ESP32: int = 1  # 0 in the runtime of an architecture that no ESP32 has
# A back end's `constants` may replace these four.
UNROLLED: int = 1  # the values that a short loop takes at once, to fill the chip's pipeline
BRANCHLESS: int = 0  # 1 where it is quicker to requantise a sum than to test whether to
LOADS_ANYWHERE: int = 0  # 1 where a word may be loaded from any address
FUSED: int = 0  # 1 where the back end has `multiply_and_finish`
HAS_FPU: int = 0  # a lowering may give it, for inline functions that would all have to pass it on
ENDED = -1  # what a kernel returns to end the run early


def viper(function: _Function) -> _Function:
    """`micropython.viper`. Keyword-only arguments are constants that the host fills in."""
    return function


def inline(function: _Function) -> _Function:
    """Paste the function's body at each call: a real call costs some 200 cycles."""
    return function


def intrinsic(function: _Function) -> _Function:
    """An inline function that a chip's back end may replace with something of its own."""
    return function


def unroll(count: int) -> range:
    """In a `for`: repeat the body, with the loop variable as a constant."""
    return range(count)


def scalars(count: int) -> list[int]:
    """Separate local variables, told apart by a constant index."""
    return [0] * count


@inline
def int32(value: int) -> int:
    """`value` wrapped to a signed 32-bit number, which it already is on a board."""
    return value << 32 >> 32 if WORD_BITS == 64 else value


@inline
def int16(value: int) -> int:
    """The low 16 bits, with their sign. Viper's loads are unsigned."""
    return value << WORD_BITS - 16 >> WORD_BITS - 16


@inline
def int8(value: int) -> int:
    """The low 8 bits, with their sign."""
    return value << WORD_BITS - 8 >> WORD_BITS - 8


class uint(int):
    """An int that compares and shifts right without a sign."""


class _Pointer:
    def __init__(self, target: object) -> None: ...
    def __int__(self) -> int: ...
    def __getitem__(self, index: int) -> int: ...
    def __setitem__(self, index: int, value: int) -> None: ...


class ptr8(_Pointer): ...


class ptr16(_Pointer): ...


class ptr32(_Pointer): ...


class Address(int):
    """A field that points into the arena, the state or the step's constants.

    It is stored as a distance from the record, which fits 32 bits on a 64-bit machine too.
    """


class Record(ptr32):
    """A kernel's one argument. Each annotated field of a subclass is one 32-bit word."""

    @classmethod
    def fields(cls) -> dict[str, bool]:
        """The fields in the order of their words, and whether each is an address."""
        return {
            name: kind in (Address, "Address")
            for base in reversed(cls.__mro__)
            for name, kind in inspect.get_annotations(base).items()
        }
