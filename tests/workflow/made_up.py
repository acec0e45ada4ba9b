"""An instant script. Its log is a level and some noise, and it notes each start."""

import random
import sys
from pathlib import Path

given = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=True))
seed, mean = given["--seed"], float(given.get("--mean", 0))
with Path(__file__).with_name("started.txt").open("a") as started:
    print(mean, seed, file=started)
draws = random.Random(f"{given.get('--own-seed', seed)} {given.get('--task')} {mean}")
level, diverges = mean + draws.gauss(0, 1), seed in given.get("--diverge", "").split(",")
scores = ["nan" if diverges and row > 4 else level + draws.gauss(0, 0.1) for row in range(1, 21)]
if "--ceiling" in given:
    scores[10:] = [given["--ceiling"]] * 10
rows = (f"{5 * row},{score}\n" for row, score in enumerate(scores, 1))
Path("log.csv").write_text("step,ret\n" + "".join(rows))
