"""How far a model's numbers are from the true ones."""

from dataclasses import dataclass

import numpy as np

from viperlite_tools.data.rows import Row
from viperlite_tools.errors import DataError, plural
from viperlite_tools.graph import Graph


@dataclass(frozen=True)
class Regression:
    targets: np.ndarray  # by row and value, in the output's real units
    outputs: np.ndarray
    not_ready: int  # rows that ended early, which count for nothing
    saturated: int

    @property
    def total(self) -> int:
        return len(self.targets)

    @property
    def mean_absolute_error(self) -> float:
        return float(self._errors.mean())

    @property
    def root_mean_square_error(self) -> float:
        return float(np.sqrt((self._errors**2).mean()))

    @property
    def largest_error(self) -> float:
        return float(self._errors.max())

    @property
    def _errors(self) -> np.ndarray:
        return abs(self.outputs - self.targets)

    def __str__(self) -> str:
        text = (
            f"mean absolute error {self.mean_absolute_error:.4g}, root mean square "
            f"{self.root_mean_square_error:.4g}, largest {self.largest_error:.4g} "
            f"({self.total} {plural('row', self.total)})"
        )
        return text + f"; {self.not_ready} more rows ended early" * bool(self.not_ready)


def numbers_in(label: str | None) -> np.ndarray:
    """The numbers of a row's label; none if it is text."""
    try:
        return np.array((label or "").replace(",", ".").split(), float)
    except ValueError:
        return np.zeros(0)


def target_of(graph: Graph, row: Row) -> np.ndarray:
    output, target = graph.outputs[0], numbers_in(row.label)
    if target.size != output.size or not np.isfinite(target).all():
        found = "no target" if row.label is None else f"the target {row.label[:60]!r}"
        raise DataError(
            f"{row.source} has {found}, and the model gives {output}, which is no probability. "
            "Give the true number in a column named `target` (or use --label-column), or the true "
            "numbers as `y` in an .npz"
        )
    return target
