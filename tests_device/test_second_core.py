"""The worker on core 1, and what the emulated boards must model for it."""

import ast

import pytest

from tests_device.helpers.boards import emulator, own_board
from tests_device.helpers.programs import interrupted
from viperlite_tools import device
from viperlite_tools.codegen import build_module
from viperlite_tools.codegen.target import Target
from viperlite_tools.device import emulated
from viperlite_tools.errors import BoardError

PRELUDE = """
import _thread, gc, micropython, time
from second_core import both, start, stop
ran_on = bytearray(2)
def mark(slot): ran_on[slot] = _thread.get_ident()
def cores():
    ran_on[:] = bytes(2)
    both((mark, 0, mark, 1))
    return list(ran_on)
def write():
    with open("note", "w") as file: return file.write("written")
"""


def install(board):
    board.write_file("second_core.mpy", build_module("second_core", Target.of(board.info)).mpy)


def value(board, code):
    return ast.literal_eval(board.exec(code, timeout=20))


@pytest.fixture(scope="module", params=[emulated.PICO, emulated.PICO2_FIRMWARE])
def shared_pico(request):
    with own_board(request.param) as board:
        install(board)
        yield board


@pytest.fixture
def pico(shared_pico):
    shared_pico.soft_reset()
    shared_pico.exec(PRELUDE)
    return shared_pico


def test_both_cores_work_at_once_and_allocate_nothing(pico):
    code = """
@micropython.viper
def count(turns: int):
    for _ in range(turns): pass
def time_of(function, argument):
    began = time.ticks_us()
    function(argument)
    return time.ticks_diff(time.ticks_us(), began)
pair = count, 5000, count, 5000
start(); start()
micropython.heap_lock()
one = time_of(count, 10000); two = time_of(both, pair)
micropython.heap_unlock()
print((one / two, cores()))
"""
    speed, cores = value(pico, code)
    assert 1.9 < speed < 2.0  # in emulated time, which is the same on every computer
    assert cores == [1, 2]


def test_the_collector_a_write_and_a_soft_reset_while_it_sleeps(pico):
    assert value(pico, "start(); gc.collect(); print((write(), cores()))") == (7, [1, 2])
    pico.soft_reset()
    assert value(pico, PRELUDE + "print((write(), cores(), write()))") == (7, [1, 2], 7)


def test_an_exception_on_either_core_is_raised_once_both_have_ended(pico):
    code = """
def late(slot):
    for _ in range(100): pass
    mark(slot)
for pair in (late, 0, mark, 9), (mark, 9, late, 1), (mark, 9, mark, 9):
    ran_on[:] = bytes(2)
    try: both(pair)
    except IndexError: print((list(ran_on), cores()), end=",")
"""
    assert value(pico, code) == (([1, 0], [1, 2]), ([0, 2], [1, 2]), ([0, 0], [1, 2]))


def test_it_takes_turns_with_a_users_thread(pico):
    pico.exec("""
lock = _thread.allocate_lock(); lock.acquire(); _thread.stack_size(3000)
start(); stop(); _thread.start_new_thread(lock.acquire, ()); stop()
""")
    with pytest.raises(BoardError, match="another thread is using the second core"):
        pico.exec("start()")
    code = "lock.release(); time.sleep_ms(1); print((cores(), _thread.stack_size()))"
    assert value(pico, code) == ([1, 2], 3000)


def test_a_heap_with_no_room_for_its_stack_leaves_the_core_free(pico):
    code = """
held = []
try:
    while True: held.append(bytearray(2048 if held else gc.mem_free() - 30000))
except MemoryError: held.pop()
try: start()
except MemoryError:
    held.clear()
    print(cores())
"""
    assert value(pico, code) == [1, 2]


def test_ctrl_c_finds_it_either_started_or_stopped(pico):
    loop = """
try:
    running()
    while True: start(); cores(); stop()
except KeyboardInterrupt:
    print(cores(), stop(), _thread.start_new_thread(mark, (0,)))
"""
    for turn in range(4):
        assert interrupted(pico, loop, after=0.01 * turn) == "[1, 2] None 2"


def test_a_write_waits_for_a_second_core_that_has_masked_its_interrupts(pico):
    code = """
import machine
def deaf():
    mask = machine.disable_irq()
    mark(0)
    began = time.ticks_us()
    while time.ticks_diff(time.ticks_us(), began) < 20000: pass
    mark(1)
    machine.enable_irq(mask)
    lock.acquire()
lock = _thread.allocate_lock(); lock.acquire()
_thread.start_new_thread(deaf, ())
while not ran_on[0]: pass
print((ran_on[1], write(), ran_on[1]))
"""
    assert value(pico, code) == (0, 7, 2)


def test_a_lock_lets_in_one_core_at_a_time(pico):
    code = """
lock, total = _thread.allocate_lock(), bytearray(2)
@micropython.viper
def add(pauses: int):
    acquire = lock.acquire; release = lock.release; count = ptr16(total); added = 0
    for turn in range(400):
        for _ in range(turn % pauses): pass  # so that the cores meet at every instruction
        if acquire(False):
            count[0] += 1; added += 1
            release()
    shares[pauses] = added
shares = {7: 0, 11: 0}
both((add, 7, add, 11))
print((total[0] + 256 * total[1], shares[7], shares[11]))
"""
    total, first, second = value(pico, code)
    assert total == first + second < 800


def test_an_unaligned_access_on_core_1_stops_the_pico():
    code = """
import _thread, time
@micropython.viper
def load() -> int: return ptr32(0x20000001)[0]
_thread.start_new_thread(load, ()); time.sleep(1)
"""
    with emulator(emulated.PICO) as started:
        with pytest.raises(BoardError, match="lost"), device.connect(started.port) as board:
            board.exec(code)
        assert "readUint32 at 0x20000001" in started.last_words()
        assert started.last_words().endswith("core 1")


@pytest.mark.parametrize("name", ["emulated-esp32", "emulated-esp32c3", "emulated-pico2"])
def test_other_boards_say_why_they_cannot(name):
    with own_board(name) as board:
        install(board)
        with pytest.raises(BoardError, match=r"second core.*use one core"):
            board.exec("import second_core; second_core.stop(); second_core.start()")
