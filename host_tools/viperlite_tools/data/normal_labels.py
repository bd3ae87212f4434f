"""Which labels stand for normal rows, and which for abnormal ones."""

import re
from collections.abc import Collection, Sequence

from viperlite_tools.errors import DataError

_NORMAL = {"normal", "ok", "good", "healthy", "nominal", "baseline", "inlier", "inliers"}
_ABNORMAL = {"abnormal", "anomaly", "anomalies", "anomalous", "outlier", "outliers", "novelty"}
_ABNORMAL |= {"fault", "faults", "faulty", "failure", "defect", "defective", "broken", "bad"}
_DENIALS = {"no", "non", "not"}
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


def is_telling(label: str) -> bool:
    return _says_normal(label) is not None


def is_plus_or_minus_one(labels: Collection[str]) -> bool:
    return set(map(_key, labels)) == {"1", "-1"}


def normal_labels(
    labels: Collection[str],
    named: Sequence[str],
    usual: Collection[str] = (),
    column: str | None = None,
) -> set[str]:
    """Those of `labels` that are `named`, or else that can only mean normal.

    `usual` are the classes that the model learnt. `column` is the heading of the labels.
    """
    found = {_key(label) for label in labels}
    listed = ", ".join(sorted(labels)[:8]) + ", ..." * (len(labels) > 8)
    if named:
        normal = set(map(_key, named))
        if missing := [name for name in named if _key(name) not in found]:
            raise DataError(f"--normal is {missing[0]!r}, and the data's labels are {listed}")
    elif is_telling(column or "") and found <= _YES | _NO:
        normal = _YES if _says_normal(column or "") else _NO
    else:
        normal = {key for key in found if _says_normal(key)}
        silent = {key for key in found if not is_telling(key)}
        if usual and silent <= set(map(_key, usual)):  # any other name may be a misspelt class
            normal |= silent
        elif usual:
            normal = set()
        if not normal:
            raise DataError(
                f"the labels ({listed}) do not show which rows are normal. Name the label of "
                "those with --normal LABEL; all the others then count as abnormal"
            )
    chosen = {label for label in labels if _key(label) in normal}
    if len(chosen) in (0, len(labels)):
        raise DataError(
            f"every row is {'normal' if chosen else 'abnormal'} ({listed}), and a threshold needs "
            "both kinds. Add the others, or see the scores with `viperlite run`"
        )
    return chosen


def _says_normal(label: str) -> bool | None:
    """By its words, as in "normal_id_00", "isAnomaly" or "no fault". None if they do not say."""
    words = re.findall(r"[a-z]+", _key(label))
    is_normal, is_abnormal = not _NORMAL.isdisjoint(words), not _ABNORMAL.isdisjoint(words)
    if is_normal == is_abnormal:
        return None
    return is_normal == _DENIALS.isdisjoint(words)


def _key(label: str) -> str:
    """So that Normal is normal, and +1.0 is 1."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).strip().casefold()
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", words)
