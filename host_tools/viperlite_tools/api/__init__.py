"""What the commands do, as functions. See docs/python-api.md."""

from viperlite_tools.api.anomalies import Separation
from viperlite_tools.api.benchmark import Benchmark, bench
from viperlite_tools.api.deployment import compile_to_folder, convert, flash
from viperlite_tools.api.detection import Detection
from viperlite_tools.api.diagnosis import Diagnosis, doctor
from viperlite_tools.api.drawing import plot_pictures
from viperlite_tools.api.evaluation import Evaluation, evaluate
from viperlite_tools.api.inspection import Inspection, inspect
from viperlite_tools.api.models import open_model
from viperlite_tools.api.plots import plot
from viperlite_tools.api.quantization import Quantized, quantize
from viperlite_tools.api.regression import Regression
from viperlite_tools.api.session import Session
from viperlite_tools.api.verification import Verification, save_golden, verify
from viperlite_tools.data.inputs import InputOptions, Inputs
from viperlite_tools.data.results import Result, save_results
from viperlite_tools.device import Board, connect

__all__ = [
    "Benchmark",
    "Board",
    "Detection",
    "Diagnosis",
    "Evaluation",
    "InputOptions",
    "Inputs",
    "Inspection",
    "Quantized",
    "Regression",
    "Result",
    "Separation",
    "Session",
    "Verification",
    "bench",
    "compile_to_folder",
    "connect",
    "convert",
    "doctor",
    "evaluate",
    "flash",
    "inspect",
    "open_model",
    "plot",
    "plot_pictures",
    "quantize",
    "save_golden",
    "save_results",
    "verify",
]
