import json
import signal

import pytest

REWARDS = '''
import json
import os
import time
from pathlib import Path

HERE = Path(__file__).parent


def letters(prompts, completions, number, trainer_state, **kwargs):
    """The share of letters. It notes who asked what, and waits at step 3 while `hold` exists."""
    if hasattr(trainer_state, "save_to_json"):  # TRL's own.
        step = trainer_state.global_step
        with Path(os.environ["ASKED"], os.environ.get("RANK", "0")).open("a") as file:
            print(os.getpid(), step, *number, json.dumps(completions), file=file)
        while step == 3 and (HERE / "hold").exists():
            (HERE / "waiting").touch()
            time.sleep(0.05)
    assert prompts == [f"Say {each}." for each in number]
    return [sum(map(str.isalpha, text)) / (len(text) or 1) for text in completions]


def fragile(completions, trainer_state, **kwargs):
    return [1 / (trainer_state.global_step - 1) for _ in completions]
'''


@pytest.fixture
def write(lab, model_folder, monkeypatch, tmp_path_factory):
    """Writes a plan with these learner settings by arm, on five rows that are answered `aaa`."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    (lab.folder / "rewards.py").write_text(REWARDS)
    monkeypatch.setenv("ASKED", str(tmp_path_factory.mktemp("asked")))
    for name, numbers in (("train", range(5)), ("test", range(5, 8))):
        rows = (
            {"prompt": f"Say {n}.", "number": n, "completion": "aaa", "other": "123"}
            for n in numbers
        )
        (lab.folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def plan(arms, **more):
        files = {"train": "train.jsonl", "test": "test.jsonl"}
        model = {"model": str(model_folder()), "max_new_tokens": 4, "learning_rate": 1e-2}
        lab.write_one_run(
            environment={"kind": "dataset", **files, "rewards": ["rewards:letters"]},
            learner={"kind": "trl", **model},
            arms={name: {"learner": settings} for name, settings in arms.items()},
            evaluation={},
            budget=12,
            resources={"checkpoint_seconds": 0},
        )
        lab.edit(**more)
        return lab.study()

    yield plan
    for number, handler in handlers.items():
        signal.signal(number, handler)
