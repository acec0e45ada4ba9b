"""Write train.jsonl and test.jsonl: two questions on each of many two-sentence stories."""

import json
import random
from pathlib import Path

NAMES = ["Ann", "Ben", "Dan", "Eve", "Joe", "Kim", "Max", "Sam", "Tom", "Amy", "Bob", "Lee"]
THINGS = ["key", "map", "cup", "hat", "pen", "book", "ball", "coin", "ring", "lamp", "rope", "box"]
STORIES = {"train": 32, "test": 24}


def main(folder: Path, seed: int = 0) -> None:
    generator, told = random.Random(seed), set()
    for part, count in STORIES.items():
        rows = []
        while len(rows) < 2 * count:
            facts = list(zip(generator.sample(NAMES, 2), generator.sample(THINGS, 2), strict=True))
            if frozenset(facts) in told:
                continue
            told.add(frozenset(facts))
            story = " ".join(f"{name} has the {thing}." for name, thing in facts)
            for name, thing in facts:
                prompt = f"{story} Who has the {thing}?"
                rows.append({"prompt": prompt, "answer": name, "story": len(told)})
        (folder / f"{part}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    main(Path(__file__).parent)
