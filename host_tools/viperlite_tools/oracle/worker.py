"""The process that holds TFLM's interpreters, so that a crash in one spares the caller.

It answers each pickled (seconds, method, arguments) on its standard input with a pickled
(error, result). It runs as a script and imports nothing of viperlite, to start quickly.
"""

import os
import pickle
import signal
import sys
from typing import Any

from tflite_micro import runtime  # pyright: ignore[reportMissingImports]


class Interpreters:
    def __init__(self) -> None:
        self.loaded: list[Any] = []

    def load(self, flatbuffer: bytes, arena_bytes: int, variable_count: int) -> int:
        # The wheel's own count takes variables of one name in two containers for one.
        runtime.count_resource_variables = lambda model: variable_count
        self.loaded.append(
            runtime.Interpreter.from_bytes(
                flatbuffer,
                arena_size=arena_bytes,
                intrepreter_config=runtime.InterpreterConfig.kPreserveAllTensors,
            )
        )
        return len(self.loaded) - 1

    def invoke(self, handle: int, inputs: list[Any], wanted: list[int]) -> tuple[int, list[bytes]]:
        interpreter = self.loaded[handle]
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        status = interpreter.invoke()
        return status, [interpreter.GetTensor(i, 0)["tensor_data"].tobytes() for i in wanted]

    def clear(self) -> None:
        self.loaded.clear()


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever TFLM prints belongs in the log
    interpreters = Interpreters()
    while True:
        try:
            seconds, method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        signal.alarm(seconds)  # ends the process, even from inside C++
        try:
            reply = None, getattr(interpreters, method)(*arguments)
        except (RuntimeError, ValueError, MemoryError) as error:
            reply = str(error), None
        signal.alarm(0)
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    main()
