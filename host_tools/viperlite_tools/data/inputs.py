"""The one place where INPUT arguments become rows for a model."""

import io
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from PIL.Image import Image

from viperlite_tools.data import arrays, folders, frames, images, picture_sets, sound
from viperlite_tools.data.column_names import column_order
from viperlite_tools.data.hops import as_hops
from viperlite_tools.data.recordings import Excerpt, Recordings
from viperlite_tools.data.rows import Row, RowMaker
from viperlite_tools.data.studio import is_studio_sample, read_studio_sample
from viperlite_tools.data.table import DataTable
from viperlite_tools.data.units import Conversion, ModelUnits
from viperlite_tools.errors import DataError
from viperlite_tools.graph import Graph
from viperlite_tools.model import Model
from viperlite_tools.model.anomaly import has_anomaly_score
from viperlite_tools.model.layout import are_axes_first, lengths_of
from viperlite_tools.model.options import UNSTATED
from viperlite_tools.model.outputs import has_classes, is_vector
from viperlite_tools.model.pictures import fit_of, pixel_range
from viperlite_tools.model.values import is_quantized

InputSource = str | os.PathLike[str] | np.ndarray | Mapping[str, Any] | Sequence[Any]
"""A file, folder or wildcard, or a list of them; "-" for stdin; an array; or arrays by name."""

_BINARY_SUFFIXES = (".bin", ".dat", ".raw")
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SUFFIXES = (".npy", ".npz", ".json", ".f32", *_BINARY_SUFFIXES, *_TEXT_SUFFIXES, *images.SUFFIXES)
_SUFFIXES += sound.SUFFIXES
_FEWEST_LOST = 3  # values; one or two may just happen to be small


@dataclass(frozen=True)
class InputOptions:
    raw: bool = False  # values are in the tensors' own types, not real
    pixel_range: tuple[float, float] | None = None  # the real values of black and white
    label_column: str | None = None
    ignored_columns: Sequence[str] = ()
    units: Sequence[str] = ()  # that the model was trained with, for files that state theirs
    white_level: float | None = None  # in pictures of more than 8 bits


