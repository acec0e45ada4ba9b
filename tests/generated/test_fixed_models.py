"""Plans with fixed models, drawn from a seed, against a paired test that is written out here."""

import json
import os
import random
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
import yaml
from scipy import stats

import rltrials
from rltrials.watch.dashboard.study_state import read_state

from .checks import OWN
from .own.quiz import is_right
from .running import FOLDER, PLAN, InProcess

FEATURES = ("two_files", "suite", "factors", "trained", "stages", "samples", "margin", "all_pairs")
SEEDS = range(int(os.environ["FIXED_PLANS"])) if "FIXED_PLANS" in os.environ else (0, 1, 7)
QUESTIONS = {"near": 40, "far": 25}


def generate(seed):
    rng = random.Random(seed)
    has = {name for name in FEATURES if rng.random() < 0.5}
    has -= {"two_files"} if "suite" in has else set()
    has -= set() if "trained" in has else {"stages"}
    claim = {"non_inferior_to": "old", "margin": 0.2} if "margin" in has else {"beats": "old"}
    plan = {
        "study": "made",
        "environment": {"kind": "dataset", "test": "near.jsonl", "rewards": "quiz:correct"},
        "learner": {"kind": "quiz:Frozen"},
        "arms": {
            name: {"learner": {"tag": name[0], "skill": rng.choice([20, 50, 80])}}
            for name in ("new", "old")
        },
        "metric": "correct",
        "hypotheses": [{"id": "H1", "arm": "new", **claim}],
        "analysis": {"resamples": 100},
    }
    if "two_files" in has:
        plan["environment"]["test"] = [f"{task}.jsonl" for task in QUESTIONS]
    if "suite" in has:
        plan["suite"] = {task: {"environment": {"test": f"{task}.jsonl"}} for task in QUESTIONS}
    if "factors" in has:
        plan["factors"] = {"size": {"small": {}, "big": {"learner": {"bonus": 15}}}}
        plan["hypotheses"][0] |= {"arm": "new-big", next(iter(claim)): "old-small"}
        plan["hypotheses"].append({"id": "H2", "factor": "size", "level": "big", "beats": "small"})
    if "trained" in has:
        plan["environment"]["train"] = "train.jsonl"
        plan["arms"]["taught"] = {"learner": {"kind": "quiz:Taught", "skill": 70}}
        plan["arms"]["taught"] |= {"crossed": False} if "factors" in has else {}
        plan |= {"seeds": [1, 2, 3], "budget": 2, "snapshots": 2}
        rival = plan["hypotheses"][0]["arm"]
        plan["hypotheses"].append({"id": "H3", "arm": "taught", "beats": rival})
    if "stages" in has:
        plan |= {"seeds": list(range(1, 11)), "stages": 5}
    if "samples" in has:
        plan["evaluation"] = {"samples": 2, "pass_at": 2}
    if "all_pairs" in has and "stages" not in has:
        del plan["hypotheses"]
    return plan, has


def scores(plan, arm, task):
    name, _, size = arm.partition("-")
    model = plan["arms"][name]["learner"]
    skill, prompts = model["skill"] + 15 * (size == "big"), range(QUESTIONS[task])
    return np.array([is_right(skill, model["tag"], f"{task} {it}") for it in prompts], float)


def check_comparison(plan, entry):
    weights = entry["weights"]
    gaps = [sum(w * scores(plan, a, task) for a, w in weights.items()) for task in entry["tasks"]]
    assert entry["mean_difference"] == pytest.approx(np.mean([it.mean() for it in gaps]))
    assert entry["questions"] == sum(map(len, gaps))
    assert "not for the methods that made them" in entry["sentence"]
    if len(gaps) == 1 and not entry["look"] and entry["effect"]["thresholds"] == [0]:
        (gap,) = gaps
        error = np.sqrt(stats.sem(gap) ** 2 + 4 / len(gap) ** 2)
        p = 2 * stats.t.sf(abs(gap.mean()) / error, (len(gap) - 1) / 2)
        assert entry["p"] == pytest.approx(p)


@pytest.mark.parametrize("seed", SEEDS)
def test_fixed_models_go_with_the_other_features(seed, tmp_path, play_out, write_up):
    (plan, has), user = generate(seed), InProcess(play_out, write_up)
    with chdir(tmp_path):
        shutil.copy(OWN / "quiz.py", ".")
        for task, count in {**QUESTIONS, "train": 2}.items():
            rows = (json.dumps({"prompt": f"{task} {it}"}) for it in range(count))
            Path(f"{task}.jsonl").write_text("\n".join(rows))
        PLAN.write_text(yaml.safe_dump(plan, sort_keys=False))
        user.register()
        assert user.run(drawn="FIXED_PLANS" in os.environ)
        user.verify(replay=False)
        found = json.loads((FOLDER / "stats.json").read_text())
        fixed = [it for it in found["comparisons"] if "taught" not in it["weights"]]
        assert fixed and all(it["verdict"] != "too_few_seeds" for it in fixed)
        for entry in fixed:
            check_comparison(plan, entry)
        assert len(rltrials.load(FOLDER).answers) and read_state(FOLDER.absolute())
        if "stages" in has:
            return
        attempts = set(FOLDER.glob("attempts/**/e*.json"))
        plan["arms"] = dict(reversed(plan["arms"].items()))
        PLAN.write_text(yaml.safe_dump(plan, sort_keys=False))
        assert user.run(drawn=False) and attempts == set(FOLDER.glob("attempts/**/e*.json"))


def test_the_sample_has_every_feature():
    assert set().union(*(generate(seed)[1] for seed in SEEDS)) == set(FEATURES)
