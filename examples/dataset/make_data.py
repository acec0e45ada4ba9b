"""Write train.jsonl and test.jsonl: choices among an animal and two things.

No prompt says that the animal is the right choice, and the two files share no word to choose.
"""

import json
import random
from pathlib import Path

# Each is one token for SmolLM2.
ANIMALS = """
ant ape bat bear bee bird bull calf camel cat chicken cow crab crow deer dog dolphin donkey dove
duck eagle eel elephant elk fox frog goat goose gorilla hare hawk hen horse kangaroo kitten lamb
leopard lion lizard lobster monkey moose moth mouse owl ox panda parrot penguin pig pigeon puppy
rabbit rat salmon shark sheep shrimp snail snake spider squirrel tiger toad trout turtle wasp
whale wolf worm zebra butterfly beetle pony
"""
THINGS = """
bag ball basket bed bell belt bench blanket boat book boot bottle bowl box brick broom brush
bucket button cake camera candle cap car carpet chain chair clock coat coin comb cord crown cup
curtain desk dish door dress drum fan fence flag flute fork glass glove guitar hammer hat helmet
hook jacket jar kettle key knife ladder lamp lid lock map mask mirror nail needle net oven pan pen
pencil phone piano pillow pin pipe plate pot radio ring rope rug saw shelf shirt shoe shovel skirt
soap spoon stamp stool stove sword table tent ticket tire towel toy tray truck tube umbrella vase
violin wagon wallet wheel whistle window wire
"""
PROMPT = "I could pick the {}, the {} or the {}. I pick the"


def main(folder: Path, seed: int = 0) -> None:
    generator = random.Random(seed)
    for half, part in enumerate(("train", "test")):
        rows = []
        for animal in ANIMALS.split()[half::2]:
            for place in range(3):  # So no favourite place does better than a third.
                words = generator.sample(THINGS.split()[half::2], 2)
                words.insert(place, animal)
                rows.append({"prompt": PROMPT.format(*words), "answer": animal})
        (folder / f"{part}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))


if __name__ == "__main__":
    main(Path(__file__).parent)
