"""A model file in, a checked Graph out. Files are recognised by their content."""

from collections.abc import Callable
from pathlib import Path

from viperlite_tools.errors import Malformed, ModelError
from viperlite_tools.graph import Graph
from viperlite_tools.importers import (
    c_array,
    edge_impulse,
    eon,
    flatbuffer,
    onnx,
    teachable_machine,
    wake_word,
)
from viperlite_tools.importers.bundles import is_bundle
from viperlite_tools.importers.checks import check_graph
from viperlite_tools.importers.mistakes import not_a_model, refuse_training_file
from viperlite_tools.importers.source import ModelFile, check_file_size
from viperlite_tools.model import Model
from viperlite_tools.model.options import UNSTATED, Options

# A 33-20-10-6 classifier by Edge Impulse. Its MIT licence is in the file beside it.
BUILT_IN_MODEL = Path(__file__).with_name("eon_33_20_10_6.tflite")


def import_model(source: ModelFile, finish: Callable[[Graph], Graph]) -> Graph:
    """`finish` is applied to the model, and before that to a network that is part of it."""

    def network(inner: ModelFile) -> Graph:
        return import_model(ModelFile(Path(inner.path.name), inner.content), finish)

    # The first match reads the file. A .tflite comes first, since one with metadata is also a zip.
    formats: list[tuple[Callable[[ModelFile], bool], Callable[[ModelFile], Graph]]] = [
        (flatbuffer.recognise, flatbuffer.read),
        (onnx.recognise, lambda file: Model.of(onnx.read(file), Options(layout=UNSTATED))),
        (is_bundle, lambda export: edge_impulse.read(export, network)),
        (wake_word.recognise, lambda manifest: wake_word.read(manifest, network)),
        (eon.recognise, eon.read),
        (c_array.recognise, c_array.read),
    ]
    name = source.path.name
    check_file_size(name, len(source.content))

    def by_content(file: ModelFile) -> Graph:
        if not flatbuffer.recognise(file):
            refuse_training_file(file)
        read = next((read for recognise, read in formats if recognise(file)), None)
        if read is None:
            raise not_a_model(file)
        return read(file)

    try:
        graph = teachable_machine.read(source, by_content) or by_content(source)
        check_graph(graph)
    except Malformed as error:
        raise ModelError(
            f"{name} is damaged or incomplete: {error}. Download or export it again"
        ) from None
    return finish(graph)
