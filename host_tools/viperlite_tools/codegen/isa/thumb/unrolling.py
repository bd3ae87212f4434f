"""A loop that is unrolled, and entered part of the way down so that any count will do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from viperlite_tools.codegen.encoding import Label
from viperlite_tools.codegen.ir import Expression, Register, op
from viperlite_tools.codegen.isa.thumb.forms import PC
from viperlite_tools.codegen.selection import Backend


@dataclass(frozen=True)
class Unrolled:
    step: Callable[[Backend], None]
    copies: int  # a power of two

    def skip(self, b: Backend, count: Expression) -> Expression:
        """The bytes of code to jump over, for this many steps."""
        probe = type(b)()
        self.step(probe)
        unused = op("and", op("sub", 0, count), self.copies - 1)
        return op("mul", unused, b.instructions.size(probe.code))

    def emit(self, b: Backend, skip: Register, remember: bool = False) -> Label:
        """Give the label to branch back to. `skip` may `remember` the address that it led to."""
        if remember:  # pc reads two instructions ahead
            b.emit("add", skip, skip, PC)
            b.emit("mov", PC, skip)
        else:
            b.emit("add", PC, PC, skip)
            b.emit("nop")
        start = b.place()
        for _ in range(self.copies):
            self.step(b)
        return start
