"""Write Edge Impulse exports of our own networks, in each layout that Studio has used."""

import io
import json
import zipfile
from dataclasses import dataclass, field

import numpy as np

from tests_host.helpers.eon_exports import c_array, eon_source
from tests_host.helpers.graphs import chain, constant, operator, tensor
from viperlite_tools.tflite_writer import write_tflite

YEARS = (2020, 2022, 2023, 2024, 2025)

# fmt: off
SETTINGS = {
    "spectral_analysis": {
        "scale_axes": 1.0, "input_decimation_ratio": 1, "filter_type": "none",
        "filter_cutoff": 3.0, "filter_order": 6, "analysis_type": "FFT", "fft_length": 16,
        "spectral_peaks_count": 3, "spectral_peaks_threshold": 0.1,
        "spectral_power_edges": "0.1, 0.5, 1.0, 2.0, 5.0", "do_log": True, "do_fft_overlap": True,
        "wavelet_level": 1, "wavelet": "db4", "extra_low_freq": False,
    },
    "flatten": {
        "scale_axes": 1.0, "average": True, "minimum": True, "maximum": True, "rms": True,
        "stdev": True, "skewness": True, "kurtosis": True,
    },
    "raw": {"scale_axes": 1.0},
    "image": {"channels": "RGB"},
}
_SINCE_2023 = ("input_decimation_ratio", "analysis_type", "do_log", "do_fft_overlap",
               "wavelet_level", "wavelet", "extra_low_freq")
# fmt: on
_C_TYPES = {int: "int", float: "float", bool: "bool", str: "const char *"}


@dataclass
class Dsp:
    kind: str
    size: int
    axes: tuple = (0, 1, 2)
    version: int = 1
    settings: dict = field(default_factory=dict)
    scaler: tuple = ()  # the features' means, scales and variances; from 2025


def dense_network(size, classes=3, dtype="int8"):
    """A classifier with random weights, for features of about -10 to 10."""
    weights = np.random.default_rng(size).integers(-127, 128, (classes, size))
    return linear_network(weights / 127 / np.sqrt(size), np.zeros(classes), 0.08, dtype)


def linear_network(weights, bias, step, dtype="int8"):
    classes, size = weights.shape
    if dtype == "float32":
        x, logits, y = (tensor((1, length), dtype) for length in (size, classes, classes))
        parameters = [constant(weights, dtype), constant(bias, dtype)]
    else:
        x, logits = tensor((1, size), scale=step), tensor((1, classes), scale=0.125)
        y, scale = tensor((1, classes), scale=1 / 256, zero_point=-128), abs(weights).max() / 127
        parameters = [
            constant(np.round(weights / scale), "int8", scale=scale),
            constant(np.round(bias / scale / step), "int32", scale=scale * step),
        ]
    return chain(
        operator("FULLY_CONNECTED", [x, *parameters], logits),
        operator("SOFTMAX", [logits], y, beta=1.0),
    )


def mixture_network(means, deviations):
    """Less the logarithm of the sum of exp(-distance**2 / 2), for round Gaussians."""
    count, size = means.shape

    def layer(kind, inputs, *shape, **options):
        layers.append(operator(kind, inputs, tensor(shape, "float32"), **options))
        return layers[-1].output

    layers, axis = [], constant([-1], "int32")
    weights = constant(np.kron(1 / deviations[:, None], np.eye(size)), "float32")
    centres = constant((means / deviations[:, None]).ravel(), "float32")
    x = layer("FULLY_CONNECTED", [tensor((1, size), "float32"), weights], 1, means.size)
    x = layer("SUB", [x, centres], 1, means.size)
    x = layer("MUL", [x, x], 1, means.size)
    x = layer("RESHAPE", [x], 1, count, size, new_shape=(1, count, size))
    x = layer("SUM", [x, axis], 1, count)
    x = layer("EXP", [layer("MUL", [x, constant([-0.5], "float32")], 1, count)], 1, count)
    layer("NEG", [layer("LOG", [layer("SUM", [x, axis], 1)], 1)], 1)
    return chain(*layers)


