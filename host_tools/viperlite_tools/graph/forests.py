"""The trees of a TREE_ENSEMBLE, which sums the scores of the leaves that a row reaches."""

from dataclasses import dataclass
from typing import NamedTuple


class Branch(NamedTuple):
    comparison: str  # LEQ, LT, GTE, GT, EQ or NEQ, of the feature with the threshold
    feature: int
    threshold: float
    if_true: int
    if_false: int
    true_if_missing: bool  # NaN is missing. It also passes NEQ, as it does in C


class Leaf(NamedTuple):
    scores: tuple[tuple[int, float], ...]  # an output, and what is added to it


Tree = dict[int, Branch | Leaf]  # by their numbers, each before its children


@dataclass(frozen=True, eq=False)
class Forest:
    trees: list[Tree]

    def __len__(self) -> int:
        return len(self.trees)

    def __repr__(self) -> str:
        return f"{len(self)} trees with {sum(map(len, self.trees))} nodes"
