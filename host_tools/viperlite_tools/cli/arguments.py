"""What can be typed."""

import argparse
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path

from viperlite_tools.model.options import SPELLINGS, Topic, flag

Parser = argparse.ArgumentParser


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = Parser(
        prog="viperlite",
        description="Run TensorFlow Lite, ONNX and Edge Impulse models on stock MicroPython.",
        epilog="Exit status: 0 done; 1 a difference or a failure on the board; "
        "2 a wrong call or an unusable file.",
    )
    parser.add_argument("--version", action="version", version=f"viperlite {version('viperlite')}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, *groups) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        for add_group in groups:
            add_group(command)
    argv = _join_negative_values(argv)
    if argv and argv[0] in commands.choices:
        # Only a command's own parser can take inputs on both sides of an option.
        named = argparse.Namespace(command=argv[0])
        return commands.choices[argv[0]].parse_intermixed_args(argv[1:], named)
    return parser.parse_args(argv or ["--help"])


def _join_negative_values(argv: Sequence[str]) -> list[str]:
    """argparse would take a separate "-1..1" for an option."""
    joined: list[str] = []
    for word in argv:
        if re.match(r"-[\d.]", word) and joined and re.fullmatch(r"--[a-z-]+", joined[-1]):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def _options(*topics: Topic) -> Callable[[Parser], None]:
    """Adds the fields of `Options`. They stay text here, and `open_model` reads them."""

    def add(parser: Parser) -> None:
        for topic in topics:
            group = parser.add_argument_group(topic.value)
            for name, spelling in SPELLINGS.items():
                if spelling.topic is not topic:
                    continue
                if spelling.metavar:
                    group.add_argument(flag(name), metavar=spelling.metavar, help=spelling.help)
                else:
                    switch = argparse.BooleanOptionalAction
                    group.add_argument(flag(name), action=switch, help=spelling.help)

    return add


_kernels = _options(Topic.KERNELS)
_planning = _options(Topic.PLANNING)
_training = _options(Topic.TRAINING, Topic.DETECTOR)
_feeding = _options(Topic.TRAINING, Topic.FEEDING, Topic.DETECTOR)
_time = _options(Topic.TIME)


def _model(parser: Parser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", type=Path, help="a .tflite, an .onnx, an export or a manifest"
    )
    _options(Topic.MODEL)(parser)


def _port(parser: Parser) -> None:
    parser.add_argument(
        "--port",
        metavar="P",
        help="a device, a pyserial URL, auto, local, local-micropython or emulated-NAME (default: "
        "the one attached board; local for demo)",
    )


def _session(parser: Parser) -> None:
    _port(parser)
    _options(Topic.KERNELS, Topic.RUNNING)(parser)


def _name(parser: Parser) -> None:
    parser.add_argument(
        "--name", metavar="N", help="for viperlite.load (default: the file's stem)"
    )


def _json(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def _plot(parser: Parser) -> None:
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw a .png, .jpg, .svg or .pdf"
    )


def _input_options(parser: Parser) -> None:
    group = parser.add_argument_group("reading inputs")
    group.add_argument(
        "--raw", action="store_true", help="the tensors' own types, not real values"
    )
    group.add_argument(
        "--white-level", metavar="N", type=_whole_number(1), help="in images of more than 8 bits"
    )
    group.add_argument(
        "--unit",
        metavar="U",
        action="append",
        default=[],
        help="that the model was trained with, such as m/s2 or g; a file in another is converted",
    )
    group.add_argument("--label-column", metavar="C", help="by name, or by number from 1")
    group.add_argument(
        "--ignore-column", metavar="C", action="append", default=[], help="repeatable"
    )


def _reset(parser: Parser) -> None:
    parser.add_argument(
        "--reset-each-row", action="store_true", help="carry no state from one row to the next"
    )


def _board(parser: Parser, required: bool) -> None:
    parser.add_argument(
        "--board", metavar="B", required=required, help="such as pico or esp32, or a FILE.toml"
    )
    _options(Topic.BOARD)(parser)


def _inspect(parser: Parser) -> None:
    _board(parser, required=False)
    parser.add_argument("--arena", action="store_true", help="also list every buffer")


def _flash(parser: Parser) -> None:
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="skip the test run on the board"
    )


