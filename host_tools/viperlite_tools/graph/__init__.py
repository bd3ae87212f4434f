"""A model as the importers deliver it: tensors and operators, in TFLite's own terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

ACTIVATION = "fused_activation_function"


@dataclass(frozen=True)
class Quantization:
    """real = scale * (stored - zero point), with one pair in all or one per index of `axis`."""

    scales: tuple[float, ...]  # each is exactly a float32
    zero_points: tuple[int, ...]
    axis: int = 0


@dataclass(eq=False)
class Tensor:
    name: str
    shape: tuple[int, ...]
    dtype: str  # TFLite's name in lower case; NumPy's too, apart from "resource" and its like
    quantization: Quantization | None = None
    data: np.ndarray | None = field(default=None, repr=False)  # set for constants, in `shape`
    is_variable: bool = False
    index: int | None = None  # its position in the subgraph of `Graph.flatbuffer`
    is_open: bool = False  # the file leaves a dimension open, so `shape` may be only a stand-in

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    @property
    def scale(self) -> float:
        return self.quantization.scales[0] if self.quantization else 1.0

    @property
    def zero_point(self) -> int:
        return self.quantization.zero_points[0] if self.quantization else 0

    @property
    def values(self) -> np.ndarray:
        """The data of a tensor that is known to be a constant."""
        assert self.data is not None, f"{self.name} is not a constant"
        return self.data

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@dataclass(frozen=True)
class Reference:
    """What `verify` checks an operator against when TFLM does not have it.

    `start()` gives a function, in the operator's initial state, from input arrays to output
    arrays, or to None where the operator ends the run early. An output element passes within
    `absolute + relative * abs(expected)`. The share `outliers` of a tensor may miss that.
    """

    start: Callable[[], Callable[[Sequence[np.ndarray]], Sequence[np.ndarray] | None]]
    absolute: float = 0.0
    relative: float = 0.0
    outliers: float = 0.0
    blur: Callable[[np.ndarray], np.ndarray] = np.asarray  # applied to both sides before that


@dataclass(eq=False)
class Operator:
    kind: str  # "CONV_2D", or a custom operator's own name
    inputs: list[Tensor]  # without the optional inputs that are left out; see `omitted`
    outputs: list[Tensor]
    # Builtin options by their schema names, with enums as text: {"padding": "SAME", ...}.
    options: dict[str, Any] = field(default_factory=dict)
    custom_options: bytes | None = None  # None for a builtin operator
    omitted: tuple[int, ...] = ()  # the positions that the file marks with -1
    intermediates: list[Tensor] = field(default_factory=list)
    index: int = 0  # the layer number that users see: its position in the file
    reference: Reference | None = None
    lowering: Any = field(default=None, repr=False)  # a lower.registry.Lowering from a user's file
    # Where int8 layers have been fused into this one: its output for each input, from the lowest.
    table: np.ndarray | None = field(default=None, repr=False)

    def input(self, position: int) -> Tensor | None:
        """The input at a position of the file, or None where it is left out."""
        if position in self.omitted:
            return None
        position -= sum(gap < position for gap in self.omitted)
        return self.inputs[position] if position < len(self.inputs) else None

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def activation(self) -> str:
        """The one that is fused into it."""
        return self.options.get(ACTIVATION, "NONE")

    def __str__(self) -> str:
        return f"layer {self.index}, {self.kind}"


@dataclass(frozen=True)
class Problem:
    """Why an operator cannot run."""

    operator: Operator
    finding: str
    rule: str
    fix: str


@dataclass(frozen=True)
class FrontEnd:
    """How recordings become rows for a model that takes raw samples, and outputs become results.

    The model's input is one window of samples by axes, or one image.
    """

    kind: Literal["sensor", "audio", "image"]
    network: Graph  # without the layers that the front end adds
    features: Tensor
    axes: tuple[str, ...] = ()
    rate: float = 0.0  # samples in a second; 0 where it is not known
    stride: int = 0  # samples from the start of one window to the start of the next
    streaming: bool = False  # a window is one hop, and the model's state carries the rest
    warm_up: int = 0  # the samples of a stream that its first result is made from
    # For a stream that stands for a model of whole windows: that model, which reads the data.
    windowed: Graph | None = None
    anomaly: Tensor | None = None  # the output that holds an anomaly score
    detected: Tensor | None = None  # the output that is not zero when a wake word fires
    fit: Literal["crop", "pad", "stretch"] = "crop"  # for a picture of other proportions
    object_threshold: float | None = None  # set where the first output is FOMO's grid
    axes_first: bool = False  # the window lies axis by axis, not sample by sample
    usual_units: tuple[str, ...] = ()  # in which a recording is taken without being asked about


@dataclass(frozen=True)
class Routine:
    """A kernel that the board calls outside a run, on buffers that only it knows."""

    kernel: str
    parameters: dict[str, int]
    fields: dict[str, int]  # of its record; the board sets the others


@dataclass(frozen=True)
class Extension:
    """A file in firmware/viperlite/extensions, which gives the board's model more attributes."""

    module: str
    # JSON, Routines, and Tensors, which arrive as Ports.
    settings: dict[str, Any] = field(default_factory=dict)
    heap_bytes: int = 0  # of the buffers that it makes


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A tensor of an ONNX file: each of its elements is at this position of one of ours."""

    tensor: Tensor
    positions: np.ndarray
    element: int  # its type in the file, as ONNX numbers them


@dataclass(frozen=True, eq=False)
class Original:
    """The ONNX file that a graph came from, kept so that `verify` need not trust the import."""

    content: bytes  # with any weights that were beside it
    tensors: frozenset[Tensor]  # that the import's layers take and give
    outputs: tuple[str, ...]  # the file's name for each of the graph's
    label: str | None  # the output that names a class, which the graph leaves to its scores
    classes: tuple[str, ...]
    checkpoints: dict[str, Checkpoint]  # where rounding could grow into another result
    # If it computes in double: makes the check that refuses a row, given its source and inputs.
    double_check: Callable[[], Callable[[str, dict[str, np.ndarray]], None]] | None = None
    # For the rows that support vectors multiply: the sum of the terms' sizes, for each unit of a
    # feature. ONNX Runtime adds those terms in float32, where most of them cancel.
    terms: dict[Tensor, np.ndarray] = field(default_factory=dict)

    def describes(self, graph: Graph) -> bool:
        """It does not once a front end takes other inputs, or the layers have been replaced."""
        written = (y for op in graph.operators for y in op.outputs)
        return self.tensors.issuperset([*graph.inputs, *written])


@dataclass(frozen=True, eq=False)
class Stated:
    """What a detector's own tools wrote into its file."""

    family: str | None = None
    labels: tuple[str, ...] = ()
    pixel_range: tuple[float, float] | None = None
    boxes: str | None = None  # their units
    letterboxes: bool = False
    other_task: str | None = None  # such as pose, whose rows are not a detector's
    # MediaPipe's, for SSD. The anchors and the factors go x, y, width, height.
    anchors: np.ndarray | None = None
    factors: tuple[float, ...] = ()
    is_exponential: bool = True
    logits: bool = False


@dataclass(eq=False)
class Graph:
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]  # in the order in which they run
    subgraphs: list[Graph] = field(default_factory=list)  # the file's subgraph n is at n - 1
    labels: tuple[str, ...] = ()
    normality: int | None = None  # the output that an outlier detector makes negative for outliers
    # The user's own .tflite, kept so that the oracle need not trust the importer. None where
    # there is no such file, or where TFLM could not run it as it is.
    flatbuffer: bytes | None = field(default=None, repr=False)
    original: Original | None = field(default=None, repr=False)
    front_end: FrontEnd | None = field(default=None, repr=False)
    extensions: tuple[Extension, ...] = ()
    stated: Stated = field(default=Stated(), repr=False)

    @property
    def kept_tensors(self) -> list[Tensor]:
        """Those that something other than its layers reads."""
        settings = (x for each in self.extensions for x in each.settings.values())
        features = [self.front_end.features] if self.front_end else []
        return [*self.outputs, *features, *(x for x in settings if isinstance(x, Tensor))]


def renumbered(operators: Iterable[Operator]) -> list[Operator]:
    """Copies whose layer numbers are their positions."""
    return [replace(op, index=index) for index, op in enumerate(operators)]
