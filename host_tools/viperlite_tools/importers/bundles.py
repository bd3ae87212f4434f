"""The files of a download, from a folder or from a zip that stays packed."""

import functools
import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from viperlite_tools.errors import Malformed, ModelError
from viperlite_tools.graph import limits
from viperlite_tools.importers.source import ModelFile

_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)

Wanted = Callable[[PurePosixPath], bool]


@dataclass(frozen=True)
class Entry:
    path: PurePosixPath
    nbytes: int
    read: Callable[[], bytes]

    @classmethod
    def of(cls, file: Path, root: Path) -> "Entry":
        path = PurePosixPath(file.relative_to(root).as_posix())
        return cls(path, file.stat().st_size, file.read_bytes)


def is_bundle(source: ModelFile) -> bool:
    return source.content.startswith(b"PK\3\4") or (not source.content and source.path.is_dir())


@contextmanager
def reading() -> Iterator[None]:
    """Entries are listed and read within this, which explains what goes wrong."""
    try:
        yield
    except _UNREADABLE as error:
        raise Malformed(f"the zip cannot be read ({error})") from None
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from None


def entries(source: ModelFile, is_wanted: Wanted) -> list[Entry]:
    found = _in_zip(source) if source.content else _in_folder(source.path.resolve(), is_wanted)
    # macOS adds a "._" twin of each file.
    return [each for each in found if is_wanted(each.path) and not each.path.name.startswith(".")]


def _in_folder(root: Path, is_wanted: Wanted) -> Iterator[Entry]:
    for count, (folder, children, names) in enumerate(os.walk(root)):
        if count == limits.MAX_FOLDERS:
            raise ModelError(f"{root} has over {count:,} folders. Give the export's own folder")
        children[:] = [name for name in children if not name.startswith(".")]
        for file in (Path(folder, name) for name in sorted(names)):
            if is_wanted(PurePosixPath(file.relative_to(root).as_posix())) and file.is_file():
                yield Entry.of(file, root)


def _in_zip(source: ModelFile) -> Iterator[Entry]:
    archive = zipfile.ZipFile(io.BytesIO(source.content))

    def read(member: zipfile.ZipInfo) -> bytes:
        # Only these two methods unpack no more than they are asked for.
        if member.flag_bits & 1 or member.compress_type not in (0, zipfile.ZIP_DEFLATED):
            raise ModelError(
                f"{source.path.name} has a password or an unusual compression: "
                "unpack it, and give the folder"
            )
        with archive.open(member) as file:
            return file.read(member.file_size)

    for member in archive.infolist():
        path = PurePosixPath(member.filename.replace("\\", "/"))
        yield Entry(path, member.file_size, functools.partial(read, member))
