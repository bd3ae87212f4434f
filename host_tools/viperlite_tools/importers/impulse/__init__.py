"""A whole Edge Impulse export: its processing blocks, its network and its anomaly detector."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from viperlite_tools.errors import Malformed
from viperlite_tools.front_ends import attach
from viperlite_tools.front_ends.impulse import Block, block_types, kmeans_operator
from viperlite_tools.graph import Extension, Graph, Operator, Tensor
from viperlite_tools.importers.checks import check_shape
from viperlite_tools.importers.impulse.files import OpenMvFiles, read_files
from viperlite_tools.importers.impulse.network import find_mixture, find_network
from viperlite_tools.importers.impulse.openmv import read_openmv
from viperlite_tools.importers.impulse.parameters import BlockParameters, Parameters
from viperlite_tools.importers.impulse.refusals import refuse_unsupported
from viperlite_tools.importers.source import Source

# What follows from an initialiser that lacks a field or has one of the wrong kind.
_MISFIT = (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError)
_FITS = {"EI_CLASSIFIER_RESIZE_SQUASH": "stretch", "EI_CLASSIFIER_RESIZE_FIT_LONGEST": "pad"}
_STUDIO_UNITS = ("m/s2", "dps", "uT", "degC")


def recognise(source: Source) -> bool:
    return source.content.startswith(b"PK\3\4") or (not source.content and source.path.is_dir())


def read(source: Source, read_network: Callable[[Source], Graph]) -> Graph:
    files = read_files(source)
    name = source.path.stem if source.content else source.path.resolve().name
    if isinstance(files, OpenMvFiles):
        return replace(read_openmv(files, read_network), name=name)
    try:
        parameters = Parameters(source.path.name or name, list(files.headers.values()))
        refuse_unsupported(parameters)
        found = find_network(files, parameters), find_mixture(files, parameters)
        network, mixture = (each and read_network(each) for each in found)
        return replace(_Impulse(parameters, network, mixture).graph(), name=name)
    except _MISFIT as error:
        raise Malformed(f"its model-parameters are not as Studio writes them ({error})") from None


class _Impulse:
    def __init__(
        self, parameters: Parameters, network: Graph | None, mixture: Graph | None
    ) -> None:
        self._parameters = parameters
        self._network = network
        self._mixture = mixture  # the network of a GMM block
        self._blocks = parameters.blocks
        self._clusters = parameters.clusters
        self._before: list[Operator] = []
        self._joined: dict[tuple[Tensor, ...], Tensor] = {}

    def graph(self) -> Graph:
        samples, front_end, feeder = self._input()
        network = self._network or Graph("", [], [], [])
        core = _without_quantize(network)
        is_direct = len(self._blocks) == 1 and not self._clusters and not self._mixture
        is_direct &= self._blocks[0].scaler is None
        parts = [
            self._add(b, samples, core.inputs[0] if is_direct else None) for b in self._blocks
        ]
        features = self._join(parts)
        if self._network:
            read = self._read_by("run_nn_inference", parts)
            self._before += _conversion(read, core.inputs)

        after, results = self._score_anomalies(parts), Extension("scores")
        if after:
            front_end["anomaly"] = after[-1].output
            results = Extension("scores", {"anomaly": after[-1].output})
        labels = self._parameters.labels if self._network else ()
        if self._parameters.get("object_detection") == 1:
            self._check_grid(network, labels)
            front_end["object_threshold"] = threshold = self._parameters.object_threshold
            results = Extension("objects", {"threshold": threshold})
        elif self._network and network.outputs[0].size != len(labels):
            raise Malformed(f"it has {len(labels)} labels for the output {network.outputs[0]}")

        graph = attach(
            replace(core, labels=labels),
            samples,
            self._before,
            after,
            extensions=[feeder, results],
            features=features,
            **front_end,
        )
        assert graph.front_end
        return replace(graph, front_end=replace(graph.front_end, network=network))

    def _input(self) -> tuple[Tensor, dict[str, Any], Extension]:
        """The model's input, what describes it, and the extension that gives `m.feed`."""
        parameters = self._parameters
        if any(block.kind == "image" for block in self._blocks):
            if len(self._blocks) > 1 or (parameters.get("input_frames") or 1) > 1:
                raise parameters.refuse("an image block must be the only one, and take one frame")
            shape = (1, parameters.count("input_height"), parameters.count("input_width"), 3)
            image = Tensor("pixels", shape, "uint8")
            check_shape(image)
            fit = _FITS.get(parameters.symbol("RESIZE_MODE"), "crop")
            return image, {"kind": "image", "fit": fit}, Extension("pixels")

        window, axes = (
            parameters.count("raw_sample_count"),
            parameters.count("raw_samples_per_frame"),
        )
        is_audio = (
            axes == 1
            and parameters.symbol("SENSOR").endswith("MICROPHONE")
            and all(block_types()[block.kind].audio for block in self._blocks)
        )
        samples = Tensor("samples", (window, axes), "int16" if is_audio else "float32")
        check_shape(samples)
        # Studio's window increase is not in the export. This is its own library's stride.
        stride = max(1, window // (parameters.get("slices_per_model_window") or 4))
        front_end = {
            "kind": "audio" if is_audio else "sensor",
            "axes": parameters.axes,
            "rate": parameters.rate,
            "stride": stride,
            "usual_units": _STUDIO_UNITS,
        }
        settings = {"stride": stride}
        if any(block.settings.get("moving_avg_num_windows") for block in self._blocks):
            settings["streams"] = True  # so `feed` skips no window
        return (
            samples,
            front_end,
            Extension("pcm" if is_audio else "samples", settings, samples.nbytes),
        )

    def _add(self, of: BlockParameters, samples: Tensor, network_input: Tensor | None) -> Tensor:
        if network_input and network_input.size != of.size:
            raise Malformed(f"it has {of.size} features for the network's input {network_input}")
        export = self._parameters.export
        rate = 0 if of.kind == "image" else self._parameters.rate  # early pictures have none
        block = Block(export, of.kind, of.settings, samples, of.axes, rate, of.size, network_input)
        check_shape(block.features())
        self._before += block_types()[of.kind].build(block)
        for kind, values in zip(
            ("SUB", "MUL"), () if of.scaler is None else of.scaler, strict=False
        ):
            x = self._before[-1].output
            operand = Tensor("scaler", x.shape, "float32", data=values.reshape(x.shape))
            y = replace(x, name=f"{of.kind} features, {'centred' if kind == 'SUB' else 'scaled'}")
            options = {"fused_activation_function": "NONE"}
            self._before.append(Operator(kind, [x, operand], [y], options))
        return self._before[-1].output

    def _score_anomalies(self, parts: list[Tensor]) -> list[Operator]:
        """The last layer, if there are any, gives the score."""
        if self._clusters:
            features = self._read_by("run_kmeans_anomaly", parts)
            _check_choice("K-means", self._clusters.features, features)
            return [kmeans_operator(features, self._clusters)]
        if not (network := self._mixture) or not (mixture := self._parameters.mixture):
            return []
        features = self._read_by("run_gmm_anomaly", parts)
        _check_choice("GMM", mixture.features, features)
        if [y.size for y in network.outputs] != [1]:
            raise Malformed(f"its GMM block gives {', '.join(map(str, network.outputs))}")
        places = np.array(mixture.features, np.int32)
        indices = Tensor("GMM's choice", places.shape, "int32", data=places)
        chosen = Tensor("GMM's features", (1, places.size), "float32")
        choice = Operator("GATHER", [features, indices], [chosen], {"axis": 1, "batch_dims": 0})
        return [choice, *_conversion(chosen, network.inputs), *network.operators]

    def _read_by(self, function: str, parts: list[Tensor]) -> Tensor:
        numbers = self._parameters.blocks_read_by(function)
        if numbers is None or len(parts) == 1:
            return self._join(parts)
        by_number = {block.number: part for block, part in zip(self._blocks, parts, strict=True)}
        return self._join([by_number[number] for number in numbers])

    def _join(self, parts: list[Tensor]) -> Tensor:
        if len(parts) == 1:
            return parts[0]
        if tuple(parts) not in self._joined:
            joined = Tensor("features", (1, sum(part.size for part in parts)), "float32")
            options = {"axis": 1, "fused_activation_function": "NONE"}
            self._before.append(Operator("CONCATENATION", parts, [joined], options))
            self._joined[tuple(parts)] = joined
        return self._joined[tuple(parts)]

    def _check_grid(self, network: Graph, labels: tuple[str, ...]) -> None:
        shapes = [tensor.shape for tensor in network.outputs]
        is_grid = len(shapes) == 1 and len(shapes[0]) == 4 and shapes[0][3] == len(labels) + 1
        if not is_grid or self._blocks[0].kind != "image":
            raise self._parameters.refuse(
                "its object detector is not FOMO, the one that is supported"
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
    readers = [op for op in network.operators if set(op.inputs) & set(network.inputs)]
    if [(op.kind, op.inputs[0].dtype) for op in readers] != [("QUANTIZE", "float32")]:
        return network
    operators = [op for op in network.operators if op is not readers[0]]
    return replace(network, inputs=[readers[0].output], operators=operators)
