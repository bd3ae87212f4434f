"""Seeded outputs of each family, and the objects that published code finds in them.

With PyTorch, and a folder that has the files named in `Published`, this writes the objects anew:

    python tests_host/helpers/detector_vectors.py FOLDER
"""

import ast
import json
import time
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

VECTORS = Path(__file__).parents[1] / "fixtures/detections.json"
WIDTH, HEIGHT = 128, 96
YOLO_ANCHORS = np.array([[1.0, 1.5], [2.5, 2.0]])
SSD_ANCHORS = np.array(
    [
        ((x + 0.5) / 8, (y + 0.5) / 6, size, 1.2 * size)
        for y, x in np.ndindex(6, 8)
        for size in (0.2, 0.4)
    ]
)


class Output(NamedTuple):
    """Its values are 256 steps of `scale`, so that every type holds them alike."""

    steps: np.ndarray
    scale: float
    zero: int = 0

    @property
    def real(self):
        return np.float32(self.steps - self.zero) * np.float32(self.scale)


def _rows(rng, count, columns):
    """Boxes that crowd together, and scores of which a few are high."""
    centres = rng.choice(rng.integers(30, 200, (8, 2)), count) + rng.integers(-12, 13, (count, 2))
    boxes = np.hstack([centres, rng.integers(30, 70, (count, 2))])
    return np.hstack([boxes, np.int64(200 * rng.random((count, columns)) ** 3)])[None]


def outputs(case):
    """No two scores are equal where a tie would decide: published code settles it any way."""
    rng = np.random.default_rng(CASES.index(case))
    if case == "yolov8":
        rows = _rows(rng, 150, 3)
        rows[0, :, 4:] //= 4
        rows[0, np.arange(150), rng.integers(4, 7, 150)] = 50 + rng.permutation(150)
        return [Output(rows.transpose(0, 2, 1), 1 / 201)]
    if case == "yolov5":
        return [Output(_rows(rng, 200, 4), 1 / 201)]
    if case == "seeed":
        rows = _rows(rng, 81, 2)
        rows[0, :, 4] = 2 * rng.permutation(81)
        return [Output(rows, 0.61)]
    if case.startswith("yolov2"):
        rows = rng.integers(104, 152, (96, 6 if case.endswith("alone") else 8))
        rows[:, 4] = 70 + rng.permutation(96)
        return [Output(rows.reshape(1, 6, 8, -1), 1 / 17, 128)]
    if case == "ssd":
        scores = np.stack([rng.permutation(96) * 2 + n for n in (0, 0, 1)], axis=1)
        return [
            Output(rng.integers(0, 256, (1, 96, 4)), 1 / 40, 128),
            Output(scores[None], 1 / 255),
        ]
    boxes = np.dstack([rng.integers(40, 60, (1, 672, 2)), rng.integers(80, 130, (1, 672, 14))])
    scores = np.zeros((1, 672, 1), int)
    scores[0, rng.choice(672, 100, replace=False), 0] = 120 + rng.permutation(100)
    parts = slice(384), slice(384, None)
    return [
        Output(x[:, n], *how) for n in parts for x, *how in ((boxes, 0.5, 50), (scores, 0.05, 140))
    ]


CASES = ["yolov8", "yolov5", "seeed", "yolov2", "yolov2 alone", "ssd", "blazeface"]


