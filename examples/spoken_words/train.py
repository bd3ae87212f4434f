"""Trains a small network to hear words, and exports it with its log-mel spectrogram inside.

It reads recordings/WORD/*, each a second at 16 kHz, and needs torch, torchaudio, onnxscript and
soundfile.
"""

from pathlib import Path

import soundfile
import torch
import torchaudio
from torch import nn

RATE = 16_000


class LogMel(nn.Module):
    def __init__(self):
        super().__init__()
        self.mel = torchaudio.transforms.MelSpectrogram(RATE, 400, hop_length=200, n_mels=24)

    def forward(self, sound):
        return torch.log(self.mel(sound) + 1e-6)


def block(inputs, outputs):
    return nn.Conv1d(inputs, outputs, 5, stride=2), nn.BatchNorm1d(outputs), nn.ReLU()


files = sorted(Path("recordings").glob("*/*"))
words = sorted({file.parent.name for file in files})
sounds = torch.stack([torch.from_numpy(soundfile.read(x, dtype="float32")[0]) for x in files])
classes = torch.tensor([words.index(file.parent.name) for file in files])

torch.manual_seed(0)
features = LogMel()
network = nn.Sequential(
    nn.BatchNorm1d(24),
    *block(24, 16),
    *block(16, 16),
    nn.AdaptiveMaxPool1d(1),
    nn.Flatten(),
    nn.Linear(16, len(words)),
)
spectrograms = features(sounds)
optimizer = torch.optim.AdamW(network.parameters(), 0.005)
for _ in range(500):
    batch = torch.randint(len(files), (64,))
    optimizer.zero_grad()
    scores = network(spectrograms[batch])
    nn.functional.cross_entropy(scores, classes[batch], label_smoothing=0.05).backward()
    optimizer.step()

# The board computes the features from the same graph, so they cannot differ from training's.
deployed = nn.Sequential(features, network, nn.Softmax(1)).eval()
exported = torch.onnx.export(deployed, (sounds[:1],)).model_proto
for node in exported.graph.node:
    del node.metadata_props[:]  # stack traces, which name this computer's files
Path("words.onnx").write_bytes(exported.SerializeToString())
Path("labels.txt").write_text("".join(f"{word}\n" for word in words))
