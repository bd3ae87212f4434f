"""Small detectors: with outputs that a test chooses, and with a family's own last layers."""

import numpy as np
from flatbuffers import flexbuffers

from tests_host.helpers.detector_vectors import outputs as seeded_outputs
from tests_host.helpers.graphs import chain, constant, operator, tensor
from tests_host.helpers.onnx_models import written
from viperlite_tools import api


def planted(arrays, size=(16, 16), steps=None, dtype="float32", wrapped=False):
    """It gives `arrays` for a grey picture whose first pixel is black.

    `steps` has a scale and an unsigned zero point for each. With `wrapped` they are floats again.
    """
    picture = tensor((1, size[1], size[0], 1), scale=1 / 255, zero_point=-128)
    corner, pixel = tensor((1, 1, 1, 1), scale=1 / 255, zero_point=-128), tensor((1,), "float32")
    flat = tensor((1,), scale=1 / 255, zero_point=-128)
    operators = [
        operator("SLICE", [picture, constant([0] * 4), constant([1] * 4)], corner),
        operator("RESHAPE", [corner, constant([1])], flat),
        operator("DEQUANTIZE", [flat], pixel),
    ]
    outputs = []
    for number, array in enumerate(arrays):
        y = tensor(np.shape(array), "float32")
        operators.append(operator("ADD", [pixel, constant(np.float32(array))], y))
        if dtype != "float32":
            scale, zero = steps[number]
            stored = tensor(
                y.shape, dtype.lstrip("u"), scale, 0 if dtype == "int16" else zero - 128
            )
            operators.append(operator("QUANTIZE", [y], y := stored))
        if dtype == "uint8":
            operators.append(operator("QUANTIZE", [y], y := tensor(y.shape, dtype, scale, zero)))
        if wrapped:
            operators.append(operator("DEQUANTIZE", [y], y := tensor(y.shape, "float32")))
        outputs.append(y)
    return chain(*operators, outputs=outputs)


def post_process(boxes, scores, anchors, **options):
    options = {
        **{"max_detections": 10, "max_classes_per_detection": 1, "num_classes": 2},
        **{"nms_score_threshold": 0.3, "nms_iou_threshold": 0.5},
        **{"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0},
    } | options
    most = options["max_detections"]
    outputs = [tensor(x, "float32") for x in ((1, most, 4), (1, most), (1, most), (1,))]
    packed = bytes(flexbuffers.Dumps(options))
    return operator("TFLite_Detection_PostProcess", [boxes, scores, anchors], outputs, packed)


def random_post_process(rng, rows=None):
    """Of any type, with either suppression. Integers give many scores that are equal."""
    dtype, rows = rng.choice(["float32", "int8", "uint8"]), rows or int(rng.integers(1, 60))
    classes, zero = int(rng.integers(1, 5)), 128 * (dtype == "uint8")
    steps = {} if dtype == "float32" else {"scale": 1 / 64, "zero_point": zero}
    anchors = rng.integers((80, 80, 20, 20), (170, 170, 120, 120), (rows, 4))
    return post_process(
        tensor((1, rows, rng.choice([4, 6])), dtype, **steps),
        tensor((1, rows, classes + rng.integers(2)), dtype, **steps),
        constant(anchors, "uint8", scale=1 / 255) if zero else constant(anchors / 255, "float32"),
        num_classes=classes,
        max_detections=int(rng.integers(1, 30)),
        detections_per_class=int(rng.integers(1, 12)),
        use_regular_nms=bool(rng.integers(2)),
        nms_score_threshold=float(rng.choice([-5, 0.5, 1.5])),
        nms_iou_threshold=float(rng.uniform(0.1, 0.7)),
    )


def yolov8_head(folder, unit=1.0, percent=False, masks=0):
    """An ONNX file of 32x32 pixels in which each cell of 8 has a box of 12, scored by its colour.

    Its classes are red and green. `unit` is the length of a pixel in its boxes.
    """
    weights = np.zeros((6 + masks, 3, 8, 8))
    weights[4, 0] = weights[5, 1] = 8 / 64
    centres = np.indices((4, 4))[::-1].reshape(1, 2, 16) * 8 + 4.0
    body = f"""
        grid = Conv <strides = [8, 8]> (x, weights, bias)
        rows = Reshape (grid, shape)
        shifts, sizes, logits{", masks" * bool(masks)} = Split <axis = 1> (rows, lengths)
        places = Add (shifts, centres)
        box = Concat <axis = 1> (places, sizes)
        boxes = Mul (box, unit)
        chances = Sigmoid (logits)
        scores = Mul (chances, full)
        y = Concat <axis = 1> (boxes, scores{", masks" * bool(masks)})
    """
    return written(
        folder,
        "float[1, 3, 32, 32] x",
        body,
        weights=weights,
        bias=np.float32([0, 0, 12, 12, -4, -4] + [0] * masks),
        shape=[1, -1, 16],
        lengths=[2, 2, 2] + [masks] * bool(masks),
        centres=centres,
        unit=[float(unit)],
        full=[100.0 if percent else 1.0],
    )


def dense_head(arrays, size=(96, 64)):
    """It gives `arrays` straight from layers with weights, so no last layers show anything."""
    picture, mean = tensor((1, size[1], size[0], 1), "float32"), tensor((1, 1), "float32")
    operators, outputs = [operator("MEAN", [picture, constant([1, 2])], mean, keep_dims=False)], []
    for array in map(np.float32, arrays):
        weights, flat = np.zeros((array.size, 1), np.float32), tensor((1, array.size), "float32")
        outputs.append(tensor(array.shape, "float32"))
        operators += [
            operator("FULLY_CONNECTED", [mean, constant(weights), constant(array.ravel())], flat),
            operator("RESHAPE", [flat, constant(list(array.shape))], outputs[-1]),
        ]
    return chain(*operators, outputs=outputs)


def decoding(model, **options):
    return api.open_model(model, **options).decoder.options["decoding"]


def network(case, **how):
    return planted([each.real for each in seeded_outputs(case)], (128, 96), **how)
