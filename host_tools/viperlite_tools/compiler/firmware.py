"""The code on a board that belongs to no model: the loader, the runtime and the serial server."""

from __future__ import annotations

import ast
import functools
from typing import NamedTuple

from viperlite_tools.codegen import Module, build_kernel, build_module
from viperlite_tools.codegen.linker import link
from viperlite_tools.codegen.mpy import ARCHITECTURES, MPY_VERSION
from viperlite_tools.codegen.target import SIMULATOR, Target

__all__ = [
    "ARCHITECTURES",
    "LOADER",
    "LOADER_MARK",
    "MPY_VERSION",
    "SIMULATOR",
    "SOURCE_LOADER",
    "Module",
    "Runtime",
    "bootstrap_source",
    "chip_source",
    "loader_module",
    "server_module",
]

LOADER = "__init__.mpy"
SOURCE_LOADER = "__init__.py"  # which came with formats 1 and 2, and would be imported first
LOADER_MARK = b"# The viperlite loader."  # the one ends with it, and the other starts with it

_WORTH_FINDING_SECTORS = 8192  # bytes of weights: fewer are read in less time than that takes


class Runtime(NamedTuple):
    loading: Module
    model: Module
    stages: list[Module]  # of `load()`, which has one in the heap at a time
    readers: list[Module]  # in the order of the table's header

    @classmethod
    def of(cls, target: Target, weight_bytes: int) -> Runtime:
        loading, model, *stages = (
            build_module(name, target)
            for name in ("loading", "model", "checking", "preparing", "binding")
        )
        readers = []
        if target.wants_shortcuts and weight_bytes > _WORTH_FINDING_SECTORS:
            readers = [build_module(name, target) for name in ("shortcut", "sectors")]
            if target.chip.backend:  # as viper it would be no quicker than MicroPython's own
                # It runs before the chip is checked, so it is for any of the architecture.
                any_chip = Target(target.arch, psram_erratum=target.psram_erratum)
                readers.append(build_kernel("checksum", (), any_chip))
        return cls(loading, model, stages, readers)

    @property
    def modules(self) -> list[Module]:
        return [self.loading, self.model, *self.stages, *self.readers]

    @property
    def passing(self) -> list[Module]:
        """Those that leave the heap."""
        return [self.loading, *self.stages, *self.readers[:1]]

    @property
    def bytecode_bytes(self) -> int:
        mixed = len(self.model.mpy) * 4 // 5 + sum(len(x.mpy) // 3 for x in self.readers[1:2])
        return mixed + sum(len(module.mpy) for module in self.passing)


def loader_module(target: Target) -> bytes:
    """Bytecode alone, for any chip. As source it would slow a small model's start by a third."""
    return build_module("__init__", target).mpy + LOADER_MARK


def server_module(arch: str, machine: str) -> Module:
    return build_module("serve", Target(arch, machine=machine))


@functools.cache
def bootstrap_source() -> bytes:
    return _short_source("bootstrap")


@functools.cache
def chip_source() -> bytes:
    return _short_source("chip")


def _short_source(module: str) -> bytes:
    return ast.unparse(link(f"viperlite.{module}", 32, {})).replace("    ", " ").encode()
