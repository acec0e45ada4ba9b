"""A user's script: `train.py --task T --seed S --budget B --OPTION VALUE...`."""

import sys

import world

POINTS = 20

words = [part for word in sys.argv[1:] for part in word.split("=", 1)]
options = {name.lstrip("-"): value for name, value in zip(words[::2], words[1::2], strict=True)}
task = world.task_of(options.pop("task", "main"))
seed, budget = int(options.pop("seed", 0)), int(options.pop("budget"))
rows = []
for point in range(1, POINTS * int(options.get("overshoot", 1)) + 1):
    step = budget * point // POINTS
    scores = world.scores(options, task, seed, step)
    if world.has_failed(options, task, seed, step) or point <= int(options.get("silent_until", 0)):
        scores = dict.fromkeys(scores, "NaN")
    rows.append({"step": step, **scores})

with open("log.csv", "w") as table, open("log.jsonl", "w") as lines:  # noqa: PTH123
    print(*rows[0], sep=",", file=table)
    for row in rows:
        print(*row.values(), sep=",", file=table)
        print("{" + ", ".join(f'"{key}": {value}' for key, value in row.items()) + "}", file=lines)
with open("weights.json", "w") as file:  # noqa: PTH123
    print(f"[{scores['return']}, {scores['cost']}]", file=file)
