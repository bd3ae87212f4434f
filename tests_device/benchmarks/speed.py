"""Measure published models on the emulated boards, beside the vendors' figures in C.

python tests_device/benchmarks/speed.py MODELS_FOLDER [--fomo EXPORT] [--write]

With --write, they also replace the tables in docs/performance.md and the README.
"""

import argparse
import csv
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from plans import PLAN_TABLE, Plans, bench, measure_plans, too_large

from viperlite_tools import api
from viperlite_tools.codegen.target import Target
from viperlite_tools.compiler import compile_graph

ROOT = Path(__file__).parents[2]
NAMES = {
    "eon_33_20_10_6": "33-20-10-6",
    "hello_world_int8": "hello_world",
    "micro_speech_quantized": "micro_speech",
    "ad01_int8": "ad01",
    "kws_ref_model": "kws",
    "vww_96_int8": "vww",
    "pretrainedResnet_quant": "ResNet",
}
BOARDS = {  # a title, and the column of baselines.tsv
    "esp32": ("ESP32", "esp_nn_instructions"),
    "esp32c3": ("ESP32-C3", "esp_nn_instructions"),
    "pico2": ("Pico 2", "cmsis_nn_dsp_instructions"),
    "pico": ("Pico", "cmsis_nn_cycles"),
}
FLOAT_MODELS = ("hobby/exo_gesture.tflite", "mlperf/kws_ref_model_float32.tflite")
WAKE_WORD = "microwakeword/okay_nabu.json"
LONGEST_STEP = """
import time, viperlite
model = viperlite.load("timed")
longest, more = 0, True
while more:
    start = time.ticks_us()
    more = model.step()
    longest = max(longest, time.ticks_diff(time.ticks_us(), start))
print(longest)
"""


@dataclass
class Row:
    name: str
    baseline: dict[str, int]
    on: dict[str, api.Benchmark]
    estimates: dict[str, int]
    viper: api.Benchmark | None = None  # on the Pico, as the next is
    longest_step_us: int = 0
    plans: Plans | None = None  # for the convolutional networks

    def speed(self, board):
        return f"**{self.baseline[BOARDS[board][1]] / self.on[board].total:.2f}x**"


def measure(path, baseline=None):
    times = {board: bench(path, board) for board in BOARDS}
    estimates = {board: api.inspect(path, board).time for board in BOARDS}
    row = Row(NAMES.get(path.stem, path.stem), baseline or {}, times, estimates)
    if baseline:
        row.viper = bench(path, "pico", "viper")
        with api.connect("emulated-pico") as board:
            api.flash(board, path, "timed", check=False)
            row.longest_step_us = int(board.exec(LONGEST_STEP, timeout=300))
    if baseline and baseline["macs"] > 1e6:
        row.plans = measure_plans(path, baseline["activation_bytes"])
    return row


def for_each_board(cell):
    return {
        title: lambda row, board=board: cell(row, board) for board, (title, _) in BOARDS.items()
    }


def against_c(board, unit, rival):
    return {
        unit: lambda r: f"{r.on[board].total:,.0f}",
        rival: lambda r: f"{r.baseline[BOARDS[board][1]]:,}",
        "Speed": lambda r: r.speed(board),
        "For a multiply-add": lambda r: f"{r.on[board].total / r.on[board].macs:.2f}",
        "`inspect`'s estimate": lambda r: f"{r.estimates[board] / r.on[board].total - 1:+.0%}",
    }


def largest_arena(row):
    return max(each.arena_bytes for each in row.on.values())


INT8_TABLES = {
    "ESP32": against_c("esp32", "Instructions", "ESP-NN"),
    "ESP32-C3": against_c("esp32c3", "Instructions", "ESP-NN"),
    "Pico 2": against_c("pico2", "Instructions", "CMSIS-NN with DSP"),
    "Pico": against_c("pico", "Cycles", "CMSIS-NN"),
    "Other costs on the Pico": {
        "ms": lambda r: f"{r.on['pico'].milliseconds:.3g}",
        "Longest `step()`, ms": lambda r: f"{r.longest_step_us / 1000:.1f}",
        "Bytes read in each run": lambda r: f"{r.on['pico'].flash_bytes_read:,}",
        "Heap": lambda r: f"{r.on['pico'].heap_bytes:,}",
        "Cycles as viper": lambda r: f"{r.viper.total:,.0f}",
        "Reference C": lambda r: f"{r.baseline['reference_cycles']:,}",
    },
    "The arena, on the board where it is largest": {
        "Bytes": lambda r: f"{largest_arena(r):,}",
        "TFLM's activations": lambda r: f"{r.baseline['activation_bytes']:,}",
        "Share": lambda r: f"**{largest_arena(r) / r.baseline['activation_bytes']:.0%}**",
        "TFLM's whole arena": lambda r: f"{r.baseline['cmsis_nn_arena_bytes']:,}",
    },
    "Bytes of code, with the runtime": for_each_board(lambda r, b: f"{r.on[b].code_bytes:,}"),
}
FLOAT_TABLE = for_each_board(lambda r, b: f"{r.on[b].total / r.on[b].macs:.1f}")
AUDIO_TABLE = for_each_board(lambda r, b: f"{r.on[b].per_second_of_audio / 1e6:.1f} M")
HEADLINES = for_each_board(Row.speed) | {
    "Arena against TFLM's activations": INT8_TABLES["The arena, on the board where it is largest"][
        "Share"
    ],
    "With `--max-arena`": lambda r: (
        f"**{r.plans.least.arena_bytes / r.baseline['activation_bytes']:.0%}**"
    ),
    "Pico's two cores against one": PLAN_TABLE["Two cores against one"],
}


