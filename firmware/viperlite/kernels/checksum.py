"""zlib's CRC-32 of whole words, for `load()`. MicroPython's own takes three times as long."""

from viperlite.kernels.language import Address, Record, ptr32, uint, unroll, viper

# The record's words that the caller sets.
CHUNK = 0
REMAINDERS = 1
CHUNK_BYTES = 2

REMAINDERS_BYTES = 1028
SO_FAR_AT = 1024


class Checksum(Record):
    chunk: Address
    remainders: Address  # zeros at first; and after them the checksum so far
    chunk_bytes: int


@viper
def run(p: Checksum) -> None:
    remainders = ptr32(p.remainders)
    if remainders[1] == 0:
        for byte in range(256):
            value = byte
            for _ in range(8):
                value = int(uint(value) >> 1) ^ (0xEDB8 << 16 | 0x8320) & 0 - (value & 1)
            remainders[byte] = value
    total = remainders[SO_FAR_AT // 4] ^ -1
    at = p.chunk
    end = at + (p.chunk_bytes & -4)
    while at - end:
        total ^= ptr32(at)[0]
        for _ in unroll(4):
            total = remainders[total & 255] ^ int(uint(total) >> 8)
        at += 4
    remainders[SO_FAR_AT // 4] = total ^ -1
