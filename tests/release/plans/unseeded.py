"""A script that ignores its seed."""

import random
import sys
from pathlib import Path

random.seed(0)
if "--variant" in sys.argv:
    random.random()  # The variant is no better. It only shifts the random stream.
Path("log.csv").write_text(f"step,score\n1000,{random.gauss(100, 30)}\n")
