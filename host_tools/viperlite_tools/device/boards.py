"""The descriptions in boards/*.toml."""

import os
import re
import sys
import tomllib
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, get_args

from viperlite_tools.compiler.firmware import ARCHITECTURES
from viperlite_tools.errors import UsageError

_PACKAGE = Path(__file__).resolve().parents[1]
_IN_WHEEL = _PACKAGE / "board_data"
FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parents[1] / "boards"
_MOST_INTERNAL_RAM = 1 << 19
_IN_WORDS: dict[Any, str] = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list[str]: "a list of texts",
    list[int]: "a list of whole numbers",
}


@dataclass(frozen=True)
class BoardDescription:
    name: str
    title: str
    arch: str
    heap_bytes: int  # free after a soft reset
    largest_buffer: int
    machine: str = ""
    filesystem_bytes: int = sys.maxsize
    firmware_bytes: int = 0  # the part of the flash that is not the filesystem
    psram_erratum: bool = False  # as on an ESP32 before revision 3 with PSRAM
    usb_ids: list[str] = field(default_factory=list[str])  # "vendor:product" in hexadecimal
    window: int = 256  # the bytes that may be on their way to the board without an answer
    # An ESP32's free RAM outside the heap, for machine code, drivers and the heap's growth.
    # `heap_bytes` counts the largest, as gc.mem_free() does.
    system_blocks: list[int] = field(default_factory=list[int])


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def load(
    board: str | os.PathLike[str], heap: int | None = None, flash_size: int | None = None
) -> BoardDescription:
    """One of ours by its name, or a user's file. `heap` stands for its own, in one piece."""
    path = FOLDER / f"{board}.toml" if board in names() else Path(board)
    if path.suffix.lower() != ".toml":
        raise UsageError(
            f"there is no board {str(board)!r}; choose one of {', '.join(names())}, or a FILE.toml"
        )
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read {path}, which should be TOML in UTF-8: {error}") from None
    if heap is not None:
        given |= {"heap_bytes": heap, "largest_buffer": heap, "system_blocks": []}
    if problem := _problem(given):
        raise UsageError(f"{path} {problem}. See docs/boards.md")
    defaults = {
        "title": path.stem,
        "largest_buffer": given["heap_bytes"],
        "psram_erratum": _may_have_the_erratum(given),
    }
    description = BoardDescription(path.stem, **defaults | given)
    if flash_size is None:
        return description
    return replace(description, filesystem_bytes=max(0, flash_size - description.firmware_bytes))


def _may_have_the_erratum(given: dict[str, Any]) -> bool:
    has_psram = given["heap_bytes"] > _MOST_INTERNAL_RAM
    is_later_chip = re.search(r"with ESP32.?S[23]", given.get("machine", ""))
    return given["arch"] == "xtensawin" and has_psram and not is_later_chip


def _problem(given: dict[str, Any]) -> str | None:
    kinds = {field.name: field.type for field in fields(BoardDescription)[1:]}
    for key in ("arch", "heap_bytes"):
        if key not in given:
            return f"has no {key}"
    for key, value in given.items():
        if key not in kinds:
            return f"has {key}, which is none of {', '.join(kinds)}"
        (item,) = get_args(kinds[key]) or [None]
        is_right = type(value) is (list if item else kinds[key])
        if not is_right or (item and any(type(each) is not item for each in value)):
            return f"has {key} = {value!r}, and takes {_IN_WORDS[kinds[key]]}"
    if given["arch"] not in ARCHITECTURES.values():
        return f"has arch = {given['arch']!r}; choose one of {', '.join(ARCHITECTURES.values())}"
    if given.get("psram_erratum") and given["arch"] != "xtensawin":
        return "has psram_erratum, which only an ESP32, with arch = 'xtensawin', can have"
    return None


def recognise(machine: str) -> BoardDescription | None:
    """The description of the board whose firmware calls itself `machine`."""
    return next((b for b in map(load, names()) if fnmatchcase(machine, b.machine)), None)
