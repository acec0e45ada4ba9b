"""A user's script: `train.py --task T --seed S --budget B --OPTION VALUE...`."""

import sys

import world

POINTS = 20

words = [part for word in sys.argv[1:] for part in word.split("=", 1)]
options = {name.lstrip("-"): value for name, value in zip(words[::2], words[1::2], strict=True)}
task, budget = world.task_of(options.pop("task", "main")), int(options.pop("budget"))
together = "seeds" in options
rows = []
for seed in map(int, options.pop("seeds" if together else "seed", "0").split(",")):
    for point in range(1, POINTS * int(options.get("overshoot", 1)) + 1):
        step = budget * point // POINTS
        scores = world.scores(options, task, seed, step)
        silent = point <= int(options.get("silent_until", 0))
        if world.has_failed(options, task, seed, step) or silent:
            scores = dict.fromkeys(scores, "NaN")
        rows.append({"step": step, **scores, **({"seed": seed} if together else {})})
    with open(f"weights{seed if together else ''}.json", "w") as file:  # noqa: PTH123
        print(f"[{scores['return']}, {scores['cost']}]", file=file)

with open("log.csv", "w") as table, open("log.jsonl", "w") as lines:  # noqa: PTH123
    print(*rows[0], sep=",", file=table)
    for row in rows:
        print(*row.values(), sep=",", file=table)
        print("{" + ", ".join(f'"{key}": {value}' for key, value in row.items()) + "}", file=lines)
