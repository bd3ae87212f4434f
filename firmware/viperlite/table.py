"""The model table's format, for the board and the host alike. See docs/table-format.md."""

from __future__ import annotations

from binascii import crc32
from typing import TYPE_CHECKING, Any, Protocol

from viperlite.kernels.language import inline

if TYPE_CHECKING:

    class Source(Protocol):
        def readinto(self, buffer: Any, /) -> int | None: ...
        def seek(self, offset: int, /) -> Any: ...
        def tell(self) -> int: ...

    class File(Source, Protocol):
        """A binary file, as both Pythons have it."""

        def read(self, size: int, /) -> bytes: ...
        def readline(self) -> bytes: ...
        def seek(self, offset: int, whence: int = 0, /) -> int: ...
        def close(self) -> None: ...


MAGIC = b"VLTB"
VERSION = 3

# The preamble and the file names after it are the same in every version, present and future.
PREAMBLE = "<4sHHII"  # magic, version, bytes of names, CRC-32 of the names, CRC-32 of the rest
PREAMBLE_BYTES = 16

# From here on, a position counts from the header.
# A schedule is the list of steps for one number of cores. Its position is 0 if it was left out.
# The header has the default number of cores, and then positions: of the schedules for 1 and for 2,
# of the state, and of the modules shortcut.py, sectors.py and kernels/checksum.py, or 0.
HEADER = "<IIIHHHH"
HEADER_BYTES = 20
MODULE = "<II"  # before a .mpy: its bytes, and its CRC-32
MODULE_BYTES = 8
SECTIONS = "<III"  # a schedule's bytes of description, of steps and of stops
SECTIONS_BYTES = 12
STEP = "<HHHBB"  # flags, kernel, block, words in the record, addresses among them
STEP_BYTES = 8  # a step with no words repeats another: "kernel" counts the steps that have some
ADDRESS = "<HHII"  # word of the record, region, offset, bytes that belong to it from there
ADDRESS_BYTES = 12
STOP_ENTRY = "<HI"  # the layer's index, and where its line of JSON is, counted from the last stop
STOP_ENTRY_BYTES = 6
NO_BLOCK = 0xFFFF
BLOCK_REGION = 0xFFFF  # the step's own block of constants

# A step's flags.
STOP = 1  # a traced run stops after it
PAUSE = 2  # Ctrl-C gets its turn before it
BESIDE = 4  # the second core takes it, while the first takes the next
OPTIONAL = 16  # it is left out unless its block is in RAM, and a later step does its work
CONTROL = 8  # it calls no kernel, and its "kernel" is one of these:
RESTORE = 0
PATCH = 1
LOOP = 2
AGAIN = 3

LOADING_BYTES = 7000  # of heap, that `load()` gives back at its end
SMALL_BYTES = 2048  # an arena or weights up to this are not worth measuring the heap for
# More weights stay in RAM only if they leave this much of the heap to the rest of the program.
HEAP_RESERVE = 32768
# And on an ESP32 this much of the system's RAM, in one piece, to drivers such as I2S.
DRIVER_RESERVE = 16000
# There, this much of HEAP_RESERVE must be free without taking from the drivers' reserve.
UNCONTESTED_RESERVE = 22528  # so that a microphone's buffer of 16,000 finds a gap
EXTRA_GROWTH = 16384  # `load()` may have that heap grow by this much more than it would


def spare_growth(heap: int, block: int) -> int:
    """How far an ESP32's heap can grow into a free system block, and leave DRIVER_RESERVE.

    The heap doubles each time that it is full, or else takes all that is left of the block.
    """
    growth = 0
    while (2 * growth + heap) * 128 // 125 + DRIVER_RESERVE <= block:  # with the GC's tables
        growth += growth + heap
    return growth


def most_growth(block: int) -> int:
    """The largest region of heap that leaves DRIVER_RESERVE, with the collector's tables."""
    return (block - DRIVER_RESERVE) * 31 // 32 - 1024


def larger_growth(heap: int, block: int) -> int:
    """How far `load()` may have the heap grow in place of doubling, to hold all weights."""
    return min(heap + EXTRA_GROWTH, most_growth(block)) if spare_growth(heap, block) else 0


@inline
def fingerprint_of(words: Any, count: int) -> int:
    """A hash of the first of `count` words, and of every 256th from the end.

    That is enough to notice a replaced file, because flash changes in whole sectors.
    """
    total = words[0] if count else 0
    index = count - 1
    while index > 0:
        total = total * 31 + words[index]
        index -= 256
    return (total >> 16 & 0xFFFF ^ total) & 0xFFFFFFF


def damage(name: str, problem: object) -> ValueError:
    return ValueError("model %r is damaged, %s: flash it again" % (name, problem))


def needed_files(stream: File) -> list[str]:
    """The code files that a table names. Leaves `stream` just after them."""
    if stream.read(6)[:4] != MAGIC:
        raise ValueError("it is not a viperlite table")
    rest = stream.read(10)  # of PREAMBLE: to import `struct` would search the filesystem for it
    names = stream.read(int.from_bytes(rest[:2], "little"))
    if not names or crc32(names) != int.from_bytes(rest[2:6], "little"):
        raise ValueError("its list of files fails its checksum")
    return names.decode().split()


def checksum_of_rest(stream: Source, chunk: memoryview, checksum: int) -> int:
    """A CRC-32, continued over all that is left in `stream`."""
    while count := stream.readinto(chunk):
        checksum = crc32(chunk[:count], checksum)
    return checksum
