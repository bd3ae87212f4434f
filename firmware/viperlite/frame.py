"""The serial frames, for the board and the host alike. See docs/protocol.md."""

from __future__ import annotations

import struct
from binascii import crc32
from typing import Any

from viperlite.kernels.language import ptr8, viper

LINE_MARKER = b"#"  # a REPL that is sent a request by mistake takes it for a comment
REPLY_MARKER = b"#V"
POLL = b"#ok?"  # then a tag of one byte and a newline
REQUEST = "<BIIH"  # command, sequence number, and the start and length wanted of its result
REQUEST_BYTES = 11
REPLY = "<BIIIH"  # status, sequence number, result's length, and the start and length carried
REPLY_BYTES = 15
CHECKSUM = "<I"
CHECKSUM_BYTES = 4

# A request is one line, with nothing in it that interrupts the board, makes a REPL run code, or
# passes for a marker if the true one is lost. Its bytes are flipped first, so that those to escape
# are not small numbers, which weights mostly are.
FLIP = 0x80
ESCAPE = 0xC1
ESCAPED = b"\xc1\x03\x04\n\r#"  # each goes as ESCAPE, then itself with ESCAPE_FLIP
ESCAPE_FLIP = 0x40

# After its marker, a request says in two letters, "Aa" for none, how many blocks the board may
# read without looking for the newline. The last bytes are left out, in case some get lost.
BLOCK_BYTES = 256
MOST_BLOCKS = 16
UPPER_A = 0x41
LOWER_A = 0x61

# Statuses.
DONE = 0
FAILED = 1  # the result is the traceback
UNREADABLE = 2  # a damaged request
POLLED = 3  # with the poll's tag in place of a sequence number
STARTED = 4
STOPPED = 5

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
RUN_TO_STOP = 17
TIME = 18
COLLECT = 19
RENAME = 20
INTERRUPTIBLE = 0x80

# The numbers that lead a command's argument, or that make up its result.
PAIR = "<II"
PAIR_BYTES = 8
PLACE = "<HII"  # region, offset, length
PLACE_BYTES = 10
# Stops to time, or 0 for whole runs; resume a run; count instructions; runs; inputs to restore;
# idle: go from stop to stop with calls that do nothing.
TIMING = "<BBBHHB"
SAMPLE = "<IIB"  # ticks, ticks that reading the clock took, ready
# After each sample, where instructions are counted: those, cycles, bus time in ns, flash calls.
COUNTS = "<QQQQ"
LOADING = "<Bb"  # count instructions; stream: 0, 1, or -1 to leave it to load()
LOADING_BYTES = 2
LOADED = "<III"  # bytes of heap, ticks, bytes streamed in each run
MISSING = -1  # in place of a size
FOLDER = -2
TICKS_MASK = 0x3FFFFFFF  # where a board's clocks wrap


def pack_request(command: int, sequence: int, start: int, length: int, argument: bytes) -> bytes:
    body = struct.pack(REQUEST, command, sequence, start, length) + argument
    line = bytes(byte ^ FLIP for byte in body + struct.pack(CHECKSUM, crc32(body)))
    for byte in ESCAPED:
        line = line.replace(bytes((byte,)), bytes((ESCAPE, byte ^ ESCAPE_FLIP)))
    blocks = min(max(len(line) - 16, 0) // BLOCK_BYTES, MOST_BLOCKS)
    return LINE_MARKER + bytes((UPPER_A + blocks, LOWER_A + blocks)) + line + b"\n"


@viper
def _unescape(line: ptr8, end: int) -> int:
    """Undo the escapes and the flip in place. Returns the length left."""
    length = 0
    at = 0
    while at < end:
        byte = line[at]
        at += 1
        if byte == ESCAPE:
            byte = line[at] ^ ESCAPE_FLIP
            at += 1
        line[length] = byte ^ FLIP
        length += 1
    return length


def read_request(incoming: Any) -> tuple[tuple[int, ...], bytearray] | int | None:
    """On the board, after a marker: a header's fields and the argument, a poll's tag, or None."""
    first, second = incoming.read(2)
    blocks = first - UPPER_A
    line: Any = bytearray()
    if blocks == second - LOWER_A and 0 < blocks <= MOST_BLOCKS:
        line = bytearray(blocks * BLOCK_BYTES)
        incoming.readinto(line)
    line += incoming.readline()
    if len(line) == 3 and bytes((first, second, line[0])) == POLL[1:]:
        return line[1]
    end = _unescape(line, len(line) - 1) - CHECKSUM_BYTES
    if end < REQUEST_BYTES:
        return None
    if crc32(memoryview(line)[:end]) != struct.unpack_from(CHECKSUM, line, end)[0]:
        return None
    return struct.unpack_from(REQUEST, line), line[REQUEST_BYTES:end]


def wrap_reply(
    status: int, sequence: int, total: int, start: int, part: bytes | memoryview
) -> tuple[bytes, bytes]:
    """What goes before and after `part`, which is sent as it is, straight from the arena."""
    header = REPLY_MARKER + struct.pack(REPLY, status, sequence, total, start, len(part))
    # The newline lets the host notice a lost byte at once, by the checksum.
    return header, struct.pack(CHECKSUM, crc32(part, crc32(header))) + b"\n"
