import math

import viperlite

model = viperlite.load("waves")
sine = [math.sin(n / 2.5) for n in range(32)]
square = [1 if n % 14 < 7 else -1 for n in range(32)]
for wave in (sine, square):
    label, score = model.classify(wave)
    print(f"{label} {score:.2f}")
