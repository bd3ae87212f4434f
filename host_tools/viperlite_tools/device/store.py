"""The models on a board's flash: what to send, in which order, and what is safe to remove."""

from __future__ import annotations

import math
import posixpath
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from zlib import crc32

from viperlite import frame, table
from viperlite_tools.compiler.firmware import LOADER, LOADER_MARK, SOURCE_LOADER
from viperlite_tools.device.files import BoardFile, Files
from viperlite_tools.device.progress import Progress
from viperlite_tools.errors import BoardError, ModelError, UsageError

SCRATCH = ".scratch"  # no user's model can have this name
LONGEST_NAME = 64  # bytes, so that any path fits in one frame

_NAMESAKES = ("viperlite", "viperlite.py", "viperlite.mpy")
_CODE_FILE = re.compile(r"\w{1,56}_([0-9a-f]{8})\.mpy", re.ASCII)
_BLOCK_LINKS = 8  # littlefs keeps pointers in each block of a file: this many bytes on average
_BLOCKS_PER_FOLDER = 2  # littlefs's metadata pair
_SPARE_BLOCKS = 2  # for a folder that outgrows its blocks


@dataclass(frozen=True)
class Installed:
    """Paths under lib/viperlite."""

    sent: list[str]
    skipped: list[str]
    removed: list[str]
    sent_bytes: int
    check: str  # what came of trying the model on the board, in words


@dataclass(frozen=True)
class StoredModel:
    name: str
    nbytes: int
    problem: str | None  # why it would not load


def check_name(name: str) -> None:
    """A model's name is a file's name, on littlefs and on FAT."""
    if not name:
        problem = "it is empty"
    elif not name.isprintable():
        problem = "it has a character that cannot be printed"
    elif forbidden := re.search(r'[/\\:*?"<>|]', name):
        problem = f"a file's name cannot hold {forbidden[0]}"
    elif name.startswith(".") or name != name.strip():
        problem = "it starts with a dot, or starts or ends with a space"
    elif len(name.encode()) > LONGEST_NAME:
        problem = f"it has {len(name.encode())} bytes, and the limit is {LONGEST_NAME}"
    else:
        return
    raise UsageError(f"{name!r} cannot name a model: {problem}. Choose another with --name")


