"""How a convolution's windows are gathered in bands: the layout of kernels/patches.py."""

from __future__ import annotations

import bisect
import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from viperlite.kernels.patches import COPIED_AT_ONCE, LARGEST_JOINED_BLOCK
from viperlite_tools.codegen.tuning import Costs, aligned
from viperlite_tools.graph.windows import Axis
from viperlite_tools.lower.shared.windows import SlidingWindow
from viperlite_tools.table.program import parts

MAX_BAND = 64  # pixels: beyond this, widening the weights again costs next to nothing
ROOM_FOR_LINES = 1.125  # times the scratch of a band whose windows are gathered one by one
LONGEST_PADDED = 512  # weights of a filter, which blank lines must not take beyond a block


@dataclass(frozen=True)
class Lines:
    """The lines of the input that a row of windows reads."""

    window: SlidingWindow
    width: int  # the bytes of an element
    unit: int  # the bytes that are taken from each line in turn
    blank: int = 0  # more lines, with weights of 0, so that every window starts on a word

    @classmethod
    def of(cls, window: SlidingWindow, width: int) -> Lines:
        """With rows as long as can be, since a run stays within one."""
        rows, columns = window.rows, window.columns
        unit = width if window.pixel_bytes % 4 else 4
        if rows == Axis(rows.length) and columns == Axis(columns.length):
            window = replace(window, rows=Axis(1), columns=Axis(window.pixels))
        elif columns.taps == columns.reach == columns.length and not columns.is_padded:
            window = replace(window, rows=Axis(1), columns=rows, pixel_bytes=window.row_bytes)
        return cls(window, width, unit)

    @property
    def taps(self) -> int:
        """In each row. Those that touch count as one."""
        return 1 if self.window.columns.dilation == 1 else self.window.columns.taps

    @property
    def tap_bytes(self) -> int:
        return self.window.columns.taps // self.taps * self.window.pixel_bytes

    @property
    def count(self) -> int:
        return self.window.rows.taps * self.taps + self.blank

    @property
    def depth(self) -> int:
        """The inputs of a patch, in whole groups."""
        return aligned(self.count * self.tap_bytes // self.width)

    @property
    def step(self) -> int:
        """From one window to the next, once they are interleaved."""
        return self.window.columns.stride * self.window.pixel_bytes * self.count

    @property
    def need_no_copy(self) -> bool:
        rows, columns = self.window.rows, self.window.columns
        return self.count == 1 and rows == Axis(1) and not columns.is_padded

    def ordered(self, weights: np.ndarray) -> np.ndarray:
        """A row for each filter, in the order of the interleaved lines."""
        by_lines = weights.reshape(
            len(weights), self.count - self.blank, -1, self.unit // self.width
        )
        padded = np.pad(by_lines, ((0, 0), (0, self.blank), (0, 0), (0, 0)))
        return padded.swapaxes(1, 2).reshape(len(weights), -1)

    def layouts(self) -> Iterator[Lines]:
        yield self
        padded = (replace(self, blank=blank) for blank in range(4))
        on_words = next(each for each in padded if each.step % 4 == 0)
        if on_words.blank and on_words.depth <= LONGEST_PADDED:
            yield on_words


@dataclass(frozen=True)
class Bands:
    lines: Lines
    lanes: int
    block: int
    sums_each: int
    pixels: int = 1  # of a band
    run: int = 1
    joined: bool = False

    @property
    def together(self) -> int:
        """The pixels in a block."""
        return max(self.block // self.lines.width, 1)

    @property
    def can_join(self) -> bool:
        spacing = self.block * self.lines.step
        is_possible = self.block <= LARGEST_JOINED_BLOCK and self.lines.width == 1
        return is_possible and spacing % 4 == 0 and spacing <= self.lines.depth

    @property
    def filling(self) -> int:
        """The pixels that only fill the last block of a joined run."""
        return -self.run % self.block if self.joined else 0

    @property
    def unit(self) -> int:
        """0 where the input itself is widened. Any filling would be read from beyond that."""
        is_in_place = self.lines.need_no_copy and not (self.joined and self.block > 1)
        return 0 if is_in_place else self.lines.unit

    @property
    def filter_bytes(self) -> int:
        return 2 * self.lines.depth * self.lanes

    @property
    def line_bytes(self) -> int:
        lines = self.lines
        windows = (self.run + self.filling - 1) * lines.step + lines.depth * lines.width
        return self.unit and aligned(windows + (COPIED_AT_ONCE - 1) * lines.count * self.unit)

    @property
    def shared_bytes(self) -> int:
        """They hold the lines, and then the filters and their sums."""
        sums = 4 * self.lanes * (self.sums_each * self.pixels + self.filling)
        return max(self.filter_bytes + sums, self.line_bytes)

    @property
    def patch_bytes(self) -> int:
        lines = self.lines
        if not self.joined:
            return 2 * lines.depth * lines.width * self.pixels
        piece = (self.run + self.filling - self.block) * lines.step + lines.depth
        return 2 * self.block * piece * (self.pixels // self.run)

    @property
    def nbytes(self) -> int:
        return self.shared_bytes + self.patch_bytes

    def cost(self, costs: Costs, filters: int) -> float:
        """For a pixel."""
        lines, columns = self.lines, self.lines.window.columns.outputs
        run = columns / -(-columns // self.run)
        band = run if self.joined and self.run < columns else self.pixels
        widening = costs.input + costs.loose_input * (lines.step % 4 != 0)
        cost = self.patch_bytes / 2 / self.pixels * widening
        if self.unit:
            cost += (self.line_bytes / self.unit * costs.copied + lines.count * costs.tap) / run
        if self.joined:
            cost += self.block * costs.tap / run
        elif self.block == 1 or (self.unit and (columns | self.run) % self.block):
            cost += costs.tap

        filled = aligned(filters, self.lanes)
        cost += filled * lines.depth * costs.weight / band
        cost += filled / self.lanes * costs.tap / (run if self.joined else band)
        products = filled * lines.depth * (1 + self.filling / self.run)
        return cost + lines.width * (products * costs.conv + filters * costs.conv_output)

    def fields(self, pixels: range) -> dict[str, int]:
        """The `Patches` record for some output pixels, apart from its addresses and padding."""
        lines, columns = self.lines, self.lines.window.columns.outputs
        return lines.window.corners(pixels) | {
            "taps": lines.taps,
            "band": self.pixels * lines.width,
            "run": self.run,
            "columns": columns,
            "left": columns - pixels.start % columns,
            "groups": lines.depth // 4,
            "tap_bytes": lines.tap_bytes,
            "lines": lines.count,
            "unit": self.unit,
            "joined": self.joined,
        }


@functools.lru_cache(maxsize=1024)  # a search for a plan lowers the same layers again and again
def quickest(plain: Bands, allowance: int, costs: Costs, filters: int) -> Bands:
    """Of the bands that keep to `allowance`, or else the smallest."""
    least = _band(plain, 1, 1 if plain.unit else plain.together)
    total = plain.lines.window.pixels
    usual = _largest(lambda n: _band(plain, n, 1), total, allowance, plain.together, MAX_BAND)
    room = min(allowance, round((usual or least).nbytes * ROOM_FOR_LINES))
    choices: list[Bands | None] = []
    for lines in plain.lines.layouts():
        start = replace(plain, lines=lines)
        choices += _separate(start, room)
        if start.can_join:
            pixel_cost = replace(start, pixels=1).cost(costs, filters)
            choices.append(_joined(start, room, costs.longest_step / pixel_cost))
    return min(filter(None, choices), key=lambda x: x.cost(costs, filters), default=least)


def _band(start: Bands, pixels: int, run: int) -> Bands:
    pixels = aligned(pixels, start.together)
    return replace(start, pixels=pixels, run=min(run, pixels))


def _separate(start: Bands, room: int) -> Iterator[Bands | None]:
    """Longer runs are quicker to gather, but their lines leave less room for the band."""
    total, columns = start.lines.window.pixels, start.lines.window.columns.outputs
    runs = {min(columns, MAX_BAND >> halved) for halved in range(MAX_BAND.bit_length())}
    for run in sorted(runs) if start.unit else [total]:  # without lines, a band is one run
        yield _largest(functools.partial(_band, start, run=run), total, room, start.together)


def _joined(start: Bands, room: int, longest_run: float) -> Bands | None:
    rows, columns = start.lines.window.rows.outputs, start.lines.window.columns.outputs
    start = replace(start, joined=True)
    one_run = _largest(
        lambda run: replace(start, pixels=run, run=run), columns, room, start.block, longest_run
    )
    if not one_run or one_run.run < columns:
        return one_run
    return _largest(lambda count: replace(one_run, pixels=count * columns), rows, room)


def _largest(
    make: Callable[[int], Bands], count: int, room: int, multiple: int = 1, limit: float = math.inf
) -> Bands | None:
    """For the largest of even parts of `count` that fits."""
    sizes = range(multiple, aligned(math.ceil(min(count, limit)), multiple) + 1, multiple)
    fitting = bisect.bisect(sizes, room, key=lambda size: make(size).nbytes)
    return make(len(next(parts(count, fitting * multiple, multiple)))) if fitting else None