def table(columns, rows):
    lines = [["Model", *columns], ["---", *["--:"] * len(columns)]]
    lines += [[row.name, *(cell(row) for cell in columns.values())] for row in rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def repeated(graph, times):
    """A graph that runs `times` copies of the layers on one input, each with its own weights."""
    copies = []
    for copy in range(times):
        tensors = {x: replace(x) for op in graph.operators for x in (*op.inputs, *op.outputs)}
        for x in tensors.values():
            if x.data is not None and x.dtype == "int8":
                x.data = x.data ^ copy
        copies.append(tensors | {x: x for x in graph.inputs})
    operators = [
        replace(op, inputs=[*map(new.get, op.inputs)], outputs=[*map(new.get, op.outputs)])
        for new in copies
        for op in graph.operators
    ]
    outputs = [copies[-1][x] for x in graph.outputs]
    return replace(graph, outputs=outputs, operators=operators, flatbuffer=None)


def compile_times(path):
    """In a process that has built no kernel yet."""

    def seconds(graph):
        start = time.process_time()
        compile_graph(graph, Target("armv6m"))
        return time.process_time() - start

    graph = api.open_model(path)
    first = seconds(graph)
    times = [
        f"{len(each.operators)} layers in {min(seconds(each) for _ in range(3)):.2f} s"
        for each in (graph, repeated(graph, 10), repeated(graph, 100))
    ]
    return (
        f"### Compile time\n\nThe host compiles {graph.name} for the Pico, kernels and all, in "
        f"{first:.1f} s of CPU time. With the kernels built it takes its {times[0]}; ten copies, "
        f"{times[1]}; and a hundred, {times[2]}.\n"
    )


def rewrite(page, text):
    measured = re.compile(r"(?<=<!-- measured -->\n).*(?=<!-- end -->)", re.DOTALL)
    page.write_text(measured.sub(lambda _: f"\n{text}\n", page.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("--fomo", type=Path, help="an Edge Impulse export of a 96x96 FOMO")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.models
    lines = Path(__file__).with_name("baselines.tsv").read_text().splitlines()[1:]
    baselines = {
        folder / line.pop("model"): {name: int(value) for name, value in line.items()}
        for line in csv.DictReader(lines, delimiter="\t")
    }
    large = [("mobilenetv2_035_160", folder / "more/mobilenetv2_035_160.tflite", "pico")]
    large += [("A 96x96 FOMO export", arguments.fomo, "esp32")] * bool(arguments.fomo)
    with ProcessPoolExecutor() as pool:
        cut_down = [pool.submit(too_large, *each) for each in large]
        others = pool.map(measure, [folder / name for name in (*FLOAT_MODELS, WAKE_WORD)])
        rows = list(pool.map(measure, baselines, baselines.values()))
        *floats, wake_word = others
    tables = {title: table(columns, rows) for title, columns in INT8_TABLES.items()}
    planned = [row for row in rows if row.plans]
    tables["Less memory and both cores"] = (
        f"On the Pico:\n\n{table(PLAN_TABLE, planned)}\n{''.join(x.result() for x in cut_down)}"
    )
    tables["float32: instructions, or the Pico's cycles, for a multiply-add"] = table(
        FLOAT_TABLE, floats
    )
    tables["A wake word: the same for a second of audio"] = table(AUDIO_TABLE, [wake_word])
    sections = [f"### {title}\n\n{text}" for title, text in tables.items()]
    text = "\n".join([*sections, compile_times(folder / "tflm/person_detect.tflite")])
    print(text)
    if arguments.write:
        rewrite(ROOT / "docs/performance.md", text)
        rewrite(ROOT / "README.md", table(HEADLINES, planned))


if __name__ == "__main__":
    main()