class Published:
    """Each method gives rows of two corners in pixels, a score and a class."""

    def __init__(self, folder):
        import torch

        self._torch, self._folder = torch, Path(folder)
        shared = {"torch": torch, "np": np, "time": time, "sys": SimpleNamespace(modules=())}
        # ultralytics/utils/nms.py of ultralytics 8.4, and utils/general.py of yolov5 7.0
        self._v5 = self._load("general.py", shared, "non_max_suppression", "xywh2xyxy")
        shared |= {"xywh2xyxy": self._v5.xywh2xyxy, "box_iou": None}
        self._v8 = self._load("nms.py", shared, "non_max_suppression", "TorchNMS")
        self._v5.torchvision = SimpleNamespace(ops=self._v8.TorchNMS)
        # vision/utils/box_utils_numpy.py of Linzaer's Ultra-Light-Fast-Generic-Face-Detector-1MB
        self._ssd = self._load("box_utils_numpy.py", shared)
        # OpenMV's ml/utils.py, and ml/postprocessing/darknet.py and mediapipe.py
        shared |= vars(self._load("utils.py", shared)) | {"const": lambda x: x}
        self._openmv = shared | {"NMS": self._collector}

    def _load(self, name, shared, *only):
        """A file without its imports."""
        module = SimpleNamespace(**shared)
        for node in ast.parse((self._folder / name).read_text()).body:
            is_import = isinstance(node, ast.Import | ast.ImportFrom)
            if getattr(node, "name", None) in only or not (only or is_import):
                exec(ast.unparse(node), vars(module))
            if isinstance(node, ast.ClassDef) and not only:  # MicroPython's constants are global
                own = vars(getattr(module, node.name))
                vars(module).update({k: v for k, v in own.items() if k.isupper()})
        return module

    def _collector(self, *_):
        """OpenMV softens scores where the families' authors drop boxes, so take them before."""
        self._boxes = []
        return SimpleNamespace(
            add_bounding_box=lambda *box, **_: self._boxes.append(box),
            get_bounding_boxes=lambda **_: [None],
        )

    def _decoded(self, decoder, tensors, width, height):
        model = SimpleNamespace(
            input_shape=[(1, height, width, 3)],
            output_shape=[x.shape for x in tensors],
            output_scale=[1] * len(tensors),
            output_dtype="f" * len(tensors),
        )
        decoder(model, [SimpleNamespace(roi=None)], tensors)
        return np.array(self._boxes, np.float32)

    def _suppressed(self, rows, overlap):
        boxes = self._torch.tensor(rows[:, :4] + 4096 * rows[:, 5:])
        return rows[self._v8.TorchNMS.nms(boxes, self._torch.tensor(rows[:, 4]), overlap).numpy()]

    def yolov8(self, rows, size, threshold=0.25):
        rows = self._torch.tensor(rows.copy())
        rows[:, :4] *= self._torch.tensor(size * 2)[:, None]
        return self._v8.non_max_suppression(rows, threshold, 0.7)[0].numpy()

    def yolov5(self, rows, size, threshold=0.25):
        rows = self._torch.tensor(rows.copy())
        rows[..., :4] *= self._torch.tensor(size * 2)
        return self._v5.non_max_suppression(rows, threshold, 0.45)[0].numpy()

    def seeed(self, rows):
        """Its own C++ has pixels, and takes the objectness for the score."""
        rows = np.dstack([rows[..., :4], rows[..., 4:5] / 100, np.ones_like(rows[..., :1])])
        return self.yolov5(rows, (1, 1))

    def yolov2(self, grid, anchors, size, threshold=0.5):
        decoder = self._load("darknet.py", self._openmv).YoloV2(1e-9, anchors)
        rows = self._decoded(decoder, [grid], *size)
        classes = self._torch.tensor(grid.reshape(len(rows), -1)[:, 5:])
        rows[:, 4] *= classes.softmax(1).amax(1).numpy()  # as Darknet does
        return self._suppressed(rows[rows[:, 4] >= threshold], 0.45)

    def blazeface(self, tensors, size):
        """`tensors` are boxes and scores for each of two layers."""
        layers = [(size[1] // step, size[0] // step, count) for step, count in ((8, 2), (16, 6))]
        anchors = [
            ((x + 0.5) / n[1], (y + 0.5) / n[0]) for n in layers for y, x, _ in np.ndindex(n)
        ]
        anchors = None if size == (128, 128) else np.array(anchors)  # it has those itself
        decoder = self._load("mediapipe.py", self._openmv).BlazeFace(0.4999, anchors)
        return self._suppressed(
            self._decoded(decoder, [tensors[n] for n in (0, 1, 3, 2)], *size), 0.3
        )

    def ssd(self, boxes, scores, anchors, size):
        ssd, found = self._ssd, []
        if anchors is not None:
            boxes = ssd.convert_locations_to_boxes(boxes, anchors, 0.1, 0.2)
            boxes = ssd.center_form_to_corner_form(boxes)
        for label, column in enumerate(scores[0].T[1:]):
            rows = np.column_stack([boxes[0] * (size * 2), column])[column >= 0.5]
            found += [(*row, label) for row in ssd.hard_nms(rows, 0.45, candidate_size=len(rows))]
        return np.array(sorted(found, key=lambda row: -row[4]))


def main(folder):
    published, size = Published(folder), (WIDTH, HEIGHT)
    real = {case: [each.real for each in outputs(case)] for case in CASES}
    found = {
        "yolov8": published.yolov8(*real["yolov8"], size),
        "yolov5": published.yolov5(*real["yolov5"], size),
        "seeed": published.seeed(*real["seeed"]),
        "yolov2": published.yolov2(*real["yolov2"], YOLO_ANCHORS, size),
        "yolov2 alone": published.yolov2(*real["yolov2 alone"], YOLO_ANCHORS, size),
        "ssd": published.ssd(*real["ssd"], SSD_ANCHORS, size),
        "blazeface": published.blazeface(real["blazeface"], size),
    }
    lines = (
        f'"{x}": {json.dumps(rows.astype(float).round(4).tolist())}' for x, rows in found.items()
    )
    VECTORS.write_text("{" + ",\n".join(lines) + "}\n")


if __name__ == "__main__":
    import sys

    main(sys.argv[1])
