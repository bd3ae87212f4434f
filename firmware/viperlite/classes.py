"""From a model's scores to its answer, by the same rules as `viperlite run`."""

from __future__ import annotations


def best_class(scores: list[float], labels: list[str]) -> tuple[str | int, float | None]:
    """The label, or the index where there is none, and its score."""
    if len(scores) > 1:
        score = max(scores)
        index = scores.index(score)
    elif isinstance(scores[0], int):  # the model has chosen, with ARG_MAX
        index, score = scores[0], None
    elif len(labels) == 1:  # a regression or a detector
        index, score = 0, scores[0]
    else:  # the probability of class 1
        index = int(scores[0] > 0.5)
        score = scores[0] if index else 1 - scores[0]
    return labels[index] if 0 <= index < len(labels) else index, score
