import numpy as np
import pytest

from viperlite_tools.data.labels import class_index, predict_class, read_labels
from viperlite_tools.errors import DataError


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.txt", "idle\nup down\ncafé"),
        ("labels.txt", "\ufeffidle \r\n\r\nup down\r\ncafe\u0301\r\n"),
        ("labels.txt", "0 idle\n2: café\n1 up down\n"),
        ("labels.txt", '"idle", "up down", "café"\n'),
        ("labels.json", '["idle", "up down", "café"]'),
    ],
)
def test_labels_are_the_same_however_they_are_saved(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_labels(tmp_path / name) == ("idle", "up down", "café")


def test_a_name_comes_before_a_number():
    labels = ("1", "Café", "0")
    assert [class_index(x, labels, 3, "") for x in ("0", "cafe\u0301", "2.0")] == [2, 1, 2]
    with pytest.raises(DataError, match="row 7: 'tea' is none of the labels"):
        class_index("tea", labels, 3, "row 7")
    with pytest.raises(DataError, match="--labels"):
        class_index("3", (), 3, "row 7")


@pytest.mark.parametrize(
    ("scores", "labels", "text"),
    [
        ([0.1, 0.7, 0.2], (), "class 1 (0.700)"),
        ([0.25], ("quiet", "knock"), "quiet (0.750)"),
        ([0.25], ("knock",), "knock (0.250)"),
        ([2], ("a", "b", "c"), "c"),
    ],
)
def test_the_best_class(scores, labels, text):
    assert str(predict_class(np.array(scores), labels)) == text
