"""Ends a GATHER from a large table, and reads from flash the rows that are not in RAM.

The loader has left out the steps of take_rows.py that would have streamed their blocks. A few rows
are read at a time: a bundle. Each has a fingerprint, for the reason that reading.py gives.
"""

from __future__ import annotations

import struct
from typing import TYPE_CHECKING, Any

from viperlite.kernels.elements import move
from viperlite.kernels.index_fault import IndexFault, out_of_range, report
from viperlite.kernels.language import Address, inline, ptr8, ptr16, ptr32, uint, viper
from viperlite.kernels.take_rows import index_at

if TYPE_CHECKING:
    from viperlite.binding import Binder
    from viperlite.reading import Table

BLOCKS_AT = 12  # where the record has `blocks`


class ReadRows(IndexFault):
    blocks: int
    block_rows: int
    bundle_rows: int
    row_bytes: int
    count: int  # of indices
    indices: Address
    dst: Address
    fingerprints: Address  # a uint16 for each bundle
    bundle: Address  # scratch


@inline
def fingerprint_of_ends(first: int, last: int) -> int:
    """Of a bundle's words. It lies in two sectors at most."""
    return (first >> 16 ^ first) * 31 + (last >> 16 ^ last) & 0xFFFF


@viper
def run(p: ReadRows, *, width: int, words: int) -> None:
    """Where the whole table is in RAM."""
    report(p)


@viper
def read_rows(job: Any, *, width: int, words: int) -> None:
    p = ReadRows(int(job[0]) << 2)
    table = job[1]
    starts = ptr32(job[3])
    bundle_bytes = p.bundle_rows * p.row_bytes
    weights = table.source.tell()
    held = -1
    for position in range(p.count):
        index = index_at(ptr32(p.indices), position, words)
        if uint(index) >= uint(p.length):
            out_of_range(p.layer, position, p.length)
        block = index // p.block_rows
        if starts[block]:
            bundle = index // p.bundle_rows
            first = bundle * p.bundle_rows
            if bundle != held:
                read(table, starts[block] + (first - block * p.block_rows) * p.row_bytes, job[2])
                last = ptr32(p.bundle + bundle_bytes - 4)[0]
                if fingerprint_of_ends(ptr32(p.bundle)[0], last) != ptr16(p.fingerprints)[bundle]:
                    raise table.replaced()
                held = bundle
            src = ptr8((index - first) * p.row_bytes + p.bundle)
            dst = ptr8(position * p.row_bytes + p.dst)
            for element in range(p.row_bytes // width):
                move(dst, src, element, width)
    table.seek(weights)


def read(table: Table, position: int, buffer: memoryview) -> None:
    try:
        table.seek(position)
        table.readinto(buffer)
    except OSError:
        raise table.replaced()


def bind_step(record: memoryview, views: list[memoryview], _: Any, binder: Binder) -> Any:
    address = binder.steps.word_address(record)
    starts = binder.left_out[-struct.unpack_from("<I", record, BLOCKS_AT)[0] :]
    if not any(starts):
        return run, address
    return read_rows, (
        address,
        binder._table,
        views[-1],
        struct.pack("<%dI" % len(starts), *starts),
    )
