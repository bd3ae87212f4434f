"""A data set as YOLO's tools lay it out: its pictures, their label files and its classes."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from viperlite_tools.data import folders, images
from viperlite_tools.data.label_files import read_labels, read_text
from viperlite_tools.errors import DataError

_DESCRIPTIONS = (".yaml", ".yml")
_NAME_FILES = ("classes.txt", "*.names", "_darknet.labels")
# What labelling and training tools leave among the pictures.
_NOTES = (".txt", ".xml", ".json", ".cache", ".names", ".data", ".cfg")


def expand(path: Path, suffixes: Collection[str]) -> list[Path]:
    """A detector's input files. Text among pictures is their labels, and no input."""
    if path.suffix.lower() in _DESCRIPTIONS:
        return [file for part in _validation_set(path) for file in expand(part, suffixes)]
    files = [file for file, _ in folders.expand(path, {*suffixes, *_NOTES}, has_classes=False)]
    if any(map(is_picture, files)):
        return [file for file in files if file.suffix.lower() not in _NOTES]
    return files


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in images.SUFFIXES


def label_file(picture: Path) -> Path | None:
    """In the tree of labels that mirrors one of images, or else beside the picture."""
    folder = Path(os.path.abspath(picture)).parent  # noqa: PTH100 (a link keeps its own place)
    mirrors = [
        above.with_name(name) / folder.relative_to(above)
        for above in (folder, *folder.parents)
        if above.name.lower() == "images"
        for name in ("labels", "Labels")
    ]
    places = (*mirrors[:2], folder, folder / "labels", folder.parent / "labels")
    files = (place / (picture.stem + end) for place in places for end in (".txt", ".TXT"))
    return next(filter(Path.is_file, files), None)


def class_names(labels: Path, sources: Sequence[Path]) -> tuple[str, ...]:
    """For a folder of label files: from a .yaml among `sources`, or else the nearest file."""
    described = [path for path in sources if path.suffix.lower() in _DESCRIPTIONS]
    # As far up as the root of labels/val or valid/labels.
    for folder in (None, labels, *labels.parents[:2]):
        files = sorted(folder.glob("[!.]*.y*ml")) if folder else described
        found = {names: file for file in files if (names := _described_names(file))}
        if folder and not found:
            files = [file for pattern in _NAME_FILES for file in folder.glob(pattern)]
            found = {read_labels(file): file for file in files}
        if len(found) > 1:
            raise DataError(
                f"{' and '.join(map(str, found.values()))} name the classes differently. Give the "
                "data set by its own .yaml, or move the other file away"
            )
        if found:
            return next(iter(found))
    return ()


def _description(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # all text, so `no` is a name
    except (yaml.YAMLError, RecursionError) as error:
        raise DataError(f"{path} is not YAML: {' '.join(str(error).split())}") from None
    return content if isinstance(content, dict) else {}


def _described_names(path: Path) -> tuple[str, ...]:
    if "names" not in read_text(path):  # another program's file, whose faults do not matter
        return ()
    names = _description(path).get("names", [])
    if isinstance(names, dict):
        names = [names.get(str(number)) for number in range(len(names))]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DataError(f"{path} should have a list as its `names`, or number them from 0")
    return tuple(map(str, names))


def _validation_set(path: Path) -> Iterator[Path]:
    description = _description(path)
    parts = description.get("val")
    if not parts:
        raise DataError(f"{path} has no `val`. Give the folder of the pictures instead")
    root = path.parent / str(description.get("path", ""))
    for part in parts if isinstance(parts, list) else [parts]:
        found = _located(str(part), [root, path.parent], path)
        if found.suffix.lower() == ".txt":  # a list of pictures
            lines = filter(None, map(str.strip, read_text(found).splitlines()))
            yield from (_located(line, [found.parent, root], found) for line in lines)
        else:
            yield found


def _located(name: str, roots: Sequence[Path], source: Path) -> Path:
    """Roboflow writes ../valid/images for a folder that is beside the file."""
    name = name.replace("\\", "/")
    places = [root / each for each in (name, name.removeprefix("../")) for root in roots]
    if found := next(filter(os.path.exists, places), None):
        return found
    raise DataError(f"{source} names {name}, which is not there. Give the folder of the pictures")
