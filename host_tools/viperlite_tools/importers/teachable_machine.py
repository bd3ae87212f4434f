"""Teachable Machine's downloads: a network, its labels, and what its sample code does to pixels.

Nothing in a network says where it is from, so a download is known by the names of its files.
"""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from viperlite_tools.errors import Malformed, ModelError
from viperlite_tools.graph import Graph
from viperlite_tools.importers import bundles, flatbuffer
from viperlite_tools.importers.bundles import Entry
from viperlite_tools.importers.c_source import CSource
from viperlite_tools.importers.source import ModelFile, check_file_size
from viperlite_tools.model import Model
from viperlite_tools.model.pictures import picture_of
from viperlite_tools.model.values import is_quantized, real_range

_LABELS, _SETTINGS, _METADATA = "labels.txt", "model_settings.cpp", "metadata.json"
_SKETCH, _ARRAY = "tm_template_script.ino", "person_detect_model_data.cpp"
# Each network, with the file beside it that has its labels.
_NETWORKS = {
    "model_unquant.tflite": _LABELS,
    "vww_96_grayscale_quantized.tflite": _LABELS,
    "model.tflite": _LABELS,
    _ARRAY: _SETTINGS,
}
# Other people use these names too. Teachable Machine's have inputs of these types.
_COMMON_NAMES = {"model.tflite": "uint8", _ARRAY: "int8"}
_EDGE_IMPULSE = ("model_metadata.h", "trained.tflite")

_CHOOSE = (
    'Under "Export Model", choose "Tensorflow Lite" and then "Quantized", or for an embedded '
    'image model "Tensorflow Lite for Microcontrollers"'
)
_SOUND = (
    "audio model, which is made for a phone and not a microcontroller. Of its projects, only "
    "those for images run here. For sounds, give an Edge Impulse export"
)
_POSE = (
    "pose model, which needs PoseNet in a browser. Make an image project of the same pictures. "
    + _CHOOSE
)
_CANNOT_RUN = {
    "keras_model.h5": f"download for Keras. {_CHOOSE}",
    "model.savedmodel": f"SavedModel download. {_CHOOSE}",
    "model_edgetpu.tflite": f"download for an Edge TPU. {_CHOOSE}",
    "soundclassifier_with_metadata.tflite": _SOUND,
    "soundclassifier.tflite": _SOUND,
}
# By what the metadata of a TensorFlow.js download has.
_FOR_BROWSERS = {
    b"@teachablemachine/pose": _POSE,
    b'"wordLabels"': _SOUND,
    b'"tmVersion"': f"download for TensorFlow.js. {_CHOOSE}",
}
_BROWSER_FILES = (_METADATA, "model.json", "weights.bin")
_NAMES = {*_NETWORKS, *_NETWORKS.values(), *_CANNOT_RUN, _METADATA, *_EDGE_IMPULSE}

Files = dict[PurePosixPath, Entry]


def read(source: ModelFile, read_network: Callable[[ModelFile], Graph]) -> Graph | None:
    """A download as a zip, as a folder, or by one of its files. None for anything else."""
    is_whole = bundles.is_bundle(source) and not flatbuffer.recognise(source)
    is_whole &= source.path.name not in _CANNOT_RUN
    if is_whole and source.path.suffix == ".tm":
        raise ModelError(
            f"{source.path.name} is a Teachable Machine project, with samples and no model. Open "
            f"it there and train it. {_CHOOSE}"
        )
    with bundles.reading():
        files = _in_bundle(source) if is_whole else _beside(source)
        found = {path: names for path in files if (names := _labels_of(path, files))}
        if not found:
            _refuse_other_downloads(source, files)
            return None
        if len(found) > 1:
            raise ModelError(
                f"{source.path} holds {len(found)} models. Give the file of one: "
                + ", ".join(map(str, sorted(found)[:10]))
            )
        [(path, labels)] = found.items()
        content = _content(files[path])
    network = Model.of(read_network(ModelFile(Path(path.name), content)))
    is_own = _is_own(path.name, network)
    has_labels = bool(network.outputs) and network.outputs[0].shape[-1:] == (len(labels),)
    if not is_whole and source.path.name == path.name and not (is_own and has_labels):
        return network  # the file that was asked for, whose neighbours are none of its business
    if not has_labels:
        outputs = ", ".join(map(str, network.outputs))
        raise Malformed(f"it has {len(labels)} labels for the output {outputs}")
    name = source.path.stem if source.content else source.path.resolve().name
    # A file that viperlite wrote has its own labels, and says for itself what training did.
    network = replace(network, name=name, labels=network.labels or labels)
    if not is_own or network.options.of_training():
        return network
    return Model.of(network, replace(network.options, pixel_range=_pixels(network), fit="crop"))


