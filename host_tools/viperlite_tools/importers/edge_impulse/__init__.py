"""Read an Edge Impulse export. `front_ends.edge_impulse` makes a model of what it says."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from viperlite_tools.errors import Malformed
from viperlite_tools.front_ends.edge_impulse.blocks import block_types
from viperlite_tools.front_ends.edge_impulse.impulse import (
    BlockParameters,
    Gmm,
    Impulse,
    Sampling,
    impulse_graph,
)
from viperlite_tools.graph import Extension, Graph, Tensor
from viperlite_tools.graph.shapes import check_shape
from viperlite_tools.importers.edge_impulse.files import OpenMvFiles, read_files
from viperlite_tools.importers.edge_impulse.network import find_mixture, find_network
from viperlite_tools.importers.edge_impulse.openmv import read_openmv
from viperlite_tools.importers.edge_impulse.parameters import Parameters
from viperlite_tools.importers.edge_impulse.refusals import refuse_unsupported
from viperlite_tools.importers.source import ModelFile

# What follows from an initialiser that lacks a field or has one of the wrong kind.
_MISFIT = (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError)
_FITS = {"EI_CLASSIFIER_RESIZE_SQUASH": "stretch", "EI_CLASSIFIER_RESIZE_FIT_LONGEST": "pad"}
_STUDIO_UNITS = ("m/s2", "dps", "uT", "degC")


def read(source: ModelFile, read_network: Callable[[ModelFile], Graph]) -> Graph:
    files = read_files(source)
    name = source.path.stem if source.content else source.path.resolve().name
    if isinstance(files, OpenMvFiles):
        return replace(read_openmv(files, read_network), name=name)
    try:
        parameters = Parameters(source.path.name or name, list(files.headers.values()))
        refuse_unsupported(parameters)
        found = find_network(files, parameters), find_mixture(files, parameters)
        network, mixture = (read_network(each) if each else None for each in found)
        return replace(impulse_graph(_impulse(parameters, network, mixture)), name=name)
    except _MISFIT as error:
        raise Malformed(f"its model-parameters are not as Studio writes them ({error})") from None


def _impulse(parameters: Parameters, network: Graph | None, mixture: Graph | None) -> Impulse:
    """`mixture` is the network of a GMM block."""
    blocks, anomaly, anomaly_blocks = parameters.blocks, parameters.clusters, None
    if anomaly:
        anomaly_blocks = parameters.blocks_read_by("run_kmeans_anomaly")
    elif mixture and parameters.mixture:
        anomaly = Gmm(mixture, parameters.mixture.features)
        anomaly_blocks = parameters.blocks_read_by("run_gmm_anomaly")
    takes_pictures = any(block.kind == "image" for block in blocks)
    detects_objects = parameters.get("object_detection") == 1
    return Impulse(
        export=parameters.export,
        sampling=_picture(parameters, blocks) if takes_pictures else _window(parameters, blocks),
        blocks=blocks,
        network=network,
        labels=parameters.labels if network else (),
        object_threshold=parameters.object_threshold if detects_objects else None,
        anomaly=anomaly,
        network_blocks=parameters.blocks_read_by("run_nn_inference") if network else None,
        anomaly_blocks=anomaly_blocks,
    )


def _picture(parameters: Parameters, blocks: list[BlockParameters]) -> Sampling:
    if len(blocks) > 1 or (parameters.get("input_frames") or 1) > 1:
        raise parameters.refuse("an image block must be the only one, and take one frame")
    shape = (1, parameters.count("input_height"), parameters.count("input_width"), 3)
    image = Tensor("pixels", shape, "uint8")
    check_shape(image)
    fit = _FITS.get(parameters.symbol("RESIZE_MODE"), "crop")
    return Sampling(image, {"kind": "image", "fit": fit}, Extension("pixels"))


def _window(parameters: Parameters, blocks: list[BlockParameters]) -> Sampling:
    window = parameters.count("raw_sample_count")
    axes = parameters.count("raw_samples_per_frame")
    is_audio = (
        axes == 1
        and parameters.symbol("SENSOR").endswith("MICROPHONE")
        and all(block_types()[block.kind].audio for block in blocks)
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
    if any(block.settings.get("moving_avg_num_windows") for block in blocks):
        settings["streams"] = True  # so `feed` skips no window
    feeder = Extension("pcm" if is_audio else "samples", settings, samples.nbytes)
    return Sampling(samples, front_end, feeder)