class Inputs:
    """The rows of some sources, read as they are asked for."""

    def __init__(
        self, model: Graph, source: InputSource, options: InputOptions | None = None
    ) -> None:
        model = Model.of(model)
        windowed = model.front_end and model.front_end.windowed
        self.hop = model.inputs[0] if windowed else None
        """The input that windows are cut up for, if the model takes them in hops."""
        self.model = model = Model.of(windowed or model)
        self.options = options or InputOptions()
        self._maker = RowMaker(model)
        self._row = self._maker.make
        self._sizes = [tensor.size for tensor in model.inputs]
        self._front_end = front_end = model.front_end
        self._is_image = bool(front_end and front_end.kind == "image")
        self._units = ModelUnits(self.options.units, front_end.usual_units if front_end else ())
        self._recordings = None
        if front_end and not self._is_image:
            self._recordings = Recordings(front_end, model.inputs[0], self._units)
        self._count: int | None = None
        self.first_on_wrong_scale: Row | None = None  # among the rows that have been read
        self._data = None if _paths(source) else source
        self.sources = [path for pattern in _paths(source) for path in folders.matches(pattern)]
        self.files = [each for path in self.sources for each in _files_in(path, model)]
        """Each file, with the label that its folder or its name gives it."""
        self.is_wanted: Callable[[], bool] = lambda: True
        """Asked before each row of a table or an array, so that a sample can skip most."""

    def __iter__(self) -> Iterator[Row]:
        return as_hops(self._checked_rows(), self.hop) if self.hop else self._checked_rows()

    def _checked_rows(self) -> Iterator[Row]:
        row, lost = None, 0
        for row in self._rows():
            lost = None if lost is None or row.lost is None else lost + row.lost
            if row.wrong_scale and not self.first_on_wrong_scale:
                self.first_on_wrong_scale = row
            yield row
        if row and lost and lost >= _FEWEST_LOST and not self.first_on_wrong_scale:
            self.first_on_wrong_scale = self._maker.too_small(row)

    def _rows(self) -> Iterator[Row]:
        if self._data is not None:
            yield from self._content_rows(self._data, "the input", "input")
        for path, label in self.files:
            try:
                for row in self._file_rows(path):
                    yield row if row.label is not None else replace(row, label=label)
            except OSError as error:
                raise DataError(f"cannot read {path}: {error.strerror or error}") from None

    @property
    def is_live(self) -> bool:
        """Whether a source is a pipe, which can be read only once."""
        return any(str(path) == "-" or not path.is_file() for path, _ in self.files)

    @property
    def has_sound(self) -> bool:
        return any(path.suffix.lower() in sound.SUFFIXES for path, _ in self.files)

    def check(self) -> int | None:
        """Find any mistake before the board is used, and count the rows. None for a pipe."""
        if self._count is None and not self.is_live:
            self._count = sum(1 for _ in self)
        return self._count

    def _file_rows(self, path: Path) -> Iterable[Row]:
        tensors, raw, name = self.model.inputs, self.options.raw, str(path)
        suffix = path.suffix.lower()
        if suffix in sound.SUFFIXES:
            return self._sound_rows(path)
        if suffix in images.SUFFIXES:
            return [self._image_row(path)]
        if suffix in (".npy", ".npz"):
            return self._content_rows(arrays.read_numpy(path), name, name)
        if suffix == ".json":
            return self._content_rows(arrays.read_json(path), name, name)
        if suffix == ".f32":
            return self._batch_rows(arrays.read_binary(path, tensors, "float32"), name, raw)
        if suffix in _BINARY_SUFFIXES and not (suffix == ".dat" and arrays.is_text(path)):
            return self._binary_rows(path)
        return self._text_rows(path)

    def _content_rows(self, content: Any, name: str, source: str) -> Iterator[Row]:
        if self._recordings and (windows := self._recordings.from_content(content, source)):
            return map(self._window_row, windows)
        if is_studio_sample(content):
            sample = read_studio_sample(content, name)
            order = column_order(name, sample.names, self.model.inputs)
            convert = self._units.conversion(name, sample.headings, are_axes=True)
            content = {**content, "values": convert(sample.values)[..., order]}
        if self._is_image:
            content = images.unpack_rows(content, self._sizes[0] // 3, name)
        batch = arrays.to_batch(content, self.model.inputs, name)
        return self._batch_rows(batch, source, self.options.raw)

    def _sound_rows(self, path: Path) -> Iterator[Row]:
        options = self.model.options
        if not self._recordings or options.axes:
            raise DataError(f"{path} is a sound. {_how_to_hear(self.model)}")
        for window in self._recordings.from_sound(path):
            if options.sound:
                window = replace(window, values=window.values / sound.FULL_SCALE)
            # A sound's scale is known, so a silent one is no mistake.
            yield replace(self._window_row(window, is_real=bool(options.sound)), lost=None)

    def _window_row(self, window: Excerpt, is_real: bool = False) -> Row:
        assert self._front_end
        rate, axes = self._front_end.rate, len(self._front_end.axes)
        time = window.start / (rate or 1)
        order = np.arange(window.values.size)
        if self._front_end.axes_first:
            order = order.reshape(-1, axes).ravel("F")
        row = self._row(
            f"{window.name} at {time:.3f} s" if rate else f"{window.name} at sample {time:.0f}",
            [window.values.ravel()[order]],
            self.options.raw and not is_real,
            lambda value: f"{window.name}, sample {window.start + order[value] // axes + 1}",
            window.label,
        )
        return replace(row, time=time)

    def _binary_rows(self, path: Path) -> Iterator[Row]:
        if camera := self.model.options.camera:
            return (
                self._frame_row(f"{path}:{number}", frames.unpack(frame, camera))
                for number, frame in enumerate(frames.read_frames(path, camera), 1)
            )
        tensors = self.model.inputs
        is_clear = self.options.raw or not all(map(is_quantized, tensors))
        if not is_clear and arrays.may_be_float32(path, sum(self._sizes)):
            raise DataError(
                f"{path} may hold float32 or {tensors[0].dtype} values. "
                f"Name it .f32 for float32, or give --raw for {tensors[0].dtype}"
            )
        return self._batch_rows(arrays.read_binary(path, tensors), str(path), raw=True)

    def _batch_rows(self, batch: arrays.Batch, name: str, raw: bool) -> Iterator[Row]:
        for index in (n for n in range(len(batch)) if self.is_wanted()):
            yield self._row(
                f"{name}:{index + 1}" if len(batch) > 1 else name,
                [array[index] for array in batch.arrays],
                raw,
                lambda value, row=index: f"{name}, row {row + 1}, value {value + 1}",
                batch.labels[index] if batch.labels else None,
            )

    def _image_row(self, path: Path) -> Row:
        if len(self.model.inputs) != 1:
            raise DataError(f"{path} is one image, and the model has {len(self._sizes)} inputs")
        image = images.read_image(path, self.options.white_level)
        return replace(self._fitted_row(path, image), size=image.size)

    def _fitted_row(self, path: Path, image: Image) -> Row:
        tensor, raw = self.model.inputs[0], self.options.raw
        if self.model.options.camera:
            return self._frame_row(str(path), frames.photograph(path, image, self.model))
        if self._front_end and self._is_image:
            return Row(str(path), [images.fitted(path, image, tensor, True, self._front_end.fit)])
        if self._recordings:
            raise DataError(f"{path} is an image, and the model takes a recording")
        # Blending would mix up bytes that are signed.
        pixels = images.fitted(path, image, tensor, not raw, fit_of(self.model, is_frame=False))
        is_flat_colour = is_vector(tensor) and tensor.size == 3 * image.width * image.height
        if is_flat_colour and are_axes_first(tensor, 3, self.model.options.layout):
            pixels = pixels.reshape(-1, 3).T
        return self._pixel_row(str(path), pixels, raw)

    def _frame_row(self, source: str, channels: np.ndarray) -> Row:
        return self._pixel_row(source, frames.shrink(channels, self.model), self._is_image)

    def _pixel_row(self, source: str, pixels: np.ndarray, raw: bool) -> Row:
        if raw:
            values = pixels.view(np.int8) if self.model.inputs[0].dtype == "int8" else pixels
        else:
            black, white = self.options.pixel_range or pixel_range(self.model)
            values = black + pixels / 255 * (white - black)
        # A picture's scale is known, so a dark one is no mistake.
        return replace(self._row(source, [values], raw, lambda _: source), lost=None)

    def _text_rows(self, path: Path) -> Iterator[Row]:
        is_stdin = str(path) == "-"
        file = io.FileIO(sys.stdin.fileno(), closefd=False) if is_stdin else io.FileIO(path)
        # Only numbers matter in most tables, so a stray byte in a heading is no obstacle.
        with io.TextIOWrapper(io.BufferedReader(file), "utf-8-sig", errors="replace") as stream:
            yield from self._table_rows(stream, "stdin" if is_stdin else str(path))

    def _table_rows(self, stream: TextIO, name: str) -> Iterator[Row]:
        options, width = self.options, sum(self._sizes)
        expected = self._recordings.axis_count if self._recordings else width
        table = DataTable(stream, name, expected, options.label_column, options.ignored_columns)
        if self._recordings:
            yield from map(self._window_row, self._recordings.from_table(table))
            return
        order = column_order(name, table.names, self.model.inputs)
        convert = self._units.conversion(name, table.names, are_axes=False)
        is_packed = self._is_image and 3 * len(table.names) == width
        if len(table.names) != width and not is_packed:
            yield self._whole_table_row(table, name, convert)
            return
        for record in table.records(self.is_wanted):
            source, values = f"{name}:{record.line}", convert(record.values)[order]
            yield self._row(
                source,
                [images.unpack_pixels(values, source)] if is_packed else self._split(values),
                options.raw,
                lambda value, line=record.line: table.locate(line, order[value]),
                record.label,
            )

    def _whole_table_row(self, table: DataTable, name: str, convert: Conversion) -> Row:
        """A table that is exactly one input, such as a window with one sample to a line."""
        width, found = sum(self._sizes), len(table.names)
        lines, spare = divmod(width, found) if found else (0, 1)
        records = list(itertools.islice(table, 1 if spare else lines + 1))
        tensor, layout = self.model.inputs[0], self.model.options.layout
        lengths = lengths_of(tensor)
        # PyTorch's windows lie axis by axis.
        is_planar = layout in ("axes", UNSTATED) and lengths == [found, lines]
        is_planar &= found != lines or layout == "axes"
        # One column, or a flat input, has no layout that the other could contradict.
        columns_fit = is_planar or found <= 1 or len(lengths) <= 1 or lengths[-1] == found
        if spare or len(records) != lines or not columns_fit:
            advice = ""
            if found >= width:
                advice = ". Set other columns aside with --label-column or --ignore-column"
            elif not spare:
                advice = ". For a recording with a sample on each line, give --axes"
            besides = f" besides {', '.join(table.other_names)}" if table.other_names else ""
            values = "1 value" if found == 1 else f"{found} values"
            raise DataError(
                f"{name}, line {records[0].line} has {values}{besides}, "
                f"but the model takes {width} to a row "
                f"({', '.join(map(str, self.model.inputs))}){advice}"
            )
        if lengths == [width]:
            is_planar = are_axes_first(tensor, found, layout)
        cells = np.arange(width).reshape(lines, found).ravel("F" if is_planar else "C")
        return self._row(
            name,
            self._split(np.concatenate([convert(record.values) for record in records])[cells]),
            self.options.raw,
            lambda value: table.locate(records[cells[value] // found].line, cells[value] % found),
            records[0].label,
        )

    def _split(self, values: np.ndarray) -> list[np.ndarray]:
        return np.split(values, np.cumsum(self._sizes)[:-1])


def _how_to_hear(model: Model) -> str:
    """A network does not show which features it was trained on, so none is offered by name."""
    features = (
        "If they are features, the model needs the very code that made them in training, as any "
        "other gives wrong answers: give a whole Edge Impulse export or a microWakeWord manifest, "
        "or export it with the layers that compute them. --front-end is only for a network from "
        "one of the training scripts that it names"
    )
    if is_vector(model.inputs[0]):
        instead = " in place of --axes" if model.options.axes else ""
        features = f"If they are samples from -1 to 1, give --sound RATE{instead}. {features}"
    return f"The model's values are {model.inputs[0]}. {features}"


def _files_in(path: Path, model: Model) -> list[tuple[Path, str | None]]:
    if not model.decoder:
        return folders.expand(path, _SUFFIXES, has_classes(model) or has_anomaly_score(model))
    return [(file, None) for file in picture_sets.expand(path, _SUFFIXES)]


def _paths(source: InputSource) -> list[Path]:
    items = source if isinstance(source, list | tuple) else [source]
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []
