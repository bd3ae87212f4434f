"""The few files of an export that matter, from a folder or from a zip that stays packed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import PurePosixPath

from viperlite_tools.errors import ModelError
from viperlite_tools.importers import bundles
from viperlite_tools.importers.bundles import Entry
from viperlite_tools.importers.source import ModelFile, check_file_size

_PARAMETERS, _NETWORK = "model-parameters", "tflite-model"
_METADATA, _VARIABLES = "model_metadata.h", "model_variables.h"
_OPENMV = ("trained.tflite", "labels.txt")
_SUFFIXES = (".h", ".c", ".cc", ".cpp", ".tflite")


@dataclass(frozen=True)
class ExportFiles:
    headers: dict[str, bytes]  # by file name
    networks: dict[str, bytes]


@dataclass(frozen=True)
class OpenMvFiles:
    network: bytes
    labels: bytes


def read_files(source: ModelFile) -> ExportFiles | OpenMvFiles:
    whole = source
    if not source.content and (folder := source.path.resolve()).name in (_PARAMETERS, _NETWORK):
        whole = ModelFile(folder.parent, b"")
    with bundles.reading():
        return _select(source, bundles.entries(whole, _matters))


def _select(source: ModelFile, entries: list[Entry]) -> ExportFiles | OpenMvFiles:
    roots = sorted(e.path.parents[1] for e in entries if e.path.name == _METADATA)
    if not roots and (pair := _openmv_pair(entries)):
        check_file_size(f"{source.path.name}, unpacked,", sum(entry.nbytes for entry in pair))
        return OpenMvFiles(*(entry.read() for entry in pair))
    if not roots:
        raise ModelError(
            f"{source.path} has no {_PARAMETERS}/model_metadata.h, so it is no Edge Impulse "
            "export. In Studio's Deployment page, build the C++, Arduino or OpenMV library. "
            "For any other model, give its own file"
        )
    # An export at the top level wins over those nested in it: a user could not name it otherwise.
    if len(roots) > 1 and roots[0].parts:
        raise ModelError(
            f"{source.path} holds {len(roots)} exports. Give the folder of one: "
            + ", ".join(map(str, roots[:10]))
        )
    entries = [entry for entry in entries if entry.path.parent.parent == roots[0]]
    check_file_size(f"{source.path.name}, unpacked,", sum(entry.nbytes for entry in entries))

    def contents(folder: str) -> dict[str, bytes]:
        return {e.path.name: e.read() for e in entries if e.path.parent.name == folder}

    return ExportFiles(_without_leftovers(contents(_PARAMETERS)), contents(_NETWORK))


def _without_leftovers(headers: dict[str, bytes]) -> dict[str, bytes]:
    """Unpacking one export over another leaves headers that the new one does not have.

    Once model_variables.h holds the table of blocks, it includes all the others that count.
    """
    variables = headers.get(_VARIABLES, b"")
    if b"ei_model_dsp_t" not in variables:
        return headers
    names = {_METADATA, _VARIABLES, *(name for name in headers if name.encode() in variables)}
    return {name: text for name, text in headers.items() if name in names}


def _openmv_pair(entries: list[Entry]) -> list[Entry]:
    pair = [entry for name in _OPENMV for entry in entries if entry.path.name == name]
    is_pair = tuple(entry.path.name for entry in pair) == _OPENMV
    return pair if is_pair and pair[0].path.parent == pair[1].path.parent else []


def _matters(path: PurePosixPath) -> bool:
    is_wanted = path.parent.name in (_PARAMETERS, _NETWORK) and path.suffix in _SUFFIXES
    return is_wanted or path.name in _OPENMV
