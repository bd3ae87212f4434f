"""What a board says about itself, and whether viperlite can run on it."""

import posixpath
import re
from dataclasses import dataclass, field
from typing import Literal

from viperlite_tools.compiler.firmware import ARCHITECTURES, MPY_VERSION, SIMULATOR, chip_source
from viperlite_tools.device import boards
from viperlite_tools.device.console import DOWNLOAD, SMALLEST_WINDOW, Console
from viperlite_tools.device.watchdog import RP2_NAME
from viperlite_tools.errors import BoardError

Clock = Literal["us", "cycles", "instructions"]

OLDEST_FIRMWARE = (1, 23)
_DESKTOP_WINDOW = 4096
_NEVER_EXECUTABLE = 0xA000_0000  # from here up, in a Cortex-M's memory map
_SYSTEM_BLOCKS = "try:import esp32 as _e;_b=_e.idf_heap_info(_e.HEAP_DATA)\nexcept:_b=[]"


@dataclass(frozen=True)
class BoardInfo:
    arch: str
    version: str
    machine: str
    free_heap: int  # after a soft reset
    free_flash: int  # on connecting
    filesystem_bytes: int
    emulated: bool
    clock: Clock  # the unit of its timings
    window: int
    system_blocks: list[int] = field(default_factory=list[int])  # as in a board's description
    psram_erratum: bool = False
    lib: str = "lib"  # the folder that `import` searches, and `mip` installs to

    @property
    def heap_bytes(self) -> int:
        return self.free_heap

    @property
    def largest_buffer(self) -> int:
        """The most that one allocation can take.

        An ESP32's free heap is in two parts: what MicroPython has, and the system's largest block,
        into which it can grow. The collector's tables take a fortieth of that block.
        """
        block = max(self.system_blocks, default=0)
        return max(self.free_heap - block, block * 39 // 40)


def probe(console: Console) -> BoardInfo:
    implementation = "from sys import implementation as _i,platform as _p"
    name, version, mpy, platform = console.ask(
        '(_i.name,_i.version[:3],getattr(_i,"_mpy",0),_p)', implementation
    )
    machine = console.ask(RP2_NAME if platform == "rp2" else 'getattr(_i,"_machine","")')
    _refuse_if_it_would_crash(console, machine, version)
    arch = native_architecture(console.name, name, version, mpy)
    free_heap = console.ask("_g.mem_free()", "import gc as _g,uos as _o;_g.collect()")
    lib = _lib_folder(console)
    filesystem = console.ask(f"_o.statvfs({posixpath.dirname(lib) or '.'!r})")
    clock: Clock = "us"
    emulated = platform == "qemu"
    if emulated and console.ask('__import__("utime").ticks_cpu()'):
        clock = "instructions"
    # A real RP2040 reads its id from the flash chip, which the emulators do not have.
    if platform == "rp2" and not any(console.ask('__import__("umachine").unique_id()')):
        emulated, clock = True, "cycles"
    is_esp32 = platform == "esp32" or "ESP32" in machine
    blocks = console.ask("_b", f"exec({_SYSTEM_BLOCKS!r})") if is_esp32 else []
    psram_erratum = False
    if is_esp32 and arch == "xtensawin":
        console.stage("_m", chip_source())
        machine, psram_erratum = console.ask('_b["identify_chip"]()', "_b={};exec(bytes(_m),_b)")
        console.ask("0", "_m=_b=None;_g.collect()")
    description = boards.recognise(machine)
    window = description.window if description else SMALLEST_WINDOW
    return BoardInfo(
        arch=arch,
        version=".".join(map(str, version)),
        machine=machine,
        free_heap=free_heap,
        free_flash=filesystem[1] * max(0, filesystem[4]),  # f_frsize times f_bavail
        filesystem_bytes=filesystem[1] * filesystem[2],
        emulated=emulated,
        clock=clock,
        window=_DESKTOP_WINDOW if arch == "x64" or machine == SIMULATOR else window,
        system_blocks=[largest_gap for _, _, largest_gap, *_ in blocks],
        psram_erratum=psram_erratum,
        lib=lib,
    )


def _refuse_if_it_would_crash(console: Console, machine: str, version: tuple[int, ...]) -> None:
    if re.search(r"with ESP32.?C2", machine):
        raise BoardError(
            f"{console.name} is an ESP32-C2, on which MicroPython faults at any machine code, "
            "viper's too. Use another chip, such as the ESP32-C3"
        )
    if re.search(r"with ESP32.?S2", machine) and version < (1, 24, 1):
        raise BoardError(
            f"{console.name} is an ESP32-S2, on which MicroPython before 1.24.1 crashes when the "
            f"RAM for machine code runs out. {DOWNLOAD}"
        )
    if "STM32F4" in machine and console.ask("id([])") >= _NEVER_EXECUTABLE:
        raise BoardError(
            f"{console.name} is a {machine}, whose heap is in SDRAM that cannot hold machine "
            "code, even viper's. Use a firmware with its heap in internal RAM, or another board"
        )


def _lib_folder(console: Console) -> str:
    """The first in sys.path, as for `mip`. boot.py or an SD card may have changed the folder."""
    paths, current = console.ask("(_s,_o.getcwd())", "from sys import path as _s")
    for path in paths:
        if posixpath.basename(path) == "lib" and not path.startswith("/rom/"):
            return "lib" if path == posixpath.join(current, "lib") else path
    raise BoardError(
        f"sys.path on {console.name} is {paths}, with no lib folder from which to import "
        "viperlite. Let boot.py keep one, such as /lib"
    )


def native_architecture(port: str, name: str, version: tuple[int, ...], mpy: int) -> str:
    """The -march for a firmware, from its sys.implementation."""
    runs = f"{port} runs {name} {'.'.join(map(str, version))}"
    if name != "micropython" or version < OLDEST_FIRMWARE:
        raise BoardError(f"{runs}, and viperlite needs MicroPython 1.23 or later. {DOWNLOAD}")
    # sys.implementation._mpy has the version in bits 0-7, the sub-version in 8-9, then the CPU.
    mpy_version = mpy & 255, mpy >> 8 & 3
    number = mpy >> 10 & 15
    if not number:
        raise BoardError(
            f"{runs} without viper, the native code emitter that the kernels need. An ESP32-C3 "
            f"has it from 1.24. {DOWNLOAD}"
        )
    if number not in ARCHITECTURES:
        raise BoardError(
            f"{runs} on a CPU that viperlite has no kernels for; it has them for "
            f"{', '.join(ARCHITECTURES.values())}"
        )
    if mpy_version != MPY_VERSION:
        raise BoardError(
            f"{runs}, whose .mpy format is {mpy_version[0]}.{mpy_version[1]}, and this viperlite "
            "writes 6.3. Upgrade viperlite, or install a MicroPython from 1.23 to 1.29"
        )
    return ARCHITECTURES[number]
