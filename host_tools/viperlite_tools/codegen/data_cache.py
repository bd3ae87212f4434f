"""The cache behind which an ESP32-S3 with PSRAM has its whole heap."""

import re

CACHE_BYTES, LINE_BYTES = 32768, 32
LINE_NANOSECONDS = {"octal": 517, "quad": 1179}  # to fetch one, or to write it back
LINE_CYCLES = 150  # for choices, so that a board gets the same plan whichever PSRAM it has
_MOST_INTERNAL_RAM = 1 << 19


def psram_of(machine: str, heap_bytes: int) -> str | None:
    """An S3's kind of PSRAM. Stock firmware finds quad by itself, and names its octal build."""
    if heap_bytes <= _MOST_INTERNAL_RAM or not re.search("with ESP32.?S3", machine):
        return None
    return "octal" if "SPIRAM" in machine else "quad"
