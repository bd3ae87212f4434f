"""Machine code as a .mpy file, version 6.3, whose module has one function: `run`.

Stock firmware loads it as it would a viper function, and needs no assembler for that.
"""

ARCHITECTURES = {  # as mpy-cross names them, by their number in a .mpy and in sys.implementation
    2: "x64",
    4: "armv6m",
    5: "armv7m",
    6: "armv7em",
    7: "armv7emsp",
    8: "armv7emdp",
    10: "xtensawin",
    11: "rv32imc",
}
MPY_VERSION = (6, 3)  # which the pinned mpy-cross writes too

_SMALL_INT_BITS = 31
_MODULE_NAME = b"\x0f"  # "<module>", which every firmware has as its string number 7
# A prelude that names string 1, then: make child 0 a function, store it as string 2, return None.
_BYTECODE = bytes.fromhex("000201 3200 1602 5163")
_HAS_CHILDREN, _IS_VIPER = 4, 2


def wrap(code: bytes, arch: str) -> bytes:
    number = next(number for number, each in ARCHITECTURES.items() if each == arch)
    version, sub_version = MPY_VERSION
    header = b"M" + bytes([version, number << 2 | sub_version, _SMALL_INT_BITS])
    # Its file has no name of its own, which would stay in the heap and never show in a traceback.
    tables = _uint(3) + _uint(0) + 2 * _MODULE_NAME + _string("run")  # and no objects
    module = _uint(len(_BYTECODE) << 3 | _HAS_CHILDREN) + _BYTECODE + _uint(1)
    function = _uint(len(code) << 3 | _IS_VIPER) + code + _uint(0)  # no data and no relocations
    return header + tables + module + function


def _string(text: str) -> bytes:
    return _uint(len(text) << 1) + text.encode("ascii") + b"\0"


def _uint(value: int, more: int = 0) -> bytes:
    """Seven bits to a byte, the highest first."""
    return (_uint(value >> 7, 0x80) if value >> 7 else b"") + bytes([value & 0x7F | more])
