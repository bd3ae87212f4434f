"""Seeded pictures' objects, and a poor detector's boxes for them.

Run as a program, with pycocotools installed, it prints the figures that test_detection.py holds.
"""

import numpy as np

WIDTH, HEIGHT, CLASSES = 320, 240, 3


def scenes(seed):
    """For each picture, rows of class, x, y, width and height; and such rows with a score."""
    rng = np.random.default_rng(seed)

    def anywhere(count):
        kinds, places = rng.integers(0, CLASSES, (count, 1)), rng.integers(20, 110, (count, 2))
        return np.hstack([kinds, places, rng.integers(30, 100, (count, 2))])

    for _ in range(30):
        true = anywhere(rng.integers(0, 8))
        near = np.repeat(true, rng.integers(0, 4, len(true)), axis=0)
        near[:, 1:] += rng.integers(-16, 17, (len(near), 4))
        stray = anywhere(rng.integers(0, 5))
        levels = np.append(rng.integers(8, 33, len(near)), rng.integers(1, 22, len(stray)))
        yield true, np.column_stack([np.vstack([near, stray]), levels / 32])  # with many ties


def by_pycocotools(seed, threshold=0.5):
    """For each class: its average precision, and the boxes that are correct and false."""
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    true, found = [], []
    for picture, both in enumerate(scenes(seed)):
        for rows, kept in zip(both, (true, found), strict=True):
            for kind, x, y, width, height, *score in rows.tolist():
                entry = {"id": len(kept) + 1, "image_id": picture, "category_id": int(kind)}
                entry |= {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
                kept.append(entry | {"score": sum(score)})
    truth = COCO()
    truth.dataset = {"info": {}, "annotations": true, "images": [{"id": n} for n in range(30)]}
    truth.dataset["categories"] = [{"id": n} for n in range(CLASSES)]
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.params.areaRng = judge.params.areaRng[:1]
    judge.evaluate()
    judge.accumulate()
    for kind in range(CLASSES):
        pictures = [x for x in judge.evalImgs if x and x["category_id"] == kind]
        shown = np.hstack(
            [x["dtMatches"][0][np.array(x["dtScores"]) >= threshold] for x in pictures]
        )
        average = judge.eval["precision"][0, :, kind, 0, -1].mean()
        yield round(float(average), 9), int((shown > 0).sum()), int((shown == 0).sum())


if __name__ == "__main__":
    print({seed: list(by_pycocotools(seed)) for seed in range(3)})
