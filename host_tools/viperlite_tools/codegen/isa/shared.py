"""What several back ends have in common: intrinsics, the use of an FPU, and frames."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from viperlite_tools.codegen.ir import Expression, Register, op
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.tuning import aligned

LIMITS = {
    "minimum": lambda a, b: ("min", a, b),
    "maximum": lambda a, b: ("max", a, b),
    "clamp": lambda value, low, high: ("max", ("min", value, high), low),
    "saturate": lambda value, bits: (
        "max",
        ("min", value, 2 ** (bits - 1) - 1),
        -(2 ** (bits - 1)),
    ),
}

# For a chip that has the upper word of a product, as "mulh".
HIGH_MULTIPLIES = {
    "high_word": lambda a, b, _: ("mulh", a, b),
    "high_product": lambda value, factor, _: ("mulh", op("shl", value, 2), factor),
    "multiply_q31": lambda a, b: op(
        "add",
        op("shl", ("mulh", a, b), 1),
        op("sar", op("add", op("shr", op("mul", a, b), 30), 1), 1),
    ),
}

# For one that counts leading zeros, as "clz".
TOP_BIT = {"top_bit": lambda value: op("xor", ("clz", op("or", value, 1)), 31)}

FPU_REGISTERS = 12  # that a kernel may overwrite
FLOAT_INSTRUCTIONS = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "sqrt": "fsqrt",
}


def frame_bytes(words: int) -> int:
    """The ABIs of RISC-V and Xtensa keep the stack pointer at a multiple of 16 bytes."""
    return aligned(4 * words, 16)


def end_of_blocks(
    patches: Expression, blocks: Expression, overlap: Expression, groups: Expression, pixels: int
) -> Expression:
    """Where `multiply_band` would find one more."""
    spacing = op("sub", op("mul", groups, 8 * pixels), overlap)
    return op("add", patches, op("mul", blocks, spacing))


def float_intrinsics(*names: str) -> dict[str, Callable[..., Expression]]:
    def expression(name: str) -> Callable[..., Expression]:
        return lambda *operands: (FLOAT_INSTRUCTIONS[name], *operands)

    return {name: expression(name) for name in names}


def on_the_fpu(b: Backend, d: Register, value: Expression, load: str) -> None:
    """Floats live in ordinary registers, and visit the FPU's for one expression.

    `load` is the instruction that takes one there from memory. Nothing else comes between the
    FPU's instructions, since what an operand needs may use the FPU too.
    """
    instructions: list[tuple[Any, ...]] = []
    held: dict[Register, int] = {}  # from the last of the FPU's registers down

    def place(part: Any, free: int) -> int:
        assert free + len(held) < FPU_REGISTERS - 1, "the expression is too deep"
        match part:
            case (name, *operands) if name in FLOAT_INSTRUCTIONS.values():
                numbers = [place(each, free + index) for index, each in enumerate(operands)]
                instructions.append((name, free, *numbers))
            case ("fmadd", *factors, addend):  # it adds to its destination
                numbers = [place(each, free + 1 + index) for index, each in enumerate(factors)]
                assert place(addend, free) == free, "the addend is in a register"
                instructions.append(("fmadd", free, *numbers))
            case ("load32", ("add", base, int(offset))) if b.instructions.takes(load, i=offset):
                instructions.append((load, b.register(base), free, offset))
            case ("load32", address):
                instructions.append((load, b.register(address), free, 0))
            case _:
                if (register := b.register(part)) not in held:
                    held[register] = FPU_REGISTERS - 1 - len(held)
                    instructions.append(("to float", register, held[register]))
                return held[register]
        return free

    result = place(value, 0)
    for instruction in instructions:
        b.emit(*instruction)
    b.emit("from float", d, result)
