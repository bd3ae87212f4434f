"""A thread on core 1 of an RP2040 or RP2350, which runs one kernel at a time for core 0.

It is all machine code, which never stops for Ctrl-C or for scheduled callbacks.

The worker sleeps in a bare WFE, not on a lock of `_thread`. A core that waits for such a lock
takes a spinlock whenever it stirs, and a soft reset just then would leave that taken for good.

A model may get another release's worker, so keep what `start`, `both`, `stop` and `guarded` do.
"""

from __future__ import annotations

import sys
from array import array
from typing import TYPE_CHECKING, Any

import micropython

from viperlite.kernels.language import ENDED, MAY_BE_ESP32, WORD_BITS, ptr32, viper

if TYPE_CHECKING:

    def data(size: int, value: int) -> None: ...  # the assembler's


STACK_BYTES = 4096
EXIT_TURNS = 1000

# Core 0 changes IDLE to BUSY or STOPPING, and FAILED to IDLE. The worker makes the other changes.
IDLE = 0
BUSY = 1
FAILED = 2
STOPPING = 3
STOPPED = 4
_state = array("i", [STOPPED])
_message: Any = None  # the pair when BUSY, and the worker's exception when FAILED

if not MAY_BE_ESP32 and WORD_BITS == 32:  # the Arm chips

    @micropython.asm_thumb
    def _sleep() -> None:
        data(2, 0xBF20)  # WFE, which returns at once if there has been a SEV since the last

    @micropython.asm_thumb
    def _wake() -> None:
        data(2, 0xBF40)  # SEV


@viper
def _serve() -> None:
    state = ptr32(_state)
    sleep = _sleep
    while state[0] != STOPPING:
        sleep()
        if state[0] == BUSY:
            _, _, function, argument = _message
            function(argument)
            state[0] = IDLE


@micropython.native  # viper has no `except ... as`
def _work() -> None:
    global _message
    _state[0] = IDLE
    while _state[0] != STOPPING:
        try:
            _serve()
        except BaseException as error:
            _message = error
            _state[0] = FAILED
    _state[0] = STOPPED


@micropython.native
def _start_thread() -> None:
    if sys.platform != "rp2":
        raise ValueError(
            "only MicroPython's rp2 firmware can use a second core, and this is %s: use one core"
            % sys.platform
        )
    if MAY_BE_ESP32:
        raise ValueError("two cores need the RP2350's Arm firmware: install that, or use one core")
    if sys.implementation.version < (1, 25):
        raise ValueError(
            "before MicroPython 1.25, a soft reset after using the second core hangs the next "
            "write to flash: update the firmware, or use one core"
        )
    try:
        import _thread
    except ImportError:
        raise ValueError("this firmware has no _thread: install the stock one, or use one core")
    # If MicroPython finds no room for the stack, it counts core 1 as in use until a soft reset.
    # So run out of memory here instead. Unlike garbage, a cleared list is sure to be free.
    ([None] * (STACK_BYTES // 4 + 32)).clear()
    users_size = _thread.stack_size(STACK_BYTES)
    try:
        _thread.start_new_thread(_work, ())
    except OSError:
        raise OSError("another thread is using the second core: let it end, or use one core")
    finally:
        _thread.stack_size(users_size)


@viper
def start() -> None:
    """Make sure that the worker is running. It is asleep until there is work."""
    state = ptr32(_state)
    if state[0] == STOPPED:
        _start_thread()
        while state[0] == STOPPED:
            pass


@viper
def both(pair: Any) -> None:
    """Call `pair[0](pair[1])` here and `pair[2](pair[3])` on core 1, and wait for both to end."""
    global _message
    state = ptr32(_state)
    if state[0] == STOPPED:
        start()
    _message = pair
    state[0] = BUSY
    _wake()
    try:
        function, argument, _, _ = pair
        function(argument)
    finally:
        while state[0] == BUSY:
            pass
        if state[0] == FAILED:
            state[0] = IDLE
            raise _message


@viper
def stop() -> None:
    """End the worker, and leave core 1 free for the program's own thread."""
    global _message
    state = ptr32(_state)
    if state[0] == STOPPED:
        return
    _message = None
    state[0] = STOPPING
    _wake()
    while state[0] != STOPPED:
        pass
    # Core 1 is in use for a few hundred cycles more, in which it waits for nothing. MicroPython
    # does not say when they are over, so outlast them many times, on the clock that both share.
    for _ in range(EXIT_TURNS):
        pass


def guarded(calls: list[tuple[Any, Any]]) -> int | None:
    """A run. If Ctrl-C or an error ends it, core 1 is free again until the next."""
    try:
        for function, argument in calls:
            if function(argument) is ENDED:
                return ENDED
    except BaseException:
        stop()
        raise
