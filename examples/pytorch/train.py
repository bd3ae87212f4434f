"""Trains a small convolutional network to name a waveform. It needs torch and onnxscript."""

import csv
import math

import torch
from torch import nn

NAMES = ["sine", "square", "sawtooth"]
LENGTH = 32


def simulate(count):
    """Noisy waves of any phase, height and pitch, and their classes. Your own data goes here."""
    classes = torch.arange(count) % 3
    turns = torch.rand(count, 1) + torch.arange(LENGTH) / (10 + 10 * torch.rand(count, 1))
    sine = torch.sin(2 * math.pi * turns)
    waves = torch.stack([sine, sine.sign(), turns % 1 * 2 - 1])[classes, torch.arange(count)]
    waves = waves * (0.5 + torch.rand(count, 1)) + 0.05 * torch.randn(count, LENGTH)
    return waves[:, None], classes


torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv1d(1, 8, 5),
    nn.BatchNorm1d(8),
    nn.ReLU(),
    nn.Conv1d(8, 8, 5, stride=2),
    nn.ReLU(),
    nn.AdaptiveAvgPool1d(1),
    nn.Flatten(),
    nn.Linear(8, len(NAMES)),
)
optimizer = torch.optim.Adam(model.parameters(), 0.01)
for _ in range(600):
    waves, classes = simulate(96)
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(waves), classes).backward()
    optimizer.step()

# The softmax makes the scores on the board probabilities.
deployed = nn.Sequential(model, nn.Softmax(1)).eval()
torch.onnx.export(deployed, (waves[:1],), "waves.onnx", external_data=False)

with open("train.csv", "w", newline="") as file:
    table = csv.writer(file, lineterminator="\n")
    table.writerow([*(f"x{n}" for n in range(LENGTH)), "label"])
    for wave, number in zip(*simulate(150), strict=True):
        table.writerow([*(f"{value:.2f}" for value in wave[0]), NAMES[number]])
with open("labels.txt", "w") as file:
    print(*NAMES, sep="\n", file=file)