@dataclass
class Export:
    blocks: list
    year: int = 2024
    window: int = 125
    axes: tuple = ("accX", "accY", "accZ")
    rate: float = 62.5
    labels: tuple = ("a", "b", "c")
    network: object = None  # by default a dense one; False for none
    form: str = "eon"  # or "array" or "tflite"
    clusters: object = None
    mixture: tuple = ()  # a GMM block's choice of features, and its network
    inputs: dict = field(default_factory=dict)  # by learning function, its blocks' positions
    impulse: dict = field(default_factory=dict)  # more of its fields
    more: str = ""  # further declarations

    def write(self, folder):
        for name, content in self.files().items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    def files(self):
        texts = {"model_metadata.h": self._metadata(), "model_variables.h": self._variables()}
        files = {f"model-parameters/{name}": text.encode() for name, text in texts.items()}
        if self.mixture:
            files |= self._network_file(self.mixture[1], "tflite_anomaly_9")
        if self.network is False:
            return files
        size = sum(block.size for block in self.blocks)
        return files | self._network_file(self.network or dense_network(size, len(self.labels)))

    def _network_file(self, network, name=None):
        if self.form == "eon":
            source = eon_source(network, 2020 if self.year == 2022 else self.year)
            return {f"tflite-model/{name or 'trained_model'}_compiled.cpp": source.encode()}
        if self.form == "array":
            array = c_array(write_tflite(network), "const unsigned char trained_tflite[]")
            return {f"tflite-model/{name or 'tflite-trained'}.h": array.encode()}
        return {f"tflite-model/{name or 'trained'}.tflite": write_tflite(network)}

    def _fields(self):
        fields = {
            "raw_sample_count": self.window,
            "raw_samples_per_frame": len(self.axes),
            "frequency": self.rate,
            "interval_ms": 1000 / self.rate if self.rate else int(self.year > 2020),
            "compiled": int(self.form == "eon"),
        }
        return fields | self.impulse

    def _settings(self, block):
        settings = SETTINGS.get(block.kind, {}) | block.settings
        if self.year < 2023:
            settings = {name: v for name, v in settings.items() if name not in _SINCE_2023}
        head = {"block_id": 0} if self.year >= 2023 else {}
        head |= {"implementation_version": block.version} if self.year > 2020 else {}
        return head | {"axes": len(block.axes)} | settings

    def _metadata(self):
        lines = [f"#define EI_CLASSIFIER_{k.upper()} {v}" for k, v in self._fields().items()]
        if self.year > 2020:
            lines.append(f'#define EI_CLASSIFIER_FUSION_AXES_STRING "{" + ".join(self.axes)}"')
        for kind, block in {block.kind: block for block in self.blocks}.items():
            members = [f"    {_C_TYPES[type(v)]} {k};" for k, v in self._settings(block).items()]
            lines += ["", "typedef struct {", *members, f"}} ei_dsp_config_{kind}_t;"]
        return "\n".join(lines) + "\n"

    def _variables(self):
        suffix = "_77_1" * (self.year >= 2025)
        lines, rows = [], []
        if self.labels:
            name = f"ei_classifier_inferencing_categories{suffix}"
            lines.append(f"const char* {name}[] = {_braces(self.labels)};")
        for number, block in enumerate(self.blocks, 3):
            name, settings = f"ei_dsp_config{suffix[:3]}_{number}", self._settings(block)
            settings |= {"block_id": number} if "block_id" in settings else {}
            values = "".join(f"\n    {_c(value)}, // {key}" for key, value in settings.items())
            lines.append(f"uint8_t {name}_axes[] = {_braces(block.axes)};")
            lines.append(f"ei_dsp_config_{block.kind}_t {name} = {{{values}\n}};")
            row = [number] * (self.year >= 2024)
            row += [block.size, f"&extract_{block.kind}_features", f"(void*)&{name}"]
            row += [f"{name}_axes", len(block.axes)] * (self.year > 2020)
            row += [1, "nullptr"] * (self.year >= 2024) + ["nullptr"] * (self.year >= 2025)
            if block.scaler:
                lines += _scaler(number, block.scaler)
                row[-1] = f"&ei_data_normalization_config_{number}"
            rows.append("{ " + ", ".join(map(str, row)) + " }")
        lines.append(f"ei_model_dsp_t ei_dsp_blocks{suffix}[] = {{ {', '.join(rows)} }};")
        lines += self._anomaly() if self.clusters else []
        lines += self._gmm() if self.mixture else []
        rows = []
        for number, (function, positions) in enumerate(self.inputs.items(), 20):
            name = f"ei_learning_block_{number}_inputs"
            lines.append(f"const uint32_t {name}[] = {_braces(3 + each for each in positions)};")
            rows.append(f"{{ {number}, false, &{function}, nullptr, {name}, {len(positions)} }}")
        if rows:
            lines.append(f"const ei_learning_block_t learning[] = {{ {', '.join(rows)} }};")
        if self.year >= 2023:
            fields = "".join(f"\n    .{key} = {value}," for key, value in self._fields().items())
            lines.append(f"const ei_impulse_t impulse_77_1 = {{{fields}\n}};")
            lines.append("const ei_impulse_t ei_default_impulse = impulse_77_1;")
        return "\n".join([*lines, self.more])

    def _gmm(self):
        graph = "tflite_graph_t graph_9 = { .model = tflite_anomaly_9 }"
        if self.form == "eon":
            graph = "tflite_eon_graph_t graph_9 = { .model_init = &tflite_anomaly_9_init }"
        return [
            f"const uint16_t gmm_axes[] = {_braces(self.mixture[0])};",
            f"const ei_config_{graph};",
            "ei_learning_block_config_anomaly_gmm_t gmm = {",
            "    .anom_axis = gmm_axes, .visual = 0, .graph_config = (void*)&graph_9",
            "};",
        ]

    def _anomaly(self):
        c, is_old = self.clusters, self.year < 2023
        cast = "" if is_old else f"( float[{len(c.features)}] ) "
        pairs = zip(c.centres.tolist(), c.radii.tolist(), strict=True)
        rows = "".join(f"\n    {{ {cast}{_braces(at)}, {radius} }}," for at, radius in pairs)
        lines = [
            f"const float ei_classifier_anom_scale[] = {_braces(c.scale.tolist())};",
            f"const float ei_classifier_anom_mean[] = {_braces(c.mean.tolist())};",
            f"const ei_classifier_anom_cluster_t ei_classifier_anom_clusters[] = {{{rows}\n}};",
        ]
        if is_old:
            return [*lines, f"const uint16_t EI_CLASSIFIER_ANOM_AXIS[]  {_braces(c.features)};"]
        return [
            *lines,
            f"const uint16_t anomaly_axes[] = {_braces(c.features)};",
            "const ei_learning_block_config_anomaly_kmeans_t kmeans = {",
            "    .anom_axis = anomaly_axes, .anom_clusters = ei_classifier_anom_clusters,",
            "    .anom_scale = ei_classifier_anom_scale, .anom_mean = ei_classifier_anom_mean,",
            "};",
        ]


