"""Firmware source in, self-contained .mpy files out, each named by its content.

The stages that a kernel goes through:

    linker, expander      its source and all that it imports, as one plain viper function
    from_viper            that function in the IR
    propagation           the same, with constants, copies and loop invariants propagated
    selection, isa/       instructions, on any number of virtual registers
    scheduling            the same, in an order that keeps the pipeline from waiting
    allocation            the same, on the machine's registers
    assembly, mpy         bytes

The runtime, a user's kernel, and any kernel for a CPU that has no back end go to mpy-cross.
"""

from __future__ import annotations

import ast
import functools
import subprocess
import tempfile
from pathlib import Path

import mpy_cross

from viperlite_tools.codegen import mpy
from viperlite_tools.codegen.allocation import allocate
from viperlite_tools.codegen.assembly import ListingLine, assemble, tidy_jumps
from viperlite_tools.codegen.encoding import registers_in
from viperlite_tools.codegen.from_viper import translate
from viperlite_tools.codegen.isa import viper
from viperlite_tools.codegen.linker import import_built_in, link
from viperlite_tools.codegen.liveness import split_variables, without_dead
from viperlite_tools.codegen.module_cache import Module, cached
from viperlite_tools.codegen.parameter_names import number_parameters
from viperlite_tools.codegen.propagation import propagate
from viperlite_tools.codegen.psram_erratum import compile_fenced
from viperlite_tools.codegen.scheduling import schedule
from viperlite_tools.codegen.selection import Backend
from viperlite_tools.codegen.sources import is_decorated
from viperlite_tools.codegen.target import Target
from viperlite_tools.errors import UsageError

Parameters = tuple[tuple[str, int], ...]


def kernel_source(name: str, parameters: Parameters, target: Target) -> str:
    """What a kernel becomes for a target: a listing of its machine code, or else its viper."""
    lines = _machine_code(name, parameters, target.chip.backend)
    return "\n".join(map(str, lines)) if lines else _viper(name, parameters, target)


@functools.cache
@cached
def build_kernel(name: str, parameters: Parameters, target: Target) -> Module:
    if target.is_simulated and target.kernels == "viper":
        raise UsageError(
            "a simulated board has no viper: leave out --kernels viper, or use local-micropython"
        )
    stem = name.replace(".", "_")
    if lines := _machine_code(name, parameters, target.chip.backend):
        return Module.of(stem, mpy.wrap(b"".join(x.content for x in lines), target.arch))
    return compile_source(stem, _viper(name, parameters, target), target)


def _viper(name: str, parameters: Parameters, target: Target) -> str:
    return viper.source_for(link(f"viperlite.kernels.{name}", target.word_bits, dict(parameters)))


@functools.cache
def _machine_code(
    name: str, parameters: Parameters, backend: type[Backend] | None
) -> list[ListingLine]:
    """Empty if there is no back end, or if the kernel calls Python, as to raise an exception."""
    if backend is None:
        return []
    replaced = {*backend.expressions, *backend.inner_loops}
    module = link(
        f"viperlite.kernels.{name}", 32, {**backend.constants, **dict(parameters)}, replaced
    )
    is_viper = all(is_decorated(statement, "viper") for statement in module.body)
    return compile_viper(module, backend) if is_viper else []


def compile_viper(module: ast.Module, backend_class: type[Backend]) -> list[ListingLine]:
    backend = backend_class()
    code = backend.select(propagate(translate(module, backend.expressions)))
    code = without_dead(tidy_jumps(code, backend))
    split_variables(code)
    code, slots = allocate(schedule(code, backend.timings, len(backend.usable)), backend)
    code = schedule(tidy_jumps(code, backend), backend.timings)
    code = backend.polish([x for each in code for x in getattr(each, "body", None) or [each]])
    prologue, epilogue = backend.frame(registers_in(code), slots)
    return assemble([*prologue, *code, *epilogue], backend)


@functools.cache
@cached
def build_module(name: str, target: Target) -> Module:
    """firmware/viperlite/NAME.py, with all that it imports from the package linked in."""
    constants = {"MAY_BE_ESP32": int(target.arch in ("xtensawin", "rv32imc"))}
    linked = link(f"viperlite.{name}", target.word_bits, constants)
    source = ast.unparse(number_parameters(import_built_in(linked)))
    # Line numbers would be those of the linked source, and would take a twentieth of its size.
    return compile_source(name.replace(".", "_"), source, target, "-O3")


@functools.cache
def compile_source(stem: str, source: str, target: Target, *options: str) -> Module:
    run = functools.partial(_mpy_cross, stem, target.arch, options)
    content = compile_fenced(source, run) if target.psram_erratum else run(source)
    if target.is_simulated:  # it has its name and marks its own end, as a .mpy does
        content = f"{source}\0{stem}.py\0".encode()
    return Module.of(stem, content)


def _mpy_cross(stem: str, arch: str, options: tuple[str, ...], source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        source_file, mpy_file = Path(folder, "source.py"), Path(folder, "source.mpy")
        source_file.write_text(source, encoding="utf-8")
        arguments = (f"-march={arch}", "-s", f"{stem}.py", "-o", mpy_file, source_file)
        compiler = mpy_cross.run(
            *options,
            *arguments,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        complaint = compiler.communicate()[0].strip()
        if compiler.returncode or complaint:
            complaint = complaint.replace(str(source_file), f"{stem}.py")
            raise UsageError(f"mpy-cross cannot compile {stem} for {arch}:\n{complaint}")
        return mpy_file.read_bytes()
