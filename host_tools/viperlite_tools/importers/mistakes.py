"""Files that are often given in place of a model, and what to give instead."""

import re

from viperlite_tools.errors import ModelError
from viperlite_tools.importers.source import ModelFile

_PICKLE = "a pickle, which can run any code and is never loaded. Export it where it was trained:"
_FROM_PYTORCH = 'torch.onnx.export(model.eval(), (example_input,), "model.onnx")'
_FROM_SCIKIT_LEARN = (
    'open("model.onnx", "wb").write(skl2onnx.to_onnx(model, X[:1].astype("float32"))'
    ".SerializeToString())"
)
_FROM_TENSORFLOW = (
    "Convert it, and then `viperlite quantize` can make it int8:\n"
    '  open("model.tflite", "wb").write(tf.lite.TFLiteConverter.{}.convert())'
)
_KERAS = "is a Keras model, or its weights. " + _FROM_TENSORFLOW.format(
    "from_keras_model(tf.keras.models.load_model(path))"
)
_SAVED_MODEL = "is a TensorFlow SavedModel. " + _FROM_TENSORFLOW.format("from_saved_model(folder)")
_PYTORCH = f"is a PyTorch model, saved as {_PICKLE}\n  {_FROM_PYTORCH}"
_SCIKIT_LEARN = f"is a scikit-learn model, saved as {_PICKLE}\n  {_FROM_SCIKIT_LEARN}"
_TREES = (
    "is {0} model in its own format. Export it as ONNX, where X is its training data:\n"
    "  from onnxmltools.convert.common.data_types import FloatTensorType\n"
    "  types = [('x', FloatTensorType([None, X.shape[1]]))]\n"
    "  onnxmltools.save_model(onnxmltools.convert_{1}(model, initial_types=types), 'model.onnx')"
)
_EITHER = f"\n  {_FROM_PYTORCH}\nor, for scikit-learn:\n  {_FROM_SCIKIT_LEARN}"

# What training saves. A zip is known by the name of its first member.
_TRAINING_FILES = {
    rb"PK\x03\x04.{26}[^/]{0,255}/(data\.pkl|data/(\d|weights/)|archive_format)": _PYTORCH,
    rb"\x80[\x02-\x05]\x8a\x0al\xfc\x9c": _PYTORCH,
    rb"\x80[\x02-\x05].*sklearn": _SCIKIT_LEARN,
    rb"\x80[\x02-\x05]|\(?c(copy_reg|sklearn|torch)[\w.]*\n": f"is {_PICKLE}{_EITHER}",
    rb".{4}\0{4}\{\s*\".*\"data_offsets\"": (
        f"holds only weights, as safetensors. Export the whole model:\n  {_FROM_PYTORCH}"
    ),
    rb'\s*\{(\s*"|L\0{7}.)(learner|Config)': _TREES.format("an XGBoost", "xgboost"),
    rb'tree\s+version=v|\s*\{\s*"name":\s*"tree"': _TREES.format("a LightGBM", "lightgbm"),
    rb"\x89HDF|PK\x03\x04.{26}(metadata|config)\.json.*keras": _KERAS,
    rb"\x08\x01\x12.*serve": _SAVED_MODEL,
}
_ADVICE = {
    # joblib's compressors
    rb"\A(x[\x01^\x9c\xda]|\x1f\x8b|BZh|\xfd7zXZ|\x04\x22M\x18)": (
        f"is compressed. Unpack it, unless joblib wrote it: then it is {_PICKLE}\n"
        f"  {_FROM_SCIKIT_LEARN}"
    ),
    rb"\A\Z": "is empty: download or export it again",
    rb"\Aversion \S*git-lfs": "is a Git LFS pointer: run `git lfs pull` to get the model",
    rb"(?i)\A\s*<(!doctype )?html": "is a web page: download the raw file",
    rb"INCBIN\(": "only includes a model: give the .tflite file that it names",
    rb"extern\s[^;]{0,100}\[\w*\]|TfLiteStatus\s+\w+_invoke": (
        "only declares a model: give the .cpp or .cc file that defines it"
    ),
}
_FORMATS = (
    "is not a model that viperlite knows: give a .tflite, an .onnx, an Edge Impulse export, a "
    "Teachable Machine download, a microWakeWord manifest or a .tflite as a C array. Source files "
    "must be saved as UTF-8"
)


def refuse_training_file(source: ModelFile) -> None:
    if (source.path / "saved_model.pb").is_file():
        raise ModelError(f"{source.path} {_SAVED_MODEL}")
    for pattern, advice in _TRAINING_FILES.items():
        if re.match(pattern, source.content[: 1 << 14], re.DOTALL):
            raise ModelError(f"{source.path.name} {advice}")


def not_a_model(source: ModelFile) -> ModelError:
    start = source.content[: 1 << 14]
    advice = (text for pattern, text in _ADVICE.items() if re.search(pattern, start))
    reason = next(advice, _FORMATS)
    return ModelError(f"{source.path.name or source.path} {reason}")
