"""Firmware source in, self-contained .mpy files out, each named by its content."""

from __future__ import annotations

import ast
import functools
import importlib
import subprocess
import tempfile
import typing
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import mpy_cross

from viperlite.kernels.thumb.assembler import assemble
from viperlite.language import Record
from viperlite_tools.build.linker import link
from viperlite_tools.errors import UsageError
from viperlite_tools.target import Target


@dataclass(frozen=True)
class Module:
    name: str
    mpy: bytes

    @property
    def file_name(self) -> str:
        return f"{self.name}.mpy"


@dataclass(frozen=True)
class Kernel:
    """A file under firmware/viperlite/kernels, and the constants that specialise its `run`."""

    name: str  # "softmax", "thumb.conv"
    parameters: tuple[tuple[str, int], ...] = ()
    source: str | None = field(default=None, repr=False)  # a user's code, in place of a file

    @property
    def is_assembler(self) -> bool:
        return self.name.startswith("thumb.")

    @functools.cached_property
    def record(self) -> type[Record]:
        """The one record class that `run` names in its arguments, or that the file defines."""
        module = importlib.import_module(f"viperlite.kernels.{self.name}")
        named = [
            *typing.get_type_hints(module.run).values(),
            *(v for v in vars(module).values() if getattr(v, "__module__", "") == module.__name__),
        ]
        return next(c for c in named if isinstance(c, type) and issubclass(c, Record))


def kernel(name: str, **parameters: int) -> Kernel:
    return Kernel(name, tuple(sorted(parameters.items())))


def kernel_source(kernel: Kernel, target: Target) -> str:
    """The expanded source that mpy-cross compiles: the thing to read when tuning a kernel."""
    if kernel.source is not None:
        return kernel.source
    path = f"viperlite.kernels.{kernel.name}"
    if not kernel.is_assembler:
        source = ast.unparse(link(path, target.word_bits, dict(kernel.parameters)))
    else:
        source = assemble(
            importlib.import_module(path).run, kernel.record, dict(kernel.parameters)
        )
    assert target.thumb or "asm_thumb" not in source, f"assembler would crash {target.arch}"
    return source


@functools.cache
def build_kernel(kernel: Kernel, target: Target) -> Module:
    return compile_source(kernel.name.replace(".", "_"), kernel_source(kernel, target), target)


@functools.cache
def build_module(name: str, target: Target) -> Module:
    """firmware/viperlite/NAME.py, with all that it imports from the package linked in."""
    source = ast.unparse(link(f"viperlite.{name}", target.word_bits, {}))
    return compile_source(name.replace(".", "_"), source, target)


@functools.cache
def loader_source() -> bytes:
    """The board's __init__.py. It stays source, which any later MicroPython can still read."""
    return f"# The viperlite loader.\n{ast.unparse(link('viperlite', 32, {}))}\n".encode()


def compile_source(stem: str, source: str, target: Target) -> Module:
    with tempfile.TemporaryDirectory() as folder:
        source_file, mpy_file = Path(folder, "source.py"), Path(folder, "source.mpy")
        source_file.write_text(source, encoding="utf-8")
        arguments = (f"-march={target.arch}", "-s", f"{stem}.py", "-o", mpy_file, source_file)
        compiler = mpy_cross.run(
            *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
        complaint = compiler.communicate()[0].strip()
        if compiler.returncode or complaint:
            complaint = complaint.replace(str(source_file), f"{stem}.py")
            raise UsageError(f"mpy-cross cannot compile {stem} for {target.arch}:\n{complaint}")
        mpy = mpy_file.read_bytes()
    return Module(f"{stem}_{zlib.crc32(mpy):08x}", mpy)
