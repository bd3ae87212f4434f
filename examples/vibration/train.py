"""Trains an autoencoder on normal vibration alone. It needs scikit-learn and skl2onnx."""

import numpy as np
from skl2onnx import to_onnx
from sklearn.neural_network import MLPRegressor

WINDOW = 32
MEAN, STD = [0, 0, 1000], 100  # viperlite is told these with --mean and --std

samples = (np.loadtxt("normal.csv", delimiter=",", skiprows=1) - MEAN) / STD
starts = range(len(samples) - WINDOW + 1)
windows = np.float32([samples[start : start + WINDOW].ravel() for start in starts])

# So few units can rebuild only the kinds of window that they have seen.
network = MLPRegressor(hidden_layer_sizes=[12], tol=1e-6, max_iter=1000, random_state=0)
network.fit(windows, windows)
with open("fan.onnx", "wb") as file:
    file.write(to_onnx(network, windows[:1]).SerializeToString())
