"""A model that sums its inputs, and so shows any run that is lost or repeated."""

import struct
from contextlib import contextmanager

from tests_device.helpers.boards import compiled_for
from tests_host.helpers.networks import accumulator


class Counter:
    def __init__(self, remote):
        self.remote = remote
        self.total = 42

    def count(self, times=1):
        for _ in range(times):
            self.total += 1
            _, outputs = self.remote.invoke([struct.pack("<ii", 1, 0)])
            assert outputs == [struct.pack("<ii", self.total, 43)]


@contextmanager
def counting(board):
    with board.run(compiled_for(board, accumulator())) as remote:
        yield Counter(remote)


def slow_down(board, seconds):
    """Make every run of the loaded model take that much longer."""
    board.exec(
        "import time\nmodel = _serve.__globals__['_model']\n"
        f"model.invoke = lambda invoke=model.invoke: time.sleep({seconds}) or invoke()"
    )