def _in_bundle(source: ModelFile) -> Files:
    entries = bundles.entries(source, lambda path: not _NAMES.isdisjoint(path.parts))
    if any(entry.path.name in _EDGE_IMPULSE for entry in entries):
        return {}
    return {entry.path: entry for entry in entries}


def _beside(source: ModelFile) -> Files:
    """The file that was given, and those that go with it."""
    folder, name = source.path.parent, source.path.name
    if not source.is_on_disk:
        return {}
    if name in (_SKETCH, _ARRAY):
        names = [_ARRAY, _SETTINGS] if (folder / _SKETCH).is_file() else []
    elif name in _BROWSER_FILES:
        names = [_METADATA]
    elif name in _NAMES and _CANNOT_RUN.get(name) != _SOUND:  # which is a .tflite like any other
        names = [name, _LABELS]
    else:
        names = []
    found = [folder / each for each in names if each == name or (folder / each).is_file()]
    entries = [Entry.of(file, folder) for file in found]
    return {entry.path: entry for entry in entries}


def _content(entry: Entry) -> bytes:
    check_file_size(str(entry.path), entry.nbytes)
    return entry.read()


def _labels_of(network: PurePosixPath, files: Files) -> tuple[str, ...]:
    """Empty unless it is a network, and they are beside it as Teachable Machine writes them."""
    name = _NETWORKS.get(network.name)
    if not name or not (entry := files.get(network.with_name(name))):
        return ()
    if name == _LABELS:
        names = _numbered(entry)
    else:
        code = CSource(_content(entry))
        names = code.value("kCategoryLabels") if "kCategoryLabels" in code else []
        names = names if isinstance(names, list) else []
    return tuple(unicodedata.normalize("NFC", str(each).strip()) for each in names)


def _numbered(entry: Entry) -> list[str]:
    lines = filter(str.strip, _content(entry).decode("utf-8-sig", "replace").splitlines())
    found = [re.fullmatch(rf"{number} (.*)", line) for number, line in enumerate(lines)]
    return [each[1] for each in found if each] if all(found) else []


def _is_own(name: str, network: Graph) -> bool:
    if len(network.inputs) != 1 or not picture_of(tensor := network.inputs[0]):
        return False
    if name not in _COMMON_NAMES:
        return True
    # Its converter calibrates on pixels from -1 to 1, and an earlier one did from 0 to 1.
    is_calibrated = is_quantized(tensor) and max(map(abs, real_range(tensor))) <= 1 + tensor.scale
    return tensor.dtype == _COMMON_NAMES[name] and is_calibrated


def _pixels(network: Graph) -> tuple[float, float]:
    """The sample code gives a quantised network the bytes as they are, or less 128 for int8."""
    tensor = network.inputs[0]
    return real_range(tensor) if is_quantized(tensor) else (-1.0, 1.0)


def _refuse_other_downloads(source: ModelFile, files: Files) -> None:
    for path, entry in files.items():
        reasons = []
        if path.name == _METADATA:
            reasons = [why for mark, why in _FOR_BROWSERS.items() if mark in _content(entry)]
        elif path.name == _LABELS and _numbered(entry):
            near = (x.relative_to(path.parent) for x in files if path.parent in x.parents)
            reasons = [_CANNOT_RUN[x.parts[0]] for x in near if x.parts[0] in _CANNOT_RUN]
        if reasons:
            raise ModelError(f"{source.path} is Teachable Machine's {reasons[0]}")
