"""What a user's trainer could pickle, and what it played next. To write the archive:

    RELEASE/.venv/bin/python tests/migration/released_pickles.py

Run it only with the released commit, 2b36a57, and its `openenv` extra. Written by later code, the
archive would prove nothing.
"""

import json
import lzma
import pickle
import sys
import tarfile
import tempfile
from contextlib import chdir
from dataclasses import asdict, is_dataclass, replace
from pathlib import Path

import rltrials

ARCHIVE = Path(__file__).with_suffix(".xz").resolve()
RELEASE = ARCHIVE.parents[1] / "release"

CARTPOLE = {"kind": "gymnasium", "id": "CartPole-v1", "max_episode_steps": 9}
LAKES = {
    "kind": "gymnasium",
    "id": "FrozenLake-v1",
    "tasks": {"small": {}, "short": {"max_episode_steps": 5}},
    "wrappers": ["gymnasium.wrappers:OrderEnforcing"],
    "metrics": {"prob": {"label": "Chance of the last move"}},
}
BOARDSIM = {"kind": "boardsim", "pitch_scorer": "tfidf", "reward": "original"}
REVIEW = {"kind": "codereview", "functions": "functions.jsonl"}
DEBUG = {"kind": "debugzero", "functions": "functions.jsonl", "proposer_share": 0.6, "trials": 2}
OPENENV = {"url": "http://127.0.0.1:8000", "name": "a", "prompt": "a", "action": "a"}
# The environment's block, the task, and the baseline that plays it.
CASES = {
    "gymnasium": (CARTPOLE, None, "random"),
    "gymnasium-tasks": (LAKES, None, "random"),
    "boardsim-probe": (BOARDSIM, "boardsim", "random"),
    "boardsim-first": (BOARDSIM, None, "always_first"),
    "boardsim-board": (BOARDSIM, None, "follow_board"),
    "boardsim-table": (BOARDSIM, None, "best_table"),
    "codereview": (REVIEW, None, "random"),
    "codereview-held-out": (REVIEW, "held_out", "follow_case"),
    "debugzero": (DEBUG, None, "random_edit"),
    "debugzero-held-out": (DEBUG | {"answer": "function"}, "held_out", "random_edit"),
    "own": ({"kind": "echo:Echo"}, None, "random"),
}
# Their live environments hold an emulator or a lock, so only their settings could be pickled.
SETTINGS_ONLY = [{"kind": "gameboy", "game": "lantern"}, {"kind": "openenv", **OPENENV}]
LEARNERS = [
    *({"kind": kind} for kind in ("a2c", "ppo", "recurrent_ppo", "reinforce")),
    {"kind": "grpo", "model": "some/model"},
]
CODE = (
    "def {}(numbers, limit):\n    count = 0\n    for number in numbers:\n"
    "        if number > limit:\n            count += 1\n    return count"
)


def released_fields(value):
    """Fields that came after the release are left out, as long as they are empty."""
    if not is_dataclass(value):
        return value.tolist()
    later = ("messages", "tools", "tokens", "truncated", "token_count")
    fields = {key: it for key, it in asdict(value).items() if it or key not in later}
    fields.pop("function", None)  # A later field of a code prompt, which no model sees.
    return fields


def play(trainer, steps):
    """Go on from where the trainer stands, and return all that happened, as JSON data."""
    env, policy, played = trainer["env"], trainer["policy"], []
    for step in range(steps):
        seen = trainer["observation"]
        (action,) = policy.act([0], [seen])
        if getattr(seen, "then", None):
            action = replace(action, text=f"{action.text}{seen.then} Growth and revenue, safely.")
        result = env.step(action)
        played.append([seen, action, *result])
        trainer["action"], trainer["observation"] = action, result[0]
        if result[2] or result[3]:
            trainer["observation"], _ = env.reset(seed=step)
            policy.begin([step])
    text = json.dumps(played, default=released_fields)
    return json.loads(text, parse_float=lambda number: round(float(number), 6))


def actions(policy):
    policy.reset(3)
    return [policy([index / 9, -0.2, 0.1, 0.3]) for index in range(-9, 9)]


def write():
    from rltrials.plan import kinds

    def build(block):
        return kinds.build(kinds.ENVIRONMENTS, block, {}, "environment")

    def prepare(environment):
        for recipe in environment.recipes():
            if not site.folder(recipe).exists():
                site.folder(recipe).mkdir(parents=True)
                recipe.build(site)

    def refused(value):
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, TypeError, AttributeError):
            return True
        return False

    with Path("functions.jsonl").open("w") as file:
        for name in ("above", "over", "beyond"):
            visible = [f"{name}([1, 5, 7], 4) == 2"]
            hidden = [f"{name}([4, 5], 4) == 1", f"{name}([], 0) == 0", f"{name}([9], 1) == 1"]
            row = {"code": CODE.format(name), "visible": visible, "hidden": hidden}
            print(json.dumps(row), file=file)

    site, stored = rltrials.Site(Path("inputs")), {}
    for name, (block, task, baseline) in CASES.items():
        prepare(environment := build(block))
        trainer = {"environment": environment, "site": site, "env": environment.make(site, task)}
        trainer |= {"metrics": environment.metrics(), "figures": environment.figures()}
        trainer["policy"] = environment.baseline(baseline, site)
        trainer["policy"].begin([1])
        trainer["observation"], _ = trainer["env"].reset(seed=1)
        play(trainer, 4)
        stored[name] = pickle.dumps(trainer), play(trainer, 24)
        trainer["env"].close()

    game, remote = environments = list(map(build, SETTINGS_ONLY))
    learners = [kinds.build(kinds.LEARNERS, block, {}, "learner") for block in LEARNERS]
    parts = [(it, it.baselines(), it.figures()) for it in (*environments, *learners)]
    stored["settings"] = pickle.dumps(parts)
    stored["names"] = pickle.dumps({name: getattr(rltrials, name) for name in rltrials.__all__})
    prepare(game)
    assert refused(game.make(site)) and refused(remote.make(site))
    assert refused(build(REVIEW).baseline("best_constant", site))

    with tarfile.open(RELEASE / "tasks-export.tar.xz") as archive:
        archive.extractall("export", filter="data")
    assert refused(rltrials.load_policy("export"))  # That of PPO holds a lambda.
    run = json.loads((description := Path("export/rltrials-run.json")).read_text())
    description.write_text(json.dumps(run | {"learner": {"kind": "reinforce"}}))
    Path("export/policy.json").write_text(json.dumps({"format": 1, "weights": [1] + [0] * 9}))
    policy = rltrials.load_policy("export")
    stored["export"] = pickle.dumps(policy), actions(policy)
    ARCHIVE.write_bytes(lzma.compress(pickle.dumps(stored)))


if __name__ == "__main__":
    sys.path.insert(0, str(RELEASE / "plans"))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write()
