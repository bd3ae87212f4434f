"""Every option that a user can give about a model. An option is one field of `Options`.

The command line makes its arguments from the fields. The Python API and the pytest fixture take
them as keywords, in the same text or as Python values.
"""

from __future__ import annotations

import enum
import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from viperlite_tools.errors import UsageError
from viperlite_tools.model.camera import Camera

# TensorFlow's models go sample by sample. One from ONNX or PyTorch could go either way.
UNSTATED = "unstated"
LETTERBOXED_FILES = "letterbox-files"  # the fit of a file from Ultralytics: frames are cropped
DETECTORS = "yolov2", "yolov5", "yolov8", "ssd", "blazeface", "fomo"


class Topic(enum.Enum):
    """A command takes the options of some topics. Each value is a heading in its help."""

    MODEL = "the model"
    TRAINING = "what training did to the input"
    FEEDING = "from a sensor or camera to the model"
    DETECTOR = "from a detector's outputs to boxes"
    PLANNING = "memory and cores"
    KERNELS = "kernels"
    BOARD = "a board that is not attached"
    RUNNING = "running"
    TIME = "time"


@dataclass(frozen=True)
class Spelling:
    """How an option is typed and read."""

    topic: Topic
    metavar: str | None  # None for a switch
    help: str
    parse: Callable[[Any], Any]  # raises ValueError with what the option takes


def option(
    topic: Topic, metavar: str | None, help: str, parse: Callable[[Any], Any], default: Any = None
) -> Any:
    return field(default=default, metadata={"spelling": Spelling(topic, metavar, help, parse)})


def choice(topic: Topic, words: tuple[str, ...], help: str, unlisted: str | None = None) -> Any:
    """`unlisted` is a value that a written model may hold, and that no user needs to type."""

    def parse(given: str) -> str:
        return given if given == unlisted else _one_of(*words)(given)

    return option(topic, f"{{{','.join(words)}}}", help, parse)


def _bytes(given: int | str) -> int:
    if not str(given).isdecimal() or int(given) < 1:
        raise ValueError("a whole number of bytes from 1 up")
    return int(given)


def _flash_bytes(given: int | str) -> int:
    if not str(given).isdecimal() or int(given) < 1 << 16:
        raise ValueError("a number of bytes, such as 4194304 for 4 MiB")
    return int(given)


def _one_of(*choices: Any) -> Callable[[Any], Any]:
    def parse(given: Any) -> Any:
        for choice in choices:
            if str(given) == str(choice):
                return choice
        raise ValueError(" or ".join(map(str, choices)))

    return parse


def _rate(given: float | str) -> float:
    try:
        rate = float(given)
    except ValueError:
        rate = math.nan
    if not 0 < rate < math.inf:
        raise UsageError(f"{given} is not a sample rate. Give the samples in a second")
    return rate


