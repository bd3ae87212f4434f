"""The tables of speed.py on less memory and on both cores."""

import re
from dataclasses import dataclass

from viperlite_tools import api
from viperlite_tools.errors import ModelError


@dataclass
class Plans:
    """On the Pico."""

    least: api.Benchmark
    half: api.Benchmark | None  # within half of TFLM's activations, where that is possible
    two_cores: api.Benchmark


def bench(path, board, kernels="fastest", verify=False, **options):
    model = api.open_model(path, **options)
    with (
        api.connect(f"emulated-{board}") as to,
        api.Session(to, model, kernels=kernels) as session,
    ):
        if verify:
            assert (report := api.verify(session, rows=1)).passed, str(report)
        return api.bench(session)


def least_arena(path):
    try:
        api.inspect(api.open_model(path, max_arena=1), "pico")
    except ModelError as error:
        return int(re.search(r"--max-arena (\d+)", str(error))[1])


def measure_plans(path, activation_bytes):
    least, half = least_arena(path), activation_bytes // 2
    return Plans(
        bench(path, "pico", max_arena=least),
        bench(path, "pico", max_arena=half) if half >= least else None,
        bench(path, "pico", cores=2),
    )


def arena_and_time(row, plan):
    if plan is None:
        return ""
    share, time = (
        plan.arena_bytes / row.baseline["activation_bytes"],
        plan.total / row.on["pico"].total,
    )
    return f"{plan.arena_bytes:,}: **{share:.0%}** in {time:.2f}x the time"


PLAN_TABLE = {
    "The least arena, against TFLM's activations": lambda r: arena_and_time(r, r.plans.least),
    "With a limit of half of those": lambda r: arena_and_time(r, r.plans.half),
    "ms on two cores": lambda r: f"{r.plans.two_cores.milliseconds:.0f}",
    "Two cores against one": lambda r: f"**{r.on['pico'].total / r.plans.two_cores.total:.2f}x**",
    "Arena on two cores": lambda r: f"{r.plans.two_cores.arena_bytes:,}",
}


def too_large(name, path, board):
    """A line on a model that does not fit a layer at a time, once it has been verified."""
    whole, timing = api.inspect(path, board).unbounded, bench(path, board, verify=True)
    return (
        f"- {name}, whose arena is {whole.arena_bytes:,} bytes a layer at a time, verifies on "
        f"`emulated-{board}` with no option, in an arena of {timing.arena_bytes:,} and "
        f"{timing.total / 1e6:.1f} M {timing.unit}.\n"
    )
