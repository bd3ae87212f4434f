"""What lasts from one soft reset to the next: a CPU, the REPL's globals and imported modules.

The board's code has builtins of its own, so it imports from the board's files and never sees the
host's copy of the firmware.
"""

import __future__

import builtins
import functools
from pathlib import Path
from types import ModuleType
from typing import Any

from viperlite_tools.device.simulator import modules, viper
from viperlite_tools.device.simulator.cpu import Cpu
from viperlite_tools.device.simulator.terminal import Terminal

_MPY = b"M\x06"  # how machine code starts; the compiler gives this board all else as source
_MPY_FOR_THIS_CPU = _MPY + bytes([11 << 2 | 3])
_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag  # MicroPython never evaluates them


class Runtime:
    def __init__(self, terminal: Terminal) -> None:
        self._cpu = Cpu()
        self._mounts: dict[str, Any] = {}
        casts = viper.casts(self._cpu)
        self._built_in = modules.built_in(terminal, self._mounts, casts["ptr8"])
        self._sys, micropython = self._built_in["sys"], self._built_in["micropython"]
        self._builtins = vars(builtins) | casts
        self._builtins |= {
            "__import__": self._import,
            "print": functools.partial(print, file=terminal),
            "micropython": micropython,
            "const": micropython.const,
        }
        self.main = {"__name__": "__main__", "__builtins__": self._builtins}

    def _import(
        self, name: str, _globals: Any = None, _locals: Any = None, names: Any = (), level: int = 0
    ) -> Any:
        module = self._module(name)
        return module if names else self._module(name.partition(".")[0])

    def _module(self, name: str) -> Any:
        if found := self._sys.modules.get(name) or self._built_in.get(name.removeprefix("u")):
            return found
        parent, _, last = name.rpartition(".")
        for folder in self._module(parent).__path__ if parent else self._sys.path:
            stem = f"{folder}/{last}" if folder else last
            for path in (f"{stem}{x}.{kind}" for x in ("/__init__", "") for kind in ("py", "mpy")):
                if (content := self._read(path)) is not None:
                    module = self._execute(name, path, content)
                    if parent:
                        setattr(self._module(parent), last, module)
                    return module
        raise ImportError(f"no module named {name!r}")

    def _read(self, path: str) -> bytes | None:
        folder, _, name = path.rpartition("/")
        try:
            if filesystem := self._mounts.get(folder):
                filesystem.stat(f"/{name}")
                stream = filesystem.open(f"/{name}", "rb")
                chunk, content = bytearray(65536), bytearray()
                while count := stream.readinto(chunk):
                    content += chunk[:count]
                return bytes(content)
            return Path(path).read_bytes()
        except OSError:
            return None

    def _execute(self, name: str, path: str, content: bytes) -> ModuleType:
        module = self._sys.modules[name] = ModuleType(name)
        names = vars(module)
        names.update(__builtins__=self._builtins, __file__=path)
        names.update(__path__=[path.rpartition("/")[0]])
        try:
            if content.startswith(_MPY_FOR_THIS_CPU):
                names["run"] = self._cpu.load(content)
            elif content.startswith(_MPY):
                raise ValueError("incompatible .mpy arch")
            else:
                source, *named = content.split(b"\0", 2)
                file = named[0].decode() if named else path.lstrip("/")
                exec(compile(source, file, "exec", _LAZY_ANNOTATIONS, True), names)
        except BaseException:
            del self._sys.modules[name]
            raise
        return module
