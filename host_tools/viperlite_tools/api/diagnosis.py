"""What a bug report needs: the computer, the board, and whether our code works on it."""

import os
import platform
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import numpy as np

from viperlite_tools.api.benchmark import bench
from viperlite_tools.api.session import Session
from viperlite_tools.api.verification import verify
from viperlite_tools.codegen.target import Target
from viperlite_tools.device import Board, BoardInfo, connect, ports
from viperlite_tools.device.cores import milliseconds
from viperlite_tools.device.progress import Progress, silent
from viperlite_tools.errors import ViperliteError
from viperlite_tools.graph import Graph, Operator, Quantization, Tensor
from viperlite_tools.importers import BUILT_IN_MODEL

# Between them they use every intrinsic. tests_device/helpers/kernel_models.py writes them.
SAMPLE_MODELS = {
    family: Path(__file__).with_name("sample_models") / name
    for family, name in {
        "int8 layers with weights": "with_weights.tflite",
        "int8 layers of 16 channels": "in_vectors.tflite",
        "layers over time": "sequences.tflite",
        "integer arithmetic": "integers.tflite",
        "moving data": "moves.tflite",
        "float32": "floats.tflite",
        "wake-word audio": "loud.json",
        "Edge Impulse sensor blocks": "sensor_blocks.zip",
        "Edge Impulse audio blocks": "audio_block.zip",
    }.items()
}


@dataclass(frozen=True)
class Check:
    family: str
    problem: str | None
    reference: str | None = None  # if it is not the report's


@dataclass(frozen=True)
class Speed:
    """Of one small convolution, by which users' reports can correct our estimates."""

    milliseconds: float  # with its weights in RAM
    estimated_milliseconds: float | None  # as `inspect` would say; None for this computer
    megahertz: float | None
    modelled: bool
    flash_bytes_per_second: float | None  # from the time that streaming its weights adds


@dataclass
class Diagnosis:
    viperlite: str
    computer: str
    python: str
    port: str | None = None
    board: BoardInfo | None = None
    kernels: str | None = None  # the back end that was chosen for the chip
    reference: str | None = None
    checks: list[Check] = field(default_factory=list)
    time: float | None = None  # of the built-in model, in the unit of the board's clock
    speed: Speed | None = None  # None on a board with too little memory to find it
    problem: str | None = None  # what kept the checks from starting, or from finishing

    @property
    def passed(self) -> bool:
        return not self.problem and not any(check.problem for check in self.checks)


def doctor(
    port: str | None = None, *, kernels: str = "fastest", progress: Progress = silent
) -> Diagnosis:
    """A failure is part of the report, which names no serial number and no home folder."""
    report = Diagnosis(version("viperlite"), platform.platform(), platform.python_version())
    anonymous = _anonymiser(port)
    first_with: dict[str, str] = {}  # the family, for each fault

    def once(problem: str, family: str) -> str:
        first = first_with.setdefault(re.sub(r"model '.*?'", "", problem), family)
        return anonymous(problem) if first == family else f'the same fault as in "{first}"'

    try:
        with connect(port) as board:
            report.port, report.board = anonymous(board.port), board.info
            report.kernels = Target.of(board.info, kernels).chip.name
            if Target.of(board.info, kernels).tuning.vector_unit:
                family, problem = "vector instructions", _problem_with_vector_unit(board, kernels)
                problem = problem and once(problem, family)
                report.checks.append(Check(family, problem, "known answers"))
            for family, model in SAMPLE_MODELS.items():
                progress("checking", len(report.checks), len(SAMPLE_MODELS))
                problem = _problem_with(board, model, kernels, report)
                report.checks.append(Check(family, problem and once(problem, family)))
            with Session(board, BUILT_IN_MODEL, kernels=kernels) as session:
                report.time = bench(session).total
            report.speed = _speed(board, kernels)
    except ViperliteError as error:
        report.problem = once(str(error), "")
    return report


def _problem_with(board: Board, model: Path, kernels: str, report: Diagnosis) -> str | None:
    try:
        with Session(board, model, kernels=kernels) as session:
            front_end = session.graph.front_end
            outcome = verify(session, rows=None if front_end and front_end.streaming else 2)
    except ViperliteError as error:
        if board.is_lost:
            raise type(error)(f"while it ran {model.name}: {error}") from None
        return str(error)
    report.reference = outcome.reference
    return None if outcome.passed else outcome.problem or str(outcome)


def _problem_with_vector_unit(board: Board, kernels: str) -> str | None:
    """Loading a model that uses it tries each instruction against known answers."""
    try:
        with Session(board, BUILT_IN_MODEL, kernels=kernels):
            return None
    except ViperliteError as error:
        if board.is_lost:
            raise type(error)(f"while it tried the vector unit: {error}") from None
        return str(error)


def _speed(board: Board, kernels: str) -> Speed | None:
    model = _convolution()
    try:
        with Session(board, model, kernels=kernels, stream=False) as session:
            in_ram, compiled = bench(session), session.compiled
        with Session(board, model, kernels=kernels, stream=True) as session:
            streamed = bench(session)
    except ViperliteError:
        if board.is_lost:
            raise
        return None
    cycles = sum(layer.time for layer in compiled.layers)
    seconds_reading = (streamed.milliseconds - in_ram.milliseconds) / 1000
    has_flash = in_ram.megahertz and seconds_reading > 0
    return Speed(
        in_ram.milliseconds,
        in_ram.megahertz and milliseconds(cycles, in_ram.megahertz),
        in_ram.megahertz,
        in_ram.modelled,
        streamed.flash_bytes_read / seconds_reading if has_flash else None,
    )


def _convolution() -> Graph:
    """Its 20 KB of weights are more than a Pico's flash cache holds."""

    def tensor(name: str, shape: tuple[int, ...], scale: float) -> Tensor:
        return Tensor(name, shape, "int8", Quantization((scale,), (0,)))

    x, y = tensor("x", (1, 4, 4, 128), 2**-4), tensor("y", (1, 4, 4, 160), 2**-1)
    weights = tensor("weights", (160, 1, 1, 128), 2**-7)
    weights.data = np.random.default_rng(0).integers(-127, 128, weights.shape, np.int8)
    options = {"padding": "VALID", "fused_activation_function": "RELU"}
    ones = dict.fromkeys(("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"), 1)
    return Graph("convolution", [x], [y], [Operator("CONV_2D", [x, weights], [y], options | ones)])


def _anonymiser(port: str | None) -> Callable[[str], str]:
    """Made first, because a board that has crashed is no longer listed with its number."""
    numbers = [each.serial_number for each in ports.attached()]
    if port and port.startswith("id:"):
        numbers.append(port.removeprefix("id:"))
    hidden = dict.fromkeys(filter(None, numbers), "SERIAL") | {
        f"{Path.home()}{os.sep}": f"~{os.sep}"
    }
    if port and "/by-id/" in port:  # Linux names these links by the number
        hidden = {port: "/dev/serial/by-id/SERIAL"} | hidden

    def anonymous(text: str) -> str:
        for secret, shown in hidden.items():
            text = text.replace(secret, shown)
        return text

    return anonymous
