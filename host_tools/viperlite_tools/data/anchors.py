"""A file of a detector's anchors."""

import re
from pathlib import Path

import numpy as np

from viperlite_tools.errors import DataError

_MOST_BYTES = 1 << 24
_LENGTHS = 2, 4  # of an anchor: a size, or a centre and a size
_NUMBER = r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_NO_ANCHORS = r"(?s:/\*.*?\*/)|(?://|#).*"


def read_anchors(path: Path) -> tuple[float, ...]:
    """From an .npy, or from text: a table, a list or a C array."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise DataError(f"{path} is over the limit of {_MOST_BYTES:,} bytes for anchors")
        if path.suffix.lower() == ".npy":
            table = np.load(path, mmap_mode="r").astype(float).squeeze()
            is_by_columns = (
                table.ndim == 2 and len(table) in _LENGTHS and table.shape[1] not in _LENGTHS
            )
            numbers = (table.T if is_by_columns else table).ravel()
        else:
            text = re.sub(_NO_ANCHORS, "", path.read_text("utf-8-sig")).rpartition("=")[2]
            numbers = np.array(re.findall(_NUMBER, text), float)
    except OSError as error:
        raise DataError(f"cannot read the anchors in {path}: {error.strerror}") from None
    except (EOFError, TypeError, ValueError):
        numbers = np.empty(0)
    if not numbers.size or not (abs(numbers) < 1e30).all():
        raise DataError(f"{path} holds no anchors: give numbers, as text or in an .npy")
    return tuple(numbers.tolist())
