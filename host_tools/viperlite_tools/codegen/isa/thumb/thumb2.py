"""ARMv7-M, and with the DSP instructions and an FPU: the RP2350, and the STM32F4 and up."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

from viperlite_tools.codegen.encoding import Code, Instruction, InstructionSet
from viperlite_tools.codegen.ir import Expression, Register, mask_width, op, unsigned
from viperlite_tools.codegen.isa import shared
from viperlite_tools.codegen.isa.thumb import dsp_loops
from viperlite_tools.codegen.isa.thumb.forms import DSP_AND_FPU, LR, PC, THUMB_1, THUMB_2, R
from viperlite_tools.codegen.isa.thumb.thumb1 import Thumb
from viperlite_tools.codegen.liveness import reads, writes
from viperlite_tools.codegen.scheduling import FIXED, Timing, load, store
from viperlite_tools.codegen.tuning import Costs, Tuning

_LOGIC = ("add", "sub", "and", "or", "xor")


class Thumb2(Thumb):
    """Without the DSP instructions.

    MicroPython reports "armv7em" even for a Cortex-M3, which lacks them. So they are used only
    where it also reports an FPU.
    """

    instructions = InstructionSet([*THUMB_1, *THUMB_2])
    usable = (*R, LR)
    timings: ClassVar = {  # a Cortex-M33's
        "load.*|vldr": load(2),
        "store.*|vstr": store(late="a"),
        "mla|smmla|smla.*": Timing(2, late="c"),
        r"mul.*|smul.*|pkh.*|\w+ (shl|shr|sar)": Timing(2),
        "cmp.*": FIXED,  # nearly any instruction may overwrite its flags
    }
    expressions: ClassVar = {
        **shared.LIMITS,
        "saturate": lambda value, bits: ("ssat", value, bits),
        **shared.TOP_BIT,
    }
    constants: ClassVar = {"LOADS_ANYWHERE": 1}
    tuning = Tuning(
        tiles=((4, 1), (2, 1)),
        costs=Costs.of("thumb2"),
    )

    def constant(self, d: Register, value: int) -> None:
        self.emit("li", low := Register(), value & 0xFFFF)
        self.emit("movt", d, low, unsigned(value) >> 16)

    def compute(self, d: Register, value: Any) -> None:
        register = self.register
        match value:
            case ("and", ("sar" | "shr", a, int(low)), int(mask)) if (
                0 < mask_width(mask) <= 32 - low
            ):
                self.emit("ubfx", d, register(a), low, mask_width(mask))
            case ("and", a, int(mask)) if mask_width(mask) > 8:
                self.emit("ubfx", d, register(a), 0, mask_width(mask))
            case ("add", ("mul", a, b) as part, c) | ("add", c, ("mul", a, b) as part) if (
                self.folds(part, c)
            ):
                self.emit("mla", d, register(a), register(b), register(c))
            case (name, a, ("shl" | "shr" | "sar" as shift, b, int(i)) as part) if (
                name in _LOGIC and self.folds(part, a)
            ):
                self.emit(f"{name} {shift}", d, register(a), register(b), i)
            case (name, ("shl" | "shr" | "sar", _, int()) as part, a) if (
                name in _LOGIC and name != "sub" and self.folds(part, a)
            ):
                self.compute(d, (name, register(a), part))
            case ("ssat", a, bits):
                self.emit("ssat", d, register(a), bits)
            case _:
                super().compute(d, value)

    def polish(self, code: Code) -> Code:
        """Let a load or a store advance its own pointer, where nothing uses it in between."""
        polished: Code = []
        accesses: dict[Register, int] = {}  # each pointer's last mention, if it was at offset 0
        for each in code:
            match each:
                case Instruction("addi", {"d": d, "a": a, "i": step}) if (
                    d is a and d in accesses and 0 < step < 256
                ):
                    at = accesses.pop(d)
                    access = polished[at]
                    assert isinstance(access, Instruction)
                    value = "d" if "d" in access.operands else "a"
                    operands = {value: access.operands[value], "m": d, "i": step}
                    polished[at] = Instruction(f"{access.name} on", operands)
                    continue
                case Instruction(name, operands) if operands.keys().isdisjoint("lr"):
                    mentioned = reads(each) + writes(each)
                    accesses = {x: at for x, at in accesses.items() if x not in mentioned}
                    if f"{name} on" in self.instructions.forms and operands["i"] == 0:
                        pointer = operands["a" if "d" in operands else "b"]
                        if mentioned.count(pointer) == 1 and pointer in self.usable:
                            accesses[pointer] = len(polished)
                case _:
                    accesses = {}
            polished.append(each)
        return super().polish(polished)

    def padding(self, address: int, following: Iterable[Instruction]) -> list[Instruction]:
        """A branch to an instruction that straddles two words takes a cycle more."""
        return [self.instructions.make("nop")] if address % 4 else []

    def frame(self, used: set[Register], slots: int) -> tuple[Code, Code]:
        saved = [each for each in R[4:12] if each in used]
        lower, higher = self._move_stack(slots, pushed=len((*saved, LR)))
        make = self.instructions.make
        return [make("push", (*saved, LR)), *lower], [*higher, make("pop", (*saved, PC))]


class Thumb2Dsp(Thumb2):
    """It uses s0 to s15 of the FPU, which a caller does not expect to keep."""

    instructions = InstructionSet([*THUMB_1, *THUMB_2, *DSP_AND_FPU])
    expressions: ClassVar = {
        **Thumb2.expressions,
        **shared.float_intrinsics("add", "subtract", "multiply", "divide", "sqrt"),
        **shared.HIGH_MULTIPLIES,
        "halfword": lambda words, index: ("load32", op("add", words, index // 2 * 4)),
        "pair_of": lambda first, second: ("pkhbt", first, second),
        "add_two": lambda total, pair, _, weights, __: ("smlad", pair, weights, total),
        "add_both": lambda total, inputs, weights, _: ("smlad", inputs, weights, total),
        "add_one": lambda total, x, _, weights, odd: (f"smlab{'bt'[odd]}", x, weights, total),
        "ready_inputs": lambda word: word,
        "widen_input": lambda word, odd: ("odd bytes" if odd else "even bytes", word),
        "widen_weight": lambda word, odd: ("odd bytes" if odd else "even bytes", word),
    }
    constants: ClassVar = {**Thumb2.constants, "UNROLLED": 4, "BRANCHLESS": 1}
    inner_loops: ClassVar = dsp_loops.LOOPS
    tuning = replace(
        Thumb2.tuning,
        tiles=((dsp_loops.LANES, dsp_loops.PIXELS),),
        paired=False,
        input_offsets=(0, 0, 0, 0),
        has_fpu=True,
        costs=Costs.of("thumb2-dsp"),
    )

    def compute(self, d: Register, value: Expression) -> None:
        match value:
            case ("add", ("mulh", a, b), c):
                self.emit("smmla", d, self.register(a), self.register(b), self.register(c))
            case (name, *_) if name in shared.FLOAT_INSTRUCTIONS.values():
                shared.on_the_fpu(self, d, value, "vldr")
            case _:
                super().compute(d, value)