def _megahertz(given: float | str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", str(given)) or not 1 <= float(given) <= 10_000:
        raise ValueError("a number of megahertz, such as 240")
    return float(given)


def _labels(given: str | os.PathLike[str] | Sequence[str]) -> Path | tuple[str, ...]:
    return Path(given) if isinstance(given, str | os.PathLike) else tuple(given)


def _axes(given: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in (given.split(",") if isinstance(given, str) else given))
    if not names or not all(names) or len(set(names)) < len(names):
        raise UsageError(f"{given!r} does not name each axis once. Write them as in ax,ay,az")
    return names


def _pixel_range(given: str | tuple[float, float]) -> tuple[float, float]:
    text = given if isinstance(given, str) else "{:f}..{:f}".format(*given)
    number = r"\s*(-?\d+(?:\.\d+)?)\s*"
    match = re.fullmatch(rf"{number}\.\.{number}", text)
    if not match or float(match[1]) == float(match[2]):
        raise UsageError(f"{text!r} is not a pixel range. Write BLACK..WHITE, such as 0..255")
    return float(match[1]), float(match[2])


def _numbers(given: str | float | Iterable[float]) -> tuple[float, ...]:
    parts = given.strip("[]() ").split(",") if isinstance(given, str) else given
    try:
        numbers = [Fraction(str(x)) for x in (parts if isinstance(parts, Iterable) else [parts])]
    except (ValueError, ZeroDivisionError):
        numbers = []
    if not numbers or max(map(abs, numbers)) > 1e30:  # they must fit a float32
        raise ValueError("numbers or fractions, with commas between them")
    return tuple(map(float, numbers))


def _deviations(given: str | float | Iterable[float]) -> tuple[float, ...]:
    if min(numbers := _numbers(given)) < 1e-30:
        raise ValueError("numbers above 0")
    return numbers


def _sound_rate(given: int | str) -> int:
    if not str(given).isdecimal() or not 1000 <= int(given) <= 192_000:
        raise ValueError("the samples in a second, from 1000 to 192000")
    return int(given)


def _fraction(given: float | str) -> float:
    if not re.fullmatch(r"[\d.]+(e-\d+)?", str(given)) or not 0 <= _numbers(given)[0] <= 1:
        raise ValueError("a number from 0 to 1")
    return float(given)


def _anchors(given: str | os.PathLike[str] | ArrayLike) -> Path | tuple[float, ...]:
    if isinstance(given, str) and re.fullmatch(r"[-\d.e\s,/\[\]()]*,[-\d.e\s,/\[\]()]*", given):
        return _numbers(re.findall(r"[-\d.e/]+", given))
    return Path(given) if isinstance(given, str | os.PathLike) else _numbers(np.ravel(given))


@dataclass(frozen=True)
class Options:
    labels: Path | tuple[str, ...] | None = option(
        Topic.MODEL, "FILE", "class names, one to a line", _labels
    )
    ops: Path | None = option(Topic.MODEL, "FILE.py", "custom operators", Path)
    front_end: str | None = option(
        Topic.MODEL,
        "NAME",
        "take PCM, and compute the features on the board: micro_speech, tf_mfcc, mlperf_kws",
        str,
    )
    axes: tuple[str, ...] | None = option(
        Topic.FEEDING, "A,B,...", "a plain model's input is a window of these axes", _axes
    )
    rate: float | None = option(Topic.FEEDING, "HZ", "the sample rate of --axes", _rate)
    stride: str | None = option(
        Topic.FEEDING,
        "N",
        "from one window of a recording to the next: samples, or a time such as 250ms "
        "(default: a quarter of the window)",
        str,
    )
    camera: Camera | None = option(
        Topic.FEEDING,
        "WxH:FORMAT",
        "crop and shrink frames of gray, rgb888, rgb565 (high byte first) or rgb565le",
        Camera.parse,
    )
    pixel_range: tuple[float, float] | None = option(
        Topic.TRAINING,
        "BLACK..WHITE",
        "what the model was trained on: 0..255, 0..1, -1..1 or another (default: as its "
        "quantisation shows)",
        _pixel_range,
    )
    mean: tuple[float, ...] | None = option(
        Topic.TRAINING,
        "M[,M...]",
        "training used (value - mean) / std, for each channel, axis or value; a picture's values "
        "run from 0 to 1",
        _numbers,
    )
    std: tuple[float, ...] | None = option(Topic.TRAINING, "S[,S...]", "see --mean", _deviations)
    fit: str | None = choice(
        Topic.TRAINING,
        ("crop", "stretch", "pad", "letterbox"),
        "how a picture of another shape was fitted to the input (default: files are stretched, "
        "or letterboxed for a model from Ultralytics, and a camera's frames cropped)",
        unlisted=LETTERBOXED_FILES,
    )
    layout: str | None = choice(
        Topic.TRAINING,
        ("samples", "axes"),
        "a flat input holds its window sample by sample, or axis by axis",
        unlisted=UNSTATED,
    )
    sound: int | None = option(
        Topic.TRAINING,
        "RATE",
        "the input is mono sound at this rate, from -1 to 1; feed() takes 16-bit PCM",
        _sound_rate,
    )
    autoencoder: bool | None = option(
        Topic.TRAINING,
        None,
        "the output is the input rebuilt, and their mean squared difference is the anomaly score",
        bool,
    )
    detector: str | None = option(
        Topic.DETECTOR,
        "FAMILY",
        f"{', '.join(DETECTORS)} (default: as the file says)",
        _one_of(*DETECTORS),
    )
    anchors: Path | tuple[float, ...] | None = option(
        Topic.DETECTOR,
        "FILE|N,N,...",
        "yolov2's widths and heights in cells, or a centre and a size for each of ssd's boxes",
        _anchors,
    )
    threshold: float | None = option(
        Topic.DETECTOR, "SCORE", "that an object needs (default: the family's)", _fraction
    )
    overlap: float | None = option(
        Topic.DETECTOR,
        "IOU",
        "a box is dropped if it overlaps a better one by more (default: the family's)",
        _fraction,
    )
    boxes: str | None = choice(
        Topic.DETECTOR,
        ("pixels", "fractions"),
        "the units of finished boxes, where the file does not show them",
    )
    box_order: str | None = choice(
        Topic.DETECTOR,
        ("xy", "yx"),
        "of ssd's boxes and anchors, where they do not show it; TensorFlow has y first",
    )
    scores: str | None = choice(
        Topic.DETECTOR,
        ("fractions", "percent"),
        "the units of a YOLO table's scores, where the file does not show them",
    )
    channels: str | None = choice(
        Topic.DETECTOR,
        ("first", "last"),
        "the axis of the output that holds each place's values, where the file does not show it",
    )
    background: str | None = choice(
        Topic.DETECTOR,
        ("first", "last"),
        "its place among the classes of ssd or fomo (default: as the labels say, or first)",
    )
    keep_state: bool = option(
        Topic.FEEDING, None, "carry a whole-sequence LSTM's state from row to row", bool, False
    )
    max_arena: int | None = option(
        Topic.PLANNING,
        "BYTES",
        "the most that the arena may take (default: the fastest plan that fits the board)",
        _bytes,
    )
    reserve: int | None = option(
        Topic.PLANNING,
        "BYTES",
        "heap that your program needs beside the model and a frame of --camera",
        _bytes,
    )
    cores: int = option(
        Topic.PLANNING, "{1,2}", "2 uses both cores of an RP2040 or RP2350", _one_of(1, 2), 1
    )
    kernels: str = option(
        Topic.KERNELS,
        "NAME",
        "fastest; viper, for MicroPython's own compiler; or a back end, such as xtensa-mac16",
        str,
        "fastest",
    )
    heap: int | None = option(Topic.BOARD, "BYTES", "free on it, in one piece", _bytes)
    flash_size: int | None = option(
        Topic.BOARD, "BYTES", "of its flash chip, with the firmware's part", _flash_bytes
    )
    stream: bool | None = option(
        Topic.RUNNING,
        None,
        "read weights from flash, or hold them in RAM (default: in RAM where they fit)",
        bool,
    )
    clock: float | None = option(
        Topic.TIME, "MHZ", "give times at this clock (default: the stock firmware's)", _megahertz
    )

    def updated(self, **given: Any) -> Options:
        """With these in the place of its own. A value of None changes nothing."""
        if unknown := sorted(given.keys() - SPELLINGS.keys()):
            raise UsageError(f"{unknown[0]} is not an option. They are {', '.join(SPELLINGS)}")
        parsed = {name: _parse(name, value) for name, value in given.items() if value is not None}
        return replace(self, **parsed)

    def of_training(self) -> dict[str, Any]:
        """Those that a written model keeps, since they are true of it wherever it runs."""
        topics = Topic.TRAINING, Topic.DETECTOR
        values = ((x, getattr(self, x)) for x, each in SPELLINGS.items() if each.topic in topics)
        return {name: x for name, x in values if x is not None and not isinstance(x, Path)}


SPELLINGS: dict[str, Spelling] = {each.name: each.metadata["spelling"] for each in fields(Options)}
OF_DETECTORS = [name for name, each in SPELLINGS.items() if each.topic is Topic.DETECTOR]


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _parse(name: str, given: Any) -> Any:
    try:
        return SPELLINGS[name].parse(given)
    except ValueError as wanted:
        raise UsageError(f"{flag(name)} is {given!r}, and takes {wanted}") from None
