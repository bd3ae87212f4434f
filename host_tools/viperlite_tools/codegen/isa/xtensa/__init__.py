"""Windowed Xtensa: the ESP32, the ESP32-S2 and the ESP32-S3.

A kernel calls nothing, so it owns a2 to a15 and never touches a0 or the stack pointer. It has no
literal pool, and so never loads from instruction RAM.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

from viperlite_tools.codegen.encoding import (
    Code,
    Instruction,
    InstructionSet,
    Label,
    opposite_branches,
)
from viperlite_tools.codegen.ir import Expression, Register, mask_width, signed, trailing_zeros
from viperlite_tools.codegen.isa import shared
from viperlite_tools.codegen.isa.xtensa import fpu_loops, mac16_bands, mac16_loops, mac16_rows
from viperlite_tools.codegen.isa.xtensa.forms import BASE, LOOP_MAC16_AND_FPU, A
from viperlite_tools.codegen.isa.xtensa.hardware_loops import with_hardware_loops
from viperlite_tools.codegen.scheduling import Timing, load, store
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.tuning import Costs, Tuning

_BY_REGISTER = {"shl": ("ssl", "sll"), "shr": ("ssr", "srl"), "sar": ("ssr", "sra")}
_SAVE_AREA = 16  # the top of a frame is where the window overflow handler puts older registers


class Xtensa(Backend):
    """What an ESP32-S2 has."""

    instructions = InstructionSet(BASE)
    usable = A[2:]
    stack_pointer, arguments, result = A[1], A[5], A[2]
    opposites = opposite_branches(
        "beq/bne blt/bge bltu/bgeu bany/bnone beqz/bnez bltz/bgez beqi/bnei blti/bgei bltui/bgeui"
    )
    branch_origin = 4
    timings: ClassVar = {  # an ESP32's. The later chips have a load one cycle sooner
        "load.*|ls[ix].*": load(3),
        "store.*|ssi": store(late="a"),
        "mulh?": Timing(2),
        r"mula?\..*": Timing(3, writes="acc"),  # the next product need not wait for it
        "acclo|acchi": Timing(3, reads="acc"),
        "ss[lr]|ssai|ssa8l": Timing(writes="sar"),
        "s[lr]l|sra|src": Timing(reads="sar"),
    }
    constants: ClassVar = {"UNROLLED": 4, "BRANCHLESS": 1}
    expressions: ClassVar = {
        **shared.HIGH_MULTIPLIES,
        **shared.LIMITS,
        **shared.TOP_BIT,
        "word_at": lambda address: ("load anywhere", address),
    }
    tuning = Tuning(
        tiles=((2, 2),),
        costs=Costs.of("xtensa"),
    )

    def constant(self, d: Register, value: int) -> None:
        zeros = trailing_zeros(value)
        low = signed(value, 8) or signed(value, 16)
        if self.instructions.takes("li", i=value >> zeros) or not low:
            part, name, amount = value >> zeros, "shli", zeros
        else:
            part, name, amount = signed(value - low), "addi", low
        self.compute(rest := Register(), part)
        self.emit(name, d, rest, amount)

    def compute(self, d: Register, value: Any) -> None:
        register = self.register
        match value:
            case ("and", ("sar" | "shr", a, int(low)), int(mask)) if (
                0 < mask_width(mask) <= min(16, 32 - low)
            ):
                self.emit("extui", d, register(a), low, mask_width(mask))
            case ("and", a, int(mask)) if 0 < mask_width(mask) <= 16:
                self.emit("extui", d, register(a), 0, mask_width(mask))
            case ("shr", a, int(places)) if places > 15:
                self.emit("extui", d, register(a), places, 32 - places)
            case ("shl" | "shr" | "sar" as name, a, places) if not isinstance(places, int):
                a, places = register(a), register(places)
                self.emit(_BY_REGISTER[name][0], places)
                self.emit(_BY_REGISTER[name][1], d, a)
            case ("add", ("shl", a, 1 | 2 | 3 as i) as part, b) | (
                "add",
                b,
                ("shl", a, 1 | 2 | 3 as i) as part,
            ) if self.folds(part, b):
                self.emit(f"add shl {i}", d, register(a), register(b))
            case ("load anywhere", address):
                address = register(address)
                word = register(("and", address, -4))
                lower, upper = register(("load32", word)), register(("load32", ("add", word, 4)))
                self.emit("ssa8l", address)
                self.emit("src", d, upper, lower)
            case ("load8s", address):
                self.compute(d, ("sext8", ("load8", address)))
            case _:
                super().compute(d, value)

    def compare_and_branch(self, name: str, a: Expression, b: Expression, label: Label) -> None:
        match name, a, b:
            case "eq" | "ne", ("and", x, mask), 0 if not isinstance(mask, int):
                self.emit(
                    "bnone" if name == "eq" else "bany", *map(self.register, (x, mask)), label
                )
            case "eq" | "ne" | "lt" | "ge", _, 0:
                self.emit(f"b{name}z", self.register(a), label)
            case _, _, int() if self.instructions.takes(f"b{name}i", i=b):
                self.emit(f"b{name}i", self.register(a), b, label)
            case _:
                self.emit(f"b{name}", self.register(a), self.register(b), label)

    def hoist(self, body: Code, changed: set[Register]) -> Code:
        """Set the amount of a shift once, if the loop has only one."""
        names = ("ssl", "ssr", "ssa8l")
        setters = [x for x in body if isinstance(x, Instruction) and x.name in names]
        amounts = {(x.name, x.operands["a"]) for x in setters}
        if len(amounts) != 1 or setters[0].operands["a"] in changed:
            return body
        self.emit(*amounts.pop())
        return [each for each in body if each not in setters]

    def frame(self, used: set[Register], slots: int) -> tuple[Code, Code]:
        size = shared.frame_bytes(slots) + 2 * _SAVE_AREA
        return [self.instructions.make("entry", size)], [self.instructions.make("retw")]


class XtensaMac16(Xtensa):
    """The ESP32 and the ESP32-S3.

    ESP-IDF saves the loop registers, SAR and all of MAC16's at every interrupt that can switch
    tasks, and the FPU's when another task first uses it. No caller expects to keep any of them.
    """

    instructions = InstructionSet([*BASE, *LOOP_MAC16_AND_FPU])
    expressions: ClassVar = {
        **Xtensa.expressions,
        **shared.float_intrinsics("add", "subtract", "multiply"),
        "term": lambda higher, x, factor: ("fmadd", higher, x, factor),
        "saturate": lambda value, bits: ("clamps", value, bits),
        "widen_input": mac16_loops.widen_input,
        "widen_weight": mac16_loops.widen_weight,
    }
    constants: ClassVar = {**Xtensa.constants, "FUSED": 1}
    inner_loops: ClassVar = (
        mac16_bands.LOOPS | mac16_loops.LOOPS | mac16_rows.LOOPS | fpu_loops.LOOPS
    )
    tuning = replace(
        Xtensa.tuning,
        tiles=((1, 1),),
        paired=False,
        input_offsets=(128, 128, 128, 128),
        widens_small_layers=False,
        overlays=True,
        halfword_taps=True,
        slides_by_hand=True,
        largest_fused_sum=mac16_bands.LARGEST_FUSED_SUM,
        has_fpu=True,
        costs=Costs.of("xtensa-mac16"),
    )

    def compute(self, d: Register, value: Expression) -> None:
        match value:
            case ("clamps", a, bits):
                self.emit("clamps", d, self.register(a), bits - 1)
            case (name, *_) if name in ("fmadd", *shared.FLOAT_INSTRUCTIONS.values()):
                shared.on_the_fpu(self, d, value, "lsi")
            case _:
                super().compute(d, value)

    def polish(self, code: Code) -> Code:
        code = with_hardware_loops(code, self)
        if any(isinstance(each, Instruction) and each.name == "loopnez" for each in code):
            # One that is skipped stays armed, for any code that later comes to lie at its end.
            make = self.instructions.make
            return [*code, make("li", A[3], 0), make("to lcount", A[3])]
        return code

    def padding(self, address: int, following: Iterable[Instruction]) -> list[Instruction]:
        """The first instruction in a `loop` must lie within one aligned word."""
        before = itertools.takewhile(lambda each: not each.name.startswith("loop"), following)
        body = address + self.instructions.size(before) + 3  # `loop` itself has three bytes
        return [self.instructions.make("mov", A[2], A[2])] if body % 4 > 1 else []
