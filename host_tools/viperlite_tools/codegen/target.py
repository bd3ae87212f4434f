"""What a model is compiled for."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from viperlite_tools.codegen.data_cache import psram_of
from viperlite_tools.codegen.isa import viper
from viperlite_tools.codegen.isa.rv32 import Rv32
from viperlite_tools.codegen.isa.thumb.thumb1 import Thumb1
from viperlite_tools.codegen.isa.thumb.thumb2 import Thumb2, Thumb2Dsp
from viperlite_tools.codegen.isa.xtensa import Xtensa, XtensaMac16
from viperlite_tools.codegen.isa.xtensa_pie import XtensaPie
from viperlite_tools.codegen.psram_erratum import fenced
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.tuning import Tuning
from viperlite_tools.errors import UsageError

SIMULATOR = "simulated RV32"  # the `machine` of a board that runs machine code but no bytecode


class Chip(NamedTuple):
    name: str
    architectures: tuple[str, ...]
    backend: type[Backend] | None
    machines: str = ""  # found in the board's `machine`; the board's own `re` must understand it
    fallback: str | None = None  # a plainer back end for the same chip


# The first that matches is used. "ESP32" may go on as "-PICO-D4", "-UNICORE" or "(SPIRAM)".
CHIPS = (
    Chip("xtensa-pie", ("xtensawin",), XtensaPie, "with ESP32.?S3", fallback="xtensa-mac16"),
    Chip("xtensa-mac16", ("xtensawin",), XtensaMac16, "with ESP32(.?S3|-[DPU]| ?[(]SPIRAM|$)"),
    Chip("xtensa", ("xtensawin",), Xtensa),
    Chip("rv32", ("rv32imc",), Rv32),
    Chip("thumb1", ("armv6m",), Thumb1),
    Chip("thumb2", ("armv7m", "armv7em"), Thumb2),
    Chip("thumb2-dsp", ("armv7emsp", "armv7emdp"), Thumb2Dsp),
)
VIPER = Chip("viper", (), None)


class _Board(Protocol):
    @property
    def arch(self) -> str: ...
    @property
    def machine(self) -> str: ...
    @property
    def psram_erratum(self) -> bool: ...
    @property
    def heap_bytes(self) -> int: ...


@dataclass(frozen=True)
class Target:
    arch: str  # as mpy-cross's -march names it
    kernels: str = "fastest"  # or "viper", or a back end's name
    machine: str = ""
    psram_erratum: bool = False  # whether its stores need the fences of psram_erratum.py
    is_cached: bool = False  # as in its tuning
    is_lean: bool = False  # it goes without the code that only saves time, to save RAM

    @classmethod
    def of(cls, board: _Board, kernels: str = "fastest") -> Target:
        is_cached = bool(psram_of(board.machine, board.heap_bytes))
        return cls(board.arch, kernels, board.machine, board.psram_erratum, is_cached)

    @property
    def is_simulated(self) -> bool:
        return self.machine == SIMULATOR

    @property
    def wants_shortcuts(self) -> bool:
        """Optional code that saves time by reading the words of a 32-bit MicroPython's objects."""
        return self.word_bits == 32 and not (self.is_simulated or self.is_lean)

    @property
    def has_second_core(self) -> bool:
        return "RP2" in self.machine and self.arch.startswith("arm")

    @functools.cached_property
    def chip(self) -> Chip:
        known = (chip for chip in CHIPS if self.arch in chip.architectures)
        able = [*(chip for chip in known if re.search(chip.machines, self.machine)), VIPER]
        chip = next((chip for chip in able if self.kernels in ("fastest", chip.name)), None)
        if chip is None:
            raise UsageError(
                f"--kernels {self.kernels} is not for this board, which takes "
                + ", ".join(["fastest", *(chip.name for chip in able)])
            )
        if self.psram_erratum and chip.backend:
            return chip._replace(backend=fenced(chip.backend))
        return chip

    @property
    def fallback(self) -> Target | None:
        """The same board with plainer kernels, unless the user has named these."""
        name = self.chip.fallback
        return replace(self, kernels=name) if name and self.kernels == "fastest" else None

    @property
    def tuning(self) -> Tuning:
        tuning = self.chip.backend.tuning if self.chip.backend else viper.TUNING
        tuning = replace(tuning, is_cached=True) if self.is_cached else tuning
        return replace(tuning, slides=False, is_lean=True) if self.is_lean else tuning

    @property
    def inline_assembler(self) -> str | None:
        """The one that a user's kernel may have. An ESP32 would load any, and then crash."""
        return "asm_thumb" if self.chip.backend and self.arch.startswith("arm") else None

    @property
    def word_bits(self) -> int:
        return 64 if self.arch == "x64" else 32
