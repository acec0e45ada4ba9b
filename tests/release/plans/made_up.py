"""A script that learns nothing, and writes a made-up log."""

import random
import sys
from pathlib import Path

flags = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
seed, budget, mean = flags["--seed"], int(flags["--budget"]), float(flags.get("--mean", 0))
dice = random.Random(f"{seed} {mean}")
level = mean + dice.gauss(0, 1)
diverges = seed in flags.get("--nan", "").split(",")
lines = ["step,score"]
for row in range(1, 41):
    score = "nan" if diverges and row > 4 else level + dice.gauss(0, 0.1)
    lines.append(f"{budget * row // 40},{score}")
Path("log.csv").write_text("\n".join(lines) + "\n")
