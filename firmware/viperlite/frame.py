"""The serial frames, for the board and the host alike. See docs/protocol.md."""

from __future__ import annotations

import struct
from binascii import crc32

MARKER = b"#V"  # a REPL that is sent a request by mistake takes it for a comment
REQUEST = "<BIIH"  # command, sequence number, and the start and length wanted of its result
REQUEST_BYTES = 11
REPLY = "<BIIIH"  # status, sequence number, result's length, and the start and length carried
REPLY_BYTES = 15
CHECKSUM = "<I"
CHECKSUM_BYTES = 4

# A request is one line, with nothing in it that interrupts the board or makes a REPL act.
ESCAPES = (
    (b"\x03", b"\xc1c"),
    (b"\x04", b"\xc1d"),
    (b"\n", b"\xc1j"),
    (b"\r", b"\xc1m"),
    (b"\xc1", b"\xc1x"),
)

# Statuses.
DONE = 0
FAILED = 1  # the result is the traceback
UNREADABLE = 2  # in place of a sequence number, the CRC-32 of the line that was no request
STARTED = 3
STOPPED = 4

# Commands. Ctrl-C waits for one to finish, unless INTERRUPTIBLE is added to it.
STOP = 0
SIZES = 1
LIST = 2
SPACE = 3
READ_FILE = 4
CHECK_FILE = 5
MAKE_FOLDER = 6
CREATE = 7
APPEND = 8
COMMIT = 9
REMOVE = 10
LOAD = 11
UNLOAD = 12
RESET = 13
WRITE = 14
READ = 15
INVOKE = 16
RUN_LAYER = 17
TIME = 18
INTERRUPTIBLE = 0x80

# The numbers that lead a command's argument, or that make up its result.
PAIR = "<II"
PAIR_BYTES = 8
PLACE = "<HII"  # region, offset, length
PLACE_BYTES = 10
TIMING = "<BBHH"  # by layer, count instructions, runs, inputs to restore between runs
SAMPLE = "<IIB"  # ticks, ticks that reading the clock took, ready
LOADED = "<III"  # bytes of heap, ticks, bytes streamed in each run
MISSING = -1  # in place of a size
FOLDER = -2
TICKS_MASK = 0x3FFFFFFF  # where a board's clocks wrap


def pack_request(command: int, sequence: int, start: int, length: int, argument: bytes) -> bytes:
    body = MARKER + struct.pack(REQUEST, command, sequence, start, length) + argument
    line = body + struct.pack(CHECKSUM, crc32(body))
    for plain, escaped in reversed(ESCAPES):
        line = line.replace(plain, escaped)
    return line + b"\n"


def unpack_request(line: bytes) -> tuple[tuple[int, ...], bytes] | None:
    """The header's fields and the argument, or None if the line is not an intact request."""
    for plain, escaped in ESCAPES:
        line = line.replace(escaped, plain)
    start, end = len(MARKER) + REQUEST_BYTES, len(line) - CHECKSUM_BYTES - 1
    if end < start or crc32(memoryview(line)[:end]) != struct.unpack_from(CHECKSUM, line, end)[0]:
        return None
    return struct.unpack_from(REQUEST, line, len(MARKER)), line[start:end]


def wrap_reply(
    status: int, sequence: int, total: int, start: int, part: bytes | memoryview
) -> tuple[bytes, bytes]:
    """What goes before and after `part`, which is sent as it is, straight from the arena."""
    header = MARKER + struct.pack(REPLY, status, sequence, total, start, len(part))
    # The newline lets the host notice a lost byte at once, by the checksum.
    return header, struct.pack(CHECKSUM, crc32(part, crc32(header))) + b"\n"
