"""An impulse as one model: its processing blocks, its network and its anomaly detector."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viperlite_tools.errors import Malformed, ModelError
from viperlite_tools.front_ends import attach
from viperlite_tools.front_ends.edge_impulse.blocks import Block, block_types
from viperlite_tools.front_ends.edge_impulse.kmeans import Clusters, kmeans_operator
from viperlite_tools.graph import Extension, Graph, Operator, Tensor
from viperlite_tools.graph.shapes import check_shape
from viperlite_tools.graph.wiring import Wiring


@dataclass(frozen=True)
class BlockParameters:
    number: int | None  # its id in Studio
    kind: str
    settings: dict[str, Any]
    axes: tuple[int, ...]
    size: int
    scaler: np.ndarray | None  # each feature's mean, then 1 over its deviation


@dataclass(frozen=True)
class Sampling:
    """What an impulse takes."""

    samples: Tensor  # one window, or one picture
    front_end: dict[str, Any]  # the fields of FrontEnd that describe it
    feeder: Extension  # what gives the model its `feed`


@dataclass(frozen=True)
class Gmm:
    """A GMM anomaly block, whose score a small network computes."""

    network: Graph
    features: tuple[int, ...]  # the ones that it takes


@dataclass(frozen=True)
class Impulse:
    export: str  # the file's name
    sampling: Sampling
    blocks: list[BlockParameters]
    network: Graph | None  # None where it only scores anomalies
    labels: tuple[str, ...]
    object_threshold: float | None  # None unless the network detects objects
    anomaly: Clusters | Gmm | None
    # The numbers of the blocks that feed the network, and the anomaly detector. None is all.
    network_blocks: list[int] | None
    anomaly_blocks: list[int] | None


def impulse_graph(impulse: Impulse) -> Graph:
    network, sampling = impulse.network or Graph("", [], [], []), impulse.sampling
    core = _without_quantize(network)
    is_direct = (
        len(impulse.blocks) == 1 and not impulse.anomaly and impulse.blocks[0].scaler is None
    )
    layers = _FeatureLayers(impulse, core.inputs[0] if is_direct else None)
    features = layers.joined(None)
    if impulse.network:
        network_features = layers.joined(impulse.network_blocks)
        layers.operators += _conversion(network_features, core.inputs)

    front_end, results, after = dict(sampling.front_end), [Extension("scores")], []
    if impulse.anomaly:
        after = _anomaly_layers(impulse.anomaly, layers.joined(impulse.anomaly_blocks))
        front_end["anomaly"] = after[-1].output
        results = [Extension("scores", {"anomaly": after[-1].output})]
    if impulse.object_threshold is not None:
        _check_grid(impulse, network)
        front_end["object_threshold"] = impulse.object_threshold
        results = []  # they come with the decoder
    elif impulse.network and network.outputs[0].size != len(impulse.labels):
        raise Malformed(f"it has {len(impulse.labels)} labels for the output {network.outputs[0]}")

    graph = attach(
        replace(core, labels=impulse.labels),
        sampling.samples,
        layers.operators,
        after,
        extensions=[sampling.feeder, *results],
        features=features,
        **front_end,
    )
    assert graph.front_end
    return replace(graph, front_end=replace(graph.front_end, network=network))


class _FeatureLayers:
    """The layers that come before the network."""

    def __init__(self, impulse: Impulse, network_input: Tensor | None) -> None:
        """`network_input` is given where a block may write it, as the only one to feed it."""
        self._impulse = impulse
        self._joined: dict[tuple[Tensor, ...], Tensor] = {}
        self.operators: list[Operator] = []
        self._features = [self._add_block(each, network_input) for each in impulse.blocks]

    def _add_block(self, given: BlockParameters, network_input: Tensor | None) -> Tensor:
        if network_input and network_input.size != given.size:
            raise Malformed(
                f"it has {given.size} features for the network's input {network_input}"
            )
        sampling = self._impulse.sampling
        block = Block(
            export=self._impulse.export,
            kind=given.kind,
            settings=given.settings,
            samples=sampling.samples,
            axes=given.axes,
            rate=sampling.front_end.get("rate", 0),  # pictures have none
            size=given.size,
            network_input=network_input,
        )
        check_shape(block.features())
        self.operators += block_types()[given.kind].build(block)
        if given.scaler is not None:
            means, factors = given.scaler
            self._add_arithmetic("SUB", means, f"{given.kind} features, centred")
            self._add_arithmetic("MUL", factors, f"{given.kind} features, scaled")
        return self.operators[-1].output

    def _add_arithmetic(self, kind: str, values: np.ndarray, name: str) -> None:
        x = self.operators[-1].output
        constant = Tensor("scaler", x.shape, "float32", data=values.reshape(x.shape))
        options = {"fused_activation_function": "NONE"}
        self.operators.append(Operator(kind, [x, constant], [replace(x, name=name)], options))

    def joined(self, numbers: list[int] | None) -> Tensor:
        """The features of those blocks end to end, or with None of all of them."""
        parts = self._features
        if numbers is not None and len(parts) > 1:
            by_number = {
                b.number: part for b, part in zip(self._impulse.blocks, parts, strict=True)
            }
            parts = [by_number[number] for number in numbers]
        if len(parts) == 1:
            return parts[0]
        if tuple(parts) not in self._joined:
            joined = Tensor("features", (1, sum(part.size for part in parts)), "float32")
            options = {"axis": 1, "fused_activation_function": "NONE"}
            self.operators.append(Operator("CONCATENATION", parts, [joined], options))
            self._joined[tuple(parts)] = joined
        return self._joined[tuple(parts)]


def _anomaly_layers(detector: Clusters | Gmm, features: Tensor) -> list[Operator]:
    """The last one gives the score."""
    if isinstance(detector, Clusters):
        _check_choice("K-means", detector.features, features)
        return [kmeans_operator(features, detector)]
    _check_choice("GMM", detector.features, features)
    network = detector.network
    if [y.size for y in network.outputs] != [1]:
        raise Malformed(f"its GMM block gives {', '.join(map(str, network.outputs))}")
    places = np.array(detector.features, np.int32)
    indices = Tensor("GMM's choice", places.shape, "int32", data=places)
    chosen = Tensor("GMM's features", (1, places.size), "float32")
    choice = Operator("GATHER", [features, indices], [chosen], {"axis": 1, "batch_dims": 0})
    return [choice, *_conversion(chosen, network.inputs), *network.operators]


def _check_grid(impulse: Impulse, network: Graph) -> None:
    """FOMO gives a grid, with a score for the background and for each label in each cell."""
    shapes = [tensor.shape for tensor in network.outputs]
    is_grid = len(shapes) == 1 and len(shapes[0]) == 4 and shapes[0][3] == len(impulse.labels) + 1
    if not is_grid or impulse.blocks[0].kind != "image":
        raise ModelError(
            f"{impulse.export} cannot run: its object detector is not FOMO, the one that is "
            "supported"
        )


def _check_choice(block: str, indices: tuple[int, ...], features: Tensor) -> None:
    if not all(0 <= index < features.size for index in indices):
        raise Malformed(f"its {block} block reads beyond the {features.size} features")


def _conversion(features: Tensor, inputs: list[Tensor]) -> list[Operator]:
    """The layers that give features the type and the shape of a network's input."""
    if [tensor.size for tensor in inputs] != [features.size]:
        wanted = ", ".join(map(str, inputs))
        raise Malformed(f"it has {features.size} features for the network's input {wanted}")
    target, operators = inputs[0], []
    if features.dtype != target.dtype:
        is_last = features.shape == target.shape
        stored = target if is_last else replace(target, shape=features.shape, index=None)
        operators.append(Operator("QUANTIZE", [features], [stored]))
        features = stored
    if features is not target:
        operators.append(Operator("RESHAPE", [features], [target], {"new_shape": target.shape}))
    return operators


def _without_quantize(network: Graph) -> Graph:
    """Where a network starts by converting floats, blocks can write its integers themselves."""
    wiring = Wiring.of(network)
    readers = [op for x in network.inputs for op in wiring.readers(x)]
    if [(op.kind, op.inputs[0].dtype) for op in readers] != [("QUANTIZE", "float32")]:
        return network
    operators = [op for op in network.operators if op is not readers[0]]
    return replace(network, inputs=[readers[0].output], operators=operators)
