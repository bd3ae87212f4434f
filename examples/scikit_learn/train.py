"""Trains a random forest to name an iris. It needs scikit-learn and skl2onnx."""

import csv

from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

iris = load_iris()
rows, names = iris.data.astype("float32"), iris.target_names[iris.target]
train_rows, test_rows, train_names, test_names = train_test_split(rows, names, random_state=0)
forest = RandomForestClassifier(20, max_depth=4, random_state=0).fit(train_rows, train_names)
print(f"accuracy {forest.score(test_rows, test_names):.1%}")

# The file carries the names of the classes.
with open("iris.onnx", "wb") as file:
    file.write(to_onnx(forest, train_rows[:1]).SerializeToString())

with open("test.csv", "w", newline="") as file:
    table = csv.writer(file, lineterminator="\n")
    table.writerow([*iris.feature_names, "label"])
    table.writerows([*row, name] for row, name in zip(test_rows, test_names, strict=True))
