"""Chooses the channels that a board has to compute."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from viperlite_tools.graph import Graph, Operator, Tensor
from viperlite_tools.graph.wiring import Wiring
from viperlite_tools.kinds import Trait, data_of, has, kind_of, weights_of
from viperlite_tools.passes.channels.filters import Filters
from viperlite_tools.passes.channels.links import Link, channels_of, is_int8_layer, links_of
from viperlite_tools.passes.channels.ranges import Ranges

MULTIPLE = 4  # kernels take channels a word at a time, and are slower on any other count


class Analysis:
    """What is known of each layer. One that is in neither dictionary needs all its channels."""

    def __init__(self, graph: Graph) -> None:
        self.links: dict[Operator, list[Link]] = {}
        self.filters: dict[Operator, Filters] = {}  # of the layers that mix channels
        self.ranges = Ranges()
        wiring = Wiring.of(graph)
        for op in filter(is_int8_layer, graph.operators):
            if has(op, Trait.WEIGHTED):
                self._add_weighted(op, wiring)
            elif (links := links_of(op)) is not None:
                self.links[op] = links
                self.ranges.follow(op, links)
        self.reads = {op: filters.reads() for op, filters in self.filters.items()}

    def _add_weighted(self, op: Operator, wiring: Wiring) -> None:
        x, weights = data_of(op), weights_of(op)
        # Weights that several layers share are stored once, and would not be if each cut its own.
        if len(wiring.readers(weights)) > 1 or not x.shape:
            return
        if weights.shape[kind_of(op).weight_axes[1]] % x.shape[-1]:  # its rows cut across x's
            return
        filters = Filters(op, self.ranges[x])
        self.ranges[op.output] = filters.range
        if x.shape[-1] > 1 and (links := links_of(op)):
            self.links[op] = links
        else:
            self.filters[op] = filters


def channels_to_keep(graph: Graph, analysis: Analysis) -> dict[Tensor, np.ndarray]:
    """A mask for each tensor that loses channels."""
    if all(reads.any(0).all() for reads in analysis.reads.values()):
        return {}
    choice = _Choice(graph, analysis)
    made = [op.output for op in graph.operators if op in analysis.filters]
    passed_on = [op.output for op in analysis.links]
    # Spare channels come last, so that none is added where needed ones would fill the word.
    for rounded in ([], made, made + passed_on):
        choice.settle(set(rounded))
    kept = {y: choice.kept(y) for y in made + passed_on}
    return {y: mask for y, mask in kept.items() if not mask.all()}


class _Choice:
    """Linked channels form a group, which stays or goes as one. Groups are only ever added."""

    def __init__(self, graph: Graph, analysis: Analysis) -> None:
        self._operators, self._analysis = graph.operators, analysis
        self._groups = _groups(graph, analysis)
        self._is_kept = np.zeros(sum(map(len, self._groups.values())), bool)
        for tensor in _needed_whole(graph, analysis):
            self._is_kept[self._groups.get(tensor, [])] = True

    def kept(self, tensor: Tensor) -> np.ndarray:
        return self._is_kept[self._groups[tensor]]

    def settle(self, rounded: set[Tensor]) -> None:
        """Keep all that the kept filters read, since `verify` checks even the spare ones."""
        count = None
        while count != (count := self._is_kept.sum()):
            for op in reversed(self._operators):
                for y in rounded.intersection(op.outputs):
                    self._round_up(y)
                if op in self._analysis.reads and data_of(op) in self._groups:
                    is_read = self._analysis.reads[op][self.kept(op.output)].any(0)
                    self._is_kept[self._groups[data_of(op)][is_read]] = True

    def _round_up(self, y: Tensor) -> None:
        """Constant channels are the first choice, because they read nothing."""
        low, high = self._analysis.ranges[y]
        while not (kept := self.kept(y)).all() and (kept.sum() % MULTIPLE or not kept.any()):
            spare = np.flatnonzero(~kept)
            self._is_kept[self._groups[y][spare[np.argmax((low == high)[spare])]]] = True


def _groups(graph: Graph, analysis: Analysis) -> dict[Tensor, np.ndarray]:
    """The group of each channel of each layer's output. A constant is cut to suit each reader."""
    tensors = [*graph.inputs, *(y for op in graph.operators for y in op.outputs)]
    starts = list(itertools.accumulate(map(channels_of, tensors), initial=0))
    first = dict(zip(tensors, starts, strict=False))
    pairs = [
        [first[x] + sources, first[op.output] + targets]
        for op, links in analysis.links.items()
        for x, sources, targets in links
        if x in first
    ]
    ends = np.concatenate([np.zeros((2, 0), int), *pairs], axis=1)
    groups = np.arange(starts[-1])
    while ((found := groups[ends])[0] != found[1]).any():  # each takes the lowest number in it
        np.minimum.at(groups, found.max(0), found.min(0))
        while (groups[groups] != groups).any():
            groups = groups[groups]
    return {x: groups[start : start + channels_of(x)] for x, start in first.items()}


def _needed_whole(graph: Graph, analysis: Analysis) -> Iterable[Tensor]:
    yield from (*graph.inputs, *graph.kept_tensors)
    for op in graph.operators:
        if op in analysis.links:
            linked = {link.tensor for link in analysis.links[op]}
            yield from (x for x in op.inputs if x not in linked)
        elif op not in analysis.filters:
            yield from (*op.inputs, *op.outputs)