def _compile(parser: Parser) -> None:
    _board(parser, required=True)
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)


def _convert(parser: Parser) -> None:
    parser.add_argument("-o", "--output", metavar="OUT.tflite", type=Path, required=True)


def _quantize(parser: Parser) -> None:
    parser.add_argument(
        "inputs", metavar="DATA", nargs="+", help="a few hundred rows, with labels or without"
    )
    parser.add_argument("--board", metavar="B", default="pico", help="to give sizes and times for")
    parser.add_argument(
        "--no-check", dest="check", action="store_false", help="take the data's scale on trust"
    )


def _run(parser: Parser) -> None:
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", help="files or folders; - or none reads a pipe"
    )
    parser.add_argument("--dump", action="store_true", help="print every layer's tensors")
    parser.add_argument("--features", action="store_true", help="add what the front end computes")
    parser.add_argument("-o", "--output", metavar="OUT", type=Path, help="a .csv, .npz or .json")


def _verify(parser: Parser) -> None:
    parser.add_argument("inputs", metavar="INPUT", nargs="*", help="default: random rows")
    parser.add_argument("--rows", metavar="N", type=_whole_number(1), help="how many random rows")
    parser.add_argument("--seed", metavar="N", type=_whole_number(0), default=0)
    golden = parser.add_mutually_exclusive_group()
    golden.add_argument(
        "--save", metavar="FILE", type=Path, help="write a golden file; needs no board"
    )
    golden.add_argument(
        "--against", metavar="FILE", type=Path, help="take inputs and results from a golden file"
    )


def _eval(parser: Parser) -> None:
    parser.add_argument(
        "inputs", metavar="DATA", nargs="+", help="a labelled CSV or .npz, or a folder per class"
    )
    parser.add_argument(
        "--normal",
        metavar="LABEL",
        action="append",
        default=[],
        help="of normal rows, for an anomaly score; repeatable",
    )


def _remove(parser: Parser) -> None:
    parser.add_argument("names", metavar="NAME", nargs="+")


def _start(parser: Parser) -> None:
    parser.add_argument(
        "port", metavar="P", help="emulated-NAME, with any options, or local-micropython"
    )


# fmt: off
_COMMANDS = {
    "demo": ("run the built-in model from end to end", _session),
    "inspect": ("show the boards that a model fits, its speed and its layers",
                _model, _inspect, _kernels, _planning, _feeding, _time, _json, _plot),
    "compile": ("write the files to copy to a board by any means",
                _model, _compile, _name, _kernels, _planning, _feeding),
    "convert": ("write a model as a plain .tflite", _model, _convert, _training),
    "quantize": ("turn a float32 model into an int8 .tflite",
                 _model, _quantize, _convert, _reset, _feeding, _json, _input_options),
    "flash": ("put a model and its runtime on the board",
              _model, _port, _name, _flash, _kernels, _planning, _feeding),
    "run": ("run inputs through a model on the board",
            _model, _run, _session, _reset, _planning, _feeding, _plot, _input_options),
    "verify": ("check every layer on the board against TFLite Micro",
               _model, _verify, _session, _planning, _feeding, _input_options),
    "bench": ("measure the time of each layer, and the heap",
              _model, _session, _planning, _feeding, _time, _json, _plot),
    "eval": ("measure accuracy, error, mAP or an anomaly score on labelled data",
             _model, _eval, _session, _reset, _planning, _feeding, _json, _plot, _input_options),
    "doctor": ("test the board, and print what a bug report needs", _port, _kernels, _json),
    "list": ("list the models on the board", _port, _json),
    "remove": ("remove models from the board", _remove, _port),
    "start": ("keep an emulated board running, for mpremote and your own programs", _start),
}
# fmt: on