class ModelStore:
    def __init__(self, files: Files, lib: str, made_folders: set[str]) -> None:
        """`made_folders` keeps, for as long as the connection lasts, the folders made here."""
        self._files = files
        self._made_folders = made_folders
        self._lib = lib
        self._root = f"{lib}/viperlite"
        self._models = f"{self._root}/models"
        self._loader, self._source_loader = (f"{self._root}/{x}" for x in (LOADER, SOURCE_LOADER))
        self._upload = f"{self._root}/.viperlite-upload"

    def install(
        self,
        contents: dict[str, bytes],
        progress: Progress,
        sweep: bool,
        try_model: Callable[[str], str] | None = None,
    ) -> Installed:
        """Send the files that differ, in their order. The last is the table.

        A new table has the scratch name until `try_model` has returned.
        """
        self._check_for_conflicts()
        present = self._files.sizes(
            self._lib, self._root, self._models, self._upload, self._table_path(SCRATCH)
        )
        folders = [
            folder for folder in (self._lib, self._root, self._models) if folder not in present
        ]
        for path in (self._lib, self._root, self._models):
            if present.get(path, frame.FOLDER) != frame.FOLDER:
                raise BoardError(f"{path} on {self._files.port} is a file: rename or remove it")
        removed = self._remove_leftovers(present)
        changed = {path: data for path, data in contents.items() if not self._holds(path, data)}
        loaders = self._files.sizes(self._source_loader, *[self._loader] * (LOADER in changed))
        for path, size in loaders.items():
            if not self._is_our_loader(path, size):
                raise self._in_the_way(path)
        *_, own_table = contents
        tried = f"models/{SCRATCH}.vlt" if try_model and own_table in changed else own_table
        if changed:
            if self._shortage(changed, len(folders)):
                removed += self.sweep(keep=set(contents))
                if shortage := self._shortage(changed, len(folders)):
                    raise ModelError(shortage)
            for folder in folders:
                self._files.make_folder(folder)
                self._made_folders.add(folder)
            self._send({tried if p == own_table else p: changed[p] for p in changed}, progress)
        if self._source_loader in loaders:
            self._files.remove(self._source_loader)
            removed.append(SOURCE_LOADER)
        check = try_model(PurePosixPath(tried).stem) if try_model else "not checked"
        if tried != own_table:
            self._files.rename(f"{self._root}/{tried}", f"{self._root}/{own_table}")
        if sweep:
            removed += self.sweep(keep=set(contents))
        skipped = [path for path in contents if path not in changed]
        return Installed(list(changed), skipped, removed, sum(map(len, changed.values())), check)

    def models(self) -> list[StoredModel]:
        names = [name for name in self._model_names() if name != SCRATCH]
        return [self._describe(name) for name in names]

    def remove(self, name: str) -> None:
        names = [name for name in self._model_names() if name != SCRATCH]
        if name not in names:
            raise UsageError(
                f"there is no model {name!r} on {self._files.port}, which has "
                + (", ".join(map(repr, names)) or "none")
            )
        self._files.remove(self._table_path(name))
        self.tidy()

    def remove_scratch(self) -> None:
        self._files.remove(self._table_path(SCRATCH))

    def tidy(self) -> None:
        """Remove all that no deployed model needs; with no model left, the loader as well."""
        self._remove_leftovers(self._files.sizes(self._upload, self._table_path(SCRATCH)))
        self.sweep()
        if self._model_names():
            return
        for path, size in self._files.sizes(self._loader, self._source_loader).items():
            if self._is_our_loader(path, size):
                self._files.remove(path)
        for folder in (self._models, self._root, *self._made_folders & {self._lib}):
            if self._is_folder(folder) and not self._files.names(folder):
                self._files.remove(f"{folder}/")

    def sweep(self, keep: set[str] | None = None) -> list[str]:
        """Remove the code files that no table names."""
        needed = set(keep or ())
        for name in self._model_names():
            try:
                needed.update(self._needed_files(name)[0])
            except ValueError:
                return []  # there is no telling what this table needs
        present = self._files.names(self._root) if self._is_folder(self._root) else []
        unused = [file for file in present if file not in needed and self._is_our_code(file)]
        for file in unused:
            self._files.remove(f"{self._root}/{file}")
        return unused

    def _send(self, changed: dict[str, bytes], progress: Progress) -> None:
        done, total = 0, sum(map(len, changed.values()))

        def sent(count: int) -> None:
            nonlocal done
            done += count
            progress("flashing", done, total)

        sent(0)
        for path, data in changed.items():
            self._files.put(f"{self._root}/{path}", data, self._upload, sent)

    def _holds(self, path: str, data: bytes) -> bool:
        path = f"{self._root}/{path}"
        if self._files.sizes(path).get(path) != len(data):
            return False
        return self._files.checksum(path, len(data)) == crc32(data)

    def _shortage(self, changed: dict[str, bytes], new_folders: int) -> str | None:
        block, free = self._files.space(posixpath.dirname(self._lib) or ".")
        needed = sum(math.ceil(len(data) / (block - _BLOCK_LINKS)) for data in changed.values())
        needed += _BLOCKS_PER_FOLDER * new_folders + _SPARE_BLOCKS
        if needed <= free:
            return None
        return (
            f"the model needs {needed * block:,} bytes of flash, and {self._files.port} has "
            f"{free * block:,} free. A model that it replaces stays until the new one is whole. "
            "Make room with `viperlite list` and `viperlite remove`, or delete other files"
        )

    def _remove_leftovers(self, present: dict[str, int]) -> list[str]:
        leftovers = [path for path in (self._upload, self._table_path(SCRATCH)) if path in present]
        for path in leftovers:
            self._files.remove(path)
        return [path.removeprefix(f"{self._root}/") for path in leftovers]

    def _check_for_conflicts(self) -> None:
        """Each of these would be imported in place of the loader, or be hidden by it."""
        in_lib = ("viperlite.py", "viperlite.mpy")
        sizes = self._files.sizes(*(f"{self._lib}/{name}" for name in in_lib))
        for path, size in (self._files.sizes(*_NAMESAKES) | sizes).items():
            if path != "viperlite" or size == frame.FOLDER:
                raise self._in_the_way(path)

    def _in_the_way(self, path: str) -> BoardError:
        return BoardError(
            f"{path} on {self._files.port} was not put there by viperlite, and it takes the name "
            "that `import viperlite` needs. Rename or remove it, and try again"
        )

    def _is_our_loader(self, path: str, size: int) -> bool:
        length = len(LOADER_MARK)
        start = size - length if path == self._loader else 0
        return size >= length and self._files.read(path, start, length) == LOADER_MARK

    def _is_our_code(self, file: str) -> bool:
        """Our files are named by their CRC-32, which a user's file of a like name will not be."""
        named = _CODE_FILE.fullmatch(file)
        return bool(named) and self._files.checksum(f"{self._root}/{file}", 0) == int(named[1], 16)

    def _is_folder(self, path: str) -> bool:
        return self._files.sizes(path).get(path) == frame.FOLDER

    def _model_names(self) -> list[str]:
        files = self._files.names(self._models) if self._is_folder(self._models) else []
        return sorted(file.removesuffix(".vlt") for file in files if file.endswith(".vlt"))

    def _needed_files(self, name: str) -> tuple[list[str], int]:
        """The code files that a table names, and where in the table their list ends."""
        if len(name.encode()) > LONGEST_NAME or "\ufffd" in name:
            raise ValueError("its name is not one that viperlite gives")
        reader: Any = BoardFile(self._files, self._table_path(name))
        names = table.needed_files(reader)
        return [f"{name.removesuffix('.mpy')}.mpy" for name in names], reader.position

    def _describe(self, name: str) -> StoredModel:
        path = self._table_path(name)
        size = self._files.sizes(path).get(path, 0) if len(name.encode()) <= LONGEST_NAME else 0
        try:
            code, rest = self._needed_files(name)
        except ValueError as problem:
            return StoredModel(name, size, str(problem))
        preamble = self._files.read(path, 0, table.PREAMBLE_BYTES)
        if self._files.checksum(path, size, rest) != struct.unpack(table.PREAMBLE, preamble)[-1]:
            return StoredModel(name, size, "its table fails its checksum")
        present = self._files.names(self._root)
        for file in code:
            if file not in present or not self._is_our_code(file):
                return StoredModel(name, size, f"{file} is missing or damaged")
        return StoredModel(name, size, None)

    def _table_path(self, name: str) -> str:
        return f"{self._models}/{name}.vlt"
