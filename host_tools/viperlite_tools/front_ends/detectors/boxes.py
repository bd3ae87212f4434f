"""What a table of anchors, or of boxes that lie on their anchors, shows of its own form."""

import numpy as np


def could_be_corners(boxes: np.ndarray) -> bool:
    return bool((boxes[:, 2:] > boxes[:, :2]).all())


def spread_like_corners(boxes: np.ndarray) -> bool:
    """Over a grid, two corners vary alike and together. A size does not follow its centre."""
    if len(boxes) < 2:
        return False
    spread = np.cov(boxes.T)
    return any(
        abs(spread[near, near] - spread[far, far]) < abs(spread[near, far]) / 4
        for near, far in ((0, 2), (1, 3))
    )


def are_clipped(boxes: np.ndarray) -> bool:
    """To the picture, as some training code has them."""
    corners = _corners(boxes)
    return bool(abs(corners.min()) < corners.max() / 1000)


def order_on_a_grid(boxes: np.ndarray) -> str | None:
    """Anchors go along the rows of a grid, so x changes more often. None if they are on none."""
    corners = _corners(boxes)
    if are_clipped(boxes):  # which moves the centres of those at the edges
        far, slack = corners[:, 2:].max(axis=0), corners.max() / 1000
        corners = corners[((corners[:, :2] > slack) & (corners[:, 2:] < far - slack)).all(axis=1)]
    if len(corners) < 3:
        return None
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    spans = np.ptp(centres, axis=0)
    moves = abs(np.diff(centres, axis=0)) > spans.max() / 200
    first, second = (moves & ~moves[:, ::-1]).sum(axis=0)  # along one axis alone
    is_grid = moves.any(axis=0).all() and first + second >= max(2, moves.any(axis=1).sum() * 0.4)
    return None if not is_grid or first == second else "xy" if first > second else "yx"


def _corners(boxes: np.ndarray) -> np.ndarray:
    if could_be_corners(boxes) or spread_like_corners(boxes):
        return boxes
    centres, sizes = np.hsplit(boxes, 2)
    return np.hstack([centres - sizes / 2, centres + sizes / 2])
