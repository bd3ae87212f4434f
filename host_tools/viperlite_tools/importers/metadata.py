"""What Ultralytics and TFLite Support write into a detector's file, beside its graph.

A model runs without any of it, so what cannot be read is passed over.
"""

from __future__ import annotations

import ast
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from flatbuffers.table import Table

from viperlite_tools.graph import Stated

_MOST_BYTES = 1 << 20  # of a file in the zip
_UNREADABLE = (ArithmeticError, LookupError, MemoryError, RuntimeError, SyntaxError, TypeError)
_UNREADABLE += (ValueError, EOFError, struct.error, zipfile.BadZipFile, zlib.error)
_ULTRALYTICS_FILES = "metadata.json", "temp_meta.txt", "meta.txt"

# The numbers of fields in TFLite Support's schema, by table.
_SUBGRAPHS = 3
_INPUTS, _OUTPUTS, _CUSTOM = 2, 3, 9
_PROCESS_UNITS, _FILES = 4, 6
_FILE_TYPE, _LABEL_FILES = 2, (2, 3)
_NORMALISATION = 1
# And in MediaPipe's.
_ANCHORS, _DECODING = 1, 2
_SCALES, _IS_EXPONENTIAL, _HAS_SIGMOID = range(6, 10), 10, 11


def of_onnx(properties: Mapping[str, str]) -> Stated:
    try:
        return _ultralytics(properties, "pixels")
    except _UNREADABLE:
        return Stated()


def of_tflite(content: bytes, support: bytes | None) -> Stated:
    """`support` is the entry TFLITE_METADATA. The files that it names are in an appended zip."""
    try:
        files = _appended(content)
        for name in files.keys() & _ULTRALYTICS_FILES:
            read = json.loads if name.endswith(".json") else ast.literal_eval
            return _ultralytics(dict(read(files[name])), "fractions")
        return _support(_Node.root(support), files) if support else Stated()
    except _UNREADABLE:
        return Stated()


def _appended(content: bytes) -> dict[str, str]:
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return {}
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        small = (each for each in archive.infolist()[:64] if each.file_size <= _MOST_BYTES)
        return {x.filename: archive.read(x).decode("utf-8-sig", "replace") for x in small}


def _ultralytics(entries: Mapping[str, Any], boxes: str) -> Stated:
    """In ONNX each value is the text of a Python literal."""

    def value(name: str, default: Any) -> Any:
        found = entries.get(name, default)
        return ast.literal_eval(found) if isinstance(found, str) else found

    if "names" not in entries or "stride" not in entries:
        return Stated()
    names = value("names", ())
    if isinstance(names, dict):
        names = [names[key] for key in sorted(names, key=int)]
    # The older YOLOv5 repository names no task. Other tasks and heads have other rows.
    task = entries.get("task")
    family = {"detect": "yolov8", None: "yolov5"}.get(task)
    is_finished = value("end2end", False) or dict(value("args", {})).get("nms")
    if is_finished or "RTDETR" in f"{entries.get('head')}{entries.get('description')}".upper():
        family = None
    other_task = str(task) if task not in ("detect", None) else None
    labels = tuple(map(str, names))
    return Stated(family, labels, (0.0, 1.0), boxes, letterboxes=True, other_task=other_task)


def _support(root: _Node, files: Mapping[str, str]) -> Stated:
    graph, stated = root.children(_SUBGRAPHS)[0], Stated()
    attached = (file for tensor in graph.children(_OUTPUTS) for file in tensor.children(_FILES))
    lists = [x.text(0).decode() for x in attached if x.number(_FILE_TYPE, "b") in _LABEL_FILES]
    if lists:  # any others are translations
        lines = files.get(lists[0], "").rstrip().splitlines()
        stated = replace(stated, labels=tuple(line.strip() for line in lines))
    for unit in graph.children(_INPUTS)[0].children(_PROCESS_UNITS):
        if unit.number(0, "B") == _NORMALISATION:
            means, deviations = (set(unit.child(1).floats(field)) for field in (0, 1))
            if len(means) == len(deviations) == 1 and min(deviations) > 0:
                black, white = ((x - min(means)) / min(deviations) for x in (0, 255))
                stated = replace(stated, pixel_range=(black, white))
    for custom in graph.children(_CUSTOM):
        if custom.text(0) == b"DETECTOR_METADATA":
            options = _Node.root(custom.text(1))
            anchors, decoding = options.child(_ANCHORS).child(0), options.child(_DECODING)
            rows = [[each.number(n, "f") for n in range(4)] for each in anchors.children(0)]
            stated = replace(
                stated,
                family="ssd",
                anchors=np.reshape(rows, (-1, 4)),
                factors=tuple(1 / decoding.number(field, "f") for field in _SCALES),
                is_exponential=bool(decoding.number(_IS_EXPONENTIAL, "B")),
                logits=bool(decoding.number(_HAS_SIGMOID, "B")),
            )
    return stated


class _Node:
    """A FlatBuffer table, read by the numbers of its fields."""

    def __init__(self, content: bytes, position: int) -> None:
        self._content, self._table = content, Table(content, position)

    @classmethod
    def root(cls, content: bytes) -> _Node:
        return cls(content, struct.unpack_from("<I", content)[0])

    def _offset(self, field: int) -> int:
        return self._table.Offset(4 + 2 * field)

    def number(self, field: int, code: str) -> Any:
        at = self._offset(field)
        return at and struct.unpack_from(f"<{code}", self._content, self._table.Pos + at)[0]

    def child(self, field: int) -> _Node:
        if not (at := self._offset(field)):
            raise LookupError(field)
        return _Node(self._content, self._table.Indirect(self._table.Pos + at))

    def _items(self, field: int, size: int) -> range:
        if not (at := self._offset(field)):
            return range(0)
        start = self._table.Vector(at)
        return range(
            start, min(len(self._content), start + size * self._table.VectorLen(at)), size
        )

    def children(self, field: int) -> list[_Node]:
        return [_Node(self._content, self._table.Indirect(at)) for at in self._items(field, 4)]

    def text(self, field: int) -> bytes:
        items = self._items(field, 1)
        return self._content[items.start : items.stop]

    def floats(self, field: int) -> list[float]:
        return [struct.unpack_from("<f", self._content, at)[0] for at in self._items(field, 4)]
