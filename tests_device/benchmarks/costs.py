"""Measure every back end's costs on the emulated boards, and write them to codegen/costs.json.

python -m tests_device.benchmarks.costs [BACK_END ...]

A layer's estimate is a sum of costs, each times a count that its lowering knows. Raising a cost a
little shows its counts, so this holds no formulas: it times the probes, and solves for the costs.
A new cost needs a field in `Costs` and a probe that spends it; a new back end, a row in `PORTS`.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from unittest.mock import patch

import numpy as np

from tests_device.helpers import probes
from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.codegen.tuning import MEASURED_COSTS
from viperlite_tools.passes import for_the_board
from viperlite_tools.plan.stages import Lowerer

PORTS = {  # the slowest first
    "viper": "emulated-pico",
    "thumb1": "emulated-pico",
    "xtensa-mac16": "emulated-esp32",
    "xtensa": "emulated-esp32s2",
    "rv32": "emulated-esp32c3",
    "thumb2": "emulated-pico2",
    "thumb2-dsp": "emulated-pico2",
}
NUDGE = 0.01  # of a cost: too little to change how a layer is lowered
LEAST = 0.1  # cycles: a nudge to less would be lost in rounding
ROUNDS = 20_000


def estimates(graph, target, costs):
    """Of each layer, were these the target's costs."""
    with patch.object(Target, "tuning", replace(target.tuning, costs=costs)):
        lowerer = Lowerer(graph, target)
        steps = lowerer.lower(lowerer.layer_by_layer()).steps
    return np.bincount([x.layer for x in steps], [x.time for x in steps])


def shares(model, target):
    """A row for each layer: what each cost adds to its estimate, and last what none explains."""
    graph, costs = for_the_board(model), target.tuning.costs
    whole = estimates(graph, target, costs)
    nudged = (replace(costs, **{name: x * (1 + NUDGE)}) for name, x in asdict(costs).items())
    parts = [(estimates(graph, target, each) - whole) / NUDGE for each in nudged]
    return np.transpose([*parts, whole - sum(parts)])


def factors(rows):
    """For each column but the last, so that every row adds up to as near 1 as can be.

    These are Richardson and Lucy's updates, which keep every factor positive.
    """
    parts, rest = rows[:, :-1].clip(0), rows[:, -1]
    is_spent = parts.any(0)
    found = is_spent.astype(float)
    for _ in range(ROUNDS):
        wanted = 1 / (parts @ found + rest) @ parts
        found[is_spent] *= wanted[is_spent] / parts.sum(0)[is_spent]
    found[is_spent] = found[is_spent].clip(1e-9)  # 0 would say that no probe spends it
    return found, abs(parts @ found + rest - 1)


def measure(back_end):
    """Its costs, without those that no probe spends."""
    rows, dense = [], api.open_model(probes.dense_layers())
    with api.connect(PORTS[back_end]) as board:
        if back_end == "thumb2":  # no emulated board lacks the DSP, so this one leaves it unused
            board.info = replace(board.info, arch="armv7em")
        kernels = "viper" if back_end == "viper" else "fastest"
        target = Target.of(board.info, kernels)
        assert target.chip.name == back_end
        with api.Session(board, dense, kernels=kernels, stream=True) as session:
            streamed = api.bench(session)
        for model in *map(api.open_model, probes.other_layers()), dense:
            with api.Session(board, model, kernels=kernels, stream=False) as session:
                in_ram = api.bench(session)
            rows += list(shares(model, target) / [[x.cycles] for x in in_ram.layers])
    found, errors = factors(np.array(rows))
    print(f"{back_end}: the median error over the probes is {np.median(errors):.1%}", flush=True)
    before = asdict(target.tuning.costs).items()
    costs = {name: x * factor for (name, x), factor in zip(before, found, strict=True) if factor}
    costs["streamed_byte"] = (streamed.cycles - in_ram.cycles) / streamed.flash_bytes_read
    return {name: float(f"{max(x, LEAST):.3g}") for name, x in costs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("back_ends", nargs="*", metavar="BACK_END", help=", ".join(PORTS))
    names = parser.parse_args().back_ends or list(PORTS)
    with ProcessPoolExecutor() as pool:
        measured = dict(zip(names, pool.map(measure, names), strict=True))
    written = json.loads(MEASURED_COSTS.read_text()) | measured
    MEASURED_COSTS.write_text(json.dumps(written, indent=2) + "\n")


if __name__ == "__main__":
    main()
