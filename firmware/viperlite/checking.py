"""The first stage of `load()`: checks a table, and finds its schedule for a number of cores."""

from __future__ import annotations

import json
import re
import struct
import sys
from binascii import crc32
from typing import TYPE_CHECKING, Any

from viperlite.chip import identify_chip
from viperlite.kernels.language import MAY_BE_ESP32
from viperlite.table import (
    HEADER,
    HEADER_BYTES,
    PREAMBLE,
    PREAMBLE_BYTES,
    SECTIONS,
    SECTIONS_BYTES,
    STOP_ENTRY_BYTES,
    VERSION,
    checksum_of_rest,
    damage,
)

if TYPE_CHECKING:
    from viperlite.embedded import Code


def check(code: Code, routine: Any, cores: int | None) -> dict[str, Any]:
    """The description of a table whose version, checksum and chip are right.

    It gains the number of cores, and where the table's parts are. `routine` is steps.Routine.
    """
    name, file, start = code.name, code.file, code.start
    file.seek(0)
    _, version, _, _, checksum = struct.unpack(PREAMBLE, file.read(PREAMBLE_BYTES))
    if version != VERSION:
        raise damage(name, "it claims format %d, not %d" % (version, VERSION))
    file.seek(start)
    head = file.read(HEADER_BYTES)
    header = struct.unpack(HEADER, head)
    # Each byte is summed by the way that it will be read.
    source, total = (header[4] and _by_sectors(code, routine, head)) or (file, None)
    if total != checksum:
        source = file
        file.seek(start)
        if checksum_of_rest(file, memoryview(bytearray(512)), 0) != checksum:
            raise damage(name, "its table fails its checksum")
    code.checked = source
    cores = header[0] if cores is None else cores
    if cores not in (1, 2):
        raise ValueError("cores must be 1 or 2")
    if not header[cores]:
        raise ValueError(
            "model %r cannot run with cores=%d: " % (name, cores)
            + (
                "flash it with --cores %d" % cores
                if sys.platform == "rp2" and not MAY_BE_ESP32
                else "there is a second core only on an RP2040 or RP2350 with Arm firmware"
            )
        )
    file.seek(start + header[cores])
    text, steps, stops = struct.unpack(SECTIONS, file.read(SECTIONS_BYTES))
    description = json.loads(file.read(text))
    _check_chip(name, description.pop("chips"), description.pop("fenced"))
    description["block_starts"] = [start + at for at in description["block_starts"]]
    description["cores"], description["source"] = cores, source
    description["state_at"] = start + header[3]
    description["steps_at"] = at = file.tell()
    description["stops"] = range(at + steps, at + steps + stops, STOP_ENTRY_BYTES)
    if at + steps + stops > file.seek(0, 2):
        raise damage(name, "its sections do not add up to its size")
    return description


def _check_chip(name: str, chips: str, is_fenced: bool) -> None:
    machine = sys.implementation._machine
    if MAY_BE_ESP32:
        machine, has_erratum = identify_chip()
        if has_erratum and not is_fenced:
            raise ValueError(
                "model %r lacks the workaround that this ESP32's PSRAM needs: flash it again, "
                "or compile it with --board esp32_psram" % name
            )
    if not re.search(chips, machine):
        raise ValueError(
            "model %r was compiled for another chip than this %s: flash it again" % (name, machine)
        )


def _by_sectors(code: Code, routine: Any, head: bytes) -> tuple[Any, int] | None:
    file = code.file
    _, for_one, for_two, _, shortcut_at, sectors_at, kernel_at = struct.unpack(HEADER, head)
    reader = code.module(sectors_at)
    summer = kernel_at and routine(code.module(kernel_at), [0, 0, 0])
    shortcut = code.module(shortcut_at, False)
    file.seek(code.start + HEADER_BYTES)
    stop = code.start + (for_one or for_two)
    return shortcut.summed_sectors(file, reader, summer, stop, crc32(head))
