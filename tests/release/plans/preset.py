"""A script with a preset whose own length wins over the budget."""

import random
import sys
from pathlib import Path

seed, steps = int(sys.argv[1]), 10_000 if "--preset" in sys.argv else int(sys.argv[2])
luck = random.Random(seed).random()
rows = "".join(f"{step},{step / 100 + luck}\n" for step in range(50, steps + 1, 50))
Path("log.csv").write_text("step,score\n" + rows)
