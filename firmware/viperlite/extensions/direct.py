"""A short way through `predict` and `classify`, for a list or array of floats that are in range.

It calls so little of the firmware that all of that stays in a Pico's flash cache. It reads the
words of MicroPython's objects, and leaves all that it does not recognise to the usual way.
"""

from __future__ import annotations

from array import array
from typing import TYPE_CHECKING, Any

from viperlite.kernels.language import int8, ptr8, ptr32, viper
from viperlite.kernels.take_floats import BOX, CLIPPED, COUNT, FAR, FIRST, NOT_FINITE, SRC, STEP
from viperlite.port import FLOAT_CODE

if TYPE_CHECKING:
    from viperlite.model import Model

# The words of a tuple's object, and of a list's or an array's. Each starts with its type.
_TUPLE_LENGTH = 1
_TUPLE_ITEMS = 2
_TYPE_CODE = 1
_LENGTH = 2
_ITEMS = 3

# The words of `objects`, by which viper learns addresses.
_SUBJECT = 0
_LIST = 1
_ARRAY = 2
_FLOAT = 3


@viper
def _floats_are_boxed(objects: ptr32) -> bool:
    """Whether the subject, which is 2.0, is an object of its own that holds a float32."""
    if objects[_SUBJECT] & 3:
        return False
    box = ptr32(objects[_SUBJECT])
    return box[0] == objects[_FLOAT] and box[1] >> 1 == 1 << 29


class Extension:
    def __init__(self, model: Model, settings: dict[str, Any]) -> None:
        items: Any = 2.0, list, array, float
        objects: Any = array("O", items)
        if not _floats_are_boxed(objects):
            return
        port, output = model._inputs[0], model._outputs[0]
        routine = port._routine
        # Each attribute costs a look-up.
        self._input = (
            model,
            objects,
            port.size,
            port.tally,
            routine.record,
            routine.function,
            routine.argument,
        )
        model._run = self._run
        if len(model._outputs) == 1 and output.dtype == "int8" and output.scale:
            self._output = output.view, [0.0], output.size, output.scale, output.zero_point
            model._results = self._read

    def reset(self) -> None:
        pass

    @viper
    def _run(self, inputs: Any) -> object:
        model, objects, size, counts, words, function, argument = self._input
        objects[_SUBJECT] = inputs
        known = ptr32(objects)
        given = ptr32(known[_SUBJECT])
        known[_SUBJECT] = 0
        if given[_TUPLE_LENGTH] == 1 and given[_TUPLE_ITEMS] & 3 == 0:
            values = ptr32(given[_TUPLE_ITEMS])
            is_list = values[0] == known[_LIST]
            is_array = values[0] == known[_ARRAY] and values[_TYPE_CODE] & 127 == FLOAT_CODE
            if (is_list or is_array) and values[_LENGTH] == int(size):
                record = ptr32(words)
                record[SRC] = values[_ITEMS] - int(record)
                record[STEP] = 1
                record[FIRST] = 0
                record[COUNT] = int(size)
                record[BOX] = known[_FLOAT] if is_list else 0
                function(argument)
                record[BOX] = 0
                tally = ptr32(counts)
                if tally[NOT_FINITE] | tally[FAR] == 0:
                    model.saturated = tally[CLIPPED]
                    return model.invoke()
        return model._run_on(inputs)

    @viper
    def _read(self) -> object:
        view, one, size, scale, zero_point = self._output
        values = one * size
        stored = ptr8(view)
        for index in range(int(size)):
            values[index] = int8(stored[index]) - int(zero_point)  # which makes it an object
            values[index] = scale * values[index]
        return values
