"""ARMv6-M: the RP2040 and the SAMD21. Most instructions reach only r0 to r7."""

from __future__ import annotations

from typing import ClassVar

from viperlite_tools.codegen.encoding import (
    Code,
    Instruction,
    InstructionSet,
    Label,
    numbers_of,
    opposite_branches,
)
from viperlite_tools.codegen.ir import Expression, Register, mask_width, op, signed, trailing_zeros
from viperlite_tools.codegen.isa.thumb import paired_loops, paired_outputs
from viperlite_tools.codegen.isa.thumb.forms import LR, PC, SP, THUMB_1, THUMB_1_FAR_JUMP, R
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.tuning import Costs, Tuning

_BRANCHES = {"eq": "beq", "ne": "bne", "lt": "blt", "ge": "bge", "ltu": "blo", "geu": "bhs"}
_AGAINST_ZERO = {"lt": "bmi", "ge": "bpl"}  # which the flags of any result can answer
_MOST_FOR_SP = 504  # the largest multiple of 8 that one instruction adds to sp


class Thumb(Backend):
    """What Thumb-1 and Thumb-2 have in common."""

    stack_pointer, arguments, result = SP, R[3], R[0]
    opposites = opposite_branches("beq/bne blt/bge blo/bhs bmi/bpl bgt/ble")
    branch_origin = 4
    swaps_halfwords = True

    def compare_and_branch(self, name: str, a: Expression, b: Expression, label: Label) -> None:
        branch = _AGAINST_ZERO.get(name, _BRANCHES[name]) if b == 0 else _BRANCHES[name]
        if isinstance(b, int) and self.instructions.takes("cmpi", i=b):
            self.emit("cmpi", self.register(a), b)
        else:
            self.emit("cmp", self.register(a), self.register(b))
        self.emit(branch, label)

    def polish(self, code: Code) -> Code:
        """Leave out a comparison with zero where the instruction before it has set the flags."""

        def is_needless(
            before: Instruction | Label, compare: Instruction | Label, after: Instruction | Label
        ) -> bool:
            match before, compare, after:
                case (
                    Instruction(operands={"d": result}),
                    Instruction("cmpi", {"a": tested, "i": 0}),
                    Instruction("beq" | "bne" | "bmi" | "bpl"),
                ) if result is tested:
                    form = self.instructions.form_for(before.name, numbers_of(before))
                    return form is not None and form.text.split()[0].endswith("s")
            return False

        triples = zip(code, code[1:], code[2:], strict=False)
        needless = {triple[1] for triple in triples if is_needless(*triple)}
        return [each for each in code if each not in needless]

    def _move_stack(self, slots: int, pushed: int) -> tuple[Code, Code]:
        """The code that reserves the slots below `pushed` registers, and that frees them."""
        words = slots + (slots + pushed) % 2  # the ABI keeps sp at a multiple of 8 bytes
        parts = [min(_MOST_FOR_SP, left) for left in range(4 * words, 0, -_MOST_FOR_SP)]
        make = self.instructions.make
        return [make("addi", SP, SP, -n) for n in parts], [make("addi", SP, SP, n) for n in parts]


class Thumb1(Thumb):
    instructions = InstructionSet([*THUMB_1, THUMB_1_FAR_JUMP])
    usable = (R[12], *R[:12])
    inner_loops: ClassVar = paired_loops.LOOPS | paired_outputs.LOOPS
    tuning = Tuning(
        tiles=((paired_loops.LANES, 1),),
        costs=Costs.of("thumb1"),
        slides_by_hand=True,
    )

    def constant(self, d: Register, value: int) -> None:
        """`movs` takes 8 bits, so build it from a smaller one: inverted, shifted or added to."""
        zeros = trailing_zeros(value)
        if -256 <= value < 0:
            self.emit("not", d, self._fresh(~value))
        elif zeros:
            self.emit("shli", d, self._fresh(value >> zeros), zeros)
        else:
            # Add or subtract, whichever leaves the rest with more zeros to shift in.
            low = value & 0xFF if value >> 8 & 1 == 0 else (value & 0xFF) - 256
            self.emit("addi", d, self._fresh(signed(value - low)), low)

    def _fresh(self, value: Expression) -> Register:
        self.compute(result := Register(), value)
        return result

    def compute(self, d: Register, value: Expression) -> None:
        match value:
            case ("and", a, 0xFF | 0xFFFF as mask):
                self.emit(f"zext{mask_width(mask)}", d, self.register(a))
            case ("and", ("sar" | "shr", a, int(low)), int(mask)) if (
                0 < mask_width(mask) < 32 - low
            ):
                width = mask_width(mask)
                self.compute(d, ("shr", ("shl", a, 32 - low - width), 32 - width))
            case ("and", a, int(mask)) if mask_width(mask):
                self.compute(d, ("shr", ("shl", a, 32 - mask_width(mask)), 32 - mask_width(mask)))
            case ("xor", a, -1):
                self.emit("not", d, self.register(a))
            case ("load8s" | "load16s" as name, ("add", a, b)) if not isinstance(b, int):
                self.emit(f"{name}x", d, self.register(a), self.register(b))
            case ("load8s" | "load16s" as name, address):
                self.compute(d, (f"sext{name[4:-1]}", (name[:-1], address)))
            case ("quotient", a, b):
                self._divide(d, a, b)
            case _:
                super().compute(d, value)

    def _divide(self, d: Register, a: Expression, b: Expression) -> None:
        """Long division of the magnitudes: double the divisor while it fits, then halve it."""
        rest, divisor = (
            self._fresh(op("sub", ("xor", x, ("sar", x, 31)), ("sar", x, 31))) for x in (a, b)
        )
        quotient, bit, half = self._fresh(0), self._fresh(1), self._fresh(("shr", rest, 1))
        grow, shrink, smaller, done = Label(), Label(), Label(), Label()
        self.emit("cmpi", divisor, 0)
        self.emit("beq", done)
        self.place(grow)
        self.emit("cmp", half, divisor)
        self.emit("blo", shrink)
        self.emit("shli", divisor, divisor, 1)
        self.emit("shli", bit, bit, 1)
        self.emit("jump", grow)
        self.place(shrink)
        self.emit("cmp", rest, divisor)
        self.emit("blo", smaller)
        self.emit("sub", rest, rest, divisor)
        self.emit("add", quotient, quotient, bit)
        self.place(smaller)
        self.emit("shri", divisor, divisor, 1)
        self.emit("shri", bit, bit, 1)
        self.emit("cmpi", bit, 0)
        self.emit("bne", shrink)
        self.place(done)
        sign = self._fresh(("sar", ("xor", a, b), 31))
        self.emit("xor", quotient, quotient, sign)
        self.emit("sub", d, quotient, sign)

    def frame(self, used: set[Register], slots: int) -> tuple[Code, Code]:
        """`push` cannot reach r8 to r11, so they are moved to r4 to r7 once those are saved."""
        make = self.instructions.make
        high = [each for each in R[8:12] if each in used]
        carriers = R[4 : 4 + len(high)]
        pairs = list(zip(carriers, high, strict=True))
        lower, higher = self._move_stack(slots, pushed=len((*R[4:8], LR, *high)))
        save = [*(make("mov", *pair) for pair in pairs), make("push", carriers)]
        restore = [make("pop", carriers), *(make("mov", *pair[::-1]) for pair in pairs)]
        return (
            [make("push", (*R[4:8], LR)), *(save if high else []), *lower],
            [*higher, *(restore if high else []), make("pop", (*R[4:8], PC))],
        )
