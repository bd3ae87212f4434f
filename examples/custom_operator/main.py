"""Runs on the board, after `viperlite flash double.tflite --ops double.py`."""

import viperlite


def triple(layer):
    x, y = layer.inputs[0], layer.outputs[0]
    for index in range(x.size):
        y[index] = 3 * x[index]


with viperlite.load("double") as model:  # with the kernel that was flashed
    print(model.predict([1, 2.5, -3, 0]))

with viperlite.load("double", ops={"Double": triple}) as model:  # with another in its place
    print(model.predict([1, 2.5, -3, 0]))
