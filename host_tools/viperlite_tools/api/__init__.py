"""What the commands do, as functions. See docs/python-api.md."""

from ..data.inputs import InputOptions, Inputs
from ..data.results import Result, save_results
from ..device import Board, connect
from .benchmark import Benchmark, bench
from .deployment import compile_to_folder, convert, flash
from .evaluation import Evaluation, evaluate
from .inspection import Inspection, inspect
from .models import open_model
from .plots import plot
from .session import Session
from .verification import Verification, save_golden, verify

__all__ = [
    "Benchmark",
    "Board",
    "Evaluation",
    "InputOptions",
    "Inputs",
    "Inspection",
    "Result",
    "Session",
    "Verification",
    "bench",
    "compile_to_folder",
    "connect",
    "convert",
    "evaluate",
    "flash",
    "inspect",
    "open_model",
    "plot",
    "save_golden",
    "save_results",
    "verify",
]
