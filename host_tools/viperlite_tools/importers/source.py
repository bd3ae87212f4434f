"""What an importer is given."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from viperlite_tools.errors import ModelError
from viperlite_tools.graph import limits


@dataclass(frozen=True)
class ModelFile:
    path: Path
    content: bytes = field(repr=False)  # empty for a folder
    is_on_disk: bool = False  # so that the files beside `path` are its neighbours

    @property
    def is_text(self) -> bool:
        return b"\0" not in self.content[:1024]

    @classmethod
    def load(cls, path: Path) -> ModelFile:
        """Read a file, unless it is past the size limit."""
        try:
            if path.is_dir():
                return cls(path, b"", True)
            check_file_size(path.name, path.stat().st_size)
            with path.open("rb") as file:
                return cls(path, file.read(limits.MAX_FILE_BYTES + 1), True)  # a pipe has no size
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None


def check_file_size(name: str, size: int) -> None:
    if size > limits.MAX_FILE_BYTES:
        raise ModelError(
            f"{name} has {size:,} bytes and the limit is {limits.MAX_FILE_BYTES:,}: "
            "no board could hold it, so use a smaller model"
        )
