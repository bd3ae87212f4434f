"""Train a tiny YOLOv2 on simulated drawings. Writes shapes.onnx, and pictures to try it on."""

import random
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torch.nn import functional

SHAPES = Path("labels.txt").read_text().split()
SIDE, GRID, ANCHOR = 64, 8, 2.5  # pixels, cells, and the anchor's side in cells


def drawing():
    """Shapes in ink on a sheet of 128x128, and for each its class, centre and size."""
    image, objects = Image.new("L", (128, 128), random.randint(150, 255)), []
    pen = ImageDraw.Draw(image)
    for _ in range(random.randint(1, 6)):
        kind, half = random.randrange(len(SHAPES)), random.randint(13, 24)
        x, y = (random.randint(half, 127 - half) for _ in "xy")
        if any(max(abs(x - a), abs(y - b)) < half + size / 2 for _, a, b, size in objects):
            continue
        left, top, right, bottom = x - half, y - half, x + half, y + half
        ink, width = random.randint(0, 80), random.randint(4, 6)
        if SHAPES[kind] == "ring":
            pen.ellipse((left, top, right, bottom), outline=ink, width=width)
        elif SHAPES[kind] == "cross":
            pen.line((left, top, right, bottom), ink, width)
            pen.line((left, bottom, right, top), ink, width)
        else:
            pen.line((x, top, right, bottom, left, bottom, x, top), ink, width)
        objects.append((kind, x, y, 2 * half))
    return image, objects


def example():
    """The pixels, and in each object's cell: x, y, width, height, 1 and its class."""
    image, objects = drawing()
    cells = torch.zeros(GRID, GRID, 6)
    for kind, *box in objects:
        x, y, size = (length * GRID / 128 for length in box)
        scale = np.log(size / ANCHOR)
        cells[int(y), int(x)] = torch.tensor([x % 1, y % 1, scale, scale, 1, kind])
    return torch.tensor(np.asarray(image.reduce(2))[None] / np.float32(255)), cells


def layer(before, after, stride):
    return nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()


random.seed(0)
torch.manual_seed(0)
pictures, targets = map(torch.stack, zip(*(example() for _ in range(4000)), strict=True))
network = nn.Sequential(
    *layer(1, 8, 2), *layer(8, 16, 2), *layer(16, 24, 2), *layer(24, 24, 1), *layer(24, 24, 1)
).append(nn.Conv2d(24, 5 + len(SHAPES), 1))
optimiser = torch.optim.AdamW(network.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=1000)
for _ in range(1000):
    batch = torch.randint(len(pictures), (24,))
    given = network(pictures[batch] + 0.02 * torch.randn(24, 1, SIDE, SIDE)).permute(0, 2, 3, 1)
    is_object = targets[batch][..., 4]
    found, wanted = given[is_object > 0], targets[batch][is_object > 0]
    loss = 20 * functional.binary_cross_entropy_with_logits(given[..., 4], is_object)
    loss += 4 * functional.l1_loss(found[:, :2].sigmoid(), wanted[:, :2])
    loss += 4 * functional.l1_loss(found[:, 2:4], wanted[:, 2:4])
    loss += functional.cross_entropy(found[:, 5:], wanted[:, 5].long())
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    schedule.step()
torch.onnx.export(network.eval(), (pictures[:1],), "shapes.onnx", external_data=False)

Path("calibration").mkdir(exist_ok=True)
for number in range(100):
    drawing()[0].save(f"calibration/{number}.png")
objects = []
while sorted(kind for kind, *_ in objects) != [0, 1, 2]:
    sheet, objects = drawing()
sheet.save("sheet.png")
print([(SHAPES[kind], x - size // 2, y - size // 2, size, size) for kind, x, y, size in objects])
