"""How long 16x8 and uint8 layers take on the emulated boards, against the same layers in int8.

python -m tests_device.benchmarks.other_types
"""

import numpy as np

from tests_host.helpers.graphs import chain, tensor
from tests_host.helpers.other_types import KINDS, layer
from viperlite_tools import api

BOARDS = ("esp32", "esp32c3", "pico2", "pico")
SHAPES = {  # of an input and of the weights
    "CONV_2D": [
        ((1, 12, 12, 3), (8, 3, 3, 3)),
        ((1, 8, 8, 16), (16, 3, 3, 16)),
        ((1, 4, 4, 64), (32, 3, 3, 64)),
        ((1, 12, 12, 8), (16, 1, 1, 8)),
        ((1, 8, 8, 64), (64, 1, 1, 64)),
    ],
    "DEPTHWISE_CONV_2D": [
        ((1, 8, 8, depth), (1, n, n, depth)) for depth, n in ((64, 3), (16, 5), (6, 3))
    ],
    "FULLY_CONNECTED": [((1, depth), (n, depth)) for depth, n in ((16, 32), (256, 64), (2000, 4))],
}


def time_of(board, kind, x, weights, change):
    """With a RELU, which is the case that suits int8 best."""
    rng, count = np.random.default_rng(0), weights[3 * (kind == "DEPTHWISE_CONV_2D")]
    op = layer(rng, kind, x, weights, (*x[:-1], count), fused_activation_function="RELU")
    op.output.quantization = tensor((), scale=op.output.scale, zero_point=-128).quantization
    with api.Session(board, chain(change(rng, op)), stream=False) as session:
        return api.bench(session).total


def main():
    for name in BOARDS:
        with api.connect(f"emulated-{name}") as board:
            for kind, shapes in SHAPES.items():
                int8, *others = (
                    np.array([time_of(board, kind, *each, change) for each in shapes])
                    for change in (lambda _, op: op, *KINDS.values())
                )
                for label, times in zip(KINDS, others, strict=True):
                    print(name, kind, label, np.round(times / int8, 2))


if __name__ == "__main__":
    main()