def image_export(network, height, width, channels, labels=("a", "b", "c"), **impulse):
    size = height * width * (3 if channels == "RGB" else 1)
    block = Dsp("image", size, (0,), settings={"channels": channels})
    impulse |= {"input_height": height, "input_width": width}
    return Export([block], 2024, height * width, ("image",), 0, labels, network, impulse=impulse)


def zipped(files, prefix="", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            archive.writestr(prefix + name, data)
    return content.getvalue()


def _scaler(number, arrays):
    arrays = dict(zip(("mean", "scale", "var"), arrays, strict=True))
    fields = ", ".join(f".{key}_data = (float *){key}_{number}" for key in arrays)
    return [
        *(f"const float {key}_{number}[] = {_braces(each)};" for key, each in arrays.items()),
        f"ei_data_normalization_standard_scaler_config_t scaler_{number} = {{ {fields} }};",
        f"ei_data_normalization_t ei_data_normalization_config_{number} = {{",
        f"    (void *) &scaler_{number}, DATA_NORMALIZATION_METHOD_STANDARD_SCALER, nullptr",
        "};",
    ]


def _c(value):
    return json.dumps(value, ensure_ascii=False) + "f" * isinstance(value, float)


def _braces(values):
    return "{ " + ", ".join(map(_c, values)) + " }"
