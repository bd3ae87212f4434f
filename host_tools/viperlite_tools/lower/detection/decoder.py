"""A Decoding as steps: some that list the candidates, then some that choose among them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from viperlite.kernels.detection import candidates, cells, scan, suppress
from viperlite.kernels.detection.threshold import pack_threshold
from viperlite_tools.graph import Operator, Tensor
from viperlite_tools.graph.detection import Columns, Decoding, Part, Rivals, Scoring
from viperlite_tools.lower import rules
from viperlite_tools.lower.registry import lowering
from viperlite_tools.lower.shared.float_words import FLOAT_BYTES, bits
from viperlite_tools.lower.shared.views import sign_of, width_of
from viperlite_tools.table.kernel import Kernel, kernel
from viperlite_tools.table.program import BLOCK_BYTES, Address, Field, Program, parts

TYPES = "int8|uint8|int16|float32"

_MOST_ROWS, _MOST_CLASSES = 1 << candidates.ROW_BITS, 4096
_SCORE_CYCLES, _BOX_CYCLES, _EXP_CYCLES, _TOUCH_CYCLES = 50, 12_000, 2500, 70
_MOST_STEPS = 8  # of suppression: each costs a call in every run
_USUAL_CANDIDATES = 20  # for the estimate of a run's time


class Results(NamedTuple):
    """The fields of the kernel that say where its list goes."""

    boxes: Address
    box_words: int
    labels: Address
    scores: Address
    words: int
    total: Address


def too_many(rows: int, classes: int) -> str | None:
    return (
        f"it has {rows:,} of {classes:,}" if rows > _MOST_ROWS or classes > _MOST_CLASSES else None
    )


def few_enough(op: Operator) -> str | None:
    """A detector has at most 262,144 boxes and 4,096 classes.

    Fix: Export it for smaller pictures.
    """
    decoding: Decoding = op.options["decoding"]
    rows = sum(part.classes.rows for part in decoding.parts)
    is_grid = decoding.scoring is Scoring.GRID
    return too_many(rows * (decoding.class_count if is_grid else 1), decoding.class_count)


@lowering(
    "DECODE_OBJECTS",
    f"{TYPES}+ -> float32",
    rules=(rules.quantized, few_enough),
    options=("decoding",),
)
def lower(op: Operator, program: Program) -> None:
    """The last input is the threshold and its logit, which are state so that they can be set."""
    decoding: Decoding = op.options["decoding"]
    limits = program.state("threshold", pack_threshold(decoding.threshold))
    program.alias(op.inputs[-1], limits)
    rows, total = program.address(op.output), program.scratch(FLOAT_BYTES)
    results = Results(rows, 6, rows + 4 * FLOAT_BYTES, rows + 5 * FLOAT_BYTES, 6, total)
    stored = dict(zip(decoding.tensors, op.inputs, strict=False))
    Decoder(program, decoding, stored, limits).lower(results)


class Decoder:
    def __init__(
        self,
        program: Program,
        decoding: Decoding,
        stored: Mapping[Tensor, Tensor],
        limits: Address,
    ) -> None:
        """`stored` has what the arena holds for each tensor, if that is the integers before it."""
        self._program, self._decoding, self._stored = program, decoding, stored
        self._least = limits + FLOAT_BYTES * decoding.logits
        self._gate = limits + FLOAT_BYTES if decoding.scoring is Scoring.SOFTMAX else self._least
        is_grid = decoding.scoring is Scoring.GRID
        self._rows = decoding.most if is_grid else sum(x.classes.rows for x in decoding.parts)
        self._head = program.scratch(
            candidates.HEAD_BYTES + 4 * candidates.WORDS * self._rows, "candidates"
        )
        # In the cycles of viper on a Pico, in which work is counted.
        self._budget = program.costs.longest_step / program.costs.other_kernels / 2

    def lower(self, results: Results) -> None:
        first = 0
        for part in self._decoding.parts:
            if part.boxes:
                self._scan(part, part.boxes, first)
            else:
                self._merge_cells(part)
            first += part.classes.rows
        self._suppress(results)

    def _scan(self, part: Part, boxes: Columns, first: int) -> None:
        decoding, program = self._decoding, self._program
        code = self._kernel(
            "scan",
            width=self._width(part.classes),
            box_width=self._width(boxes),
            scoring=getattr(scan, decoding.scoring.name),
            coding=getattr(scan, decoding.coding.name),
        )
        each_class = _SCORE_CYCLES + _EXP_CYCLES * (decoding.scoring is Scoring.SOFTMAX)
        most = self._budget / (_BOX_CYCLES + each_class * part.classes.count)
        if part.anchors is not None:
            most = min(most, BLOCK_BYTES / 4 / FLOAT_BYTES)
        each_row = _SCORE_CYCLES * (1 if part.objectness else part.classes.count)
        each_row += _BOX_CYCLES * min(1, _USUAL_CANDIDATES / self._rows)
        flip, zero, scale = self._reading(boxes)
        names = "x_factor", "y_factor", "width_factor", "height_factor"
        for rows in parts(boxes.rows, int(most)):
            program.step(
                code,
                cycles=len(rows) * each_row,
                **self._scores(part.classes, rows.start),
                first=first + rows.start,
                rows=len(rows),
                objectness=self._address(part.objectness or part.classes, rows.start),
                gate=self._gate,
                unit=bits(decoding.unit),
                boxes=self._address(boxes, rows.start),
                to_y=self._distance(boxes, 0, 1),
                to_size=self._distance(boxes, 0, 2),
                box_step=self._distance(boxes, 1, 0),
                box_flip=flip,
                box_zero=zero,
                box_scale=bits(scale),
                **dict(zip(names, map(bits, decoding.factors), strict=True)),
                anchors=self._head if part.anchors is None else part.anchors[rows].astype("<f4"),
            )

    def _merge_cells(self, part: Part) -> None:
        rows, columns = self._decoding.grid
        most_boxes = rows * math.ceil(columns / 2)  # neighbours in a row always merge
        boxes = self._program.scratch(4 + cells.BOX_BYTES * (most_boxes + 1))
        for label in range(part.classes.count):
            for band in parts(rows, int(self._budget / (columns * most_boxes * _TOUCH_CYCLES))):
                self._program.step(
                    self._kernel("cells", width=self._width(part.classes)),
                    cycles=len(band) * columns * _SCORE_CYCLES,
                    **self._scores(part.classes[[label]], 0),
                    label=label,
                    first=band.start,
                    stop=band.stop,
                    rows=rows,
                    columns=columns,
                    boxes=boxes,
                    most=self._rows,
                    x_factor=bits(1 / columns),
                    y_factor=bits(1 / rows),
                )

    def _suppress(self, results: Results) -> None:
        """Steps that find nothing left return at once. The last finishes whatever it finds."""
        decoding, classes = self._decoding, self._decoding.parts[0].classes
        comes_again = decoding.rivals is Rivals.EVERY_CLASS
        code = self._kernel(
            "suppress",
            width=self._width(classes) if comes_again else 0,
            rivals=getattr(suppress, decoding.rivals.name),
            logits=decoding.logits,
        )
        each = suppress.CANDIDATE_CYCLES + 2 * suppress.OVERLAP_CYCLES
        crowded = 2 * each * self._rows * (classes.count if comes_again else 1)
        steps = min(_MOST_STEPS, math.ceil(crowded / self._budget))
        for left in reversed(range(steps)):
            self._program.step(
                code,
                cycles=each * min(_USUAL_CANDIDATES, self._rows) / steps,
                **self._scores(classes, 0),
                budget=int(self._budget) if left else suppress.UNLIMITED,
                overlap=bits(decoding.overlap),
                most=decoding.most,
                most_in_class=decoding.most_in_class or decoding.most,
                **results._asdict(),
            )

    def _kernel(self, name: str, **parameters: int) -> Kernel:
        return kernel(f"detection.{name}", HAS_FPU=self._program.tuning.has_fpu, **parameters)

    def _scores(self, classes: Columns, row: int) -> dict[str, Field]:
        flip, zero, scale = self._reading(classes)
        return {
            "head": self._head,
            "least": self._least,
            "classes": self._address(classes, row),
            "class_count": classes.count,
            "class_step": self._distance(classes, 0, 1),
            "row_step": self._distance(classes, 1, 0),
            "flip": flip,
            "zero": zero,
            "scale": bits(scale),
            "steps_in_one": bits(1 / scale / self._decoding.unit),
        }

    def _tensor(self, table: Columns) -> Tensor:
        return self._stored.get(table.tensor, table.tensor)

    def _width(self, table: Columns) -> int:
        return width_of(self._tensor(table))

    def _reading(self, table: Columns) -> tuple[int, int, float]:
        """The bit to flip, the zero point after that, and the scale."""
        tensor = self._tensor(table)
        flip = 0 if tensor.dtype == "float32" else sign_of(tensor)
        return flip, tensor.zero_point + flip, tensor.scale

    def _address(self, table: Columns, row: int) -> Address:
        offset = table.places[row, 0] * self._width(table)
        return self._program.address(self._tensor(table)) + offset

    def _distance(self, table: Columns, rows: int, columns: int) -> int:
        """In bytes, to the value that many rows and columns on."""
        there = table.places[min(rows, table.rows - 1), min(columns, table.count - 1)]
        return int(there - table.places[0, 0]) * self._width(table)
