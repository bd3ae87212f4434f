"""What a back end tells the operators about its inner loops. It never reaches a board."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from viperlite_tools.codegen.data_cache import LINE_BYTES, LINE_CYCLES
from viperlite_tools.codegen.vector_unit import VectorUnit

WORD_BYTES = 4
MEASURED_COSTS = Path(__file__).with_name("costs.json")


def aligned(nbytes: int, alignment: int = WORD_BYTES) -> int:
    return -(-nbytes // alignment) * alignment


@dataclass(frozen=True)
class Costs:
    """In cycles. `python -m tests_device.benchmarks.costs` measures them."""

    longest_step: ClassVar[int] = 4_000_000  # some 32 ms on a Pico

    other_kernels: float  # against the cycles that their lowerings give, for viper on a Pico
    call: float
    streamed_byte: float  # with the wait for the bus, at the stock clock
    # For a multiply-add:
    conv: float
    dense: float
    depthwise: float
    sliding: float  # of a depthwise layer that slides along rows
    float_product: float  # in TFLM's order
    # For an output:
    conv_output: float
    row_output: float  # of a dense or a depthwise layer
    sliding_output: float
    sliding_start: float  # for each weight, at the start of each row
    # To widen to 16 bits:
    weight: float
    input: float
    loose_input: float  # more, for one of a window that starts within a word
    # To gather a window:
    copied: float  # a word, or an element where pixels are not whole words
    tap: float  # to find where one of its taps lies, or to start any such short loop

    @classmethod
    def of(cls, back_end: str) -> "Costs":
        """A cost counts as one cycle until it has been measured."""
        measured = json.loads(MEASURED_COSTS.read_text()).get(back_end, {})
        return cls(*(measured.get(field.name, 1) for field in fields(cls)))


@dataclass(frozen=True)
class Tuning:
    """The defaults suit the portable loops of products.py."""

    costs: Costs
    tiles: tuple[tuple[int, int], ...]  # filters by pixels, for `multiply_band`; the best first
    # How weights are stored, which only packing.py reads:
    paired: bool = True  # weights are stored for two products a multiply, or else as they are
    input_offsets: tuple[int, ...] = (1, 1, 0, 0)  # that `widen_input` adds, within each four
    widens_small_layers: bool = True  # `multiply_band` also takes one filter by two pixels
    overlays: bool = False  # an int8 dense layer takes `multiply_overlaid`
    halfword_taps: bool = False  # `multiply_nine_taps` takes nine int16 for each channel

    slides: bool = True  # depthwise layers may slide along their rows
    slides_by_hand: bool = False  # only `slide_nine_taps` is quick
    largest_fused_sum: int | None = None  # that `multiply_and_finish` takes, if there is one
    has_fpu: bool = False
    is_lean: bool = False  # RAM is too short for a kernel or a table that only saves time
    vector_unit: VectorUnit | None = None
    alignment: int = WORD_BYTES  # of every buffer and constant
    is_cached: bool = False  # the heap is behind data_cache.py's, and so large that none streams

    @property
    def weight_byte(self) -> float:
        """The cycles that a run may take to bring in a byte of constants."""
        return LINE_CYCLES / LINE_BYTES if self.is_cached else self.costs.streamed_byte
