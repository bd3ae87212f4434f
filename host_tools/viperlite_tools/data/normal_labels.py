"""Which labels stand for normal rows, and which for abnormal ones."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from viperlite_tools.errors import DataError

_NORMAL = {"normal", "ok", "good", "healthy", "nominal", "baseline", "inlier", "inliers"}
_ABNORMAL = {"abnormal", "anomaly", "anomalies", "anomalous", "outlier", "outliers", "novelty"}
_ABNORMAL |= {"fault", "faults", "faulty", "failure", "defect", "defective", "broken", "bad"}
_DENIALS = {"no", "non", "not", "without"}
_YES, _NO = {"1", "yes"}, {"0", "no"}


def is_telling(label: str) -> bool:
    return bool(_readings(label))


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
    elif len(heading := _readings(column or "")) == 1 and found <= _YES | _NO:
        normal = _YES if True in heading else _NO
    else:
        normal = {key for key in found if True in _readings(key)}
        silent = {key for key in found if not is_telling(key)}
        if usual and silent <= set(map(_key, usual)):  # any other name may be a misspelt class
            normal |= silent
        elif usual:
            normal = set()
        if not normal or any(len(_readings(key)) > 1 for key in found):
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


def _readings(label: str) -> set[bool]:
    """Whether its words say normal, as in "normal_no_load", "no fault" or "fault-free".

    There is no reading if they do not say, and there are two if they could say either.
    """
    words = ["", *re.findall(r"[a-z]+|\d+", _key(label)), ""]
    readings = set()
    for at, word in enumerate(words):
        if word in _NORMAL | _ABNORMAL:
            is_denied = words[at - 1] in _DENIALS or (
                word in _ABNORMAL and words[at + 1] == "free"
            )
            readings.add((word in _NORMAL) != is_denied)
            if not _DENIALS.isdisjoint(words[: at - 1]):  # "no bearing fault", or "no load fault"
                return {True, False}
    return readings


def _key(label: str) -> str:
    """So that Normal is normal, and +1.0 and True are 1."""
    label = unicodedata.normalize("NFKC", label)
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label).strip().casefold()
    words = {"true": "1", "false": "0"}.get(words, words)
    return re.sub(r"^\+?(-?\d+)([.,]0*)?$", r"\1", words)
