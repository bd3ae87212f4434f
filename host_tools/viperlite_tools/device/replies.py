"""Finds the intact replies among whatever a board sends."""

import struct
from dataclasses import dataclass
from zlib import crc32

from viperlite import frame

_HEADER_BYTES = len(frame.REPLY_MARKER) + frame.REPLY_BYTES
_EMPTY_REPLY_BYTES = _HEADER_BYTES + frame.CHECKSUM_BYTES
_TEXT_KEPT = 1024


@dataclass(frozen=True)
class Reply:
    status: int
    sequence: int
    total: int
    start: int
    part: bytes


class ReplyReader:
    def __init__(self) -> None:
        self.received = 0
        self.text = b""  # the latest of what lay between the frames: log lines, or a REPL's echo
        self._buffer = b""
        self._damaged = False

    @property
    def missing(self) -> int:
        """How many more bytes the next reply takes, at least."""
        return max(1, self._end(0) - len(self._buffer))

    def is_within_frame(self) -> bool:
        return self._buffer.startswith(frame.REPLY_MARKER)

    def has_heard(self, text: bytes) -> bool:
        """Between frames, or in an unfinished one, whose length may be damaged."""
        return text in self.text + self._buffer

    def take_damage(self) -> bool:
        """Whether a damaged frame has come since the last call."""
        damaged, self._damaged = self._damaged, False
        return damaged

    def forget_text(self) -> None:
        self.text, self._damaged = b"", False

    def feed(self, data: bytes) -> list[Reply]:
        self.received += len(data)
        self._buffer += data
        replies = []
        # Every marker is tried, so that a damaged length cannot hide the frames after it.
        at = self._buffer.find(frame.REPLY_MARKER)
        while at >= 0:
            if reply := self._decode(at):
                replies.append(reply)
                end = self._end(at)
                self._skip(at)
                self._buffer = self._buffer[end - at :]
                at = -1
            at = self._buffer.find(frame.REPLY_MARKER, at + 1)
        self._skip_to_unfinished_frame()
        return replies

    def _skip_to_unfinished_frame(self) -> None:
        """Drop text, and frames that have come in full: the intact ones have been taken."""
        while (at := self._buffer.find(frame.REPLY_MARKER)) >= 0:
            if self._end(at) > len(self._buffer):
                self._skip(at)
                return
            self._skip(at + len(frame.REPLY_MARKER))
        # The last byte may be the first half of a marker.
        self._skip(len(self._buffer.removesuffix(frame.REPLY_MARKER[:1])))

    def _end(self, at: int) -> int:
        """Where the frame that starts at `at` ends, as far as its header can be believed."""
        if len(self._buffer) < at + _HEADER_BYTES:
            return at + _EMPTY_REPLY_BYTES
        status, _, total, _, length = self._header(at)
        plausible = status <= frame.STOPPED and length <= total
        return at + _EMPTY_REPLY_BYTES + (length if plausible else 0)

    def _header(self, at: int) -> tuple[int, ...]:
        return struct.unpack_from(frame.REPLY, self._buffer, at + len(frame.REPLY_MARKER))

    def _decode(self, at: int) -> Reply | None:
        end = self._end(at)
        if end > len(self._buffer):
            return None
        body = self._buffer[at : end - frame.CHECKSUM_BYTES]
        if struct.unpack_from(frame.CHECKSUM, self._buffer, at + len(body))[0] != crc32(body):
            return None
        status, sequence, total, start, _ = self._header(at)
        return Reply(status, sequence, total, start, body[_HEADER_BYTES:])

    def _skip(self, count: int) -> None:
        skipped, self._buffer = self._buffer[:count], self._buffer[count:]
        self._damaged |= frame.REPLY_MARKER in skipped
        self.text = (self.text + skipped)[-_TEXT_KEPT:]
